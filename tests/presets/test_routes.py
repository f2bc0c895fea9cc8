"""Presets and users' sections, through options, pipelines, mocks, releases and reports."""

import json
from dataclasses import replace

import numpy as np
import pytest
from cosmosis import Inifile

import barelens
from barelens.cli.main import main
from barelens.core.errors import InputError
from barelens.framework.launch import load_pipeline
from barelens.model.options import DataOptions
from barelens.model.parameters import ALIGNMENT, PSF, SHIFTS, Parameter, Parameters
from barelens.model.second_stage import ReleaseOptions, SecondStage
from barelens.report.data_figure import data_figure, kinds_of
from barelens.report.fit import DataFit
from barelens.report.style import Labelled
from barelens.survey.presets import PRESETS
from survey.samples import ARCMIN, covariance, redshifts, sample, saved, spectrum, two_point

NEW = "des_y3", "hsc_y3", "kids1000_cosebis", "kids1000_bandpowers", "kids_legacy"


@pytest.fixture
def mine(tmp_path):
    return {"data_file": str(saved(two_point(sample(), "deg", 1 / 60), tmp_path))}


@pytest.mark.parametrize("name", [*NEW, "kids_legacy hsc_y3"])
def test_a_mock_keeps_its_windows_and_priors(analysis_of, tmp_path, name):
    preset, path = analysis_of(name), tmp_path / "mock.fits"
    assert main(["simulate", "--survey", *name.split(), "--no-noise", "-o", str(path)]) == 0
    mock = barelens.Analysis({"data_file": path})
    ours, theirs = (each.data.vector.observables for each in (mock, preset))
    np.testing.assert_allclose(ours.windows, theirs.windows, atol=1e-9 * abs(theirs.windows).max())
    np.testing.assert_array_equal(ours.psf, theirs.psf)
    assert mock.record()["survey"]["shift"] == preset.record()["survey"]["shift"]
    assert mock.record()["survey"]["calibration"] == preset.record()["survey"]["calibration"]
    assert mock.parameters.all == preset.parameters.all
    no_torque = {key: 0 for key in mock.parameters.all if key[1] in ("a2", "bias_ta")}
    assert mock.evaluate(mock.parameters.values(no_torque)).chi2 < 0.05


def test_a_release_keeps_the_likelihood_and_each_model(analysis_of, tmp_path):
    analysis = analysis_of("hsc_y3 kids_legacy")
    analysis.release().save(path := tmp_path / "release.npz")
    given = Parameters({(ALIGNMENT, "a"): Parameter(-6, 0.5, 6)})
    stage = SecondStage(ReleaseOptions(file=path), given)
    wanted = {k: p for k, p in analysis.parameters.all.items() if k[0].startswith(ALIGNMENT)}
    assert {k for k, p in given.all.items() if not p.is_fixed} == {
        k for k, p in wanted.items() if not p.is_fixed
    }
    assert given.all[f"{ALIGNMENT}_hsc_y3", "a2"].high == 6
    values = given.values({(f"{ALIGNMENT}_kids_legacy", "mass_mode_1"): 1.5})
    by_bin = analysis.alignment_models[1].masses.amplitudes(np.array([1.5]))
    more = {name: {"hsc_y3": 1, "kids_legacy": 0} for name in ("a2", "bias_ta")}
    more |= {"alpha": 0, "alpha2": 0}
    for factor in 0.7, 1.1:
        universe = analysis.fiducial_universe
        universe = replace(universe, ln_power=universe.ln_power + np.log(factor))
        expected = analysis.log_likelihood(universe, {"hsc_y3": 0.5, "kids_legacy": by_bin}, **more)
        assert stage.fit(universe, values).log_likelihood == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("nuisances", ["analytic", "sampled"])
def test_a_pipeline_with_a_section_gives_the_likelihood_of_its_analysis(
    analysis_of, work, mine, nuisances
):
    analysis_of("hsc_y3 kids_legacy")
    options = {"survey.name": "hsc_y3 kids_legacy mine", "survey.nuisances": nuisances}
    options |= {"mine.data_file": mine["data_file"], "mine.shift_half_width": "0 0.1 0"}
    pipeline = load_pipeline("reconstruct", options)
    keys = [(p.section, p.name) for p in pipeline.varied_params]
    assert {(SHIFTS, "bias_3"), (SHIFTS, "bias_12")} <= set(keys)
    assert ((PSF, "u3") in keys) == (nuisances == "sampled")
    point = pipeline.denormalize_vector_from_prior(np.linspace(0.45, 0.6, len(keys)))
    record = json.loads(Inifile(pipeline.options).get("barelens", "barelens_record"))
    again = barelens.Analysis(record["steps"]["survey"]["options"])
    assert again.data.checks() == record["steps"]["survey"]["inputs"]
    assert again.cells
    expected = again.evaluate(again.parameters.values(dict(zip(keys, point, strict=True))))
    found = pipeline.run_results(point).block["likelihoods", "2pt_like"]
    assert found == pytest.approx(expected.log_likelihood, abs=1e-3)


def test_the_full_grid_takes_the_psf_for_no_power(analysis_of):
    analysis = analysis_of("hsc_y3")
    assert analysis.cells
    values = analysis.parameters.values({(SHIFTS, "bias_4"): 0.2})
    linear, power = analysis.evaluate(values).linear, np.full(1, 0.5)
    power = power.repeat(linear.response.shape[1])
    residual = analysis.data.noise.data - analysis.evaluate(values, power).prediction.theory
    expected = analysis.marginal.noise.whiten(residual)
    np.testing.assert_allclose(linear.residual - linear.response @ (power - 1), expected, atol=1e-3)


def test_a_section_counts_its_own_bins_in_its_own_units(mine):
    section = mine | {"angle_range_xip_1_1": "0.1 1", "shift_sigma": "0.1 0.2 0.3"}
    survey = {"name": "simulated mine", "mine": section, "angle_range_xim_7_7": "20 60"}
    vector = barelens.Analysis(survey).data.vector
    points = vector.points.select(vector.observables.points_of["mine"])
    first = (points.bins == 6).all(axis=1)
    np.testing.assert_allclose(points.scale[first] / ARCMIN, [10, 50, 50])
    np.testing.assert_allclose(
        vector.observables.shift.covariance.diagonal()[6:] ** 0.5, [0.1, 0.2, 0.3]
    )


def test_surveys_that_share_galaxies_are_refused_and_others_noted(analysis_of, public_data):
    for names in "kids1000_cosebis kids_legacy", "des_y1 des_y3":
        with pytest.raises(InputError, match="share the galaxies of"):
            analysis_of(names)
    joint = {"data_file": public_data(PRESETS["des_y3"].file)}
    with pytest.raises(InputError, match="share the galaxies of DES"):
        barelens.Analysis({"name": "des_y3 joint", "joint": joint})
    allowed = barelens.Analysis({"name": "des_y3 joint", "joint": joint | {"data_sets": "en"}})
    assert any("may share some sky" in note for note in allowed.data.vector.notes)


@pytest.mark.parametrize(
    ("survey", "section", "message"),
    [
        ({"name": "simulated"}, {}, r"section \[mine\] is not used"),
        ({"name": "mine mien"}, {}, "mien is not a preset, nor a section"),
        ({}, {"data_file": ""}, r"\[mine\] needs a data_file"),
        ({}, {"shift_sigm": 1}, r"\[mine\] has no option shift_sigm"),
        ({}, {"shift_sigma": "1 2"}, r"\[mine\] shift_sigma has 2 values"),
        ({}, {"shift_half_width": 5}, "leaves bin 1 with no galaxies"),
        ({}, {"shift_half_width": 0.1, "shift_sigma": "0 1 0"}, "bin 2 has a shift_sigma and"),
        ({}, {"cosebi_range": "2 300"}, "cosebi_range is set, but .* gives no COSEBIs"),
        ({}, {"psf_file": "a.npz"}, "psf_file and psf_prior_file together"),
        ({}, {"psf_file": __file__, "psf_prior_file": __file__}, "not a valid .npz file"),
        ({}, {"sellentin": True}, r"belong in \[survey\]"),
        ({"alignment_model": "nla"}, {"alignment_model": "tatt"}, "contradicts"),
        ({"preset_cuts": "optimised"}, {}, "applies only to des_y3"),
        ({"pair_count_file": "a"}, {}, "describes one survey"),
    ],
)
def test_bad_options(mine, survey, section, message):
    with pytest.raises(InputError, match=message):
        barelens.Analysis({"name": "mine simulated", "mine": mine | section} | survey)


def test_every_point_is_in_one_figure(analysis_of):
    for vector, kinds in (
        (analysis_of("kids1000_bandpowers").data.vector, ["kids_band_powers"]),
        (analysis_of("kids1000_cosebis").data.vector, ["cosebis"]),
    ):
        assert kinds_of(vector.points) == kinds
        fit = DataFit(
            vector.points, vector.values, vector.covariance.diagonal() ** 0.5, vector.values
        )
        panels = data_figure(Labelled("fit", fit), kind=kinds[0]).axes
        drawn = [len(bars[0].get_xdata()) for panel in panels for bars in panel.containers]
        assert sum(drawn) == len(vector.values)


def test_own_cosebis_need_their_range(tmp_path):
    bins, starts = np.ones((2, 2)), {"En": 0}
    table = spectrum("En", ("GEF", "GBF"), bins, [1, 2], [1e-10, 2e-10])
    hdus = [two_point(sample())[0], table, covariance(1e-20 * np.eye(2), **starts)]
    file = {"data_file": saved([*hdus, redshifts(sample(1).nz)], tmp_path)}
    for more, message in (
        ({}, "to read en, set cosebi_range"),
        ({"cosebi_range": "0 300"}, "E_1 of bins 1,1 needs a range of angles"),
        ({"cosebi_range": "2 300", "angle_range": "2 100"}, "cannot cut COSEBIs"),
    ):
        with pytest.raises(InputError, match=message):
            barelens.Analysis(file | more)
    options = DataOptions.parse(file | {"cosebi_range": "2 300", "angle_range_en": "2 2"}, "")
    assert barelens.Analysis(options.model_dump()).data.vector.values.tolist() == [2e-10]
