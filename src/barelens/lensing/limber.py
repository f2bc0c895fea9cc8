"""The Limber sum, over pairs of terms of any two tracers.

Notes
-----
    C_ij(ℓ) = Σ over terms s of bin i and t of bin j: f_s(ℓ) f_t(ℓ) ∫ dχ K_s K_t P_st(k, z) / r²

with k = (ℓ + 1/2)/r. This is Taylor et al., Eq. 3, with dk = −ℓ dr/r²: the planes are labelled by
r and know nothing of the sources' r(z), which is therefore free to jump or run backward.

The terms of one bin that share their field and their f(ℓ) add up to one *kernel*. So shear with
NLA has one kernel for each bin, and GG + GI + IG + II is one product for each pair of bins. A bin
that goes beyond Limber has two more, its density and its velocity, which only meet each other.
"""

import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self, get_args

import numpy as np

from barelens.core.arrays import Array, BoolArray, IntArray
from barelens.core.errors import InputError
from barelens.lensing.alignment import Alignment
from barelens.lensing.galaxies import Sources
from barelens.lensing.grid import Grid
from barelens.lensing.lightcone import Lightcone
from barelens.lensing.tracers import FIELDS, Kernel, Tracer, lensing_efficiency


class Kernels(NamedTuple):
    """Radial kernels in 1/Mpc, each (kernels, planes)."""

    total: Array
    local: Array | None
    """The part that sits at the galaxies, per unit share of them; None if there is none."""


@dataclass(frozen=True)
class Products:
    """Some products of two kernels, in the order of their pairs."""

    first: IntArray
    second: IntArray
    pair: IntArray
    pairs: IntArray | slice
    starts: IntArray
    """The pairs that have any product, and where those of each begin."""
    in_twos: bool
    """Whether each of them has two products, as for two different fields."""

    @classmethod
    def of(cls, found: Sequence[tuple[int, int, int]]) -> Self:
        """Take the two kernels and the pair of each product."""
        first, second, pair = np.array(found, dtype=np.intp).reshape(-1, 3).T.copy()
        pairs, starts = np.unique(pair, return_index=True)
        run = slice(len(pairs)) if pairs.max(initial=-1) < len(pairs) else pairs
        return cls(first, second, pair, run, starts, np.array_equal(pair, pairs.repeat(2)))

    def weights(self, cone: Lightcone, sources: Sources, left: Kernels, right: Kernels) -> Array:
        """Return what multiplies P on each plane, (products, planes)."""
        weights = left.total.take(self.first, axis=0)
        weights *= right.total.take(self.second, axis=0)
        if left.local is not None and right.local is not None:
            local = left.local.take(self.first, axis=0)
            local *= right.local.take(self.second, axis=0)
            local *= sources.clumping.take(self.pair, axis=0)
            weights += local
        weights *= cone.measure
        return weights

    def by_pair(self, parts: Array) -> Array:
        """Add up (products, ...) into (`pairs`, ...)."""
        if len(self.starts) == len(self.pair):
            return parts
        if self.in_twos:
            return parts[::2] + parts[1::2]
        return np.asarray(np.add.reduceat(parts, self.starts))


class Row(NamedTuple):
    """What tells one kernel from another."""

    field: int
    bin: int
    tracer: int
    ell_factor: bytes
    beyond: int = 0
    """1 for the density and 2 for the velocity that go beyond Limber."""


_ONLY_KERNEL = {"bias": "density", "magnification": "magnification"}
"""The parameters that multiply one kind of kernel, and leave the others alone."""


def _terms(tracer: Tracer, index: int, grid: Grid) -> Iterator[tuple[Row, str, Array]]:
    """Yield the row, the kind of kernel and its weight on the planes, for each term of a bin."""
    for term in tracer.terms:
        factor = np.asarray(term.ell_factor(grid.ell), dtype=float).tobytes()
        weight = np.broadcast_to(term.weight(grid.z), (len(tracer.distributions), len(grid.z)))
        yield Row(FIELDS.index(term.field), 0, 0, factor), term.kernel, weight[index]
    if tracer.corrections is not None:
        for beyond, kernel in enumerate(("density", "velocity"), 1):
            yield Row(0, 0, 0, b"", beyond), kernel, np.ones(len(grid.z))


class LimberSum:
    """The spectra of the pairs of bins (`first`, `second`), which are counted through `tracers`.

    For each parameter in `slopes` all bins follow once more, as their derivatives with respect to
    it. Those that its mask (bins,) leaves out have no kernels.
    """

    def __init__(
        self,
        tracers: Sequence[Tracer],
        first: IntArray,
        second: IntArray,
        grid: Grid,
        slopes: Mapping[str, BoolArray] | None = None,
    ) -> None:
        self.first, self.second, self.grid = first, second, grid
        self._tracers = tracers
        bins = [(t, i) for t, each in enumerate(tracers) for i in range(len(each.distributions))]
        rows: dict[Row, dict[str, Array]] = {}
        every = np.ones(len(bins), dtype=bool)
        for copy, (name, wanted) in enumerate({"": every, **(slopes or {})}.items()):
            for b in np.flatnonzero(wanted).tolist():
                for row, kernel, weight in _terms(tracers[bins[b][0]], bins[b][1], grid):
                    if _ONLY_KERNEL.get(name, kernel) == kernel:
                        key = row._replace(bin=b + copy * len(bins), tracer=bins[b][0])
                        weights = rows.setdefault(key, {})
                        weights[kernel] = weights.get(kernel, 0) + weight
        self.rows = sorted(rows, key=lambda row: row[:2])
        """Every kernel. Those of the matter come first, and only they are in `Kernels`."""
        matter = [row for row in self.rows if not row.field]
        self._bins = bins
        self._bin: IntArray = np.array([row.bin for row in matter])
        self._tracer: IntArray = np.array([row.tracer for row in matter])
        self._weights = {
            kernel: np.array([rows[row].get(kernel, 0 * grid.z) for row in matter])
            for kernel in (*get_args(Kernel), "velocity")
        }
        self.alignment = np.array([rows[row].get("alignment", 0 * grid.z) for row in self.rows])
        """(rows, planes): the weight of each kernel's alignment term."""
        self._kept: list[Array] = []
        self._is_local = bool(self._weights["density"].any())
        self.products, self.ell_factors = self._find_products(matter)
        """Those that weight the matter power spectrum, and their (products, multipoles)."""

    def _find_products(self, rows: Sequence[Row]) -> tuple[Products, Array]:
        of_bin = defaultdict(list)
        for index, row in enumerate(rows):
            of_bin[row.bin].append(index)
        found, factors = [], []
        for pair, (i, j) in enumerate(zip(self.first.tolist(), self.second.tolist(), strict=True)):
            for s, t in product(of_bin[i], of_bin[j]):
                if (factor := self._ell_factor(rows[s], rows[t])) is not None:
                    found.append((s, t, pair))
                    factors.append(factor)
        return Products.of(found), np.reshape(factors, (len(found), len(self.grid.ell)))

    def _ell_factor(self, left: Row, right: Row) -> Array | None:
        """Return the factor of two kernels' product; None if they do not meet."""
        if not (left.beyond or right.beyond):
            return np.frombuffer(left.ell_factor) * np.frombuffer(right.ell_factor)
        own = self._bins[left.bin % len(self._bins)]
        if not (left.beyond and right.beyond and own == self._bins[right.bin % len(self._bins)]):
            return None
        corrections = self._tracers[own[0]].corrections
        return None if corrections is None else corrections[own[1], left.beyond + right.beyond - 2]

    def _efficiency(self, *arrays: Array) -> Array:
        """Return the `lensing_efficiency` of each kernel's bin. That of fixed distances is kept."""
        if not (self._kept and all(map(operator.is_, arrays, self._kept))):
            self._kept = [*arrays, lensing_efficiency(*arrays).take(self._bin, axis=0, mode="wrap")]
        return self._kept[-1]

    def kernels(self, cone: Lightcone, sources: Sources) -> Kernels:
        """Return the kernels of all terms but the alignments."""
        bins, weights = self._bin, self._weights
        total = (
            self._efficiency(sources.shares, cone.source_inverse, cone.inverse_distance)
            * cone.lensing
        )
        lensing, local = weights["lensing"], weights["density"]
        if sources.factors is not None:
            bias, magnification = sources.factors.take(bins, axis=1)[..., None]
            lensing = lensing + weights["magnification"] * magnification
            local = local * bias + weights["velocity"] * cone.growth_rate
        total *= lensing
        if not self._is_local:
            return Kernels(total, None)
        local = local / cone.thickness
        return Kernels(total + local * sources.slabs.take(bins, axis=0), local)

    def add_alignments(
        self, kernels: Kernels, cone: Lightcone, sources: Sources, alignments: Sequence[Alignment]
    ) -> Kernels:
        """Return `kernels` with the terms of NLA, given the model of each tracer."""
        local = np.array([each.linear(self.grid.z) for each in alignments])
        local *= cone.alignment / cone.thickness
        local = local.take(self._tracer, axis=0) * self._weights["alignment"]
        if any(each.by_bin for each in alignments):
            local *= self.bin_factors(alignments).take(self._bin, mode="wrap")[:, None]
        total = local * sources.slabs.take(self._bin, axis=0)
        total += kernels.total
        return Kernels(total, local if kernels.local is None else local + kernels.local)

    def bin_factors(self, alignments: Sequence[Alignment]) -> Array:
        """Return the `by_bin` of every bin."""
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
        parts = weights.dot(power)
        parts *= self.ell_factors
        if len(parts := self.products.by_pair(parts)) == len(self.first):
            return parts
        spectra = np.zeros((len(self.first), parts.shape[1]))
        spectra[self.products.pairs] = parts
        return spectra
