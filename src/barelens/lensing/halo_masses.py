"""Alignments that follow each bin's red fraction and halo mass, as in KiDS-Legacy."""

import numpy as np

from barelens.core.arrays import Array
from barelens.core.gaussian import covariance_root
from barelens.survey.survey import MassPrior

_LOG_PIVOT = 13.5

SMALLEST_MODE = 0.03
"""By default a mode is sampled if its 1σ moves the amplitudes by more than this, in quadrature."""


class MassModel:
    """A_I of each bin as a function of the modes of a `prior`, which are independent N(0, 1).

    The modes are in the order of how far they move the amplitudes.

    Notes
    -----
    A_I = A f (M / 10^13.5)^β, where A, β and log10 M are linear in the modes.
    """

    def __init__(self, prior: MassPrior) -> None:
        self._fraction, self._mean = np.array(prior["red_fraction"]), np.array(prior["mean"])
        root = covariance_root(np.array(prior["covariance"]))
        steps = [self._at(self._mean + row) - self._at(self._mean - row) for row in 1e-4 * root]
        slopes = np.reshape(steps, (len(root), len(self._fraction))) / 2e-4
        rotation, sizes, changes = np.linalg.svd(slopes, full_matrices=False)
        # A mode raises the amplitude that it moves most, whatever sign the library returns.
        signs = np.sign([row[np.abs(row).argmax()] for row in changes])
        self._modes = (rotation * signs).T @ root
        self.sizes: Array = sizes
        """(modes,): how far 1σ of each moves the amplitudes, in quadrature."""

    def amplitudes(self, modes: Array | None = None) -> Array:
        """Return A_I (bins,) at these values of the first modes; the others are 0."""
        return self._at(self._mean + (0 if modes is None else modes @ self._modes[: len(modes)]))

    def _at(self, point: Array) -> Array:
        return np.asarray(point[0] * self._fraction * 10 ** (point[1] * (point[2:] - _LOG_PIVOT)))
