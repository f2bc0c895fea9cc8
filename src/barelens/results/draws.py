"""Drawing what a chain does not hold: the power cells that were integrated out, and the prior."""

from collections.abc import Sequence

import numpy as np

from barelens.cells.bands import Bands
from barelens.cells.marginal import Conditional
from barelens.core.arrays import Array
from barelens.model.amplitudes import FullGrid
from barelens.model.analysis import Analysis
from barelens.model.parameters import AMPLITUDES, Values

ROWS, DRAWS_PER_ROW = 400, 10
"""The rows of a chain that are used, and the draws of the cells for each."""


def draw_power(
    analysis: Analysis, grid: FullGrid, samples: Sequence[Values]
) -> tuple[Array, Array, Array, Bands | None]:
    """Return draws of the power cells, their data shares and their window; and the bands.

    The share compares a cell's variance in one sample with the prior's scatter about the common
    level. Measuring that level alone says nothing about one cell, and earns it no share.
    """
    marginal, layout, rng = analysis.marginal, analysis.band_layout, np.random.default_rng(0)
    assert marginal
    draws, fits, band_windows = [], [], []
    variance = window = scatter = np.zeros(())
    for values in samples:
        linear, smoothness = analysis.evaluate(values).linear, grid.smoothness(values)
        assert linear
        cells = Conditional(linear, marginal.prior, smoothness)
        draws.append(cells.draw(rng, DRAWS_PER_ROW))
        variance, scatter = variance + cells.variance, scatter + marginal.prior.variance(smoothness)
        window = window + cells.gain @ linear.response / len(samples)
        if layout:
            fits.append(linear.fit_bands(layout.members))
            band_windows.append(fits[-1].gain @ linear.response)
    bands = None
    if layout:
        means, covariances = (
            np.array([fit.mean for fit in fits]),
            np.array([fit.covariance for fit in fits]),
        )
        normal = rng.standard_normal((len(fits), DRAWS_PER_ROW, means.shape[1]))
        scattered = means[:, None] + normal @ np.linalg.cholesky(covariances).mT
        covariance = covariances.mean(axis=0) + np.cov(means.T, ddof=0)
        windows = np.mean(band_windows, axis=0)
        bands = Bands(layout, means.mean(axis=0), covariance, windows, np.concatenate(scattered))
    return (
        np.concatenate(draws),
        (1 - (variance + 1e-30) / (scatter + 1e-30)).clip(0),
        window,
        bands,
    )


def prior_variances(analysis: Analysis) -> tuple[Array, Array]:
    """Return the prior variance of each sampled power cell, and of each distance cell."""
    parameters, rng, found = analysis.parameters, np.random.default_rng(0), []
    free = {key: p for key, p in parameters.all.items() if key[0] == AMPLITUDES}
    for _ in range(ROWS):
        draws = {
            key: np.clip(rng.normal(*p.moments), p.low, p.high)
            if p.prior
            else rng.uniform(p.low, p.high)
            for key, p in free.items()
        }
        found.append(analysis.cell_sample(parameters.values(draws)).amplitudes)
    distance = analysis.distance_cells(np.array([each.stretch for each in found]))
    return np.var([each.power for each in found], axis=0), distance.var(axis=0)
