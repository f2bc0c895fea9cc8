"""Shifts and biases with flat priors, where they cannot be sampled: in releases and tests."""

import numpy as np
from scipy.linalg.lapack import dposv

from barelens.core.arrays import Array
from barelens.core.gaussian import Gaussian
from barelens.lensing.lightcone import Lightcone
from barelens.lensing.two_point import Alignments, Prediction, Spectra, TwoPointModel
from barelens.universe.universe import Universe

_SCALES = np.array([0.2, 0.3, 1.0, 2.0])
"""For each of `LENS_PRIORS`, the longest step, over which the data are roughly linear."""
_TOLERANCE, _MOST_STEPS = 0.01, 20


def fit_flat_priors(
    model: TwoPointModel,
    noise: Gaussian,
    universe: Universe,
    cone: Lightcone,
    alignments: Alignments,
    start: Array | None = None,
) -> tuple[Array, Spectra, Prediction]:
    """Return the bins' parameters, and the model there: fitted if flat, or else at `start`.

    That is by default the mean of their prior. The data are far from linear in a parameter over a
    wide prior, but nearly so over its posterior. So the likelihood that is linearised about this
    fit, and integrated, is Laplace's approximation to the integral over the flat prior.
    """
    prior = model.bin_prior
    fitted = np.array(prior.mean if start is None else start)
    spectra = model.spectra(universe, cone, alignments, fitted)
    prediction = model.observe(spectra)
    if not len(flat := prior.flat):
        return fitted, spectra, prediction
    (low, high), scales = prior.flat_limits, _SCALES[flat * len(_SCALES) // len(fitted)]
    to_flat = np.zeros((len(prediction.changes), len(flat)))
    to_flat[: len(model.bin_root)] = model.bin_root[:, flat] / scales
    longest, previous = 1.0, np.zeros(len(flat))
    for _ in range(_MOST_STEPS):
        white = noise.whiten(np.vstack([noise.data - prediction.theory, prediction.changes]).T)
        gram = white.T @ white + np.eye(white.shape[1])
        step = dposv(gram[1:, 1:], gram[0, 1:])[1] @ to_flat
        if step @ previous < 0:  # A poor fit can make Gauss-Newton steps overshoot.
            longest = min(longest, np.abs(previous).max() / 2)
        step *= longest / max(longest, np.abs(step).max())
        previous = ((fitted[flat] + step * scales).clip(low, high) - fitted[flat]) / scales
        if np.abs(previous).max() < _TOLERANCE:
            break
        fitted[flat] += previous * scales
        spectra = model.spectra(universe, cone, alignments, fitted)
        prediction = model.observe(spectra)
    return fitted, spectra, prediction
