"""The likelihood of BAO and supernova distances, given any expansion history."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular

from barelens.core.arrays import Array, IntArray, spline_matrix
from barelens.core.errors import InputError
from barelens.survey.distances import DistanceSet, Quantity
from barelens.universe.background import curvature, transverse_distance
from barelens.universe.table import Whitened
from barelens.universe.universe import Universe, redshift_matrix

NODES = 48
"""A set of more supernovae than this is predicted at so many redshifts, and interpolated."""

_PIVOT = 0.15


class Factors(NamedTuple):
    """What multiplies a universe's χ and dχ/dz at each redshift."""

    distance: Array | float = 1.0
    slope: Array | float = 1.0


UNCHANGED = Factors()


class DistanceModel:
    """Predicts a `quantity` (n,) at each of the redshifts `z` (n,)."""

    def __init__(self, z: Array, quantity: IntArray) -> None:
        self.z, self.quantity = z, quantity
        self.has_bao = bool((quantity != Quantity.MODULUS).any())
        self._tables = np.stack([redshift_matrix(z), redshift_matrix(z, slope=True)])
        self._picked = quantity * len(z) + np.arange(len(z))

    def __call__(self, universe: Universe, factors: Factors = UNCHANGED) -> Array:
        """Return D_M/r_d, D_H/r_d, D_V/r_d or 5 log10(D_L / 10 pc) at each point."""
        if self.has_bao and not universe.drag_horizon > 0:
            raise InputError(
                "BAO need the model's drag horizon: the drag_horizon of a Universe, or in a "
                "pipeline distances/rs_zdrag"
            )
        chi, slope = self._tables @ universe.distance
        d_m = transverse_distance(chi * factors.distance, curvature(universe.omega_k, universe.h0))
        d_h = slope * factors.slope
        lengths = np.array([d_m, d_h, np.cbrt(self.z * d_m**2 * d_h)]) / universe.drag_horizon
        return np.append(lengths, 5 * np.log10(np.abs(d_m) * (1 + self.z)) + 25).take(self._picked)


class DistanceLikelihood:
    """Independent sets of distances, as a few combinations of their points that have unit noise.

    Notes
    -----
    With t the `model` at its nodes, χ² = |`data` − `response` t|² + `outside`. Each set of
    supernovae has a flat prior on its own offset, which is integrated out by projection.
    """

    def __init__(self, model: DistanceModel, response: Array, data: Array, outside: float) -> None:
        self.model, self.response, self.data, self.outside = model, response, data, outside

    @classmethod
    def of(cls, measured: DistanceSet) -> Self:
        """Return the likelihood of one set."""
        z, values = measured.z, measured.values
        if measured.is_bao or len(z) <= NODES:
            design = np.eye(len(z))
        else:
            # Less its steep term in z alone, a modulus is smooth enough for a spline.
            x = np.log(z + _PIVOT)
            nodes = np.linspace(x.min(), x.max() + 1e-3, NODES)
            design, z = spline_matrix(nodes, x), np.exp(nodes) - _PIVOT
            values = values - 5 * (np.log10(measured.z) - design @ np.log10(z))
        root = cholesky(measured.covariance, lower=True)
        white = solve_triangular(root, np.column_stack([design, values]), lower=True)
        if not measured.is_bao:
            offset = white[:, :-1].sum(axis=1)
            white -= np.outer(offset, offset @ white / (offset @ offset))
        basis, response = np.linalg.qr(white[:, :-1])
        data = white[:, -1] @ basis
        outside = float(np.sum((white[:, -1] - basis @ data) ** 2))
        return cls(DistanceModel(z, measured.quantity[: len(z)]), response, data, outside)

    @classmethod
    def join(cls, parts: Sequence["DistanceLikelihood"]) -> Self:
        """Return the likelihood of all `parts`, one after the other."""
        return cls(
            DistanceModel(
                np.concatenate([part.model.z for part in parts]),
                np.concatenate([part.model.quantity for part in parts]),
            ),
            block_diag(*(part.response for part in parts)),
            np.concatenate([part.data for part in parts]),
            sum(part.outside for part in parts),
        )

    def predict(self, universe: Universe, factors: Factors = UNCHANGED) -> Array:
        """Return a model's own `data`."""
        return self.response @ self.model(universe, factors)

    def whitened(self) -> Whitened:
        """Return what a cosmology's table must predict."""
        return Whitened(self.predict, self.data)

    def chi2(self, theory: Array) -> float:
        """Return χ² of all points, given what `predict` returns."""
        residual = self.data - theory
        return float(residual @ residual) + self.outside

    def to_arrays(self) -> dict[str, Any]:
        """Return what a release file holds."""
        arrays = {"z": self.model.z, "quantity": self.model.quantity, "response": self.response}
        arrays |= {"data": self.data, "outside": np.array(self.outside)}
        return {f"distances/{name}": array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self | None:
        """Undo `to_arrays`; None if there are no such arrays."""
        if not any(key.startswith("distances/") for key in arrays):
            return None
        z, quantity, response, data, outside = (
            arrays[f"distances/{name}"] for name in ("z", "quantity", "response", "data", "outside")
        )
        return cls(DistanceModel(z, quantity), response, data, float(outside))
