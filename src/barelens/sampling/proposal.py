"""The proposal: a mixture of Student's t distributions, each bent to follow the posterior."""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np

from barelens.core.arrays import Array, BoolArray
from barelens.sampling.convergence import kish_size

_FREEDOM = 20
_WIDE_FREEDOM, _WIDE_SCALE, _WIDE_SHARE = 4, 1.3, 0.06
"""A share of the draws is wider and has heavier tails, to find what the fit has missed."""
_STRETCH, _STRETCHED_SHARE = 3.0, 0.25
"""Another share is stretched along one axis, which follows a ridge without leaving it."""
_SIGNIFICANCE = 3.0
"""A term of the fit is kept if its square is this many times its variance."""
_MOST_COMPONENTS = 10
_PER = 6.0
_STEPS = 3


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
    """(terms, d): the coefficients of m, in the order of `_terms`."""
    flares: Array
    """(1 + d, d): the coefficients of s."""

    @classmethod
    def straight(cls, centre: Array, root: Array) -> Self:
        """Return the ellipsoid with the covariance ``root @ root.T``."""
        size = len(centre)
        return cls(centre, root, np.zeros((_count_terms(size), size)), np.zeros((1 + size, size)))

    def to_sphere(self, points: Array) -> tuple[Array, Array]:
        """Return u (n, d) and ln |∂u/∂point| (n,)."""
        z = (points - self.centre) @ np.linalg.inv(self.root).T
        ln_scales = self._ln_scales(z)
        u = (z - _terms(z) @ self.bends) * np.exp(-ln_scales)
        return u, -ln_scales.sum(axis=1) - np.linalg.slogdet(self.root)[1]

    def from_sphere(self, u: Array) -> Array:
        """Return the points (n, d) that `u` (n, d) maps to."""
        z, terms = np.zeros_like(u), np.ones((len(u), len(self.bends)))
        for i in range(u.shape[1]):
            known = _count_terms(i)
            z[:, i] = terms[:, :known] @ self.bends[:known, i]
            z[:, i] += np.exp(self._ln_scales(z)[:, i]) * u[:, i]
            terms[:, known : known + i + 2] = _terms_of(z.clip(-_REACH, _REACH), i)
        return self.centre + z @ self.root.T

    def _ln_scales(self, z: Array) -> Array:
        return np.asarray(self.flares[0] + (z.clip(-_REACH, _REACH) @ self.flares[1:]).clip(-3, 3))


_REACH = 5.0
"""Beyond this many σ, a component bends and flares no further."""


def _count_terms(size: int) -> int:
    return (size + 1) * (size + 2) // 2


def _terms_of(z: Array, i: int) -> Array:
    return np.column_stack([z[:, i], z[:, : i + 1] * z[:, i, None]])


def _terms(z: Array) -> Array:
    """Return 1, z₀, z₀², z₁, z₀z₁, z₁², ...: the terms up to z_i come before any of z_{i+1}."""
    z = z.clip(-_REACH, _REACH)
    return np.hstack([np.ones((len(z), 1)), *(_terms_of(z, i) for i in range(z.shape[1]))])


def _ln_student(squares: Array, size: int, freedom: float, scale: float = 1.0) -> Array:
    power = (freedom + size) / 2
    ln_norm = lgamma(power) - lgamma(freedom / 2) - size / 2 * np.log(freedom * np.pi * scale**2)
    return np.asarray(ln_norm - power * np.log1p(squares / (freedom * scale**2)))


def _ln_base(u: Array) -> Array:
    """Return the ln density (n,) of the distribution that every component maps."""
    size, squares = u.shape[1], np.vecdot(u, u)
    wide = _ln_student(squares, size, _WIDE_FREEDOM, _WIDE_SCALE)
    core = np.exp(_ln_student(squares, size, _FREEDOM + size) - wide)
    shrunk = squares[:, None] - (1 - _STRETCH**-2) * u**2
    stretched = np.exp(_ln_student(shrunk, size, _FREEDOM + size) - wide[:, None]) / _STRETCH
    rest = (1 - _WIDE_SHARE - _STRETCHED_SHARE) * core + _STRETCHED_SHARE * stretched.mean(axis=1)
    return np.asarray(wide + np.log(_WIDE_SHARE + rest))


@dataclass(frozen=True)
class Proposal:
    """A normalised density from which independent points can be drawn."""

    components: list[Component]
    shares: Array

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Return (count, d) points."""
        size = len(self.components[0].centre)
        kind = rng.random(count)
        wide, stretched = kind < _WIDE_SHARE, np.flatnonzero(kind > 1 - _STRETCHED_SHARE)
        freedom = np.where(wide, _WIDE_FREEDOM, _FREEDOM + size)
        radii = np.where(wide, _WIDE_SCALE, 1) * np.sqrt(freedom / rng.chisquare(freedom))
        points = radii[:, None] * rng.standard_normal((count, size))
        points[stretched, rng.integers(size, size=len(stretched))] *= _STRETCH
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        for index, component in enumerate(self.components):
            points[chosen == index] = component.from_sphere(points[chosen == index])
        return points

    def ln_density(self, points: Array) -> Array:
        """Return the ln density (n,) at points (n, d)."""
        return np.asarray(np.logaddexp.reduce(self._ln_parts(points), axis=0))

    def local_root(self, point: Array) -> Array:
        """Return a root (d, d) of the covariance that the proposal has around `point`."""
        component = self.components[int(self._ln_parts(point[None]).argmax())]
        u = component.to_sphere(point[None])[0]
        return 1e4 * (component.from_sphere(u + 1e-4 * np.eye(len(point))) - point).T

    def extended(self, components: list[Component], share: float) -> "Proposal":
        """Return the proposal with more `components`, each with about this `share`."""
        shares = np.append(self.shares, [share] * len(components))
        return Proposal(self.components + components, shares / shares.sum())

    def _ln_parts(self, points: Array) -> Array:
        mapped = (component.to_sphere(points) for component in self.components)
        parts = [_ln_base(u) + ln_jacobian for u, ln_jacobian in mapped]
        return np.asarray(np.log(self.shares)[:, None] + parts)

    def refit(self, points: Array, ln_weights: Array) -> "Proposal":
        """Return the proposal after a few steps of expectation-maximisation on weighted points.

        Components split as the points allow. One whose peak has not been weighed well yet keeps a
        share of the draws, so that it is not lost.
        """
        weights = _thinned(np.exp(ln_weights - ln_weights.max()))
        used = weights > 0
        points, weights, proposal, size = points[used], weights[used], self, points.shape[1]
        for step in range(_STEPS):
            ln_parts = proposal._ln_parts(points)
            parts = list(weights * np.exp(ln_parts - np.logaddexp.reduce(ln_parts, axis=0)))
            olds = list(proposal.components)
            while step == 0 and len(parts) < _MOST_COMPONENTS:
                sizes = [kish_size(part) * (part.sum() > 0.05 * weights.sum()) for part in parts]
                if max(sizes) < 2 * _PER * (size + 2) ** 1.5:
                    break
                index = int(np.argmax(sizes))
                side = _split(points, parts[index], olds[index])
                parts.append(parts[index] * side)
                parts[index] = parts[index] * (1 - side)
                olds.append(olds[index])
            masses = np.sum(parts, axis=1) / weights.sum()
            alive = np.flatnonzero(masses > 1e-6)
            shares = masses[alive] + 0.1 * np.sqrt(masses[alive]) + 0.01
            fits = [_fit(points, parts[index], olds[index]) for index in alive]
            proposal = Proposal(fits, shares / shares.sum())
        return proposal


def _thinned(weights: Array) -> Array:
    """Return the weights with the lightest gathered onto a few of them, and the rest set to 0."""
    unit = 0.2 * np.minimum(weights, np.quantile(weights, 0.99)).mean() + 1e-200
    light = weights < unit
    gathered = unit * np.diff(np.floor(np.cumsum(np.where(light, weights, 0)) / unit), prepend=0)
    # The lightest are kept if few points have any weight, since a fit then flattens the weights.
    return np.where(light, gathered, weights) if kish_size(weights) > 300 else weights


def _split(points: Array, weights: Array, component: Component) -> Array:
    """Return each point's membership (n,) of one half of a component, cut across its skew."""
    z = np.linalg.solve(component.root, (points - np.average(points, 0, weights)).T).T
    skew = (weights * np.minimum(np.vecdot(z, z), 10 * z.shape[1])) @ z
    return np.asarray(1 + np.tanh(2 * z @ skew / np.linalg.norm(skew))) / 2


def _flatten(weights: Array, wanted: float) -> Array:
    """Return the weights with the largest cut down, until they amount to `wanted` samples."""
    ranked = np.sort(weights)[::-1] / weights.max()
    ranked = ranked[ranked > 1e-100]
    above = np.arange(len(ranked))
    sums, squares = (
        above * ranked**power + np.cumsum(ranked[::-1] ** power)[::-1] for power in (1, 2)
    )
    enough = np.flatnonzero(sums**2 >= wanted * squares)
    return np.asarray(np.minimum(weights / weights.max(), ranked[enough[0] if len(enough) else -1]))


def _fit(points: Array, weights: Array, old: Component) -> Component:
    """Return the component that fits weighted points; few points move the `old` one little."""
    size = points.shape[1]
    weights = _flatten(weights, 20 + 5 * size)
    used = weights > 1e-3 * weights.max()
    points, weights = points[used], weights[used] / weights[used].sum()
    count = kish_size(weights)
    centre = weights @ points
    trust = count / (count + size)
    covariance = trust * (weights * (points - centre).T) @ (points - centre)
    variances, axes = np.linalg.eigh(covariance + (1 - trust) * old.root @ old.root.T)
    root = (axes * np.sqrt(variances.clip(min=1e-15 * variances[-1])))[:, ::-1]
    root *= np.sign(root.sum(axis=0))  # Or the draws would depend on the linear algebra library.
    z = np.linalg.solve(root, (points - centre).T).T
    terms, linear = _terms(z), np.column_stack([np.ones(len(z)), z.clip(-_REACH, _REACH)])
    gram = (weights * terms.T) @ terms
    moments = (weights * terms.T) @ z
    fit = Component.straight(centre, root)
    is_linear = np.isin(np.arange(len(gram)), [0, *map(_count_terms, range(size))])
    for i in range(1, size):
        known = _count_terms(i)
        fit.bends[:known, i] = _regress(
            gram[:known, :known], moments[:known, i], count, is_linear[:known]
        )
    squares = (z - terms @ fit.bends) ** 2
    earlier = np.triu(np.ones((size, size)), 1)
    for _ in range(3):
        scaled = squares * np.exp(-2 * fit._ln_scales(z))
        scaled /= weights @ scaled + 1e-300
        fit.flares[1:] += earlier * ((weights * linear[:, 1:].T) @ (scaled - 1)).clip(-1, 1) / 2.5
    noise = 1.5 * _SIGNIFICANCE / (2 * count)
    fit.flares[1:] *= (1 - noise / (fit.flares[1:] ** 2 + 1e-300)).clip(min=0)
    spread = weights @ (squares * np.exp(-2 * fit._ln_scales(z)))
    fitted = np.count_nonzero(fit.bends, axis=0)
    fit.flares[0] = (
        np.log(spread * (1 + 2 * fitted / count) + (1 - trust) * spread**0.5 + 1e-12) / 2
    )
    return fit


def _regress(gram: Array, moments: Array, count: float, always: BoolArray) -> Array:
    """Return least-squares coefficients, shrunk by automatic relevance determination."""
    variances, noise = np.where(always, 1.0, 0.02), 1.0
    for _ in range(4):
        covariance = np.linalg.inv(count * gram / noise + np.diag(1 / variances))
        coefficients = covariance @ moments * count / noise
        measured = (1 - np.diag(covariance) / variances).clip(min=1e-6)
        residual = 1 - 2 * coefficients @ moments + coefficients @ gram @ coefficients
        noise = max(float(residual), 1e-6) / max(1 - float(measured.sum()) / count, 0.1)
        excess = coefficients**2 / measured - (_SIGNIFICANCE - 1) * np.diag(covariance)
        variances = np.where(always, 1.0, excess.clip(min=1e-12))
    return np.where(measured > 1e-3, coefficients, 0.0)
