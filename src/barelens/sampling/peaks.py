"""Finding a posterior's peaks, in coordinates in which the prior is a unit Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from barelens.core.arrays import Array

Density = Callable[[Array], Array]
"""Gives ln P (n,) at points (n, d). Each call is one batch, which MPI can spread."""

_DIFFERENCE = 1e-4
_TOLERANCE = 0.03
"""A climb ends when two steps in a row gain less than this in ln P."""
_NEGLIGIBLE = 7.0
"""A peak is dropped if its ln mass is this far below the largest."""


@dataclass(frozen=True)
class Peak:
    """A maximum, and the Gaussian that has its curvature."""

    centre: Array
    root: Array
    """The covariance is ``root @ root.T``."""
    height: float

    @property
    def ln_mass(self) -> float:
        """The Gaussian's integral, up to a constant that all peaks share."""
        return float(self.height + np.linalg.slogdet(self.root)[1])

    def holds(self, point: Array) -> bool:
        """Return whether `point` is in the core of this peak."""
        offset = np.linalg.solve(self.root, point - self.centre)
        return bool(offset @ offset < 2 + len(point) / 2)


def latin_hypercube(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Return (count, dimensions) unit Gaussian draws that cover each axis evenly."""
    fine = np.sort(rng.standard_normal((dimensions, count * 20))).reshape(dimensions, count, 20)
    return rng.permuted(fine[..., rng.integers(20)], axis=1).T


def find_peaks(density: Density, starts: Array, heights: Array) -> list[Peak]:
    """Climb from `starts` (n, d), where ln P is `heights`; return the peaks that matter."""
    points, heights, covariances = _climb(density, starts.copy(), heights.copy())
    peaks: list[Peak] = []
    for i in np.argsort(-heights):
        # No peak is wider than the prior, so its height bounds its mass.
        if peaks and heights[i] < max(peak.ln_mass for peak in peaks) - _NEGLIGIBLE:
            break
        if not any(peak.holds(points[i]) for peak in peaks):
            peaks.append(_measure(density, points[i], heights[i], covariances[i]))
    largest = max(peak.ln_mass for peak in peaks)
    return [peak for peak in peaks if peak.ln_mass > largest - _NEGLIGIBLE]


def _gradients(density: Density, points: Array, heights: Array) -> Array:
    count, dimensions = points.shape
    shifted = (points[:, None] + _DIFFERENCE * np.eye(dimensions)).reshape(-1, dimensions)
    slopes = (density(shifted).reshape(count, dimensions) - heights[:, None]) / _DIFFERENCE
    return np.where(np.isfinite(slopes), slopes, 0.0)


def _climb(density: Density, points: Array, heights: Array) -> tuple[Array, Array, Array]:
    """Run BFGS from every point side by side; return the ends, ln P and inverse Hessians."""
    count, dimensions = points.shape
    covariances = np.tile(np.eye(dimensions), (count, 1, 1))
    slopes, stalls = _gradients(density, points, heights), np.zeros(count)
    active = np.arange(count)
    for _ in range(30 + 4 * dimensions):
        steps = np.matvec(covariances[active], slopes[active])
        steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1)
        steps, gains = _line_search(density, points[active], heights[active], slopes[active], steps)
        points[active] += steps
        heights[active] += gains
        stalls[active] = np.where(gains < _TOLERANCE, stalls[active] + 1, 0)
        going = (stalls[active] < 2) & (gains > 0)
        active, steps = active[going], steps[going]
        if not len(active):
            break
        new_slopes = _gradients(density, points[active], heights[active])
        for i, step, change in zip(active, steps, slopes[active] - new_slopes, strict=True):
            if (curvature := step @ change) > 0.1 * step @ step:
                projector = np.eye(dimensions) - np.outer(step, change) / curvature
                covariances[i] = projector @ covariances[i] @ projector.T
                covariances[i] += np.outer(step, step) / curvature
        slopes[active] = new_slopes
    return points, heights, covariances


def _line_search(
    density: Density, points: Array, heights: Array, slopes: Array, steps: Array
) -> tuple[Array, Array]:
    """Shorten `steps` until each goes uphill; return them, and their gains in ln P."""
    gains, waiting = np.zeros(len(points)), np.arange(len(points))
    for _ in range(8):
        promised = np.vecdot(slopes[waiting], steps[waiting])
        gained = density(points[waiting] + steps[waiting]) - heights[waiting]
        good = gained >= 0.1 * promised
        gains[waiting[good]] = gained[good]
        waiting, promised, gained = waiting[~good], promised[~good], gained[~good]
        if not len(waiting):
            break
        steps[waiting] *= np.clip(promised / (2 * (promised - gained)), 0.1, 0.6)[:, None]
    steps[waiting] = 0
    return steps, gains


def _measure(density: Density, centre: Array, height: float, guess: Array) -> Peak:
    """Measure the curvature at `centre`, in steps of half a σ of the covariance `guess`."""
    variances, axes = np.linalg.eigh(guess)
    steps = (axes * np.sqrt(variances.clip(1e-14, 1)) / 2).T

    def curvature(offsets: Array) -> Array:
        falls = height - density(centre + np.vstack([offsets, -offsets])).reshape(2, -1)
        # Beside a region of zero posterior, the other side stands for both.
        falls = np.where(np.isfinite(falls), falls, falls[::-1])
        return np.asarray(np.where(np.isfinite(falls), falls, 2.0).sum(axis=0))

    diagonal = curvature(steps)
    if diagonal.max() > 2:
        steps /= np.sqrt(np.maximum(4 * diagonal, 1))[:, None]
        diagonal = curvature(steps)
    i, j = np.triu_indices(len(centre), 1)
    hessian = np.diag(diagonal)
    hessian[i, j] = hessian[j, i] = (curvature(steps[i] + steps[j]) - diagonal[i] - diagonal[j]) / 2
    inverse = np.linalg.inv(steps)
    curvatures, axes = np.linalg.eigh(inverse @ hessian @ inverse.T)
    return Peak(centre, axes / np.sqrt(curvatures.clip(min=1)), height)
