"""Whether surveys agree, and what the report says of each."""

from pathlib import Path

import numpy as np
import pytest

import barelens
from barelens.cli.main import main
from barelens.framework.launch import run_pipeline
from barelens.results.agreement import Tangent
from barelens.universe.boltzmann import cached_universe
from report_helpers import table

COARSE = {"k_cells": 6, "z_cells": 3, "band_k_edges": [0.3], "band_z_edges": [0]}


def analysis_of(own, shear):
    return barelens.Analysis({"name": f"{shear} bao sn", **own}, COARSE, {"base": "taylor"})


def tangent(analysis, shear, distances):
    mock = analysis.with_values(shear, distances)
    return Tangent(mock, mock.parameters.values())


def sigmas(found):
    return {(test.survey, test.quantity): test.sigma for test in found.tests()}


def fiducial_data(analysis):
    fiducial = analysis.fiducial_universe
    shear = analysis.predict(fiducial, analysis.fiducial.alignment)
    return shear, analysis.predict_distances(fiducial)


@pytest.fixture
def pair(own):
    assert main(["simulate", "-o", "twin.fits", "--survey", "simulated"]) == 0
    return analysis_of(own | {"twin.data_file": "twin.fits"}, "simulated twin")


def test_a_survey_with_more_power_is_found_and_measured(pair):
    shear, distances = fiducial_data(pair)
    assert max(sigmas(tangent(pair, shear, distances)).values()) < 0.3
    shear[pair.data.vector.observables.points_of["twin"]] *= 1.8
    found = tangent(pair, shear, distances)
    assert sigmas(found)["twin", "bands"] > 3
    assert sigmas(found)["sn", "distances"] < 0.3
    for name, truth in ("simulated", 1.0), ("twin", 1.8):
        mean, sigma = found.own_bands()[name]
        assert (np.abs(mean - truth) < 0.5 * sigma).all()


def test_noise_alone_gives_the_chi2_of_the_modes(pair):
    rng, (shear, distances) = np.random.default_rng(0), fiducial_data(pair)
    roots = [np.linalg.cholesky(x.covariance) for x in (pair.data.noise, *pair.distances.sets)]
    ratios = []
    for _ in range(40):
        first, *others = (root @ rng.standard_normal(len(root)) for root in roots)
        found = tangent(pair, shear + first, distances + np.concatenate(others))
        ratios.append([test.chi2 / test.modes for test in found.tests()])
    # The truth is smoother than the priors, which lowers χ².
    assert (np.mean(ratios, axis=0) < 1.5).all()
    assert (np.mean(ratios, axis=0) > 0.4).all()


def test_precise_lensing_notices_other_distances_than_those_of_the_bao(own):
    analysis = analysis_of(own, "stage4")
    shear, distances = fiducial_data(analysis)
    assert sigmas(tangent(analysis, shear, distances))["lensing", "distances"] < 0.3
    amplitudes = np.ones(len(analysis.cell_options.names))
    amplitudes[analysis.cell_options.distance] = np.linspace(0.85, 1.15, 10)
    found = sigmas(tangent(analysis, analysis.amplitude_model.predict(amplitudes), distances))
    assert found["lensing", "distances"] > 3
    assert found["sn", "distances"] < 1


def test_supernovae_of_another_model_disagree_with_the_bao(own):
    analysis = barelens.Analysis({"name": "bao sn", **own}, fiducial={"base": "taylor"})
    distances = analysis.predict_distances(analysis.fiducial_universe)
    distances[9:] = analysis.predict_distances(cached_universe(barelens.Cosmology(w=-0.5)))[9:]
    assert sigmas(tangent(analysis, np.empty(0), distances))["sn", "distances"] > 3


@pytest.mark.parametrize("shear", ["", "simulated"])
def test_the_report_has_each_survey_and_the_points(own, shear):
    options = own | {"survey.name": f"{shear} bao sn", "fiducial.base": "taylor"}
    options |= {"runtime.seed": 1, "autoemcee.effective_samples": 200}
    run_pipeline("reconstruct", "output/a.txt", options)
    assert main(["report", "output/a.txt", "-o", "report"]) == 0
    surveys, (fit,) = table(Path("report"), "surveys"), table(Path("report"), "fit")
    assert [row["survey"] for row in surveys] == f"{shear} bao sn".split()
    for column in "chi2", "points":
        total = sum(float(row[column]) for row in surveys)
        assert total == pytest.approx(float(fit[column]), rel=1e-4)
    points = table(Path("report"), "distance_points")
    assert len(points) == 21
    for row in points:
        assert float(row["over_fiducial"]) == pytest.approx(1, abs=0.002)
        if row["from"] in ("d_m", "d_h"):
            assert float(row["error"]) == pytest.approx(0.01, rel=0.01)
    assert "the surveys agree" in Path("report/index.html").read_text()
    assert Path("report/tables/power.csv").exists() == bool(shear)
