"""The posterior as the sampler calls it, and the draws that come back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from barelens.core.arrays import Array, BoolArray, IntArray
from barelens.sampling.coordinates import Coordinates

Evaluate = Callable[[Array], Array]
"""Gives a row (n, columns) for each of the parameters (n, d). Its last column is ln posterior."""


@dataclass(frozen=True)
class Draws:
    """Points at which the posterior has been evaluated."""

    coordinates: Array
    ln_density: Array
    """The posterior's, in those coordinates."""
    rows: Array
    """The parameters, and then what `Evaluate` gave for them."""

    def __len__(self) -> int:
        return len(self.ln_density)

    def __getitem__(self, index: IntArray | BoolArray | slice) -> "Draws":
        return Draws(self.coordinates[index], self.ln_density[index], self.rows[index])


def join(parts: Sequence[Draws]) -> Draws:
    """Return the draws of all `parts`, in order."""
    columns = zip(*((p.coordinates, p.ln_density, p.rows) for p in parts), strict=True)
    return Draws(*map(np.concatenate, columns))


class Target:
    """Counts the calls of a posterior, and makes none beyond the priors' limits."""

    def __init__(self, evaluate: Evaluate, columns: int, max_calls: int) -> None:
        self._evaluate, self._columns, self._max_calls = evaluate, columns, max_calls
        self.calls = 0

    @property
    def exhausted(self) -> bool:
        """Whether the run has made all the calls that it may."""
        return self.calls >= self._max_calls

    def __call__(self, space: Coordinates, points: Array) -> Draws:
        """Evaluate the posterior at `points` (n, d) of `space`. NaN counts as zero posterior."""
        parameters, ln_jacobian = space.inverse(points)
        inside = np.isfinite(ln_jacobian)
        rows = np.full((len(points), self._columns), -np.inf)
        if inside.any():
            rows[inside] = self._evaluate(parameters[inside])
        self.calls += int(inside.sum())
        if np.isposinf(rows[:, -1]).any():
            raise ValueError(f"ln posterior is +inf at {parameters[np.isposinf(rows[:, -1])][0]}")
        ln_density = np.where(np.isnan(rows[:, -1]), -np.inf, rows[:, -1] + ln_jacobian)
        return Draws(points, ln_density, np.hstack([parameters, rows]))
