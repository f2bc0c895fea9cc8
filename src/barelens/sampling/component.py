"""One part of a proposal: an ellipsoid that is bent and flared to follow the posterior."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from barelens.core.arrays import Array, BoolArray
from barelens.sampling.convergence import kish_size

_REACH = 5.0
"""Beyond this many σ, a component bends and flares no further."""
_SIGNIFICANCE = 3.0
"""A term of the fit is kept if its square is this many times its variance."""


@dataclass(frozen=True)
class Component:
    """A map from a spherical distribution to one part of the posterior.

    Notes
    -----
    With z the whitened principal components, widest first, z_i = m_i + exp(s_i) u_i. The mean m_i
    is quadratic and the ln scale s_i linear in the z before it, which follows bananas and funnels.
    """

    centre: Array
    root: Array
    """Points are ``centre + root @ z``."""
    bends: Array
    """(d, terms): the coefficients of m, in the order of `_terms`."""
    flares: Array
    """(d, d): the slopes of s."""
    ln_scales: Array
    """(d,): s at the centre."""

    @classmethod
    def straight(cls, centre: Array, root: Array) -> Self:
        """Return the ellipsoid with the covariance ``root @ root.T``."""
        size = len(centre)
        bends = np.zeros((size, _count_terms(size)))
        return cls(centre, root, bends, np.zeros((size, size)), np.zeros(size))

    @cached_property
    def _whitener(self) -> tuple[Array, Array]:
        return np.linalg.inv(self.root), np.linalg.slogdet(self.root)[1]

    def to_sphere(self, points: Array) -> tuple[Array, Array]:
        """Return u (..., d, n) and ln |∂u/∂point| (..., n), for points (n, d).

        The fields may have a leading axis, to map by several components at once.
        """
        inverse, ln_volume = self._whitener
        z = inverse @ (points.T - self.centre[..., None])
        ln_scales = self._ln_scales_at(z)
        u = (z - self.bends @ _terms(z)) * np.exp(-ln_scales)
        return u, -ln_scales.sum(axis=-2) - ln_volume[..., None]

    def from_sphere(self, u: Array) -> Array:
        """Return the points (n, d) that `u` (d, n) maps to."""
        z = np.zeros(u.shape)
        for i in range(len(u)):
            mean = self.bends[i, : _count_terms(i)] @ _terms(z[:i])
            z[i] = mean + np.exp(self._ln_scales_at(z)[i]) * u[i]
        return np.asarray(self.centre + (self.root @ z).T)

    def _ln_scales_at(self, z: Array) -> Array:
        flare = self.flares @ z.clip(-_REACH, _REACH)
        return np.asarray(self.ln_scales[..., None] + flare.clip(-3, 3))


def _count_terms(size: int) -> int:
    return (size + 1) * (size + 2) // 2


def _terms(z: Array) -> Array:
    """Return 1, z₀, z₀², z₁, z₀z₁, z₁², and so on, as (..., terms, n), for z (..., d, n)."""
    z, size = z.clip(-_REACH, _REACH), z.shape[-2]
    terms = np.empty((*z.shape[:-2], _count_terms(size), z.shape[-1]))
    terms[..., 0, :] = 1
    for i in range(size):
        first, last = _count_terms(i), _count_terms(i + 1)
        terms[..., first, :] = z[..., i, :]
        np.multiply(z[..., : i + 1, :], z[..., i, None, :], out=terms[..., first + 1 : last, :])
    return terms


def fit_component(points: Array, weights: Array, old: Component) -> Component:
    """Return the component that fits weighted points (n, d); if they are few, it is like `old`."""
    size = points.shape[1]
    weights = _flattened(weights, 20 + 5 * size)
    used = weights > 1e-3 * weights.max()
    points, weights = points[used], weights[used] / weights[used].sum()
    count, centre = kish_size(weights), weights @ points
    trust = count / (count + size)
    covariance = trust * (weights * (points - centre).T) @ (points - centre)
    variances, axes = np.linalg.eigh(covariance + (1 - trust) * old.root @ old.root.T)
    axes *= np.sign(axes.sum(axis=0) + 1e-9)  # The signs differ between linear algebra libraries.
    sigmas = np.sqrt(variances.clip(min=1e-15 * variances[-1]))
    fit = Component.straight(centre, (axes * sigmas)[:, ::-1])
    z = (axes / sigmas).T[::-1] @ (points - centre).T

    terms = _terms(z)
    gram, moments = (weights * terms) @ terms.T, (weights * z) @ terms.T
    linear = np.isin(np.arange(len(gram)), [0, *map(_count_terms, range(size))])
    for i in range(1, size):
        known = _count_terms(i)
        fit.bends[i, :known] = _regress(
            gram[:known, :known], moments[i, :known], count, linear[:known]
        )

    squares = (z - fit.bends @ terms) ** 2
    for _ in range(3):  # Damped Newton steps.
        scaled = squares * np.exp(-2 * fit._ln_scales_at(z))
        scaled /= (scaled @ weights)[:, None] + 1e-300
        slopes = (weights * (scaled - 1)) @ z.clip(-_REACH, _REACH).T
        fit.flares[:] += np.tril(slopes, -1).clip(-1, 1) / 2.5
    fit.flares[:] *= (1 - 0.75 * _SIGNIFICANCE / count / (fit.flares**2 + 1e-300)).clip(min=0)
    spread = (squares * np.exp(-2 * fit._ln_scales_at(z))) @ weights
    # New points scatter more than the fitted ones.
    spread = (
        spread * (1 + 2 * np.count_nonzero(fit.bends, axis=1) / count) + (1 - trust) * spread**0.5
    )
    fit.ln_scales[:] = np.log(spread + 1e-12) / 2
    return fit


def _flattened(weights: Array, wanted: float) -> Array:
    """Return the weights with the largest cut down, until they amount to `wanted` samples."""
    weights = weights / weights.max()
    ranked = np.sort(weights[weights > 1e-100])[::-1]
    above = np.arange(len(ranked))
    sums, squares = (above * ranked**n + np.cumsum(ranked[::-1] ** n)[::-1] for n in (1, 2))
    enough = np.flatnonzero(sums**2 >= wanted * squares)
    return np.asarray(np.minimum(weights, ranked[enough[0] if len(enough) else -1]))


def _regress(gram: Array, moments: Array, count: float, always: BoolArray) -> Array:
    """Return least-squares coefficients for a variable of unit variance, from `count` samples.

    Automatic relevance determination shrinks them, and drops those not `always` kept to 0.
    """
    coefficients, kept = np.zeros(len(gram)), np.arange(len(gram))
    variances, noise = np.where(always, 1.0, 0.02), 1.0
    for _ in range(4):
        block = gram[np.ix_(kept, kept)]
        covariance = np.linalg.inv(count * block / noise + np.diag(1 / variances))
        best = covariance @ moments[kept] * count / noise
        coefficients[:], coefficients[kept] = 0, best
        measured = (1 - np.diag(covariance) / variances).clip(min=1e-6)
        residual = float(1 - 2 * best @ moments[kept] + best @ block @ best)
        noise = max(residual, 1e-6) / max(1 - float(measured.sum()) / count, 0.1)
        excess = best**2 / measured - (_SIGNIFICANCE - 1) * np.diag(covariance)
        variances = np.where(always[kept], 1.0, excess)
        kept, variances = kept[variances > 1e-12], variances[variances > 1e-12]
    return coefficients
