"""Options, cuts, priors and presets."""

import json
from dataclasses import replace

import numpy as np
import pytest

from barelens.core.errors import InputError
from barelens.survey.load import SurveyOptions
from barelens.survey.presets import MOCKS, PRESETS
from barelens.survey.survey import NuisancePrior
from barelens.survey.write import write_two_point
from survey.samples import ARCMIN, assert_same, load, sample, saved, two_point, write

DATA = sample()
PLUS, THETA = DATA.sign == 0, DATA.theta


def pair(i, j):
    return (DATA.bins == (i, j)).all(axis=1)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return saved(two_point(DATA), tmp_path_factory.mktemp("survey"))


@pytest.fixture
def mock(path):
    survey = load(data_file=path)
    shift = NuisancePrior.independent([0.1] * 3, [2] * 3)
    return {
        "simulated": replace(survey, name="simulated", simulated=True, realisations=101),
        "stage4": replace(survey, name="stage4", simulated=True, shift=shift),
    }.__getitem__


@pytest.mark.parametrize(
    ("cuts", "dropped"),
    [
        ({"angle_range": "10 50"}, THETA < 10),
        ({"angle_range_xim": "2.0, 10.0"}, ~PLUS & (THETA > 10)),
        ({"angle_range_xip_1_2": "3 20"}, PLUS & pair(1, 2) & (THETA != 10)),
        ({"angle_range_xi_plus_2_1": "3 20"}, PLUS & pair(1, 2) & (THETA != 10)),
        ({"angle_range_xip_1_2": "999 999", "angle_range_xip_2_1": "999 999"}, PLUS & pair(1, 2)),
        ({"cut_xim": "1,2  3,1"}, ~PLUS & (pair(1, 2) | pair(1, 3))),
        (
            {"angle_range_xip_3_3": "1 99", "angle_range_xip": "5 99", "angle_range": "20 99"},
            np.where(PLUS, ~pair(3, 3) & (THETA < 5), THETA < 20),
        ),
    ],
)
def test_cuts_on_files_and_mocks(path, mock, cuts, dropped):
    expected = DATA.take(np.flatnonzero(~dropped))
    assert_same(load(data_file=path, **cuts), expected)
    assert_same(load(mock, **cuts), expected)


def test_a_range_that_keeps_nothing_is_reported(path):
    notes = load(data_file=path, angle_range_xip_1_1="3 4").notes
    assert notes[0] == "angle_range_xip_1_1 keeps none of its 3 points"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"angle_range_xip_1_4": "1 9"}, "angle_range_xip_1_4 matches no data.*from 1 to 3"),
        ({"angle_range_xip_0_0": "1 9"}, "matches no data"),
        ({"angle_range_xipp_1_1": "1 9"}, "no data set xipp; did you mean xip"),
        ({"angle_range_xip_1": "1 9"}, "matches no data"),
        ({"angle_range_cl": "1 9"}, "matches no data"),
        ({"cut_xim": "1,5"}, "cut_xim matches no data"),
        ({"cut_xim": "1 2"}, "cut_xim = 1 2: give pairs"),
        ({"angle_range_xip_1_1": "9 1"}, "angle_range_xip_1_1 = 9 1: give two"),
        ({"angle_range_xip": "nan 1"}, "give two"),
        ({"angle_range": "9"}, "angle_range = 9: give two"),
        ({"angle_range": "100 200"}, "remove all 36 points"),
        ({"angle_range_xip_1_2": "1 9", "angle_range_xip_2_1": "2 9"}, "different ranges"),
        ({"angel_range_xip_1_1": "1 9"}, "no option angel_range_xip_1_1; did you mean angle_range"),
        ({"covariance_realisations": "99"}, "did you mean covariance_realizations"),
        ({"name": "kids100"}, "did you mean kids1000"),
        ({"name": "des_y1 des_y1"}, "only once"),
        ({"data_sets": "xip xin"}, "has no xin"),
        ({"covariance_realizations": "38"}, "too few simulations"),
        ({"sellentin": "T"}, "sellentin needs covariance_realizations"),
        ({"shift_sigma": "0.1 0.2"}, "shift_sigma has 2 values, but there are 3 bins"),
        ({"calibration_sigma": "-1"}, "calibration_sigma = -1"),
        ({"covariance_file": "cov.txt"}, "covariance_file does not apply"),
        ({"data_file": "", "nz_file": "nz.txt"}, "nz_file describes a data_file"),
        ({"name": "kids1000"}, "data_file would replace the preset kids1000; remove name"),
        ({"name": "stage4"}, "data_file would replace the preset stage4"),
        ({"preset_cuts": "F"}, "preset_cuts describes a preset"),
        ({"data_file": "", "recognise_file": "F"}, "recognise_file describes a data_file"),
        ({"data_file": "absent.fits"}, "absent.fits does not exist"),
    ],
)
def test_mistakes(path, options, message):
    with pytest.raises(InputError, match=message):
        load(**{"data_file": path} | options)


def test_simulations_are_counted_against_the_points_after_cuts(path):
    survey = load(data_file=path, covariance_realizations=21, data_sets="xip", sellentin="T")
    assert survey.realisations == 21
    np.testing.assert_allclose(survey.covariance, DATA.covariance[:18, :18])


def test_options_survive_json():
    raw = {
        "name": "KiDS1000, des_y1",
        "angle_range_xip_1_2": "1 9.5",
        "cut_xim": "1,2 1,3 src0,src1",
        "shift_covariance": "dz.txt",
        "data_file": "",
    }
    options = SurveyOptions.parse(raw, "[survey]")
    assert options.name == ("kids1000", "des_y1")
    assert options.angle_ranges == {"xip_1_2": (1, 9.5)}
    stored = json.loads(json.dumps(options.model_dump(mode="json")))
    assert SurveyOptions.parse(stored, "[survey]") == options


def test_every_option_and_preset_is_described():
    assert all(SurveyOptions.meanings().values())
    assert all(name in SurveyOptions.meanings()["name"] for name in (*PRESETS, *MOCKS))


def test_own_priors(path, mock, tmp_path):
    file = tmp_path / "dz.txt"
    file.write_text("4 0 1\n0 0 0\n1 0 9\n")
    survey = load(
        data_file=path, shift_covariance=file, calibration_mean="1 2 3", calibration_sigma="0.5"
    )
    assert survey.shift.covariance.tolist() == [[4, 0, 1], [0, 0, 0], [1, 0, 9]]
    assert survey.calibration.mean.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(survey.calibration.covariance, np.eye(3) / 4)
    fixed = load(mock, name="stage4", shift_sigma="0").shift
    assert (fixed.mean.tolist(), fixed.covariance.any()) == ([0.1] * 3, False)
    file.write_text("1 0 2\n0 1 0\n2 0 1\n")
    with pytest.raises(InputError, match=r"dz\.txt is not positive definite"):
        load(data_file=path, shift_covariance=file)


@pytest.mark.parametrize("text", ["1 0.2 0\n0.2 1 0\n0 0 1", "1e4 0 0\n0 2e3 0\n0 0 400"])
def test_a_prior_that_is_no_covariance(path, tmp_path, text):
    (file := tmp_path / "dz.txt").write_text(text)
    with pytest.raises(InputError, match=r"dz\.txt .* inverse covariance or a correlation"):
        load(data_file=path, shift_covariance=file)


def test_combined_chi2_is_the_sum_with_each_hartlap_factor(mock):
    survey = load(mock, name="stage4 simulated", cut_xip="4,5")
    cut = DATA.take(np.flatnonzero(~(PLUS & pair(1, 2))))

    def chi2(data):
        return data.values @ np.linalg.solve(data.covariance, data.values)

    assert chi2(survey) == pytest.approx(chi2(DATA) + chi2(cut) * (101 - 33 - 2) / 100)
    assert (survey.name, survey.realisations, len(survey.sources)) == ("stage4+simulated", 0, 6)
    np.testing.assert_array_equal(survey.points.bins + 1, np.vstack([DATA.bins, cut.bins + 3]))
    np.testing.assert_array_equal(survey.shift.covariance, np.diag([4, 4, 4, 0, 0, 0]))
    with pytest.raises(InputError, match="own Hartlap factor"):
        load(mock, name="stage4 simulated", covariance_realizations=500)


@pytest.mark.parametrize(
    ("name", "uncut", "points", "bins", "realisations"),
    [
        ("cfhtlens", 210, 210, 6, 1656),
        ("kids1000", 270, 225, 5, 0),
        ("des_y1", 227, 227, 4, 0),
        ("decade_ngc", 400, 220, 4, 0),
    ],
)
def test_presets(public_data, tmp_path, name, uncut, points, bins, realisations):
    bare = load(data_file=public_data(PRESETS[name].file), recognise_file="F")
    assert (len(bare.points), bare.realisations, bare.shift.covariance.any()) == (uncut, 0, False)
    survey = load(name=name)
    assert (len(survey.points), len(survey.sources), survey.bin_count) == (points, bins, bins)
    assert (survey.name, survey.realisations) == (name, realisations)
    if name != "cfhtlens":
        centres = np.sqrt(survey.points.edges.prod(axis=1))
        np.testing.assert_allclose(survey.points.scale, centres, rtol=0.02)
    write_two_point(survey, tmp_path / "copy.fits")
    copy = load(data_file=tmp_path / "copy.fits")
    np.testing.assert_array_equal(copy.values, survey.values)
    np.testing.assert_array_equal(copy.covariance, survey.covariance)


@pytest.mark.parametrize("name", [name for name in PRESETS if name != "cmb_lensing"])
def test_a_presets_file_keeps_the_facts_of_its_measurement(public_data, tmp_path, name):
    (copy := tmp_path / "renamed").write_bytes(public_data(PRESETS[name].file).read_bytes())
    more = {"data_sets": "xip xim"} if name == "des_y3" else {}
    if name == "des_y1_3x2pt":
        more = {"data_sets": "all", "angle_range": "1 300"}
    if table := PRESETS[name].more_files.get("nz_file"):
        more = {"nz_file": public_data(table), "nz_outer_cells": "F"}
    own, uncut = load(data_file=copy, **more), load(name=name, preset_cuts="F")
    np.testing.assert_array_equal(own.values, uncut.values)
    np.testing.assert_array_equal(own.points.edges, uncut.points.edges)
    np.testing.assert_array_equal(own.sources[0].density, uncut.sources[0].density)
    assert (own.realisations, own.shift.covariance.any()) == (uncut.realisations, False)
    assert any(f"the file of {name.removesuffix('_3x2pt')}" in note for note in own.notes)


def test_a_preset_without_its_cuts_keeps_all_else(public_data):
    path = public_data(PRESETS["kids1000"].file)
    survey = load(name="kids1000", preset_cuts="F")
    assert (len(survey.points), survey.shift.mean[2]) == (270, -0.013)
    np.testing.assert_allclose(survey.points.edges[[0, -1], [0, 1]] / ARCMIN, [0.5, 300])
    assert len(load(name="kids1000", preset_cuts="F", angle_range_xim="2 300").points) == 240
    assert np.isnan(load(data_file=path, recognise_file="F").points.edges).all()
    starts = [load(name="kids1000", nz_outer_cells=on).sources[0].z[0] for on in ("", "T")]
    assert starts == [0.025, 0]


def test_tracers_keep_their_names_among_combined_surveys(public_data):
    public_data(PRESETS["des_y1"].file), public_data(PRESETS["cfhtlens"].file)
    by_name, by_number = (
        load(name="cfhtlens des_y1", cut_galaxy_shear_xi_plus=pair) for pair in ("src0,src1", "7,8")
    )
    assert len(by_name.values) < 210 + 227
    np.testing.assert_array_equal(by_name.values, by_number.values)


def test_user_cuts_add_to_a_presets(public_data):
    public_data(PRESETS["kids1000"].file)
    points = load(name="kids1000", angle_range="1 300").points
    smallest = [points.scale[points.statistic == sign].min() / ARCMIN for sign in (0, 1)]
    assert smallest == pytest.approx([1.452, 6.017], abs=1e-3)


def test_kids_shifts_have_the_standard_librarys_sign():
    """Its priors file gives the means after decorrelation by the Cholesky factor."""
    prior = PRESETS["kids1000"].shift
    decorrelated = np.linalg.solve(np.linalg.cholesky(prior.covariance), prior.mean)
    np.testing.assert_allclose(decorrelated, [0, -0.181, -1.110, -1.395, 1.265], atol=1e-3)


def test_a_text_redshift_table_replaces_the_files(tmp_path):
    other = replace(DATA, nz=DATA.nz[::-1])
    nz_file = write("text", other, tmp_path)["nz_file"]
    assert_same(load(data_file=saved(two_point(DATA), tmp_path), nz_file=nz_file), other)
