"""What must hold for every format."""

from dataclasses import replace

import numpy as np
import pytest

from barelens.core.errors import InputError
from barelens.survey.formats import contents
from survey import samples
from survey.samples import ARCMIN, assert_same, load, sample, write

pytestmark = pytest.mark.parametrize("form", ["2pt", "sacc_fits", "sacc_hdf5", "text"])


def test_a_bare_file_has_no_cuts_priors_or_corrections(form, tmp_path):
    survey = load(name="simulated", **write(form, sample(), tmp_path))
    assert_same(survey, sample())
    assert np.isnan(survey.points.edges).all()
    assert (survey.name, survey.realisations, survey.simulated) == ("survey", 0, False)
    for prior in (survey.shift, survey.calibration):
        np.testing.assert_array_equal(prior.mean, np.zeros(3))
        np.testing.assert_array_equal(prior.covariance, np.zeros((3, 3)))


def test_what_is_assumed_is_told_until_it_is_given(form, tmp_path):
    options = write(form, sample(), tmp_path)
    words = "bin centres", "no prior on Δz", "no prior on m", "no Hartlap factor"
    assert all(word in " ".join(load(**options).notes) for word in words)
    given = load(**options, shift_sigma=0.01, calibration_sigma=0, covariance_realizations=0)
    assert [word for word in words if word in " ".join(given.notes)] == ["bin centres"]


@pytest.mark.parametrize(("unit", "per_arcmin"), [("deg", 1 / 60), ("arcsec", 60)])
def test_unlikely_arcminutes_need_their_unit(form, tmp_path, unit, per_arcmin):
    data = sample(angles=[8.0, 30.0, 200.0])
    options = write(form, data, tmp_path, "", per_arcmin)
    with pytest.raises(InputError, match="unlikely in arcmin; set angle_unit"):
        load(**options)
    assert_same(load(**options | {"angle_unit": unit}), data)


def test_an_inverse_covariance_or_a_correlation_matrix(form, tmp_path):
    data = sample()
    sigma = np.sqrt(np.diag(data.covariance))
    for matrix in (np.linalg.inv(data.covariance), data.covariance / np.outer(sigma, sigma)):
        with pytest.raises(InputError, match="inverse covariance or a correlation matrix"):
            load(**write(form, replace(data, covariance=matrix), tmp_path))
    for values, variance in ((1, 1e-12), (1, 1e6), (0, 1), (1e5, 1e10)):
        fine = replace(data, values=values * data.values, covariance=variance * data.covariance)
        assert_same(load(**write(form, fine, tmp_path)), fine)


def test_galaxies_outside_the_first_and_last_centres_are_kept(form, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "Z", centres := np.arange(0.025, 1, 0.05))
    options = write(form, replace(sample(bins=1), nz=np.ones((1, 20))), tmp_path)
    (source,) = load(**options).sources
    np.testing.assert_allclose(source.z, [0, *centres, 1], atol=1e-12)
    np.testing.assert_allclose(source.density, 1)
    np.testing.assert_allclose(load(**options, nz_outer_cells="F").sources[0].z, centres)


def test_shuffled_rows_and_reversed_pairs(form, tmp_path):
    data = sample().take(np.random.default_rng(2).permutation(36)).swapped()
    if form == "2pt":
        data = data.take(np.argsort(data.sign, kind="stable"))
    assert_same(load(**write(form, data, tmp_path)), data)


def test_twelve_bins_are_in_numerical_order(form, tmp_path):
    data = sample(bins=12, angles=[5.0])
    assert_same(load(**write(form, data, tmp_path)), data)


@pytest.mark.parametrize(("unit", "per_arcmin"), [("deg", 1 / 60), ("rad", ARCMIN)])
def test_angles_and_cuts_are_in_the_files_unit(form, tmp_path, unit, per_arcmin):
    data = sample(angles=[0.1, 10.0, 600.0])
    options = write(form, data, tmp_path, unit, per_arcmin)
    survey = load(**options, angle_range=f"{0.1 * per_arcmin} {10 * per_arcmin}")
    assert_same(survey, data.take(np.flatnonzero(data.theta < 600)))


def test_nan_is_refused_unless_it_is_cut(form, tmp_path):
    data = sample()
    data.values[3] = data.covariance[3, 3] = np.nan
    options = write(form, data, tmp_path)
    with pytest.raises(InputError, match=r"ξ\+ of bins 1,2 at 2′ is NaN"):
        load(**options)
    assert len(load(**options, angle_range_xip_1_2="5 100").values) == 35


@pytest.mark.parametrize(
    ("entries", "message"),
    [(([0, 1], [1, 0]), "not positive definite"), ((0, 1), "not symmetric")],
)
def test_bad_covariance(form, tmp_path, entries, message):
    data = sample()
    data.covariance[entries] = 2 * data.covariance.max()
    with pytest.raises(InputError, match=f"survey.dat: the covariance is {message}"):
        load(**write(form, data, tmp_path))


def test_slight_asymmetry_is_averaged_and_reported(form, tmp_path):
    data = sample()
    skew = np.triu(np.full((36, 36), 0.002 * data.covariance[0, 0]), 1)
    survey = load(
        **write(form, replace(data, covariance=data.covariance + skew - skew.T), tmp_path)
    )
    np.testing.assert_allclose(survey.covariance, data.covariance, rtol=1e-9)
    assert any("transpose" in note for note in survey.notes)


def test_a_pair_in_both_orders(form, tmp_path):
    data = sample()
    data.bins[0] = 2, 1
    with pytest.raises(InputError, match="bins 1,2 at 2′ is listed twice"):
        load(**write(form, data, tmp_path))


def test_a_file_cut_short_anywhere_is_never_read(form, tmp_path):
    options = write(form, sample(), tmp_path)
    path = options["data_file"]
    whole = path.read_bytes()
    for size in (0, 5, 100, len(whole) // 2, len(whole) // 5760 * 2880, len(whole) * 3 // 4):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"survey\.dat") as caught:
            load(**options)
        assert "\n" not in str(caught.value)


def test_too_many_points(form, tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "MAX_POINTS", 35)
    with pytest.raises(InputError, match="36 data points; the limit is 35"):
        load(**write(form, sample(), tmp_path))


def test_data_sets_picks_a_statistic_and_ignores_the_others_cuts(form, tmp_path):
    survey = load(**write(form, sample(), tmp_path), data_sets="XIM", angle_range_xip_1_1="3 4")
    assert_same(survey, sample().take(np.arange(18, 36)))
    assert any("left out" in note for note in survey.notes)


def test_redshifts_from_the_datablock(form, tmp_path):
    options = write(form, sample(), tmp_path)
    options.pop("nz_file", None)
    survey = load(**options, nz_section="nz_source")
    assert (survey.sources, survey.bin_count) == ((), 3)
