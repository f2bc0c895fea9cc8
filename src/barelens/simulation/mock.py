"""Mock surveys: a prediction in place of the data, with or without noise."""

from dataclasses import replace

import numpy as np

from barelens.core.arrays import Array, midpoints
from barelens.core.errors import InputError
from barelens.lensing.alignment import Alignment
from barelens.lensing.data_vector import DataVector
from barelens.lensing.grid import Grid
from barelens.lensing.lightcone import Sightline
from barelens.lensing.two_point import TwoPointModel
from barelens.simulation.covariance import gaussian_covariance
from barelens.simulation.designs import DESIGNS, Design
from barelens.survey.survey import NuisancePrior, Survey
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import TAYLOR_ALIGNMENT, Cosmology

_SQUARE_DEGREE = (np.pi / 180) ** 2


def forecast(design: Design, name: str) -> Survey:
    """Return the noiseless survey of Taylor et al.'s fiducial, with its Gaussian covariance."""
    grid, points, sources = Grid(), design.points(), design.sources()
    universe, fixed = cached_universe(Cosmology()), NuisancePrior.zero(len(sources))
    empty = Survey(name, points, np.empty(0), np.empty(0), sources, fixed, fixed)
    model = TwoPointModel(DataVector.from_survey(empty, grid).observables)
    cone = Sightline.of(universe, grid).lightcone()
    spectra = model.spectra(universe, cone, [Alignment(TAYLOR_ALIGNMENT)])
    area, zero = design.area * _SQUARE_DEGREE, fixed.mean
    shift = design.shift_sigma * (1 + midpoints(np.array(design.bin_edges)))
    return replace(
        empty,
        values=model.observe(spectra).theory,
        covariance=gaussian_covariance(model, points, spectra.matter, design.noise(), area),
        shift=NuisancePrior.independent(zero, shift),
        calibration=NuisancePrior.independent(zero, zero + design.calibration_sigma),
        simulated=True,
        credit="Simulated by barelens",
    )


def add_noise(survey: Survey, seed: int) -> Survey:
    """Return `survey` with one draw from its covariance added."""
    if seed < 0:
        raise InputError(f"the seed is {seed}, and must not be negative")
    normal: Array = np.random.default_rng(seed).standard_normal(len(survey.values))
    return replace(survey, values=survey.values + np.linalg.cholesky(survey.covariance) @ normal)


def preset(name: str) -> Survey:
    """Return ``simulated``, which has noise as real data do, or the noiseless ``stage4``."""
    survey = forecast(DESIGNS[name], name)
    return add_noise(survey, seed=0) if name == "simulated" else survey
