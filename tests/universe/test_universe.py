import os

import camb
import numpy as np
import pytest

from barelens.core.cache import cache_path, cached
from barelens.core.errors import InputError
from barelens.universe.background import comoving_distance
from barelens.universe.boltzmann import Camb, cached_universe
from barelens.universe.convert import as_universe
from barelens.universe.cosmology import Cosmology
from barelens.universe.table import Box, Whitened, build_table, checked_table
from barelens.universe.universe import LN_K, Z
from helpers import ccl_cosmology

SEEN = np.ix_(Z < 2, (np.log(0.01) < LN_K) & (np.log(10) > LN_K))


def test_camb_and_pyccl_give_the_same_universe():
    ours, theirs = cached_universe(Cosmology()), as_universe(ccl_cosmology())
    assert ours.distance == pytest.approx(theirs.distance, rel=2e-4)
    assert ours.growth[Z < 3] == pytest.approx(theirs.growth[Z < 3], rel=1e-3)
    assert ours.ln_power[SEEN] == pytest.approx(theirs.ln_power[SEEN], abs=0.005)
    assert ours.ln_linear[SEEN[1]] == pytest.approx(theirs.ln_linear[SEEN[1]], abs=0.005)


def test_an_extended_model_is_cambs_own():
    model = Cosmology(
        a_s=2.2e-9,
        w=-0.9,
        wa=0.2,
        mnu=0.15,
        omega_k=0.03,
        nonlinear="mead2020_feedback",
        logt_agn=8,
    )
    omega_c = 0.255 - 0.0437 - 0.15 / 93.14 / 0.717**2
    parameters = camb.set_params(
        H0=71.7, ombh2=0.0437 * 0.717**2, omch2=omega_c * 0.717**2, As=2.2e-9, ns=0.967, mnu=0.15,
        w=-0.9, wa=0.2, dark_energy_model="ppf", omk=0.03, halofit_version="mead2020_feedback",
        HMCode_logT_AGN=8, redshifts=[Z[4], 0], kmax=20, WantCls=False,
    )  # fmt: skip
    parameters.NonLinear = camb.model.NonLinear_pk
    results = camb.get_results(parameters)
    power = results.get_matter_power_interpolator(hubble_units=False, k_hunit=False)
    ours, k = as_universe(model), SEEN[1].ravel()
    assert ours.ln_power[4, k] == pytest.approx(np.log(power.P(Z[4], np.exp(LN_K[k]))), abs=0.003)
    assert ours.sigma_8 == pytest.approx(results.get_sigma8_0(), rel=1e-4)
    z = np.append(Z, 1090.0)
    assert comoving_distance(model, z) == pytest.approx(
        results.comoving_radial_distance(z), rel=5e-4
    )


def test_the_three_amplitudes_agree():
    compute = Camb()
    by_a_s = compute(Cosmology(a_s=2.5e-9))
    for given in {"sigma_8": by_a_s.sigma_8}, {"s_8": by_a_s.sigma_8 * np.sqrt(0.255 / 0.3)}:
        assert compute(Cosmology(**given)).ln_power == pytest.approx(by_a_s.ln_power, abs=1e-4)
    with pytest.raises(InputError, match="only one of"):
        Cosmology.parse({"sigma_8": 0.8, "s_8": 0.8}, "here")


def box_of(**ranges):
    return Box(ranges, Cosmology().model_dump(exclude=set(ranges)))


def test_a_table_matches_camb_and_never_extrapolates():
    table = build_table(box_of(omega_m=(0.2, 0.4), sigma_8=(0.6, 1.0)), level=0)
    model = Cosmology(omega_m=0.31, sigma_8=0.77)
    ours, exact = table(model), as_universe(model)
    assert ours.ln_power[SEEN] == pytest.approx(exact.ln_power[SEEN], abs=0.003)
    assert ours.ln_linear == pytest.approx(exact.ln_linear, abs=0.003)
    assert ours.distance == pytest.approx(exact.distance, rel=1e-5)
    assert ours.growth == pytest.approx(exact.growth, rel=1e-4)
    for outside in {"omega_m": 0.41}, {"w": -0.9}:
        with pytest.raises(InputError, match=f"{next(iter(outside))} = .* outside the table"):
            table(Cosmology(**{"sigma_8": 0.8, **outside}))


def test_a_table_refuses_data_that_are_too_precise_for_it(monkeypatch):
    box, fiducial = box_of(sigma_8=(0.4, 1.3)), cached_universe(Cosmology())

    def check(precision):
        def predict(universe):
            return np.exp(universe.ln_power - fiducial.ln_power)[SEEN].ravel()[::50] / precision

        return checked_table(box, Whitened(predict, predict(fiducial)))

    assert check(0.01)[1] < 0.2
    levels = []
    monkeypatch.setattr(
        "barelens.universe.table.build_table",
        lambda box, level: levels.append(level) or build_table(box, level),
    )
    with pytest.raises(InputError, match="narrow the ranges"):
        check(1e-8)
    assert levels == [0]  # No finer table could suffice, so none is built.


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "BARELENS_CACHE", str(tmp_path))
    calls = []

    def build():
        calls.append(1)
        return {"x": np.arange(3.0)}

    for expected in 1, 1:
        assert cached("test", 1, build)["x"].tolist() == [0, 1, 2]
        assert len(calls) == expected
    cache_path("test", 1).write_bytes(b"PK\x03\x04")
    assert cached("test", 1, build)["x"].tolist() == [0, 1, 2]
    monkeypatch.setitem(os.environ, "BARELENS_CACHE", str(cache_path("test", 1) / "not a folder"))
    assert cached("test", 1, build)["x"].tolist() == [0, 1, 2]
    assert len(calls) == 3


def test_any_changed_byte_of_a_cache_entry_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("BARELENS_CACHE", str(tmp_path))
    arrays = {"first": np.arange(3.0), "second": np.ones((2, 2))}
    cached("toy", 1, lambda: dict(arrays))
    (path,) = tmp_path.glob("*.npz")
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        )
        np.testing.assert_equal(cached("toy", 1, lambda: dict(arrays)), arrays)
