"""What many alignment models at once add to a release's data."""

from functools import lru_cache

import numpy as np

from barelens.core.arrays import Array, column_basis
from barelens.lensing.lightcone import Lightcone
from barelens.lensing.shapes import Mixing, Models, ShapeSum, spectra_of
from barelens.lensing.two_point import TwoPointModel
from barelens.universe.universe import Universe

_ERROR = 1e-4
"""The windows are kept to this share of their size."""


class ShapeResponse:
    """Gives the alignments' part of some combinations, `rows` (m, points), of a `model`'s data.

    It sums over the few mixes of ℓ that the windows see.
    """

    def __init__(self, model: TwoPointModel, rows: Array) -> None:
        self._model, observables, pairs = model, model.observables, len(model.pairs)
        self._sum = ShapeSum(model.limber, range(len(observables.tracers)), count=pairs)
        modes = np.array([model.mean_factor, model.mean_factor * observables.b_sign])
        windows = modes[..., None] * observables.windows
        of_pair = model.pair_of_point == np.arange(pairs)[:, None]
        operator = np.stack([rows[:, own] @ windows[:, own] for own in of_pair], axis=1)
        self._to_basis, reduced = column_basis(operator, _ERROR)
        self._from_basis = reduced.swapaxes(2, 3).reshape(-1, len(rows))
        self._prepared = lru_cache(4)(self._prepare)

    def _prepare(self, models: Models) -> tuple[range, Mixing]:
        models = tuple(tuple(self._model.observables.by_tracer(each)) for each in models)
        return (spectra := spectra_of(models)), self._sum.mixing(models, spectra)

    def __call__(
        self, universe: Universe, cone: Lightcone, parameters: Array, models: Models
    ) -> Array:
        """Return (models, m) at the bins' `parameters`. `models` cover the aligned tracers."""
        model, (needed, mixing) = self._model, self._prepared(models)
        sources = model.sources(parameters)
        power = model.shape_power(universe, cone, needed)
        plain = model.limber.kernels(cone, sources)
        spectra = self._sum(cone, sources, plain, mixing, power, self._to_basis)
        rows = spectra.transpose(2, 0, 1, 3).reshape(len(models), -1)
        return np.asarray(rows @ self._from_basis)
