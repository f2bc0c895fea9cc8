"""From a chain with amplitude cells to the posterior of every cell, and to tests of models."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from barelens.cells.departures import Comparison, compare, departures
from barelens.cells.marginal import MarginalLikelihood
from barelens.cells.reconstruction import Reconstruction
from barelens.cells.theory import AmplitudeTheory
from barelens.chains.chain import read_chain
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.processes import rank
from barelens.framework.replay import Replay
from barelens.framework.steps.amplitude_cells import AMPLITUDES, SMOOTHNESS, CellsStep
from barelens.framework.steps.cosmology import CosmologyStep
from barelens.framework.steps.survey import SurveyStep
from barelens.framework.steps.two_point_likelihood import TwoPointStep
from barelens.lensing.lightcone import Sightline
from barelens.universe.universe import Universe

_ROWS, _DRAWS_PER_ROW = 400, 10


def _cells(replay: Replay) -> CellsStep:
    if (step := replay.find(CellsStep)) is None:
        raise InputError(f"{replay.chain.path} has no amplitude cells")
    return step


def reconstruct(replay: Replay) -> Reconstruction:
    """Return draws of the fine grid. Cells that were integrated out are drawn here."""
    chain, step = replay.chain, _cells(replay)
    geometry, compression = step.options, step.compression
    parameters = np.ones((len(chain.weights), len(compression.names)))
    for index, name in enumerate(compression.names):
        parameters[:, index] = chain.values(AMPLITUDES, name)

    prior_sigma = {p["name"]: p["prior_moments"][1] for p in chain.record["parameters"]}
    variance = chain.weights @ (parameters - chain.weights @ parameters) ** 2
    prior_variance = np.array([prior_sigma[name] for name in compression.names]) ** 2
    removed = np.where(prior_variance > 0, 1 - variance / (prior_variance + 1e-300), 0).clip(0)
    share = compression.matrix**2 @ removed

    likelihood = replay.find(TwoPointStep)
    window = None
    if likelihood and likelihood.marginal:
        rows = chain.draw(_ROWS)
        amplitudes = compression.expand(parameters[rows]).repeat(_DRAWS_PER_ROW, axis=0)
        power, share[geometry.power], window = _draw_power(replay, likelihood, likelihood.marginal)
    else:
        amplitudes = compression.expand(parameters[chain.draw(_ROWS * _DRAWS_PER_ROW)])
        power = amplitudes[:, :1] ** 2 * amplitudes[:, geometry.power]
    noise = replay.context.require(SurveyStep).likelihood
    shape, ln_onset = (geometry.z_cells, geometry.k_cells), chain.values(SMOOTHNESS, "ln_k_onset")
    return Reconstruction(
        geometry=geometry,
        fiducial=step.universe,
        power=power.reshape(-1, *shape),
        distance=amplitudes[:, geometry.distance],
        power_share=share[geometry.power].reshape(shape),
        distance_share=share[geometry.distance],
        window=window,
        theory=AmplitudeTheory.of(step.model, noise, step.universe),
        onset=None if ln_onset is None else np.exp(ln_onset[chain.draw(_ROWS * _DRAWS_PER_ROW)]),
    )


def _draw_power(
    replay: Replay, likelihood: TwoPointStep, marginal: MarginalLikelihood
) -> tuple[Array, Array, Array]:
    """Return draws, data shares and the mean window of the cells that were integrated out.

    The share compares a cell's conditional variance with the prior's scatter about the common
    level. Measuring that level alone says nothing about one cell, and earns it no share.
    """
    rng, draws = np.random.default_rng(0), []
    variance = window = scatter = np.zeros(())
    for row in replay.chain.draw(_ROWS):
        block = replay.block(row)
        smoothness = likelihood.cells.smoothness(block)
        conditional = likelihood.conditional(block, marginal)
        draws.append(conditional.draw(rng, _DRAWS_PER_ROW))
        variance = variance + np.diag(conditional.covariance)
        window = window + conditional.window / _ROWS
        scatter = scatter + marginal.prior.variance(smoothness)
    return np.concatenate(draws), (1 - (variance + 1e-30) / (scatter + 1e-30)).clip(0), window


def residual_departures(reconstruction: Reconstruction) -> Comparison:
    """Return which cells depart from 1, in a chain that fitted a cosmology beside them."""
    geometry, power, onset = reconstruction.geometry, reconstruction.power, reconstruction.onset
    draws = np.hstack([power.reshape(len(power), -1), reconstruction.distance]) - 1
    # Cells that most draws hold at 1 measure nothing, and their tiny errors would mislead.
    free = geometry.k_edges[1:] > (0 if onset is None else np.median(onset))
    free = np.append(np.tile(free, geometry.z_cells), np.ones(geometry.distance_cells, dtype=bool))
    found = departures(geometry, draws, free)
    return replace(found, onset=onset)


def compare_model(replay: Replay, universe: Universe) -> Comparison:
    """Test a fixed model against the data and on the cells of a reconstruction."""
    step, survey = _cells(replay), replay.context.require(SurveyStep)
    sources, noise = survey.marginalised()
    model = replace(step.model, sources=sources, fiducial=Sightline.of(universe, survey.grid))
    return compare(model, step.options, noise)


def report_residuals(step: CellsStep) -> None:
    """After a run of a cosmology with cells, print which cells depart from 1."""
    filename = step.context.ini.get("output", "filename", fallback="")
    sampled = step.context.pipeline.run_count > 1 and step.context.samplers[-1] != "test"
    if rank() or not (filename and sampled and step.context.find(CosmologyStep)):
        return
    try:
        chain = read_chain(Path(filename))
        chain.require_converged()
        print(residual_departures(reconstruct(Replay(chain))).describe())
    except InputError as error:
        print(f"The cells are not summarised: {error}")
