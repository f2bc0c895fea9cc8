"""Working with other projects' modules through the standard library's sections."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import peer
from barelens.core.errors import InputError
from helpers import (
    ONLY_SIGMA_8,
    ROOT,
    ccl_cosmology,
    delta_chi2,
    evaluate,
    lcdm,
    ln_like,
    nine,
    simulated,
    theory,
)

TAIL = "distance_likelihood limber intrinsic_alignment correlation two_point_likelihood"
CAMB = {"cosmology.method": "camb"}


def upstream(name, **arrays):
    """Write a module that copies arrays into the datablock, and return its option."""
    np.savez(f"{name}.npz", **arrays)
    Path(f"{name}.py").write_text(f"""
import numpy as np

def execute(block):
    arrays = dict(np.load("{name}.npz"))
    if "p_k" in arrays:
        z, k_h, p_k = (arrays.pop(key) for key in ("z", "k_h", "p_k"))
        block.put_grid("matter_power_nl", "k_h", k_h, "z", z, "p_k", p_k.T)
        if "linear" in arrays:
            block.put_grid("matter_power_lin", "z", z, "k_h", k_h, "p_k", arrays.pop("linear"))
    for key, value in arrays.items():
        block[tuple(key.split("/"))] = value if value.ndim else value.item()
    return 0
""")
    return {f"{name}.file": f"{name}.py"}


def from_pyccl(z_max, omega_k=0.0, *, linear=False, options=None, k_max=100):
    cosmology, z, k_h = (
        ccl_cosmology(omega_k),
        np.linspace(0, z_max, 60),
        np.geomspace(1e-4, k_max, 500),
    )
    a = 1 / (1 + z)
    extra = {"linear": cosmology.linear_matter_power(k_h * 0.717, a) * 0.717**3} if linear else {}
    module = upstream(
        "boltzmann",
        z=z,
        k_h=k_h,
        p_k=cosmology.nonlin_matter_power(k_h * 0.717, a) * 0.717**3,
        **extra,
        **{
            "distances/z": z[::-1],
            "distances/d_m": cosmology.comoving_angular_distance(a)[::-1],
            "growth_parameters/z": z,
            "growth_parameters/d_z": 3 * cosmology.growth_factor(a),
        },
    )
    options = {**module, **(options or {}), "pipeline.modules": f"survey boltzmann {TAIL}"}
    fixed = ONLY_SIGMA_8 | {"cosmological_parameters.sigma_8": 0.794}
    return lcdm("direct", options, fixed | {"cosmological_parameters.omega_k": omega_k})


@pytest.mark.parametrize("omega_k", [0.0, 0.2, -0.2])
def test_another_module_can_supply_the_universe(work, omega_k):
    ours = theory(lcdm("direct", CAMB, {"cosmological_parameters.omega_k": omega_k}))
    # The two codes' halofits treat curvature a little differently.
    assert delta_chi2(simulated(), ours, theory(from_pyccl(3.0, omega_k))) < (
        0.05 if omega_k else 0.002
    )


@pytest.mark.parametrize("shear", ["", "simulated"])
def test_another_modules_distances_serve_supernovae(work, shear):
    z = np.array([0.1, 0.5, 1.0, 2.5])
    rows = np.column_stack([z, ccl_cosmology().distance_modulus(1 / (1 + z)), np.full(4, 0.01)])
    np.savetxt("sn.txt", rows, header="z mb dmb")
    options = {"survey.name": f"{shear} sn", "sn.probe": "supernovae", "sn.data_file": "sn.txt"}
    if not shear:  # Beside another project's module, alignments that nothing reads are refused.
        values = Path("values/taylor_cosmology.ini")
        values.write_text(values.read_text().partition("[intrinsic_alignment")[0])
    same, curved = (evaluate(from_pyccl(3.0, k, options=options)) for k in (0.0, 0.2))
    assert same["data_vector", "distances_chi2"] < 0.01
    assert curved["data_vector", "distances_chi2"] > 1
    with pytest.raises(InputError, match=r"extend them to z = (2\.5|[3-9])"):
        from_pyccl(2.0, options=options)


def test_tatt_takes_another_modules_linear_spectrum(work):
    tatt = {"survey.alignment_model": "tatt"}
    ours = theory(lcdm("direct", CAMB | tatt))
    assert delta_chi2(simulated(), ours, theory(from_pyccl(3.0, linear=True, options=tatt))) < 0.002
    with pytest.raises(InputError, match="need matter_power_lin"):
        from_pyccl(3.0, options=tatt)


def test_a_power_spectrum_that_stops_short_is_refused(work):
    with pytest.raises(InputError, match="stop at z = 1, short of the sources"):
        from_pyccl(1.0)
    with pytest.raises(InputError, match=r"to 1 h/Mpc, and these data see beyond"):
        from_pyccl(3.0, k_max=1)


def test_the_table_camb_and_the_standard_sections_agree_with_the_fiducial(work):
    expected = theory(nine())
    for options in {}, CAMB, {**CAMB, "cosmology.standard_sections": "T"}:
        pipeline = lcdm("direct", options, ONLY_SIGMA_8)
        assert delta_chi2(simulated(), theory(pipeline), expected) < 1e-3
        assert delta_chi2(simulated(), theory(pipeline, sigma_8=0.9), expected) > 10


def test_another_module_can_supply_the_redshift_distributions(work):
    z = np.linspace(0, 3, 600)
    bins = {
        f"nz_source/bin_{i}": np.interp(z - 0.05, nz.z, nz.density, left=0, right=0)
        for i, nz in enumerate(simulated().sources, 1)
    }
    options = {
        **upstream("redshifts", **bins, **{"nz_source/z": z, "nz_source/nbin": 6}),
        "pipeline.modules": f"redshifts survey fiducial amplitude_cells {TAIL}",
        "survey.nz_section": "nz_source",
    }
    shifted = theory(nine({"survey.shift_mean": 0.05}))
    assert delta_chi2(simulated(), theory(nine(options)), shifted) < 1e-3
    # Shifts and their priors apply to that n(z) as to any other.
    more = {"survey.shift_sigma": 0.02}
    theirs, ours = (
        nine(more | each)
        for each in (options | {"survey.shift_mean": 0.05}, {"survey.shift_mean": 0.1})
    )
    assert ln_like(theirs) == pytest.approx(ln_like(ours), abs=0.02)


def test_exported_spectra_have_the_standard_layout(work):
    modules = "survey fiducial limber intrinsic_alignment export"
    options = {
        "pipeline.modules": modules,
        "cells.compression": "",
        "export.ell_min": 10,
        "export.ell_max": 1e4,
        "export.n_ell": 9,
    }
    block, cosmology = evaluate(nine(options)), ccl_cosmology()
    ell, (near, far) = block["shear_cl", "ell"], (simulated().sources[i] for i in (1, 5))
    shapes = peer.tracer(cosmology, near, shear=False, alignment=lambda z: -1.18)
    lensing_of_far = peer.spectrum(cosmology, peer.tracer(cosmology, far), shapes, ell)
    assert block["shear_cl_gi", "bin_6_2"] == pytest.approx(lensing_of_far, rel=0.005, abs=0)
    terms = [("gg", "6_2"), ("ii", "6_2"), ("gi", "6_2"), ("gi", "2_6")]
    total = sum(block[f"shear_cl_{term}", f"bin_{pair}"] for term, pair in terms)
    assert block["shear_cl", "bin_6_2"] == pytest.approx(total, rel=1e-9, abs=0)
    assert not block.has_value("shear_cl", "bin_2_6")


def test_the_generated_reference_is_current():
    generated_files = runpy.run_path(str(ROOT / "tools/reference.py"))["generated_files"]
    stale = [name for name, text in generated_files().items() if (ROOT / name).read_text() != text]
    assert not stale, "run `make reference`"
