"""A cheap stand-in for a likelihood, fitted to its residuals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.linalg.lapack import dpotrf, dtrtri

from barelens.core.arrays import Array
from barelens.sampling.target import Evaluate

_DIRECTIONS = 47
"""The principal components of the residuals whose squares are kept apart."""
_PIECE = 256
"""This many points at a time fit the processor's cache."""

_Singles = NDArray[np.float32]


@dataclass(frozen=True)
class Guide:
    """What a model knows of its posterior's form.

    It says that ln L is near −|residuals|²/2, and that the residuals are near a sum of the
    `variables` and of some `products` of two of them. It shapes the proposal, and the weights
    still come from the true posterior.
    """

    study: Evaluate
    """Gives a row for each point: `size` whitened residuals, and then the ln posterior."""
    size: int
    variables: Callable[[Array], Array]
    """Takes parameters (d, n) to (variables, n)."""
    products: Sequence[tuple[int, int]]
    groups: Sequence[Sequence[int]]
    """Each parameter is in one. Those of different groups depend on each other only simply."""
    trusted: bool = False
    """Whether this form is known to hold every peak. If not, climbers search the true posterior."""
    thoroughness: float = 0.25
    """The points to study in each round, for each variable and product."""


class Surrogate:
    """ln L as a function of the parameters, fitted to weighted `points` (n, d).

    Notes
    -----
    With δ the main principal components of the `residuals` about their mean, ln L = c − |δ|²/2.
    That defines c, which holds any other likelihood too. Both c and δ are far simpler functions
    than ln L: where the residuals are quadratic, ln L is quartic and may have several peaks.
    """

    def __init__(
        self, guide: Guide, points: Array, residuals: Array, ln_like: Array, weights: Array
    ) -> None:
        self._guide, weights = guide, weights / weights.sum()
        variables, root = guide.variables(points.T), np.sqrt(weights)
        first, self._second = np.array(guide.products, int).reshape(-1, 2).T
        self._first = np.append(np.arange(len(variables)), first)
        self._centre = (variables @ weights)[:, None]
        self._scale = np.sqrt((variables - self._centre) ** 2 @ weights)[:, None] + 1e-12
        offsets = residuals - weights @ residuals
        main = offsets @ _principal_axes(root[:, None] * offsets)
        values = np.column_stack([main, ln_like + np.vecdot(main, main) / 2])
        terms = self._terms(self._scaled(points)).astype(float)
        means, level = terms @ weights, weights @ values
        slopes = _regress((terms - means[:, None]) * root, root[:, None] * (values - level))
        self._slopes, self._level = slopes.T.astype(np.float32), level - means @ slopes
        # Far from its points a polynomial can have false peaks, which must not swallow a sample.
        self._ceiling = 2 * ln_like.max() - np.quantile(ln_like, 0.9) + 2 * points.shape[1]

    def _scaled(self, points: Array) -> _Singles:
        return ((self._guide.variables(points.T) - self._centre) / self._scale).astype(np.float32)

    def _terms(self, scaled: _Singles) -> _Singles:
        terms = np.ascontiguousarray(scaled)[self._first]
        terms[len(scaled) :] *= terms[self._second]
        return np.asarray(terms)

    def __call__(self, points: Array) -> Array:
        """Return ln L (n,) at parameters (n, d)."""
        pieces = np.array_split(self._scaled(points), 1 + len(points) // _PIECE, axis=1)
        values = np.hstack([self._slopes @ self._terms(piece) for piece in pieces])
        values = values + self._level[:, None]
        ln_like = values[-1] - np.einsum("ij,ij->j", values[:-1], values[:-1]) / 2
        return np.asarray(np.minimum(ln_like, self._ceiling))


def _principal_axes(rows: Array) -> Array:
    """Return the orthonormal directions (m, few) in which `rows` (n, m) are largest."""
    size, is_wide = min(rows.shape), len(rows) < rows.shape[1]
    gram = rows @ rows.T if is_wide else rows.T @ rows
    axes = eigh(gram, subset_by_index=(max(size - _DIRECTIONS, 0), size - 1))[1][:, ::-1]
    return np.asarray(np.linalg.qr(rows.T @ axes)[0] if is_wide else axes)


def _regress(terms: Array, values: Array) -> Array:
    """Return the slopes (terms, outputs) of `values` (n, outputs) along `terms` (terms, n).

    Each term's prior width is inferred from all outputs together (MacKay 1992), so that a term
    which does not matter uses up no points.
    """
    gram, moments = terms @ terms.T, terms @ values
    penalties = 1e-3 * gram.diagonal() + 1e-12
    for _ in range(4):
        inverse = dtrtri(dpotrf(gram + np.diag(penalties), lower=True)[0], lower=True)[0]
        slopes = inverse.T @ (inverse @ moments)
        measured = (1 - penalties * np.vecdot(inverse.T, inverse.T)).clip(min=1e-9)
        freedom = max(len(values) - measured.sum(), 1)
        noise = ((values - terms.T @ slopes) ** 2).sum(axis=0) / freedom
        sizes = (slopes**2 / (noise + 1e-30)).mean(axis=1)
        penalties = (measured / (sizes + 1e-30)).clip(1e-7 * gram.diagonal() + 1e-12, 1e6)
    return np.asarray(slopes)
