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
        modes = model.mean_factor, model.mean_factor * observables.b_sign
        windows = np.hstack([mode[:, None] * observables.windows for mode in modes])
        of_pair = model.pair_of_point == np.arange(pairs)[:, None]
        operator = np.stack([rows[:, own] @ windows[own] for own in of_pair])
        basis, reduced = column_basis(operator, _ERROR)
        basis, tracers = basis.reshape(2, -1, basis.shape[1]), range(len(observables.tracers))
        self._sum = ShapeSum(model.limber, tracers, count=pairs, basis=basis)
        self._from_basis = reduced.mT.reshape(-1, len(rows))
        self._mixing = lru_cache(4)(self._prepare)

    def _prepare(self, models: Models) -> Mixing:
        models = tuple(tuple(self._model.observables.by_tracer(each)) for each in models)
        return self._sum.mixing(models, spectra_of(models))

    def __call__(
        self, universe: Universe, cone: Lightcone, parameters: Array, models: Models
    ) -> Array:
        """Return (models, m) at the bins' `parameters`. `models` cover the aligned tracers."""
        model, mixing = self._model, self._mixing(models)
        sources = model.sources(parameters)
        power = model.shape_power(universe, cone, mixing.spectra)
        (spectra,) = self._sum(cone, sources, model.limber.kernels(cone, sources), mixing, power)
        return np.asarray(spectra.swapaxes(0, 1).reshape(len(models), -1) @ self._from_basis)
