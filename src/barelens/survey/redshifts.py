"""Redshift distributions, from a survey's tables or from a model of photometric bins."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.survey.survey import MAX_REDSHIFT, RedshiftDistribution

MAX_NEGATIVE = 0.1
"""The largest negative area, as a share of the positive one, that passes for noise."""

MAX_BEYOND = 1e-3
"""The largest share of galaxies that may be dropped beyond `MAX_REDSHIFT`."""

_STEP = 1e-10
"""The width in z that a step is given, so that redshifts always increase."""


def from_samples(z: ArrayLike, density: ArrayLike, where: str = "n(z)") -> RedshiftDistribution:
    """Return the distribution that is linear between `density` (n,) at `z` (n,), in any order.

    In an ordered table, a redshift that is listed twice is a step. The distribution is cut at
    z = 0 and normalised. Small negative values are kept: they are noise about zero, and clipping
    them would move the mean redshift. `where` names the origin in errors.
    """
    nodes, values = np.asarray(z, dtype=float), np.asarray(density, dtype=float)
    if nodes.ndim != 1 or nodes.shape != values.shape or len(nodes) < 2:
        raise InputError(f"{where} needs at least two redshifts, with one value for each")
    if not (np.isfinite(nodes).all() and np.isfinite(values).all()):
        raise InputError(f"{where} holds NaN or infinite values")
    nodes, values = _between(*_increasing(nodes, values, where), 0, np.inf)
    positive = np.trapezoid(np.maximum(values, 0), nodes)
    if positive <= 0:
        raise InputError(f"{where} has no galaxies above z = 0")
    if -np.trapezoid(np.minimum(values, 0), nodes) > MAX_NEGATIVE * positive:
        raise InputError(f"{where} has a negative area of over {MAX_NEGATIVE:.0%} of its galaxies")
    total = np.trapezoid(values, nodes)
    nodes, values = _between(nodes, values, 0, MAX_REDSHIFT)
    kept = np.trapezoid(values, nodes)
    if kept < (1 - MAX_BEYOND) * total:
        raise InputError(f"{where} has galaxies beyond the limit of z = {MAX_REDSHIFT:g}")
    return RedshiftDistribution(nodes, values / kept)


def from_cells(
    z: Array,
    density: Array,
    where: str,
    *,
    outer_cells: bool,
    low: Array | None = None,
    high: Array | None = None,
) -> RedshiftDistribution:
    """Return the distribution of a histogram, linear between the centres `z` (n,) of its cells.

    With `outer_cells`, the first and last values also hold out to the edges of their cells, which
    are `low` (n,) and `high` (n,), or else half a step away.
    """
    order = np.argsort(z)
    if low is not None and high is not None:
        gaps = low[order[1:]] - high[order[:-1]] > (high - low)[order[1:]] / 2
        if gaps.any():
            edge = high[order[np.argmax(gaps)]]
            raise InputError(f"{where} lacks the cell from z = {edge:g}; give empty cells a 0")
    inner = from_samples(z, density, where)
    if not outer_cells:
        return inner
    nodes, values = _increasing(z, density, where)
    start = 1.5 * nodes[0] - nodes[1] / 2 if low is None else low.min()
    stop = 1.5 * nodes[-1] - nodes[-2] / 2 if high is None else high.max()
    occupied = np.abs(values) > 1e-7 * values.max()
    ends = [start] * bool(occupied[0] and max(start, 0) < nodes[0] - 1e-6)
    ends += [stop] * bool(occupied[-1] and stop > nodes[-1] + 1e-6)
    wider = np.union1d(nodes, ends)
    return from_samples(wider, np.interp(wider, nodes, values), where)


def from_grid(
    z: ArrayLike, density: ArrayLike, where: str, *, outer_cells: bool
) -> RedshiftDistribution:
    """Return `from_cells` if `z` starts half a step above 0, as centres do, or else samples."""
    samples = from_samples(z, density, where)
    if outer_cells and np.isclose(3 * samples.z[0], samples.z[1], rtol=0.05):
        return from_cells(samples.z, samples.density, where, outer_cells=True)
    return samples


def smoothed_top_hat(
    low: float,
    high: float,
    scatter: Callable[[Array], Array | float],
    parent: Callable[[Array], Array] | None = None,
) -> RedshiftDistribution:
    """Return the true redshifts of galaxies whose photometric ones lie in [`low`, `high`].

    Parameters
    ----------
    scatter
        The standard deviation of a photometric redshift, as a function of the true one.
    parent
        The density of all galaxies as a function of true redshift, in any units; flat by default.
    """
    where = f"the photometric bin from {low:g} to {high:g}"
    if not 0 <= low < high <= MAX_REDSHIFT:
        raise InputError(f"{where} needs 0 ≤ low < high ≤ {MAX_REDSHIFT:g}")
    z = np.linspace(0, MAX_REDSHIFT, 4001)
    sigma = np.asarray(scatter(z), dtype=float)
    if (sigma < 0).any():
        raise InputError(f"{where} has a negative scatter")
    sigma = np.maximum(sigma, 1e-6)
    density = ndtr((high - z) / sigma) - ndtr((low - z) / sigma)
    if parent is not None:
        density = density * parent(z)
    # Empty tails would only stretch the range that the lensing integrals must cover.
    occupied = density > 1e-8 * density.max()
    first, last = np.argmax(occupied), len(z) - np.argmax(occupied[::-1])
    span = slice(max(int(first) - 1, 0), last + 1)
    return from_samples(z[span], density[span], where)


def _increasing(z: Array, values: Array, where: str) -> tuple[Array, Array]:
    """Sort samples by redshift, keeping the two sides of each step in their order."""
    if z[0] > z[-1]:
        z, values = z[::-1], values[::-1]
    # The two copies of an edge may differ by rounding, either way.
    if (np.diff(z) < -1e-6).any() or z[-1] - z[0] < 1e-6:
        order = np.argsort(z)
        z, values = z[order], values[order]
        if (repeated := np.diff(z) == 0).any():
            raise InputError(f"{where} lists z = {z[np.argmax(repeated)]:g} twice, not as a step")
    if (thrice := z[2:] == z[:-2]).any():
        raise InputError(f"{where} lists z = {z[np.argmax(thrice)]:g} more than twice")
    ramp = _STEP * np.arange(len(z))
    lifted = np.maximum.accumulate(z - ramp)
    return np.where(lifted > z - ramp, lifted + ramp, z), values


def _between(z: Array, values: Array, low: float, high: float) -> tuple[Array, Array]:
    """Cut a piecewise linear function to a range, without changing it inside."""
    nodes = np.unique(np.clip(z, low, high))
    return nodes, np.interp(nodes, z, values)
