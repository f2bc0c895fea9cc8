"""The Limber sum, over pairs of terms of any two tracers.

Notes
-----
    C_ij(ℓ) = Σ over terms s of bin i and t of bin j: f_s(ℓ) f_t(ℓ) ∫ dχ K_s K_t P_st(k, z) / r²

with k = (ℓ + 1/2)/r. This is Taylor et al., Eq. 3, with dk = −ℓ dr/r²: the planes are labelled by
r and know nothing of the sources' r(z), which is therefore free to jump or run backward.

The terms of one bin that share their field and their f(ℓ) add up to one *kernel*. So shear with
NLA has one kernel for each bin, and GG + GI + IG + II is one product for each pair of bins.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from barelens.core.arrays import Array, IntArray
from barelens.core.errors import InputError
from barelens.lensing.alignment import LOOP_FIELDS, Alignment
from barelens.lensing.galaxies import Sources
from barelens.lensing.grid import Grid
from barelens.lensing.lightcone import Lightcone
from barelens.lensing.tracers import FIELDS, Tracer, convergence_kernel


class Kernels(NamedTuple):
    """Radial kernels in 1/Mpc, each (kernels, planes)."""

    total: Array
    local: Array | None
    """The part that sits at the galaxies, per unit share of them; None if there is none."""


@dataclass(frozen=True)
class Products:
    """The products of two kernels that weight one 3D spectrum, in the order of their pairs."""

    first: IntArray
    second: IntArray
    pair: IntArray
    ell_factor: Array
    """(products, multipoles)."""
    pairs: IntArray
    starts: IntArray
    """The pairs that have any product, and where those of each begin."""

    def weights(self, cone: Lightcone, sources: Sources, left: Kernels, right: Kernels) -> Array:
        """Return what multiplies P on each plane, (products, planes)."""
        weights = left.total.take(self.first, axis=0)
        weights *= right.total.take(self.second, axis=0)
        if left.local is not None and right.local is not None:
            local = left.local.take(self.first, axis=0) * right.local.take(self.second, axis=0)
            weights += local * sources.clumping.take(self.pair, axis=0)
        weights *= cone.thickness / cone.distance**2
        return weights

    def spectra(self, weights: Array, power: Array, count: int) -> Array:
        """Return C(ℓ) of all `count` pairs, (count, multipoles), for P (planes, multipoles)."""
        parts = weights @ power
        parts *= self.ell_factor
        if len(self.pairs) < len(parts):
            parts = np.add.reduceat(parts, self.starts)
        if len(parts) == count:
            return parts
        spectra = np.zeros((count, parts.shape[1]))
        spectra[self.pairs] = parts
        return spectra


class LimberSum:
    """The spectra of the pairs of bins (`first`, `second`).

    Bins are counted through the `tracers`, which may be listed more than once: `copies` times.
    """

    def __init__(
        self, tracers: Sequence[Tracer], first: IntArray, second: IntArray, grid: Grid, copies: int
    ) -> None:
        self.first, self.second, self.grid = first, second, grid
        self._tracers = tracers
        rows: dict[tuple[int, int, int, bytes], dict[str, Array]] = {}
        bins = [(t, i) for t, each in enumerate(tracers) for i in range(len(each.distributions))]
        for number, (t, i) in enumerate(bins * copies):
            shape = len(tracers[t].distributions), len(grid.z)
            for term in tracers[t].terms:
                factor = np.asarray(term.ell_factor(grid.ell), dtype=float).tobytes()
                row = rows.setdefault((FIELDS.index(term.field), number, t, factor), {})
                weight = np.broadcast_to(term.weight(grid.z), shape)[i]
                row[term.kernel] = row.get(term.kernel, 0) + weight
        keys = sorted(rows, key=lambda key: key[:2])
        self._field, self._bin, self._tracer = np.array([key[:3] for key in keys]).T.copy()
        self._ell_factor = np.array([np.frombuffer(key[3]) for key in keys])
        self._matter = int((self._field == 0).sum())
        lensing, density, self._alignment = (
            np.array([rows[key].get(kernel, 0 * grid.z) for key in keys])
            for kernel in ("lensing", "density", "alignment")
        )
        self._lensing = lensing[: self._matter]
        self._density = density[: self._matter] if density.any() else None
        self._loop_products = cache(self._find_loop_products)
        self.products = self._products(self._field == 0, self._field == 0)
        """Those that weight the matter power spectrum."""

    def _products(self, one: np.ndarray, other: np.ndarray) -> Products:
        """Return the products of a kernel in the mask `one` with a kernel in the `other`."""
        of_bin = [np.flatnonzero(self._bin == b).tolist() for b in range(self._bin.max() + 1)]
        found = [
            (s, t, pair)
            for pair, (i, j) in enumerate(zip(self.first, self.second, strict=True))
            for s, t in product(of_bin[i], of_bin[j])
            if (one[s] and other[t]) or (other[s] and one[t])
        ]
        first, second, pair = np.array(found, dtype=np.intp).reshape(-1, 3).T.copy()
        factor = self._ell_factor[first] * self._ell_factor[second]
        return Products(first, second, pair, factor, *np.unique(pair, return_index=True))

    def _find_loop_products(self, with_loops: tuple[bool, ...]) -> list[Products]:
        used = (self._field == 0) | np.array(with_loops)[self._tracer]
        masks = [used & (self._field == field) for field in range(len(FIELDS))]
        return [self._products(masks[a], masks[b]) for a, b in LOOP_FIELDS]

    def kernels(self, cone: Lightcone, sources: Sources) -> Kernels:
        """Return the kernels of all terms but the alignments."""
        bins = self._bin[: self._matter]
        total = convergence_kernel(cone, sources.shares, cone.source_inverse).take(bins, axis=0)
        total *= self._lensing
        if self._density is None:
            return Kernels(total, None)
        local = self._density / cone.thickness
        return Kernels(total + local * sources.slabs.take(bins, axis=0), local)

    def add_alignments(
        self, kernels: Kernels, cone: Lightcone, sources: Sources, alignments: Sequence[Alignment]
    ) -> Kernels:
        """Return `kernels` with the alignment terms, given the model of each tracer."""
        rows = slice(None if any(each.has_loops for each in alignments) else self._matter)
        amplitudes = np.array([each.at(self.grid.z) for each in alignments])
        amplitudes *= cone.alignment / cone.thickness
        local = amplitudes[self._tracer[rows], self._field[rows]] * self._alignment[rows]
        if any(each.by_bin for each in alignments):
            local *= self._bin_factors(alignments).take(self._bin[rows], mode="wrap")[:, None]
        total = local * sources.slabs.take(self._bin[rows], axis=0)
        total[: self._matter] += kernels.total
        if kernels.local is not None:
            local[: self._matter] += kernels.local
        return Kernels(total, local)

    def _bin_factors(self, alignments: Sequence[Alignment]) -> Array:
        factors: list[float] = []
        for tracer, alignment in zip(self._tracers, alignments, strict=True):
            count = len(tracer.distributions)
            if len(alignment.by_bin) not in (0, count):
                raise InputError(
                    f"{tracer.name} has {count} bins, but its alignment has "
                    f"{len(alignment.by_bin)} amplitudes"
                )
            factors += alignment.by_bin or [1.0] * count
        return np.array(factors)

    def spectra(self, weights: Array, power: Array) -> Array:
        """Return C(ℓ), (pairs, multipoles), from the `products`' weights and the matter's P."""
        return self.products.spectra(weights, power, len(self.first))

    def loop_spectra(
        self,
        cone: Lightcone,
        sources: Sources,
        kernels: tuple[Kernels, Kernels],
        alignments: Sequence[Alignment],
        power: Array,
    ) -> Array:
        """Return the E and B modes, (2, pairs, multipoles), that the `loop_power` adds."""
        count = len(self.first)
        modes = np.zeros((2, count, power.shape[-1]))
        for index, products in enumerate(
            self._loop_products(tuple(a.has_loops for a in alignments))
        ):
            weights = products.weights(cone, sources, *kernels)
            modes[0] += products.spectra(weights, power[index], count)
            if LOOP_FIELDS[index][0]:
                modes[1] += products.spectra(weights, power[index + 3], count)
        return modes
