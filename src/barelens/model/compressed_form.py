"""The form of the residuals when a few amplitudes stand for all the cells."""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement, product

import numpy as np

from barelens.cells.grid import physical_alignment
from barelens.core.arrays import Array
from barelens.model.parameters import AMPLITUDES, Key, Values
from barelens.sampling import Guide
from barelens.sampling.target import Evaluate

MOST_PRODUCTS = 1500
_DEGREE = 6
"""That of the polynomial in the distances, unless it makes too many products."""
_LEVERS = np.log((1 + np.array([[0.2], [0.55], [1.1]])) / 1.55)
"""The redshifts at which alignments with a free slope are taken."""


class CompressedForm:
    """The variables of the adaptive grid, whose parameters have these `names`, for a `Guide`.

    `alignment` is the fiducial A_I, and `slope` the key of its slope in redshift.

    Notes
    -----
    The data are exactly linear in A_G² P, A_G A_I P and A_I² P of each power group. The lensing
    kernel is a sum over the distance groups, so GI depends on one of them at a time, and GG on two.
    """

    def __init__(
        self, names: Sequence[str], keys: Sequence[Key], fixed: Values, alignment: float, slope: Key
    ) -> None:
        self._keys, self._fixed, self._alignment, self._slope = list(keys), fixed, alignment, slope
        self._powers = [name for name in names if name.startswith("power")]
        self._distances = [n for n in names if n.startswith("distance") and (AMPLITUDES, n) in keys]
        self._others = [i for i, key in enumerate(keys) if key[0] != AMPLITUDES and key != slope]
        for self._degree in range(_DEGREE, 1, -1):
            self.products = self._products()
            if len(self.products) <= MOST_PRODUCTS:
                break

    def _read(self, x: Array, *names: str) -> Array:
        rows = np.empty((len(names), x.shape[1]))
        for row, key in zip(rows, ((AMPLITUDES, name) for name in names), strict=True):
            row[:] = x[self._keys.index(key)] if key in self._keys else self._fixed(*key, 1.0)
        return rows

    def _blocks(self, x: Array) -> list[Array]:
        """Return the variables (n, points) of GG, GI, II, one distance, two, and all the rest."""
        power, (a_g, a_ia) = self._read(x, *self._powers)[:, None], self._read(x, "a_g", "a_ia")
        shapes = physical_alignment(a_ia, self._alignment)
        if self._slope in self._keys:
            shapes = shapes * np.exp(_LEVERS * x[self._keys.index(self._slope)])
        distances = self._read(x, *self._distances)
        singles = np.cumprod([(distances - 1) / (distances + 1)] * self._degree, axis=0)
        doubles = [
            singles[a, i] * singles[: self._degree - a - 1, j]
            for i, j in combinations(range(len(distances)), 2)
            for a in range(self._degree - 1)
        ]
        spectra = a_g**2 * power, a_g * shapes * power, shapes**2 * power
        blocks = *spectra, singles, np.vstack([x[:0], *doubles]), x[self._others]
        return [block.reshape(-1, x.shape[1]) for block in blocks]

    def _products(self) -> list[tuple[int, int]]:
        counts = [len(block) for block in self._blocks(np.ones((len(self._keys), 1)))]
        gg, gi, ii, single, double, rest = (
            each.tolist() for each in np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
        )
        products = [*product(gg, single + double), *product(gi, single), *product(gi + ii, rest)]
        return [*products, *combinations_with_replacement(gg + rest, 2)]

    def guide(self, study: Evaluate, size: int, *, trusted: bool) -> Guide:
        """Return the guide, given what computes `size` residuals and the ln posterior."""

        def variables(x: Array) -> Array:
            return np.vstack(self._blocks(x))

        # With fewer points, a surrogate can lose the end of the ridge where A_G is large.
        return Guide(study, size, variables, self.products, [range(len(self._keys))], trusted, 1.2)
