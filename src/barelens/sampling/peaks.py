"""The search for a posterior's peaks, in coordinates in which the prior is a unit Gaussian."""

import numpy as np
from scipy.special import ndtri

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.sampling.climb import Density, Peak, climb, measure

_CANDIDATES = 12
"""Draws from the prior for each climber, among which its start may be chosen."""
_NEGLIGIBLE = 7.0
"""A peak is dropped if its ln mass is this far below the largest."""


def find_peaks(
    density: Density, start: Array, climbers: int, rng: np.random.Generator
) -> list[Peak]:
    """Return the peaks that matter, climbing from `start` and from `climbers` − 1 other points."""
    size = len(start)
    for reach in (0, 0.01, 0.1, 0.3, 1, 1, 1, 1):
        points = start + reach * (_latin_hypercube(30 if reach else 1, size, rng) - start)
        if np.isfinite(heights := density(points)).any():
            break
    else:
        raise InputError("the posterior is zero all around the starting values")
    peaks = _add_peaks(density, [Peak(points[heights.argmax()], heights.max(), np.eye(size))], [])
    if climbers > 1 and (starts := _other_starts(density, peaks[0], climbers - 1, rng)):
        peaks = _add_peaks(density, starts, peaks)
    largest = max(peak.ln_mass for peak in peaks)
    return [peak for peak in peaks if peak.ln_mass > largest - _NEGLIGIBLE]


def _latin_hypercube(count: int, size: int, rng: np.random.Generator) -> Array:
    """Return (count, size) unit Gaussian draws that cover each axis evenly."""
    quantiles = (np.arange(count)[:, None] + rng.uniform(0.01, 0.99, (count, size))) / count
    return np.asarray(ndtri(rng.permuted(quantiles, axis=0)))


def _other_starts(
    density: Density, first: Peak, count: int, rng: np.random.Generator
) -> list[Peak]:
    """Return up to `count` points of the prior from which to climb.

    Half cover the prior evenly. The rest are those, of many, that the `first` peak explains least.
    """
    size, even = len(first.centre), (count + 1) // 2
    points = np.vstack([_latin_hypercube(n, size, rng) for n in (even, _CANDIDATES * count)])
    heights = density(points)
    squares = (np.linalg.solve(first.root, (points - first.centre).T) ** 2).sum(axis=0)
    excess = (heights - first.height) / (squares + size)
    order = np.append(np.arange(even), even + np.argsort(-excess[even:]))
    chosen = order[np.isfinite(heights[order])][:count]
    return [Peak(points[i], heights[i], np.eye(size)) for i in chosen]


def _add_peaks(density: Density, starts: list[Peak], known: list[Peak]) -> list[Peak]:
    """Return the `known` peaks, and the new ones above `starts`."""
    size, peaks = len(starts[0].centre), list(known)
    ends = climb(lambda points, _: density(points), starts, 30 + 4 * size, known)
    for end in sorted(ends, key=lambda end: -end.height):
        # No peak is wider than the prior, so its height bounds its mass.
        most = Peak(end.centre, end.height, np.eye(size)).ln_mass
        if peaks and most < max(peak.ln_mass for peak in peaks) - _NEGLIGIBLE:
            break
        if not any(peak.holds(end.centre[None], np.array([end.height])) for peak in peaks):
            peaks.append(measure(density, end))
    return peaks
