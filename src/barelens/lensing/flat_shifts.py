"""Shifts with flat priors, where they cannot be sampled: in releases and in tests of a model."""

import numpy as np

from barelens.core.arrays import Array
from barelens.core.gaussian import Gaussian
from barelens.lensing.lightcone import Lightcone
from barelens.lensing.two_point import Alignments, TwoPointModel
from barelens.universe.universe import Universe

_TOLERANCE, _LONGEST_STEP, _MOST_STEPS = 1e-3, 0.2, 20


def fit_flat_shifts(
    model: TwoPointModel,
    noise: Gaussian,
    universe: Universe,
    cone: Lightcone,
    alignments: Alignments,
) -> Array:
    """Return Δz of every bin: the best fit where the prior is flat, and elsewhere its mean.

    The data are far from linear in a shift over a wide prior, but nearly so over its posterior. So
    the likelihood that is linearised about this fit, and integrated, is Laplace's approximation to
    the integral over the flat prior.
    """
    prior = model.observables.shift
    if not len(prior.flat):
        return prior.mean
    shift, flat, (low, high) = prior.mean.copy(), prior.flat, prior.flat_limits
    longest, previous = _LONGEST_STEP, np.zeros(len(flat))
    for _ in range(_MOST_STEPS):
        prediction = model.observe(model.spectra(universe, cone, alignments, shift))
        columns = noise.whiten(prediction.changes.T)
        precision = np.eye(columns.shape[1]) + columns.T @ columns
        best = np.linalg.solve(precision, noise.whiten(noise.data - prediction.theory) @ columns)
        step = best[: len(model.shift_root)] @ model.shift_root[:, flat]
        if step @ previous < 0:  # A poor fit can make Gauss-Newton steps overshoot.
            longest = min(longest, np.abs(previous).max() / 2)
        step *= longest / max(longest, np.abs(step).max())
        previous = (shift[flat] + step).clip(low, high) - shift[flat]
        shift[flat] += previous
        if np.abs(previous).max() < _TOLERANCE:
            break
    return shift
