"""What intrinsic shapes add to the spectra, for any number of alignment models at once.

Notes
-----
A shape is a sum of three fields, each with its amplitude a_f(z). So on one lens plane all bins of
a tracer share three *effective* spectra: Σ a_f P_0f for its shapes with the matter, and the E and
B modes of Σ a_f a_g P_fg for its shapes with each other. The Limber sum is then taken of those.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from barelens.core.arrays import Array, IntArray
from barelens.lensing.alignment import LOOP_FIELDS, Alignment
from barelens.lensing.galaxies import Sources
from barelens.lensing.lightcone import Lightcone
from barelens.lensing.limber import Kernels, LimberSum, Products
from barelens.lensing.tracers import FIELDS

Models = tuple[tuple[Alignment, ...], ...]
"""Several models, each of which has an `Alignment` for every tracer."""

_SPECTRA = [(0, 0, 0), *((0, *f) for f in LOOP_FIELDS), *((1, *f) for f in LOOP_FIELDS[2:])]
"""The mode, E or B, and the two fields of the matter's P and of each of `loop_power`."""
_MODES = np.array(_SPECTRA)[:, 0]
_FIELD_PAIRS = list(product(range(len(FIELDS)), repeat=2))
_SPECTRUM_OF = np.array(
    [[[(mode, *sorted(f)) == each for each in _SPECTRA] for f in _FIELD_PAIRS] for mode in (0, 1)],
    dtype=float,
)
"""(modes, pairs of fields, spectra): 1 where two fields have that spectrum."""
LOOPS = range(1, len(_SPECTRA))


def spectra_of(models: Models) -> range:
    """Return the spectra that `models` need: the matter's P, and for TATT the `LOOPS`."""
    return range(LOOPS.stop if any(each.has_loops for each in chain(*models)) else 1)


class _Side(NamedTuple):
    """The shapes of one tracer, or with no `fields` the matter that they are correlated with."""

    tracer: int = -1
    fields: tuple[int, ...] = ()


class _Kernel(NamedTuple):
    """One kernel of a bin: its row in the `Kernels` of the matter, or of the shapes."""

    row: int
    side: _Side
    ell_factor: bytes


class _Group(NamedTuple):
    """The products of kernels that weight one effective spectrum."""

    left: _Side
    right: _Side
    products: Products


class Mixing(NamedTuple):
    """Some alignment models, ready to be summed."""

    size: int
    spectra: range
    matrices: list[Array]
    """For each factor in ℓ: (planes, effective spectra, spectra)."""
    bases: list[Array]
    """If the sum has a basis, that times each factor: (spectra, multipoles, n)."""
    by_bin: list[Array]
    """If amplitudes differ by bin, for each group: (products, models, 1)."""


class ShapeSum:
    """The `parts` GI, IG and II of the spectra of a `limber` sum, for its first `count` pairs.

    Only products with the shapes of one of the `tracers` are summed. With a `basis`
    (E and B, multipoles, n), it gives the n sums C_E @ basis[0] + C_B @ basis[1] in place of both.
    """

    def __init__(
        self,
        limber: LimberSum,
        tracers: Collection[int],
        parts: Collection[str] = ("GI", "IG", "II"),
        count: int | None = None,
        basis: Array | None = None,
    ) -> None:
        self._limber, self._count, self._basis = limber, count or len(limber.first), basis
        self._tables = _SPECTRUM_OF if basis is None else _SPECTRUM_OF.sum(axis=0, keepdims=True)
        kernels = self._find_kernels()
        found = defaultdict(list)
        for pair in range(self._count):
            for s, t in product(kernels[limber.first[pair]], kernels[limber.second[pair]]):
                part = "".join("GI"[bool(each.side.fields)] for each in (s, t))
                if part in parts and (s.side.tracer in tracers or t.side.tracer in tracers):
                    left, right = (t, s) if part == "IG" else (s, t)
                    factor = np.frombuffer(s.ell_factor) * np.frombuffer(t.ell_factor)
                    key = factor.tobytes(), left.side, right.side
                    found[key].append((left.row, right.row, pair))
        self._groups: dict[bytes, list[_Group]] = defaultdict(list)
        """By their factor in ℓ."""
        for (ell_factor, *sides), own in found.items():
            self._groups[ell_factor].append(_Group(sides[0], sides[1], Products.of(own)))
        self._tracers = {side.tracer for _, *sides in found for side in sides if side.fields}
        self.mixing = lru_cache(4)(self._mixing)

    def _find_kernels(self) -> dict[int, list[_Kernel]]:
        """Return those of each bin. The fields that have equal weights share one."""
        limber, kernels, shapes = self._limber, defaultdict(list), defaultdict(list)
        for index, (row, weight) in enumerate(zip(limber.rows, limber.alignment, strict=True)):
            if not (row.field or row.beyond):
                kernels[row.bin].append(_Kernel(index, _Side(), row.ell_factor))
            if weight.any():
                shapes[row.bin, row.tracer, row.ell_factor, weight.tobytes()].append(row.field)
        for index, ((own, tracer, ell_factor, _), fields) in enumerate(shapes.items()):
            kernels[own].append(_Kernel(index, _Side(tracer, tuple(fields)), ell_factor))
        self._bins: IntArray = np.array([key[0] for key in shapes], dtype=np.intp)
        self._weights = np.reshape(
            [np.frombuffer(key[3]) for key in shapes], (-1, len(limber.grid.z))
        )
        return kernels

    def _mixing(self, models: Models, spectra: range) -> Mixing:
        """Prepare `models` for these `spectra`, as from `spectra_of`."""
        limber, matrices, by_bin = self._limber, [], []

        @lru_cache
        def amplitudes(side: _Side) -> Array:
            found = np.array([model[side.tracer].at(limber.grid.z) for model in models])
            found[:, [f for f in range(len(FIELDS)) if f not in side.fields]] = 0
            return found.transpose(2, 0, 1)

        for groups in self._groups.values():
            blocks = []
            for left, right, _ in groups:
                own, tables = amplitudes(right), _SPECTRUM_OF[:1, : len(FIELDS)]
                if left.fields:
                    own, tables = amplitudes(left)[..., None] * own[..., None, :], self._tables
                rows = own.reshape(-1, tables.shape[1]) @ tables[..., spectra.start : spectra.stop]
                blocks.extend(rows.reshape(len(tables), len(own), len(models), -1))
            matrices.append(np.concatenate(blocks, axis=1))
        if any(model[t].by_bin for model in models for t in self._tracers):
            factors = np.array([limber.bin_factors(model) for model in models]).T
            factors = factors.take(self._bins, axis=0, mode="wrap")[..., None]
            for left, _, products in chain(*self._groups.values()):
                by_bin.append(
                    factors[products.second] * (factors[products.first] if left.fields else 1)
                )
        bases = []
        if self._basis is not None:
            bases = [self._basis[_MODES[spectra]] * np.frombuffer(f)[:, None] for f in self._groups]
        return Mixing(len(models), spectra, matrices, bases, by_bin)

    def __call__(
        self, cone: Lightcone, sources: Sources, plain: Kernels, mixing: Mixing, power: Array
    ) -> Array:
        """Return C(ℓ) as (E and B, pairs, models, multipoles); with a basis, (1, pairs, models, n).

        Parameters
        ----------
        plain
            The kernels without alignments.
        power
            (spectra, planes, multipoles): those that the `mixing` was made for.
        """
        local, by_bin = self._weights * (cone.alignment / cone.thickness), iter(mixing.by_bin)
        shapes = Kernels(local * sources.slabs.take(self._bins, axis=0), local)
        # No plane behind the last galaxy has any shapes.
        planes = len(cone.distance) - shapes.total.any(axis=0)[::-1].argmax()
        shape = -1, mixing.size, (power if self._basis is None else self._basis).shape[2]
        result = np.zeros((len(self._tables), self._count, *shape[1:]))
        for i, (ell_factor, groups) in enumerate(self._groups.items()):
            own = power[:, :planes] @ mixing.bases[i] if mixing.bases else power[:, :planes]
            effective = mixing.matrices[i][:planes] @ own.swapaxes(0, 1)
            spectra = iter(effective.reshape(planes, -1, shape[1] * shape[2]).swapaxes(0, 1))
            for left, _, products in groups:
                weights = products.weights(cone, sources, shapes if left.fields else plain, shapes)
                factors = next(by_bin, None)
                if factors is None:
                    weights = products.by_pair(weights)
                for mode in result[: 1 + bool(left.fields)]:
                    parts = (weights[:, :planes] @ next(spectra)).reshape(shape)
                    if not mixing.bases:
                        parts *= np.frombuffer(ell_factor)
                    if factors is not None:
                        parts = products.by_pair(parts * factors)
                    mode[products.pairs] += parts
        return result
