"""A cosmic shear measurement in memory, whichever file it came from."""

from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from barelens.core.arrays import Array, BoolArray, IntArray

MAX_REDSHIFT = 10.0
"""Sources, and the lenses in front of them, lie below this redshift."""

MAX_POINTS = 10_000
"""The most data points, before cuts. Their covariance takes 800 MB."""

MAX_BINS = 40
"""The most redshift bins."""

MAX_MULTIPOLE = 100_000
"""The highest multipole of a band power or its window."""


class Statistic(IntEnum):
    """What a data point measures."""

    XI_PLUS = 0
    XI_MINUS = 1
    BAND_POWER = 2


@dataclass(frozen=True)
class RedshiftDistribution:
    """n(z) of one bin: linear between the samples, zero outside them, and of unit integral."""

    z: Array
    """Increasing, and not below zero."""
    density: Array


@dataclass(frozen=True)
class Window:
    """A band power as a weighted sum: Σ weight · C(ell)."""

    ell: Array
    weight: Array


@dataclass(frozen=True)
class Points:
    """What each of n data points measures."""

    statistic: IntArray
    """(n,) values of `Statistic`."""
    bins: IntArray
    """(n, 2) source bins, counted from 0, the lower one first."""
    scale: Array
    """(n,) the angle in radians, or the multipole of a band power."""
    edges: Array
    """(n, 2) the limits in radians of the annulus that ξ± averages over; NaN where unknown."""
    windows: tuple[Window | None, ...]
    """(n,) a band power's window; None for ξ±, and for C(ℓ) at `scale` alone."""

    def __len__(self) -> int:
        return len(self.scale)

    def select(self, keep: BoolArray) -> Self:
        """Return the points at which `keep` (n,) is true."""
        windows = tuple(compress(self.windows, keep))
        return type(self)(
            self.statistic[keep], self.bins[keep], self.scale[keep], self.edges[keep], windows
        )

    @classmethod
    def join(cls, parts: "list[Points]") -> Self:
        """Return the points of all `parts`, one after the other."""
        return cls(
            np.concatenate([part.statistic for part in parts]),
            np.concatenate([part.bins for part in parts]),
            np.concatenate([part.scale for part in parts]),
            np.concatenate([part.edges for part in parts]),
            tuple(window for part in parts for window in part.windows),
        )


@dataclass(frozen=True)
class NuisancePrior:
    """A Gaussian prior on one number per source bin. A bin with zero variance is fixed."""

    mean: Array
    covariance: Array

    @classmethod
    def independent(cls, mean: ArrayLike, sigma: ArrayLike) -> Self:
        """Return the prior with these means (bins,) and standard deviations (bins,)."""
        return cls(np.array(mean, dtype=float), np.diag(np.array(sigma, dtype=float) ** 2))

    @classmethod
    def zero(cls, bins: int) -> Self:
        """Return the prior that fixes every bin at zero."""
        return cls(np.zeros(bins), np.zeros((bins, bins)))


@dataclass(frozen=True)
class Survey:
    """Shear data after cuts, in the row order of its file."""

    name: str
    points: Points
    values: Array
    covariance: Array
    sources: tuple[RedshiftDistribution, ...]
    shift: NuisancePrior
    """Δz: n(z) becomes n(z − Δz)."""
    calibration: NuisancePrior
    """m: the theory is multiplied by (1 + m_i)(1 + m_j)."""
    realisations: int = 0
    """The number of simulations behind `covariance`; 0 if it is exact."""
    alignment_slope: bool = False
    """Whether the survey's own analysis frees the redshift dependence of intrinsic alignments."""
    tatt: bool = False
    """Whether it models them by TATT."""
    simulated: bool = False
    credit: str = ""
    notes: tuple[str, ...] = ()
    """What a reader left out or repaired, to be told to the user."""
    parts: tuple["Survey", ...] = ()
    """The independent surveys that this one combines, in the order of their bins and points."""

    @property
    def bin_count(self) -> int:
        """The number of source bins, which is known even where `sources` is empty."""
        return len(self.shift.mean)

    def select(self, keep: BoolArray) -> Self:
        """Return the survey with only the points at which `keep` (n,) is true."""
        if keep.all():
            return self
        return replace(
            self,
            points=self.points.select(keep),
            values=self.values[keep],
            covariance=self.covariance[np.ix_(keep, keep)],
        )
