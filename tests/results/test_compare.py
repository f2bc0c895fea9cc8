"""Tests of models."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest

from barelens import Analysis, Cosmology
from barelens.results.compare import PLANCK, PLANCK_FEEDBACK, compare_model, compare_planck
from barelens.universe.boltzmann import cached_universe
from barelens.universe.planck import PLANCK_PRIMARY, one_sigma_steps

GEOMETRY = {"z_cells": 3, "k_cells": 6, "distance_cells": 2}


def precise(factor, **cells):
    vector = Analysis().data.vector
    return Analysis(
        replace(vector, covariance=vector.covariance / factor), GEOMETRY | cells, {"base": "taylor"}
    )


def of_amplitudes(analysis, amplitudes):
    return compare_model(
        analysis.with_values(analysis.amplitude_model.predict(amplitudes)), Cosmology()
    )


def test_the_test_of_a_true_model_is_calibrated():
    analysis, universe = precise(400), cached_universe(Cosmology())
    draws = np.random.default_rng(0).multivariate_normal(
        analysis.predict(universe, -1.18), analysis.data.vector.covariance, 60, method="cholesky"
    )
    results = [compare_model(analysis.with_values(data), universe) for data in draws]
    assert kstest([result.chi2 for result in results], "chi2", [results[0].modes]).pvalue > 0.01
    assert max(result.regions[0].sigma for result in results) < 3
    one_place = [d for r in results for d in r.regions if d.place == "P at 1 < k, all z"]
    assert kstest([d.value / d.error for d in one_place], "norm").pvalue > 0.01


def test_a_false_model_is_located_where_the_data_can_tell():
    analysis = precise(400)
    result = of_amplitudes(analysis, np.r_[1, -1.7, np.tile([1, 1, 1, 1, 0.7, 0.7], 3), 1, 1])
    assert result.sigma > 5
    assert result.regions[0].place == "P at 1 < k, all z"
    assert result.regions[0].value == pytest.approx(-0.3, abs=0.02)
    assert result.verdict.endswith("1 by region, 0 by cell.")

    result = of_amplitudes(
        analysis, np.where(np.array(analysis.cell_options.names) == "p_z1_k4", 1.2, 1.0)
    )
    assert result.cells[0].place == "P at 0.32 < k < 1, z < 0.44"
    assert result.verdict.endswith("0 by region, 1 by cell.")


def test_no_place_is_named_where_several_fit_equally_well():
    result = of_amplitudes(precise(1), np.r_[1, 1, np.full(18, 0.7), 1, 1])
    assert result.sigma > 3
    assert result.verdict.startswith("No one place is preferred")
    assert result.rivals[0] == "P at all k, all z"
    assert not any("dr/dz" in place for place in result.rivals)


def test_a_model_is_tested_on_the_ruler():
    analysis, universe = precise(400), cached_universe(Cosmology())
    mock = analysis.with_values(analysis.predict(cached_universe(Cosmology(w=-0.8))))
    plain, stretched = (compare_model(mock, u) for u in (universe, universe.stretched(1.5)))
    assert stretched.chi2 == pytest.approx(plain.chi2, rel=0.01)
    assert stretched.regions[0].place == plain.regions[0].place


def test_planck_is_tested_with_its_errors_and_with_feedback():
    vector = Analysis().data.vector
    analysis = Analysis(replace(vector, covariance=vector.covariance / 400), GEOMETRY)
    nearby = analysis.with_values(
        analysis.predict(cached_universe(one_sigma_steps(PLANCK_PRIMARY)[0]))
    )
    assert compare_model(nearby, PLANCK_PRIMARY).sigma > 5
    assert compare_planck(nearby)[PLANCK].chi2 == pytest.approx(1, abs=0.3)

    feedback = PLANCK_PRIMARY.changed({"nonlinear": "mead2020_feedback", "logt_agn": 8.0})
    tests = compare_planck(analysis.with_values(analysis.predict(cached_universe(feedback))))
    assert tests[PLANCK].sigma > 5
    assert tests[PLANCK_FEEDBACK].sigma < 1
