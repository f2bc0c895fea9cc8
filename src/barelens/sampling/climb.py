"""Climbing to maxima, and measuring their curvature, in batches that MPI can spread.

The coordinates are those in which the prior has about unit width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from barelens.core.arrays import Array, BoolArray, IntArray

Density = Callable[[Array], Array]
"""Gives ln P (n,) at points (n, d)."""
Surfaces = Callable[[Array, IntArray], Array]
"""Gives the heights (n,) at points (n, d), each on the surface of the climber (n,) that asks."""

_DIFFERENCE = 1e-5
_TOLERANCE = 0.03
"""A climb ends when two steps in a row gain less than this."""


@dataclass(frozen=True)
class Peak:
    """A point, and the Gaussian that has the curvature there."""

    centre: Array
    height: float
    root: Array
    """The covariance is ``root @ root.T``."""

    @property
    def ln_mass(self) -> float:
        """The ln of the Gaussian's integral."""
        return float(self.height + np.linalg.slogdet(np.sqrt(2 * np.pi) * self.root)[1])

    def holds(self, points: Array, heights: Array) -> BoolArray:
        """Return whether each point (n, d), which has one of `heights`, is part of this peak."""
        covariance = self.root @ self.root.T
        covariance += 0.1 * np.diag(np.diag(covariance))  # A thin peak is seldom straight.
        offsets = points - self.centre
        squares = np.vecdot(offsets, np.linalg.solve(covariance, offsets.T).T)
        below = heights < self.height + 1 - squares / 8
        return np.asarray(below & (squares < 4 + 2 * len(self.centre)))


def climb(
    surfaces: Surfaces, starts: Sequence[Peak], most_steps: int, known: Sequence[Peak] = ()
) -> list[Peak]:
    """Run BFGS from all `starts` side by side; return where they end, with rough covariances.

    The covariance of a start guides its first steps. A climb ends early in a `known` peak.
    """
    points, heights = np.array([s.centre for s in starts]), np.array([s.height for s in starts])
    covariances = np.array([start.root @ start.root.T for start in starts])
    active, stalls = np.arange(len(starts)), np.zeros(len(starts))
    slopes, steps = np.zeros_like(points), np.zeros_like(points)
    for _ in range(most_steps):
        new_slopes = _gradients(surfaces, active, points[active], heights[active])
        for i, change in zip(active, slopes[active] - new_slopes, strict=True):
            covariances[i] = _updated(covariances[i], steps[i], change)
        slopes[active] = new_slopes
        tried = np.matvec(covariances[active], new_slopes)
        tried /= np.maximum(np.linalg.norm(tried, axis=1, keepdims=True), 1)
        steps[active], gains = _line_search(
            surfaces, active, points[active], heights[active], new_slopes, tried
        )
        points[active] += steps[active]
        heights[active] += gains
        stalls[active] = np.where(gains < _TOLERANCE, stalls[active] + 1, 0)
        going = (stalls[active] < 2) & (gains > 0)
        for peak in known:
            going &= ~peak.holds(points[active], heights[active])
        if not len(active := active[going]):
            break
    variances, axes = np.linalg.eigh(covariances)
    roots = axes * np.sqrt(variances.clip(1e-14, 1))[:, None]
    return [Peak(*end) for end in zip(points, heights, roots, strict=True)]


def _gradients(surfaces: Surfaces, owners: IntArray, points: Array, heights: Array) -> Array:
    size = points.shape[1]
    shifted = (points[:, None] + _DIFFERENCE * np.eye(size)).reshape(-1, size)
    rises = surfaces(shifted, owners.repeat(size)).reshape(-1, size) - heights[:, None]
    return np.where(np.isfinite(rises), rises / _DIFFERENCE, 0.0)


def _updated(covariance: Array, step: Array, fall: Array) -> Array:
    """Return BFGS's inverse Hessian, after a `step` over which the gradient had this `fall`."""
    if (curvature := step @ fall) <= 0.1 * step @ step:
        return covariance
    projector = np.eye(len(step)) - np.outer(step, fall) / curvature
    return np.asarray(projector @ covariance @ projector.T + np.outer(step, step) / curvature)


def _line_search(
    surfaces: Surfaces, owners: IntArray, points: Array, heights: Array, slopes: Array, steps: Array
) -> tuple[Array, Array]:
    """Shorten `steps` until each goes uphill; return them, and their gains in height."""
    gains, waiting = np.zeros(len(points)), np.arange(len(points))
    for _ in range(8):
        promised = np.vecdot(slopes[waiting], steps[waiting])
        gained = surfaces(points[waiting] + steps[waiting], owners[waiting]) - heights[waiting]
        good = gained >= 0.1 * promised
        gains[waiting[good]] = gained[good]
        waiting, promised, gained = waiting[~good], promised[~good], gained[~good]
        if not len(waiting):
            break
        steps[waiting] *= np.clip(promised / (2 * (promised - gained)), 0.1, 0.6)[:, None]
    steps[waiting] = 0
    return steps, gains


def measure(density: Density, rough: Peak) -> Peak:
    """Return the peak with its curvature measured, in steps of half of its `rough` σ."""
    steps = rough.root.T / 2

    def curvature(offsets: Array) -> Array:
        sides = density(rough.centre + np.vstack([offsets, -offsets]))
        falls = rough.height - sides.reshape(2, -1)
        # Beside a region of zero posterior, the other side stands for both.
        falls = np.where(np.isfinite(falls), falls, falls[::-1])
        return np.asarray(np.where(np.isfinite(falls), falls, 0.25).sum(axis=0))

    diagonal = curvature(steps)
    if diagonal.max() > 2:
        steps /= np.sqrt(np.maximum(4 * diagonal, 1))[:, None]
        diagonal = curvature(steps)
    i, j = np.triu_indices(len(steps), 1)
    hessian = np.diag(diagonal)
    hessian[i, j] = hessian[j, i] = (curvature(steps[i] + steps[j]) - diagonal[i] - diagonal[j]) / 2
    inverse = np.linalg.inv(steps)
    curvatures, axes = np.linalg.eigh(inverse @ hessian @ inverse.T)
    axes *= np.sign(axes.sum(axis=0) + 1e-9)  # The signs differ between linear algebra libraries.
    return Peak(rough.centre, rough.height, axes / np.sqrt(curvatures.clip(min=1)))
