"""Priors, and the coordinates in which a posterior is closest to a Gaussian."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from barelens.core.arrays import Array, BoolArray
from barelens.core.errors import InputError

Ridges = Mapping[int, Mapping[int, float]]
"""``{i: {j: p}}`` says that the data measure parameter i times parameter j to the power p."""

_LN_ROOT_2PI = np.log(2 * np.pi) / 2


@dataclass(frozen=True)
class Prior:
    """One parameter's prior: flat from `low` to `high`, or a Gaussian that is cut off there."""

    low: float
    high: float
    start: float
    """Where the search for the first peak begins."""
    mean: float | None = None
    sigma: float | None = None

    def __post_init__(self) -> None:
        if not (self.low < self.high and self.low <= self.start <= self.high):
            raise InputError(f"{self}: it needs low < high, and start between them")
        if self.mean is None and self.sigma is None:
            if not np.isfinite(self.high - self.low):
                raise InputError(f"{self}: a flat prior needs finite limits")
        elif self.mean is None or self.sigma is None or not self.sigma > 0:
            raise InputError(f"{self}: a Gaussian prior needs a mean and a positive sigma")

    def ln_density(self, x: Array) -> Array:
        """Return the normalised ln prior at `x`, which lies within the limits."""
        if self.mean is None or self.sigma is None:
            return np.full(x.shape, -np.log(self.high - self.low))
        ln_norm = np.log(self.sigma) + _LN_ROOT_2PI + self._cut()[2]
        return np.asarray(-(((x - self.mean) / self.sigma) ** 2) / 2 - ln_norm)

    def from_normal(self, y: Array) -> Array:
        """Return the values that have the same quantiles as `y` has in a unit Gaussian."""
        if self.mean is None:
            return np.asarray(self.low + (self.high - self.low) * ndtr(y))
        scale, ln_below, ln_mass = self._cut()
        ln_cdf = np.logaddexp(ln_below, ln_mass + log_ndtr(np.sign(scale) * y))
        x: Array = self.mean + scale * ndtri_exp(ln_cdf.clip(max=-1e-300))
        return x.clip(self.low, self.high)

    def to_normal(self, x: Array) -> Array:
        """Return the inverse of `from_normal`; a value at a limit gives about ±7."""
        if self.mean is None:
            scale, unit = 1.0, (x - self.low) / (self.high - self.low)
        else:
            scale, ln_below, ln_mass = self._cut()
            unit = np.exp(log_ndtr((x - self.mean) / scale) - ln_mass) - np.exp(ln_below - ln_mass)
        return np.asarray(np.sign(scale) * ndtri_exp(np.log(unit.clip(1e-12, 1 - 1e-12))))

    def _cut(self) -> tuple[float, float, float]:
        """Return ±sigma, and ln of the Gaussian's mass before the limits and between them.

        The sign puts the limits on the lower side of the mean, where the masses are precise.
        """
        mean, sigma = self.mean or 0.0, self.sigma or 1.0
        scale = -sigma if self.low > mean else sigma
        below, above = np.sort(log_ndtr((np.array([self.low, self.high]) - mean) / scale))
        return scale, below, above + np.log1p(-np.exp(below - above))


class Coordinates:
    """An invertible map of the parameters, under which each prior becomes a unit Gaussian.

    A parameter on a ridge is instead multiplied by powers of others, which straightens the ridge.
    The Jacobian is kept, so a wrong hint costs time and never changes the posterior.
    """

    def __init__(
        self,
        priors: Sequence[Prior],
        ridges: Ridges | None = None,
        linear: BoolArray | bool = False,
    ) -> None:
        self.priors = priors
        self._powers = np.zeros((len(priors), len(priors)))
        for index, anchors in (ridges or {}).items():
            for anchor, power in anchors.items():
                if not {index, anchor} <= set(range(len(priors))):
                    raise InputError(f"ridges: {index} and {anchor} must both number a prior")
                self._powers[anchor, index] = power
        self._low, self._high, self.start = np.array([(p.low, p.high, p.start) for p in priors]).T
        # A power needs a positive base, which must not itself be on a ridge.
        self._powers[(self._low < 0) | (self.start <= 0) | self._powers.any(axis=0)] = 0
        self._anchors, self._on_ridge = self._powers.any(axis=1), self._powers.any(axis=0)
        self._on_ridge |= linear & ~self._anchors
        self._widths = np.array([np.ptp(p.from_normal(np.array([-0.5, 0.5]))) for p in priors])

    def _ridge_factors(self, x: Array) -> Array:
        """Return (n, d): the powers of others by which each of the parameters `x` is multiplied."""
        if not self._anchors.any():
            return np.ones(x.shape)
        bases = (x[:, self._anchors] / self.start[self._anchors]).clip(1e-12)
        return np.asarray(np.exp(np.log(bases) @ self._powers[self._anchors]))

    def step(self, x: Array, group: list[int], differences: Array) -> tuple[Array, Array]:
        """Return `x` (n, d) moved along the ridges, and the ln of that map's Jacobian (n,).

        `differences` (n, group) are those of `straight` values.
        """
        moved, logs = x.copy(), self._anchors[group]
        steps = differences / self._ridge_factors(x)[:, group]
        steps[:, logs] = x[:, group][:, logs] * np.expm1(differences[:, logs])
        moved[:, group] += steps
        if not logs.any():
            return moved, np.zeros(len(x))
        stretch = self._ridge_factors(x) / self._ridge_factors(moved)
        return moved * stretch, np.log(stretch).sum(axis=1) + differences[:, logs].sum(axis=1)

    def straight(self, x: Array) -> Array:
        """Return the parameters times their ridges' powers, and the ln of those powers' bases."""
        values = x * self._ridge_factors(x)
        values[:, self._anchors] = np.log(x[:, self._anchors])
        return values

    def forward(self, x: Array) -> Array:
        """Return the coordinates (n, d) of parameters (n, d)."""
        y = np.column_stack([p.to_normal(v) for p, v in zip(self.priors, x.T, strict=True)])
        return np.where(self._on_ridge, x * self._ridge_factors(x) / self._widths, y)

    def inverse(self, y: Array) -> tuple[Array, Array]:
        """Return the parameters (n, d), and ln |∂x/∂y| (n,), which is −inf beyond the limits."""
        x = np.column_stack([p.from_normal(v) for p, v in zip(self.priors, y.T, strict=True)])
        units = self._widths / self._ridge_factors(x)
        ln_slopes = -(y**2) / 2 - _LN_ROOT_2PI - ln_priors(self.priors, x)
        ln_jacobian = np.where(self._on_ridge, np.log(units), ln_slopes).sum(axis=1)
        x = np.where(self._on_ridge, y * units, x)
        inside = ((x > self._low) & (x < self._high)).all(axis=1)
        return x, np.where(inside, ln_jacobian, -np.inf)


def ln_priors(priors: Sequence[Prior], x: Array) -> Array:
    """Return the ln prior (n, d) of each parameter at `x` (n, d)."""
    return np.column_stack([p.ln_density(v) for p, v in zip(priors, x.T, strict=True)])
