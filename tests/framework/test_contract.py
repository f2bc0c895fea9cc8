"""What another project's module writes takes effect, or the run stops at set-up and says why."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import barelens
from barelens.cli.main import main
from barelens.core.cache import digest
from barelens.core.errors import InputError
from barelens.framework.launch import load_pipeline, run_pipeline
from barelens.survey.write import write_two_point
from barelens.universe.background import HUBBLE_DISTANCE
from helpers import (
    ONLY_SIGMA_8,
    TAYLOR_LCDM,
    analysis_of,
    ccl_cosmology,
    evaluate,
    ln_like,
    simulated,
    theory,
)

TAIL = ["limber", "intrinsic_alignment", "correlation", "two_point_likelihood"]
CELLS = ["survey", "fiducial", "amplitude_cells", *TAIL]
PIPELINES = {
    "reconstruct": (CELLS, {"fiducial.base": "taylor"}, {}),
    "taylor": (CELLS, {}, {}),
    "direct": (["survey", "cosmology", *TAIL], TAYLOR_LCDM, ONLY_SIGMA_8),
}
SCALE_BINS = """for _, key in block.keys("{0}"):
        if key.startswith("bin_"):
            block["{0}", key] = 1.1 * block["{0}", key]"""
EDITS = {
    "power": 'block["matter_power_nl", "p_k"] = 1.1 * block["matter_power_nl", "p_k"]',
    "spectra": SCALE_BINS.format("shear_cl"),
    "theory": 'block["data_vector", "2pt_theory"] = 1.1 * block["data_vector", "2pt_theory"]',
    "redshifts": 'block["nz_source", "z"] = block["nz_source", "z"] + 0.05\n    '
    + SCALE_BINS.format("nz_source"),
    "distances": 'block["distances", "d_m"] = 1.05 * block["distances", "d_m"]',
}


def module(body):
    """CosmoSIS imports by bare file name, so each text gets its own."""
    path = Path(f"other_{digest(body)}.py")
    path.write_text(f"import numpy as np\n\ndef execute(block):\n    {body}\n    return 0\n")
    return {"other.file": path.name}


def beside(pipeline, after, body, options=None, values=None, *, modules=None):
    own, settings, fixed = PIPELINES[pipeline]
    names = list(modules or own)
    names.insert(names.index(after) + 1 if after else 0, "other")
    options = settings | module(body) | {"pipeline.modules": " ".join(names)} | (options or {})
    return load_pipeline(pipeline, options, fixed | (values or {}))


def alone(pipeline, options=None, values=None):
    _, settings, fixed = PIPELINES[pipeline]
    return load_pipeline(pipeline, settings | (options or {}), fixed | (values or {}))


def chi2(points):
    return float(
        (difference := simulated().values - points)
        @ np.linalg.solve(simulated().covariance, difference)
    )


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_module_that_changes_nothing_changes_nothing(work, pipeline):
    for after in PIPELINES[pipeline][0]:
        assert ln_like(beside(pipeline, after, "pass")) == pytest.approx(
            ln_like(alone(pipeline)), abs=1e-6
        )


@pytest.mark.parametrize(
    ("pipeline", "after", "edit"),
    [
        (pipeline, after, edit)
        for pipeline in PIPELINES
        for after, edit in [
            ("cosmology" if pipeline == "direct" else "fiducial", "power"),
            *[("amplitude_cells", "power")] * (pipeline != "direct"),
            *[("intrinsic_alignment", "spectra"), ("correlation", "theory")]
            * (pipeline != "reconstruct"),
        ]
    ],
)
def test_scaling_a_section_scales_the_prediction(work, pipeline, after, edit):
    edited, expected = beside(pipeline, after, EDITS[edit]), 1.1 * theory(alone(pipeline))
    assert theory(edited) == pytest.approx(expected, rel=1e-4, abs=0)
    assert evaluate(edited)["data_vector", "2pt_chi2"] == pytest.approx(chi2(expected), abs=0.1)
    assert abs(ln_like(edited) - ln_like(alone(pipeline))) > 0.01


@pytest.mark.parametrize("pipeline", ["taylor", "direct"])
def test_an_edit_after_limber_leaves_the_alignments_alone(work, pipeline):
    lensing = theory(alone(pipeline, values={"intrinsic_alignment_parameters.A": 0.0}))
    expected = theory(alone(pipeline)) + 0.1 * lensing
    edited = beside(pipeline, "limber", EDITS["spectra"])
    assert ln_like(edited) == pytest.approx(-chi2(expected) / 2, abs=0.01)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_an_edit_of_the_redshifts_is_a_shift(work, pipeline):
    edited, shifted = (
        beside(pipeline, "survey", EDITS["redshifts"]),
        alone(pipeline, {"survey.shift_mean": 0.05}),
    )
    ours, expected, plain = (
        evaluate(p)["data_vector", "2pt_chi2"] for p in (edited, shifted, alone(pipeline))
    )
    assert ours == pytest.approx(expected, abs=0.05)
    assert abs(expected - plain) > 1


@pytest.mark.parametrize("after", ["fiducial", "amplitude_cells"])
def test_an_edit_of_the_distances_is_a_distance_amplitude(work, after):
    cells = {
        "cells.distance_kind": "expansion",
        "cells.distance_splits": "",
        "cells.distance_groups": 1,
    }
    edited = beside("taylor", after, EDITS["distances"], cells)
    expected = theory(alone("taylor", cells), distance_1=1.05 * 1.2)
    assert theory(edited, distance_1=1.2) == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("pipeline", "after", "body", "message"),
    [
        ("reconstruct", "limber", EDITS["spectra"], "integrated out"),
        ("reconstruct", "intrinsic_alignment", EDITS["spectra"], "integrated out"),
        ("reconstruct", "correlation", EDITS["theory"], "integrated out"),
        *(
            (name, "limber", EDITS["power"], "writes matter_power_nl/p_k, but no later")
            for name in PIPELINES
        ),
        ("direct", "correlation", EDITS["spectra"], "writes shear_cl/bin_1_1, but no later"),
        ("direct", "two_point_likelihood", EDITS["theory"], "2pt_theory, but no later"),
        ("direct", "limber", EDITS["redshifts"], "writes nz_source/bin_1, but no later"),
        ("direct", "intrinsic_alignment", SCALE_BINS.format("shear_cl_ii"), "writes shear_cl_ii"),
        (
            "direct",
            "cosmology",
            'block["intrinsic_power", "p_k"] = np.ones(3)',
            "writes intrinsic_power",
        ),
        (
            "direct",
            "cosmology",
            'block["cosmological_parameters", "omega_m"] = 0.3',
            "omega_m, but no later",
        ),
        (
            "taylor",
            "survey",
            'block["distances", "d_m"] = np.ones(3)',
            "writes distances/d_m, but no later",
        ),
        ("direct", "cosmology", EDITS["power"].replace("1.1", "np.nan"), "holds NaN"),
        (
            "reconstruct",
            "correlation",
            'block["likelihoods", "mine_like"] = block["data_vector", "2pt_theory"].sum()',
            "takes a likelihood from data_vector",
        ),
    ],
)
def test_work_that_would_be_lost_is_refused(work, pipeline, after, body, message):
    with pytest.raises(InputError, match=message):
        beside(pipeline, after, body)


def test_an_edit_after_export_takes_effect(work):
    modules = ["survey", "cosmology", *TAIL[:2], "export", *TAIL[2:]]
    edited = beside("direct", "export", EDITS["spectra"], {"export.ell_max": 3e4}, modules=modules)
    assert theory(edited) == pytest.approx(1.1 * theory(alone("direct")), rel=1e-4, abs=0)


def test_a_users_own_alignment_module_can_replace_ours(work):
    """This one takes A_I, and removes a tenth of it from every spectrum."""
    body = SCALE_BINS.format("shear_cl").replace(
        "1.1", '(1 - block["intrinsic_alignment_parameters", "a"] / 10)'
    )
    modules = [name for name in PIPELINES["direct"][0] if name != "intrinsic_alignment"]
    ours = theory(beside("direct", "limber", body, modules=modules), a=2.0)
    assert ours == pytest.approx(0.8 * theory(alone("direct"), a=0.0), rel=1e-4, abs=0)


def test_a_calibration_that_another_module_applies_is_applied_once(work):
    body = SCALE_BINS.format("shear_cl").replace(
        "1.1", '(1 + block["shear_calibration_parameters", "m1"]) ** 2'
    )
    values = {"shear_calibration_parameters.m1": 0.1}
    ours = theory(beside("direct", "intrinsic_alignment", body, values=values))
    assert ours == pytest.approx(1.21 * theory(alone("direct")), rel=1e-4, abs=0)


def test_parameters_that_another_module_derives_span_the_table(work):
    """As the standard library's consistency module does, it gives σ8 beside S8."""
    Path("derived.ini").write_text(
        "[cosmological_parameters]\nS_8 = 0.6 0.75 0.9\nommh2 = 0.131\nh0 = 0.717\n"
        "omega_b = 0.0437\nn_s = 0.967\n[intrinsic_alignment_parameters]\nA = -1.18\n"
    )
    body = """c = "cosmological_parameters"
    block[c, "omega_m"] = block[c, "ommh2"] / block[c, "h0"] ** 2
    block[c, "sigma_8"] = block[c, "s_8"] / (block[c, "omega_m"] / 0.3) ** 0.5"""
    options = TAYLOR_LCDM | module(body) | {"pipeline.values": "derived.ini", "pipeline.priors": ""}
    options["pipeline.modules"] = " ".join(["other", *PIPELINES["direct"][0]])
    omega_m = 0.131 / 0.717**2
    model = barelens.Cosmology(omega_m=omega_m, s_8=0.8)
    assert ln_like(load_pipeline("direct", options), s_8=0.8) == pytest.approx(
        barelens.Analysis().log_likelihood(model, -1.18), abs=0.02
    )
    with pytest.raises(InputError, match=r"has nnu = 3\.044, and would ignore"):
        load_pipeline("direct", options, {"cosmological_parameters.nnu": 4.0})
    with pytest.raises(InputError, match="has num_massive_neutrinos = 1, and would ignore"):
        load_pipeline("direct", options, {"cosmological_parameters.num_massive_neutrinos": 3})


def test_the_standard_sections_are_whole_and_follow_the_cells(work):
    block, ccl = evaluate(beside("direct", "cosmology", "pass")), ccl_cosmology()
    z = block["distances", "z"][40:400:40]
    a, ours = (
        1 / (1 + z),
        {key: block["distances", key][40:400:40] for key in ("d_l", "h", "mu", "d_v")},
    )
    rate, d_m = ccl.h_over_h0(a) * 0.717 / HUBBLE_DISTANCE, ccl.comoving_radial_distance(a)
    assert ours["h"] == pytest.approx(rate, rel=2e-4)
    assert ours["d_l"] == pytest.approx(ccl.luminosity_distance(a), rel=2e-4)
    assert ours["mu"] == pytest.approx(ccl.distance_modulus(a), abs=1e-3)
    assert ours["d_v"] == pytest.approx(np.cbrt(z * d_m**2 / rate), rel=2e-4)
    assert block["distances", "chistar"] == pytest.approx(
        ccl.comoving_radial_distance(1 / 1091), rel=5e-4
    )
    z, k_h, linear = block.get_grid("matter_power_lin", "z", "k_h", "p_k")
    expected = ccl.linear_matter_power(0.717 * k_h[100:250], 1 / (1 + z[20])) * 0.717**3
    assert linear[20, 100:250] == pytest.approx(expected, rel=3e-3)

    planck = beside("reconstruct", "amplitude_cells", "pass", {"fiducial.base": "planck"})
    before, after = evaluate(planck), evaluate(planck, distance_mode_1=2.0)
    assert before["distances", "rs_zdrag"] == pytest.approx(147.06, abs=0.05)
    z = after["distances", "z"]
    assert 1 / after["distances", "h"][1:-1] == pytest.approx(
        np.gradient(after["distances", "d_m"], z)[1:-1], rel=1e-3
    )
    ratio = after["distances", "d_m"][1:] / before["distances", "d_m"][1:]
    assert np.interp(0.8, z[1:], ratio) == pytest.approx(1, abs=1e-4)
    assert abs(ratio[-1] - 1) > 0.05


def test_a_reconstruction_with_an_added_bao_likelihood_keeps_its_results(work, capsys):
    """The drag horizon becomes the ruler, and these data want r(0.8) to be 4% longer."""
    body = """r = np.interp(0.8, block["distances", "z"], block["distances", "d_m"])
    ratio = r / block["distances", "rs_zdrag"] / (2877 / 147.06)
    block["likelihoods", "bao_like"] = -(((ratio - 1.04) / 0.01) ** 2) / 2"""
    options = module(body) | {"pipeline.modules": " ".join([*CELLS, "other"]), "runtime.seed": 1}
    cells = {
        "cells.k_cells": 4,
        "cells.z_cells": 1,
        "cells.distance_modes": 1,
        "cells.strength": 0.3,
        "cells.k_length": 2,
    }
    run_pipeline("reconstruct", "chain.txt", options | cells | {"autoemcee.effective_samples": 400})
    Path(options["other.file"]).write_text("raise SystemExit('a chain must never run this')")

    result = barelens.Reconstruction.load("chain.txt")
    assert result.ruler.startswith("the drag horizon")
    assert result.distance(0.8).mean() == pytest.approx(1.04, abs=0.003)
    assert result.compare(barelens.Cosmology()).sigma < 3
    assert main(["release", "chain.txt", "-o", "release.npz"]) == 0
    assert main(["report", "chain.txt", "-o", "report"]) == 0
    assert "Only what the chain" not in capsys.readouterr().out
    assert len(Path("report/tables/bands.csv").read_text().splitlines()) == 1 + len(
        result.bands.mean
    )


def test_resuming_notices_every_change_of_the_likelihood(work):
    survey, points = simulated(), simulated().points
    short = {
        "runtime.sampler": "emcee",
        "emcee.samples": 2,
        "emcee.nsteps": 2,
        "runtime.resume": "T",
    }
    options = short | {"survey.data_file": "mine.fits", "cells.k_only": 2}
    write_two_point(survey, Path("mine.fits"))
    run_pipeline("reconstruct", "chain.txt", options)
    changes = {
        "angles or windows": replace(points, edges=points.edges * 1.01),
        "bin labels": replace(
            points, bins=np.sort(np.array([1, 0, 2, 3, 4, 5])[points.bins], axis=1)
        ),
    }
    angles = replace(points, scale=points.scale * 1.01, edges=points.edges * 1.01)
    for cause, changed in [*changes.items(), ("angles or windows", angles)]:
        write_two_point(replace(survey, points=changed), Path("mine.fits"))
        with pytest.raises(InputError, match=f"cannot resume.*other {cause}"):
            run_pipeline("reconstruct", "chain.txt", options)
    write_two_point(survey, Path("moved.fits"))
    options |= {"survey.data_file": "moved.fits", "emcee.samples": 4}
    assert analysis_of(load_pipeline("reconstruct", options)).data.vector.simulated
    with pytest.raises(InputError, match=r"cannot resume.*other modules"):
        run_pipeline(
            "reconstruct",
            "chain.txt",
            options | module("pass") | {"pipeline.modules": " ".join([*CELLS, "other"])},
        )
