"""The data's own likelihood of any model, with Δz and m integrated out."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from barelens.cells.grid import CellGeometry, Cells
from barelens.cells.marginal import trial_responses
from barelens.cells.response import AmplitudeModel, CellResponse
from barelens.core.arrays import Array, BoolArray
from barelens.core.errors import InputError
from barelens.core.gaussian import Gaussian, Modes, marginalise
from barelens.lensing.data_vector import Observables
from barelens.lensing.flat_shifts import fit_flat_shifts
from barelens.lensing.lightcone import Sightline
from barelens.lensing.two_point import Alignments, TwoPointModel
from barelens.universe.distance_likelihood import DistanceLikelihood
from barelens.universe.universe import LN_K, Universe

MAX_MODES = 250
"""For each survey."""

_CELL_WIDTH = 0.4
_K_RANGE = 0.01, 100.0


class Fit(NamedTuple):
    """A model against a release."""

    log_likelihood: float
    chi2: float
    excess: Array
    """The theory less the data, in combinations that have unit covariance."""
    changes: Array
    """(nuisances, combinations): the ways in which it was free to move, each by ±1."""

    def with_distances(self, distances: DistanceLikelihood, universe: Universe) -> "Fit":
        """Return the fit of the same `universe` to independent BAO and supernovae as well."""
        chi2 = distances.chi2(theory := distances.predict(universe))
        return Fit(
            self.log_likelihood - chi2 / 2,
            self.chi2 + chi2,
            np.append(self.excess, theory - distances.data),
            np.pad(self.changes, ((0, 0), (0, len(theory)))),
        )


class DataLikelihood:
    """The `model` of the data points, and their `noise`.

    Above a `k_max`, P is continued along the shape of `fiducial_ln_power`.
    """

    def __init__(self, model: TwoPointModel, noise: Gaussian, fiducial_ln_power: Array) -> None:
        self.model, self.noise, self.fiducial_ln_power = model, noise, fiducial_ln_power
        self._cells_above = lru_cache(4)(self._find_cells_above)

    @classmethod
    def compressed(cls, model: AmplitudeModel, noise: Gaussian) -> Self:
        """Return a likelihood that can be saved. Of many points, it keeps what models can move."""
        limit = MAX_MODES * len(model.two_point.observables.tracers)
        if len(noise.data) <= limit:
            modes = noise.in_modes(np.eye(len(noise.data)))
        else:
            finer = replace(
                model, cells=Cells(CellGeometry(k_cells=20, k_max=50), model.cells.grid)
            )
            modes = noise.projected(np.hstack([*trial_responses(finer, tatt=True)]), limit, 1e-3)
        return cls(model.two_point, modes, model.universe.ln_power)

    @property
    def surveys(self) -> list[str]:
        """The names of the tracers, each of which takes an alignment model."""
        return [tracer.name for tracer in self.model.observables.tracers]

    @property
    def data(self) -> Array:
        """In combinations that have unit covariance."""
        return self.noise.whiten(self.noise.data)

    @property
    def size(self) -> int:
        """The number of terms in χ²."""
        return len(self.noise.data)

    def fit(self, universe: Universe, alignments: Alignments, k_max: float | None = None) -> Fit:
        """Compare a model with the data. Above `k_max`, in 1/Mpc, its P is not read."""
        model, noise = self.model, self.noise
        if k_max is not None:
            if k_max < _K_RANGE[0]:
                raise InputError(f"k_max = {k_max}/Mpc leaves no cell of the release")
            read = np.minimum(np.arange(len(LN_K)), LN_K.searchsorted(np.log(k_max), "right") - 1)
            ratio = (universe.ln_power - self.fiducial_ln_power)[:, read]
            universe = replace(universe, ln_power=self.fiducial_ln_power + ratio)
        cone = Sightline.of(universe, model.grid).lightcone()
        shift = fit_flat_shifts(model, noise, universe, cone, alignments)
        spectra = model.spectra(universe, cone, alignments, shift)
        prediction = model.observe(spectra)
        residual, changes = (
            noise.whiten(noise.data - prediction.theory),
            noise.whiten(prediction.changes.T),
        )
        chi2, ln_det = marginalise(residual, changes)
        if k_max is not None and k_max < _K_RANGE[1]:
            # Each freed cell may change by its own size. Their determinant would favour low P.
            response, freed = self._cells_above(k_max)
            changes = np.hstack([changes, response(cone, spectra.weights)[:, freed]])
            chi2 = marginalise(residual, changes)[0]
        chi2 += noise.outside
        return Fit(noise.log_likelihood(chi2) - ln_det / 2, chi2, -residual, changes.T)

    def _find_cells_above(self, k_max: float) -> tuple[CellResponse, BoolArray]:
        count = 2 + int(np.log(_K_RANGE[1] / k_max) / _CELL_WIDTH)
        low, high = k_max * np.exp(_CELL_WIDTH * np.array([-1, count - 1]))
        geometry = CellGeometry(k_cells=count, k_min=low, k_max=high)
        response = CellResponse(Cells(geometry, self.model.grid), self.model, self.noise.whitener)
        return response, np.tile(np.arange(count) > 0, geometry.z_cells)

    def to_arrays(self) -> dict[str, Any]:
        """Return what a release file holds, as docs/release.md describes it."""
        noise = self.noise
        return self.model.observables.to_arrays() | {
            "values": noise.data,
            "modes": noise.whitener,
            "outside": noise.outside,
            "realisations": noise.sellentin_realisations,
            "fiducial_ln_power": self.fiducial_ln_power,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Undo `to_arrays`."""
        model = TwoPointModel(Observables.from_arrays(arrays))
        constants = float(arrays["outside"]), int(arrays["realisations"])
        return cls(
            model, Modes(arrays["values"], arrays["modes"], *constants), arrays["fiducial_ln_power"]
        )
