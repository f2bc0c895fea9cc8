"""Intrinsic alignments: the non-linear alignment model (NLA), and what TATT adds to it."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from barelens.core.arrays import Array, bracket, spline_matrix
from barelens.core.errors import InputError
from barelens.universe.loops import LOOP_LN_K, loop_spectra
from barelens.universe.universe import LN_K_STEP, Universe

SLOPE_LIMIT = 5.0
"""A free alignment slope is uniform within ± this."""
SLOPE_PIVOT = 0.62

LOOP_FIELDS = (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)
"""The two `FIELDS` of each E-mode spectrum of `loop_power`. B modes of the last three follow."""

_TORQUE_FACTOR = -5.0
"""C2/C1 today if A2 = A_I, in the convention of the standard library and the Dark Energy Survey."""
_GROWTH_POWERS = np.array([4, 3, 4, 3, 2, 4, 3, 2])[:, None, None]
"""Each spectrum grows as D⁴, and each torque's amplitude falls as one more power of D."""
_LN_K = np.arange(LOOP_LN_K[0], LOOP_LN_K[-1] + 3, LN_K_STEP)
_TAIL_SLOPE = -2.5


class Alignment(NamedTuple):
    """The parameters of TATT, as in docs/alignments.md. With `a2` = `bias_ta` = 0 it is NLA."""

    amplitude: float = 0.0
    alpha: float = 0.0
    z0: float = 0.0
    a2: float = 0.0
    alpha2: float = 0.0
    bias_ta: float = 0.0
    by_bin: tuple[float, ...] = ()
    """A factor on the intrinsic shapes of each bin, if they differ."""

    @property
    def has_loops(self) -> bool:
        """Whether it goes beyond NLA."""
        return bool(self.a2 or self.bias_ta)

    def linear(self, z: Array) -> Array:
        """Return the amplitude of NLA at `z`, in units of F for A_I = 1."""
        return self._evolved(self.amplitude, self.alpha, z)

    def at(self, z: Array) -> Array:
        """Return that of each of the three `FIELDS`, (3, z)."""
        linear, torque = self.linear(z), self._evolved(_TORQUE_FACTOR * self.a2, self.alpha2, z)
        return np.array([linear, self.bias_ta * linear, torque])

    def _evolved(self, amplitude: float, slope: float, z: Array) -> Array:
        return np.asarray((1 + z) ** slope * (amplitude / (1 + self.z0) ** slope))


PARAMETERS = "amplitude", "alpha", "z0", "a2", "alpha2", "bias_ta"
"""The fields of `Alignment` that are numbers."""


def loop_power(universe: Universe, growth: Array, ln_k: Array) -> Array:
    """Return the eight one-loop spectra in Mpc³, (8, z, k), at `growth` (z,) and `ln_k` (z, k)."""
    if universe.ln_linear is None:
        raise InputError("TATT alignments need a linear spectrum, which this model lacks")
    values, slopes = _fine_loops(np.asarray(universe.ln_linear, dtype=float).tobytes())
    position = ((ln_k - _LN_K[0]) * (1 / LN_K_STEP)).clip(0, len(_LN_K) - 1)
    index, fraction = bracket(position, len(_LN_K))
    power = slopes.take(index, axis=1)
    power *= fraction
    power += values.take(index, axis=1)
    power *= growth[:, None] ** _GROWTH_POWERS
    return power


@lru_cache(1)
def _fine_loops(ln_linear: bytes) -> tuple[Array, Array]:
    """Return the spectra today at `_LN_K`, and their steps. A fiducial's are computed only once."""
    values = loop_spectra(np.frombuffer(ln_linear)) @ _refinement()
    return values, values[:, 1:] - values[:, :-1]


@cache
def _refinement() -> Array:
    """Return the matrix from `LOOP_LN_K` to a finer grid, which fades to zero as a power law."""
    inside = np.minimum(_LN_K, LOOP_LN_K[-1])
    matrix = spline_matrix(LOOP_LN_K, inside) * np.exp(_TAIL_SLOPE * (_LN_K - inside))[:, None]
    matrix[-1] = 0
    return np.ascontiguousarray(matrix.T)
