"""The Gaussian likelihood, and its corrections for a covariance estimated from simulations."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError, block_diag, cholesky, eigh, issymmetric
from scipy.linalg.blas import dtrmv, strmm
from scipy.linalg.lapack import dpotrf, dtrtri, dtrtrs

from barelens.core.arrays import Array, BoolArray, diagonal_blocks
from barelens.core.errors import InputError


def checked_cholesky(covariance: Array, size: int, where: str) -> Array:
    """Return the lower Cholesky factor, or say why this is no covariance of `size` points."""
    if covariance.shape != (size, size):
        raise InputError(f"{where} has shape {covariance.shape}, but there are {size} data points")
    if not np.isfinite(covariance).all():
        raise InputError(f"{where} holds NaN or infinite values")
    variance = np.diag(covariance)
    if (variance <= 0).any():
        row = np.argmax(variance <= 0) + 1
        raise InputError(f"{where} is not positive definite: variance {row} is not positive")
    # Loose enough for a matrix that was rounded when it was saved as text.
    if (
        not issymmetric(covariance)
        and (np.abs(covariance - covariance.T) > 1e-4 * np.sqrt(np.outer(variance, variance))).any()
    ):
        raise InputError(f"{where} is not symmetric")
    try:
        factor: Array = cholesky(covariance, lower=True, check_finite=False)
    except LinAlgError:
        raise InputError(f"{where} is not positive definite") from None
    if (np.diag(factor) ** 2 < 1e-13 * variance).any():
        raise InputError(f"{where} is not positive definite: it is singular to rounding error")
    return factor


def hartlap_factor(realisations: int, size: int, where: str = "the covariance") -> float:
    """Return the factor that unbiases an inverse covariance; 1 if `realisations` is 0 (exact)."""
    if realisations == 0:
        return 1.0
    if realisations <= size + 2:
        raise InputError(
            f"{where} comes from too few simulations: {size} data points need more than "
            f"{size + 2}, not {realisations}"
        )
    return (realisations - size - 2) / (realisations - 1)


def log_likelihood_of(chi2: Array | float, realisations: int) -> Array | float:
    """Return ln L of a Gaussian; or of Student's t, if its covariance has `realisations`."""
    return -realisations / 2 * np.log1p(chi2 / (realisations - 1)) if realisations else -chi2 / 2


class Gaussian:
    """The likelihood of `data` (n,) with a fixed `covariance` (n, n), whitened once.

    With `sellentin_realisations` it is the Student's t of Sellentin & Heavens (arXiv:1511.05969).
    """

    outside = 0.0
    """The χ² of whatever `whitener` leaves out."""

    def __init__(self, data: Array, covariance: Array, *, sellentin_realisations: int = 0) -> None:
        self.data = data
        self.covariance = covariance
        self.sellentin_realisations = sellentin_realisations
        factor = checked_cholesky(covariance, len(data), "the covariance")
        self.whitener: Array = np.asfortranarray(dtrtri(factor, lower=True)[0])

    def select(self, rows: BoolArray) -> "Gaussian":
        """Return the likelihood of only these points (n,)."""
        return Gaussian(self.data[rows], self.covariance[np.ix_(rows, rows)])

    def whiten(self, vectors: Array) -> Array:
        """Take a vector (n,), or columns (n, m), to the basis in which the noise is N(0, 1)."""
        if vectors.ndim == 1:
            return np.asarray(dtrmv(self.whitener, vectors, lower=True))
        return self.whitener @ vectors

    def chi2(self, theory: Array) -> float:
        """Return χ² of `theory` against the data."""
        residual = self.whiten(self.data - theory)
        return float(residual @ residual) + self.outside

    @cached_property
    def _single_whitener(self) -> NDArray[np.float32]:
        """Single precision halves the cost of many columns, and moves χ² by 1 part in 10⁷."""
        return self.whitener.astype(np.float32)

    def _whiten_single(self, columns: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(strmm(1.0, self._single_whitener, columns, lower=True))

    def marginal_chi2(self, theory: Array, changes: Array) -> tuple[float, float]:
        """Return χ² and the rise in ln det, if `theory` may move by `changes` (m, n), each ±1."""
        if not len(changes):
            return self.chi2(theory), 0.0
        rows = np.concatenate([(self.data - theory)[None], changes], dtype=np.float32)
        white = self._whiten_single(rows.T).astype(float)
        chi2, ln_det = marginalise(white[:, 0], white[:, 1:])
        return chi2 + self.outside, ln_det

    def projected(self, responses: Array, limit: int, threshold: float) -> "Modes":
        """Return the likelihood in the directions in which `responses` (n, m) are largest.

        They are at most `limit`, and each moves the data by more than `threshold` σ. Dropping the
        others can lose information but cannot bias: what remains is still a Gaussian likelihood,
        of fewer linear combinations of the data.
        """
        white = self.whiten(responses)
        gram = white @ white.T if len(white) < white.shape[1] else white.T @ white
        values, vectors = eigh(gram, subset_by_index=(max(len(gram) - limit, 0), len(gram) - 1))
        count = np.clip((values > threshold**2).sum(), 1, limit)
        modes = vectors[:, ::-1][:, :count]
        if len(white) >= white.shape[1]:
            modes = np.linalg.qr(white @ modes)[0]
        return self.in_modes(modes.T)

    def in_modes(self, modes: Array) -> "Modes":
        """Return the likelihood along orthonormal `modes` (m, n) of the whitened data."""
        whole = self.whiten(self.data)
        outside = float(whole @ whole - np.sum((modes @ whole) ** 2))
        return Modes(self.data, modes @ self.whitener, outside, self.sellentin_realisations)

    def log_likelihood(self, chi2: float) -> float:
        """Return ln L, without its constant."""
        return float(log_likelihood_of(chi2, self.sellentin_realisations))

    def precision(self, scatter: Array | None = None) -> Array:
        """Return the inverse covariance, if the whitened theory may also move by `scatter`."""
        whitener = self.whitener if scatter is None else deflate(scatter)(self.whitener)
        return whitener.T @ whitener


class Modes(Gaussian):
    """The likelihood of a few combinations of the data, `whitener` (modes, n), of unit noise.

    No model reaches the other combinations, so their χ² is the constant `outside`.
    """

    def __init__(self, data: Array, whitener: Array, outside: float, realisations: int) -> None:
        self.data, self.whitener, self.outside = data, whitener, outside
        self.sellentin_realisations = realisations

    @classmethod
    def join(cls, parts: Sequence["Modes"], rows: Sequence[BoolArray]) -> "Modes":
        """Return the likelihood of independent `parts`, which hold these `rows` of the data."""
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([np.flatnonzero(each) for each in rows]))
        data = np.concatenate([part.data for part in parts])[order]
        whitener = block_diag(*(part.whitener for part in parts))[:, order]
        return cls(data, whitener, sum(part.outside for part in parts), 0)

    @cached_property
    def _blocks(self) -> list[tuple[Array, slice]]:
        whitener = self.whitener
        return [(whitener[modes, own].copy(), own) for modes, own in diagonal_blocks(whitener)]

    def whiten(self, vectors: Array) -> Array:
        if len(self._blocks) == 1:
            return np.asarray(self.whitener.dot(vectors))
        return np.concatenate([block @ vectors[own] for block, own in self._blocks])

    def _whiten_single(self, columns: NDArray[np.float32]) -> NDArray[np.float32]:
        return self._single_whitener @ columns


def covariance_root(covariance: Array) -> Array:
    """Return the fewest rows R such that Rᵀ R is `covariance`."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-12 * values.max(initial=0)
    return np.asarray((vectors[:, kept] * np.sqrt(values[kept])).T)


def _root_plus_one(gram: Array) -> Array:
    """Return the Cholesky factor of 1 + `gram`, in the lower triangle of `gram` itself."""
    gram.ravel()[:: len(gram) + 1] += 1
    return np.asarray(dpotrf(gram.T, lower=True, clean=False, overwrite_a=True)[0])


def marginalise(residual: Array, columns: Array) -> tuple[float, float]:
    """Return rᵀ S⁻¹ r and ln det S, for S = 1 + X Xᵀ with X = `columns` (n, m).

    By Woodbury's identity, the work is done in the smaller of the two spaces.
    """
    if not columns.shape[1]:
        return float(residual @ residual), 0.0
    if len(columns) <= columns.shape[1]:
        root = _root_plus_one(columns.dot(columns.T))
        solved = dtrtrs(root, residual, lower=True)[0]
        chi2 = solved.dot(solved)
    else:
        root = _root_plus_one(columns.T.dot(columns))
        solved = dtrtrs(root, residual.dot(columns), lower=True)[0]
        chi2 = residual.dot(residual) - solved.dot(solved)
    return float(chi2), 2 * float(np.log(root.diagonal()).sum())


def marginal_products(rows: Array, count: int) -> Array:
    """Return V S⁻¹ Vᵀ with S = 1 + Xᵀ X, where X is the first `count` of `rows`, and V the rest."""
    gram = rows @ rows.T
    if not count:
        return gram
    root = _root_plus_one(gram[:count, :count].copy())
    solved = dtrtrs(root, gram[:count, count:], lower=True)[0]
    return np.asarray(gram[count:, count:] - solved.T @ solved)


def deflate(columns: Array) -> Callable[[Array], Array]:
    """Return the map S^(−1/2), which whitens again once S = 1 + X Xᵀ with X = `columns` (n, m)."""
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    removed = directions * (1 - (1 + sizes**2) ** -0.5)
    return lambda vectors: vectors - removed @ (directions.T @ vectors)
