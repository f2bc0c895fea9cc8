"""The smooth prior on the power cells."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf

from barelens.cells.grid import CellGeometry
from barelens.core.arrays import Array, midpoints

# The standard deviations of the slopes, in units of that of the level, and where they pivot.
_Z_SLOPE, _K_SLOPE = 0.6, 0.06
_Z_PIVOT, _K_PIVOT = 0.5, 0.3


class Smoothness(NamedTuple):
    """The hyperparameters of the prior on the power cells."""

    strength: float
    """Standard deviation of one cell about the common level."""
    k_length: float
    """Correlation length in ln k."""
    z_length: float
    """Correlation length in z."""
    k_onset: float = 0.0
    """The field is zero below this k, in 1/Mpc."""


def matern(gap: Array, length: float) -> Array:
    """Return the correlation of a Matérn-3/2 field between points that are `gap` apart."""
    x = np.abs(gap) * (-(3**0.5) / length)
    return np.asarray((1.0 - x) * np.exp(x))


class PowerPrior:
    """A Gaussian prior of mean 1: a level, slopes, and a Matérn-3/2 field in ln k and in z.

    The slopes, in ln(1 + z) and ln k, are how any nearby cosmology differs. Were they left to the
    field, whose strength is inferred, they would be shrunk and passed on to the distances.

    `level` is the standard deviation of the common level. Zero is for cells on a fitted cosmology,
    which sets level and slopes itself: the cells at σ8's own scale then average to 1.
    """

    def __init__(self, geometry: CellGeometry, level: float) -> None:
        self.level = level
        centres = midpoints(geometry.z_edges), midpoints(np.log(geometry.k_edges))
        anchor = np.exp(-np.add.outer((centres[0] / 0.6) ** 2, (centres[1] - np.log(0.15)) ** 2))
        self._anchor = (anchor / anchor.sum()).ravel()
        z, ln_k = (
            x - np.clip(pivot, x[0], x[-1])
            for x, pivot in (
                (np.log1p(centres[0]), np.log1p(_Z_PIVOT)),
                (centres[1], np.log(_K_PIVOT)),
            )
        )
        shapes = np.broadcast_arrays(1.0, _Z_SLOPE * z[:, None], _K_SLOPE * ln_k)
        self._trends = level * np.stack(shapes, axis=-1).reshape(-1, 3)
        self._ln_k_edges = np.log(geometry.k_edges)
        self._gaps = [x - x[:, None] for x in centres]
        self._roots = lru_cache(1)(self._compute_roots)

    def _compute_roots(self, smoothness: Smoothness) -> tuple[Array, Array]:
        z_gap, k_gap = self._gaps
        z_root = dpotrf(matern(z_gap, smoothness.z_length), lower=True)[0]
        k_root = dpotrf(matern(k_gap, smoothness.k_length), lower=True)[0]
        scatter = self._scatter(smoothness)[:, None] if smoothness.k_onset else smoothness.strength
        return z_root.T, np.ascontiguousarray(scatter * k_root)

    def _scatter(self, smoothness: Smoothness) -> Array:
        """Return the field's standard deviation in each cell along k."""
        edges, onset = self._ln_k_edges, np.log(smoothness.k_onset or 1e-30)
        above = (edges[1:] - onset) / (edges[1] - edges[0])
        return np.asarray(smoothness.strength * above.clip(0, 1))

    def variance(self, smoothness: Smoothness) -> Array:
        """Return each cell's variance about the common level."""
        slopes = np.vecdot(self._trends[:, 1:], self._trends[:, 1:])
        return np.asarray(slopes + np.resize(self._scatter(smoothness), len(slopes)) ** 2)

    def times_root(self, rows: Array, smoothness: Smoothness) -> Array:
        """Return `rows` (n, cells) @ F, (n, cells + 3), where F Fᵀ is the prior covariance."""
        z_root, k_root = self._roots(smoothness)
        if not self.level:
            rows = rows - rows.sum(axis=1, keepdims=True) * self._anchor
        columns, result = rows.T, np.empty((rows.shape[1] + 3, len(rows)))
        along_z = z_root.dot(columns.reshape(len(z_root), -1)).reshape(len(z_root), len(k_root), -1)
        np.matmul(k_root.T, along_z, result[:-3].reshape(along_z.shape))
        self._trends.T.dot(columns, result[-3:])
        return result.T
