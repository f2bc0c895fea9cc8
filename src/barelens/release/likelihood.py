"""The data's own likelihood of any model, with the bins' parameters and m integrated out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np

from barelens.cells.grid import CellGeometry, Cells
from barelens.cells.marginal import trial_responses
from barelens.cells.response import AmplitudeModel, CellResponse
from barelens.core.arrays import Array, BoolArray
from barelens.core.errors import InputError
from barelens.core.gaussian import Gaussian, Modes, marginalise
from barelens.lensing.flat_priors import fit_flat_priors
from barelens.lensing.observables import Observables
from barelens.lensing.two_point import Alignments, TwoPointModel
from barelens.release.fit import Fit, Request
from barelens.release.shape_response import ShapeResponse
from barelens.survey.statistics import Kind
from barelens.universe.universe import LN_K, Universe

MAX_MODES = 250
"""For each tracer."""

_CELL_WIDTH = 0.4
_K_RANGE = 0.01, 100.0


class DataLikelihood:
    """The `model` of the data points, and their `noise`.

    Above a `k_max`, P is continued along the shape of `fiducial_ln_power`.
    """

    def __init__(self, model: TwoPointModel, noise: Gaussian, fiducial_ln_power: Array) -> None:
        self.model, self.noise, self.fiducial_ln_power = model, noise, fiducial_ln_power
        observables = model.observables
        self.counts = len(observables.aligned), int(np.sum(observables.kinds == Kind.LENS))
        self._cells_above = lru_cache(4)(self._find_cells_above)
        self._without = cache(self._model_without)
        self._shapes = cache(lambda own: ShapeResponse(own, noise.whitener))

    def compressed(self, fiducial: Universe) -> Self:
        """Return a likelihood that can be saved. Of many points, it keeps what models can move."""
        model, noise = self.model, self.noise
        if len(noise.data) <= (limit := MAX_MODES * len(model.observables.tracers)):
            modes = noise.in_modes(np.eye(len(noise.data)))
        else:
            cells = Cells(CellGeometry(k_cells=20, k_max=50), model.grid)
            trials = trial_responses(AmplitudeModel(cells, model, fiducial), tatt=True)
            modes = noise.projected(np.hstack([*trials]), limit, 1e-3)
        return type(self)(model, modes, self.fiducial_ln_power)

    @property
    def data(self) -> Array:
        """In combinations that have unit covariance."""
        return self.noise.whiten(self.noise.data)

    @property
    def size(self) -> int:
        """The number of terms in χ²."""
        return len(self.noise.data)

    def _model_without(self, *names: str) -> TwoPointModel:
        """Return the model that has no prior on these parameters of the lenses."""
        if not names:
            return self.model
        return TwoPointModel(self.model.observables.with_lenses(dict.fromkeys(names, 1.0)))

    def fit(self, request: Request, alignments: Alignments) -> Fit:
        """Compare a model with the data, given the alignments of each of its surveys."""
        model, noise, k_max = self._without(*request.lenses), self.noise, request.k_max
        observables, universe = model.observables, request.universe
        if k_max is not None:
            if k_max < _K_RANGE[0]:
                raise InputError(f"k_max = {k_max}/Mpc leaves no cell of the release")
            read = np.minimum(np.arange(len(LN_K)), LN_K.searchsorted(np.log(k_max), "right") - 1)
            ratio = (universe.ln_power - self.fiducial_ln_power)[:, read]
            universe = replace(universe, ln_power=self.fiducial_ln_power + ratio)
            request = Request(universe, lenses=request.lenses)
        cone, own = request.lightcone(model.grid), observables.by_tracer(alignments)
        start = observables.parameters(request.lenses) if request.lenses else None
        parameters, spectra, prediction = fit_flat_priors(model, noise, universe, cone, own, start)
        white = noise.whiten(np.vstack([noise.data - prediction.theory, prediction.changes]).T)
        residual, changes = white[:, 0], white[:, 1:]
        chi2, ln_det = marginalise(residual, changes)
        if k_max is not None and k_max < _K_RANGE[1]:
            # Each freed cell may change by its own size. Their determinant would favour low P.
            response, freed = self._cells_above(k_max)
            changes = np.hstack([changes, response(cone, spectra.weights)[:, freed]])
            chi2 = marginalise(residual, changes)[0]
        chi2 += noise.outside

        def predict(models: Sequence[Alignments]) -> Array:
            return self._shapes(model)(universe, cone, parameters, tuple(map(tuple, models)))

        value = noise.log_likelihood(chi2) - ln_det / 2
        return Fit(value, chi2, -residual, changes.T, predict, noise.sellentin_realisations)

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
