"""Array types, and small tools for functions tabulated on grids."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline

Array = NDArray[np.float64]
IntArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]

ARCMIN = np.pi / (180 * 60)
"""One arcminute in radians."""
_SMALLEST_BLOCK = 20


def midpoints(edges: Array) -> Array:
    """Return the centres of the intervals between `edges`."""
    return (edges[1:] + edges[:-1]) / 2


def random_weights(size: int) -> Array:
    """Return (2, size) numbers that look random, and are the same on every machine."""
    return np.random.RandomState(0).uniform(-1, 1, (2, size))  # This stream never changes.


def random_sums(values: Array) -> Array:
    """Return two numbers that change whenever `values` do, by more than rounding."""
    return random_weights(values.size) @ values.ravel()


def spline_matrix(nodes: Array, points: Array, *, degree: int = 3) -> Array:
    """Return the matrix (points, nodes) that interpolates values at `nodes` to `points`."""
    return np.asarray(make_interp_spline(nodes, np.eye(len(nodes)), k=degree)(points))


def interpolate_rows(table: Array, index: IntArray, fraction: Array) -> Array:
    """Blend ``table[i, index[i, j]]`` toward its right-hand neighbour by ``fraction[i, j]``."""
    flat = table.ravel()
    index = index + _row_starts(table.shape[1], index.shape)
    left = flat.take(index)
    blend = flat[1:].take(index)
    blend -= left
    blend *= fraction
    blend += left
    return blend


@lru_cache(8)
def _row_starts(width: int, shape: tuple[int, int]) -> IntArray:
    return np.asarray(width * np.indices(shape)[0])


def bracket(position: Array, size: int) -> tuple[IntArray, Array]:
    """Split positions on nodes 0..size−1 into the node to the left, and the distance past it.

    Outside the nodes, the distance leaves [0, 1], so that blending extrapolates.
    """
    left = np.floor(position.clip(0.0, size - 2.0))
    return left.astype(np.intp), position - left


def overlap(edges: Array, boundaries: Array) -> Array:
    """Return the share (intervals, cells) of each interval of `edges` that lies in each cell.

    The cells are divided at `boundaries`; the first and last are open-ended.
    """
    below = np.clip((boundaries - edges[:-1, None]) / np.diff(edges)[:, None], 0, 1)
    return np.diff(below, prepend=0, append=1, axis=1)


def column_basis(operator: Array, error: float) -> tuple[Array, Array]:
    """Return B (n, few) and R (..., few) such that R Bᵀ is `operator` (..., n).

    Each column is kept to about this relative `error`.
    """
    flat = operator.reshape(-1, operator.shape[-1])
    scale = np.linalg.norm(flat, axis=0) + 1e-300
    balanced = flat / scale
    values, vectors = np.linalg.eigh(balanced.T @ balanced)
    vectors = vectors[:, values > error**2 * values[-1]]
    return scale[:, None] * vectors, (balanced @ vectors).reshape(*operator.shape[:-1], -1)


def diagonal_blocks(matrix: Array) -> list[tuple[slice, slice]]:
    """Return the rows and columns of the blocks outside which `matrix` is zero; none are tiny."""
    filled, width = matrix != 0, matrix.shape[1]
    last = np.maximum.accumulate(width - filled[:, ::-1].argmax(axis=1))
    first = np.minimum.accumulate(filled.argmax(axis=1)[::-1])[::-1]
    corners = [(0, 0)]
    for row in (np.flatnonzero(last[:-1] <= first[1:]) + 1).tolist():
        if min(first[row] - corners[-1][1], width - first[row]) >= _SMALLEST_BLOCK:
            corners.append((row, int(first[row])))
    return [(slice(a, c), slice(b, d)) for (a, b), (c, d) in pairwise([*corners, matrix.shape])]
