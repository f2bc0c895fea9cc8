"""Redshift distributions, reduced to what the Limber sum needs of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.interpolate import make_interp_spline

from barelens.core.arrays import Array, IntArray, spline_matrix
from barelens.core.errors import InputError
from barelens.lensing.grid import SLICES, Grid
from barelens.survey.survey import RedshiftDistribution

_CUMULATIVE_SAMPLES = 4096
_SHIFT_STEP = 0.005
_SPIKE = 0.2
"""A bin with more than this share of its galaxies in one slice needs thinner slices."""
_THINNEST = 64


@dataclass(frozen=True)
class Sources:
    """The galaxies of every bin, after any shift in redshift."""

    shares: Array
    """(bins, slices): the share of each bin's galaxies in each slice."""
    slabs: Array
    """(bins, planes): n(z) at each plane, times the depth of its slab in z."""
    clumping: Array
    """(pairs, planes): what the structure of n(z) inside a slab adds to the product of two bins'
    `slabs`. It matters where both fields sit at the galaxies, as in II."""


class Galaxies:
    """Redshift bins on the slices of a `grid`.

    Shares come from the cumulative n(z) at a fixed number of samples, so that neither a spike nor
    thousands of noisy rows can be missed or cost more.
    """

    def __init__(self, distributions: Sequence[RedshiftDistribution], grid: Grid) -> None:
        self.grid = grid
        self._edges = grid.knots[Grid.SLICE_EDGES]
        self._cumulative = []
        for nz in distributions:
            rows = np.linspace(0, len(nz.z) - 1, _CUMULATIVE_SAMPLES)
            z = np.linspace(nz.z[0], nz.z[-1], _CUMULATIVE_SAMPLES)
            z = np.union1d(z, np.interp(rows, np.arange(len(nz.z)), nz.z))
            integral = make_interp_spline(nz.z, nz.density, k=1).antiderivative()
            self._cumulative.append((z, integral(z)))
        # A sample often moves only a few bins, and the others then cost nothing.
        self._below = lru_cache(6 * len(distributions))(self._count_below)
        self._thin_edges = self._edges
        while self._shares(thin=True).max() > _SPIKE and self._thinning < _THINNEST:
            halves = np.arange(0, len(self._thin_edges) - 0.9, 0.5)
            self._thin_edges = np.interp(halves, halves[::2], self._thin_edges)
            self._below.cache_clear()
        # A spike lies between two planes, and is shared between them by interpolation.
        centres = (self._thin_edges[1:] + self._thin_edges[:-1]) / 2
        self._to_planes = spline_matrix(grid.z, centres, degree=1) if self._thinning > 1 else None

    def __len__(self) -> int:
        return len(self._cumulative)

    @property
    def _thinning(self) -> int:
        return (len(self._thin_edges) - 1) // (len(self._edges) - 1)

    def shares(self, shift: Array | None = None) -> Array:
        """Return (bins, slices), each row summing to 1, for n(z − shift)."""
        return self._shares(shift, thin=False)

    def _count_below(self, index: int, shift: float, thin: bool) -> Array:
        edges = self._thin_edges if thin else self._edges
        return np.asarray(np.interp(edges - shift, *self._cumulative[index]))

    def _shares(self, shift: Array | None = None, *, thin: bool) -> Array:
        shifts = np.zeros(len(self)) if shift is None else shift
        below = np.array([self._below(i, dz, thin) for i, dz in enumerate(shifts.tolist())])
        total = below[:, -1:] - below[:, :1]
        if (total <= 0).any():
            raise InputError(f"redshift shifts of {shifts} leave a bin with no galaxies")
        return np.asarray((below[:, 1:] - below[:, :-1]) / total)

    def sources(self, shift: Array, first: IntArray, second: IntArray, *, slopes: bool) -> Sources:
        """Return the bins with n(z − `shift`), for the pairs (`first`, `second`).

        With `slopes`, each bin's derivative with respect to its shift follows as one more bin.
        """
        thin = self._shares(shift, thin=True)
        if slopes:
            step = _SHIFT_STEP / self._thinning
            below, above = (self._shares(shift + s, thin=True) for s in (-step, step))
            thin = np.vstack([thin, (above - below) / (2 * step)])
        peaks = _central_values(thin)
        products = SLICES * self._thinning * peaks.take(first, axis=0) * peaks.take(second, axis=0)
        if self._to_planes is None:
            shares, slabs, products = thin, _central_values(slab_sum(thin)), slab_sum(products)
        else:
            shares = thin.reshape(len(thin), -1, self._thinning).sum(axis=2)
            slabs, products = thin @ self._to_planes, products @ self._to_planes
        products -= slabs.take(first, axis=0) * slabs.take(second, axis=0)
        return Sources(shares, slabs, products)

    def depth(self, shift: Array | None = None) -> float:
        """Return the redshift in front of which lie 98% of every bin.

        Few lenses are left beyond it, so a model's tables may be extrapolated from there.
        """
        in_front = self.shares(shift).cumsum(axis=1).min(axis=0)
        return float(self.grid.knots[Grid.SOURCES][np.argmax(in_front >= 0.98)])


def slab_sum(per_slice: Array) -> Array:
    """Add up (..., slices) into (..., planes)."""
    return per_slice.reshape(*per_slice.shape[:-1], -1, SLICES) @ np.ones(SLICES)


def _central_values(integrals: Array) -> Array:
    """Return n at the centre of each interval times its width, given the `integrals` of n.

    The two differ by n″/24. The midpoint rule is far more accurate with the first.
    """
    flow = (integrals[:, 1:] - integrals[:, :-1]) / 24
    central = integrals.copy()
    central[:, :-1] -= flow
    central[:, 1:] += flow
    return central
