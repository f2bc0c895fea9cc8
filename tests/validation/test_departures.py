"""Tests of models on noisy Stage IV mocks, and the two kinds of distance cell."""

import numpy as np
import pytest

from barelens import Analysis
from barelens.cells.theory import AmplitudeTheory
from barelens.results.compare import compare_model
from barelens.simulation.mock import add_noise, preset
from barelens.simulation.truth import Truth
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import PLANCK, Cosmology, Fiducial
from helpers import amplitude_model, delta_chi2, noise_of

pytestmark = pytest.mark.validation


def against_the_fiducial(truth):
    mock = Analysis("stage4").with_values(add_noise(truth.observe(preset("stage4")), 1).values)
    comparison = compare_model(mock, mock.fiducial_universe)
    print("RESULT", comparison.describe())
    return comparison


def test_a_fiducial_mock_raises_no_alarm():
    found = against_the_fiducial(Truth())
    assert max(found.sigma, found.regions[0].sigma, found.cells[0].sigma) < 3


def test_a_suppression_is_found_in_its_place():
    found = against_the_fiducial(Truth(power_step=(0.85, 1)))
    assert found.sigma > 5
    assert found.regions[0].place == "P at 1 < k, all z"
    assert found.regions[0].value == pytest.approx(-0.15, abs=0.01)


def test_dark_energy_is_detected():
    assert against_the_fiducial(Truth(Fiducial(w=-0.8))).sigma > 5


def test_expansion_cells_hold_known_cosmologies_better():
    survey = preset("stage4")
    for model in PLANCK, Cosmology(w=-0.8), Cosmology(omega_m=0.4, sigma_8=0.65):
        universe, misses = cached_universe(model), {}
        exact = amplitude_model(survey, universe=universe).predict(np.ones(112))
        for kind in "expansion", "comoving":
            cells = amplitude_model(survey, distance_kind=kind)
            amplitudes = AmplitudeTheory.of(cells, noise_of(survey)).amplitudes(universe, -1.18)
            misses[kind] = delta_chi2(survey, cells.predict(amplitudes), exact)
        print("RESULT", model.model_dump(exclude_defaults=True), "Δχ²:", misses)
        assert misses["expansion"] < misses["comoving"]
