"""The forecast from which the bands' edges are chosen."""

from dataclasses import replace

import numpy as np

from barelens.cells.distances import DistancePrior
from barelens.cells.grid import Amplitudes, CellGeometry, Cells
from barelens.cells.options import CellOptions
from barelens.cells.response import AmplitudeModel
from barelens.core.arrays import Array
from barelens.core.gaussian import Gaussian, deflate
from barelens.lensing.alignment import Alignment
from barelens.lensing.two_point import TwoPointModel
from barelens.universe.boltzmann import cached_universe
from barelens.universe.planck import PLANCK_PRIMARY

_STEP = 0.01
_ALIGNMENT_WIDTH = 3.0


def band_fisher(geometry: CellGeometry, two_point: TwoPointModel, noise: Gaussian) -> Array:
    """Return the Fisher matrix of the power cells, with distances and nuisances marginalised.

    It is always taken at Planck's cosmology and with the default prior on the distances. So the
    bands depend on the survey alone, and fits with other priors or fiducials can be compared.
    """
    universe, cells = cached_universe(PLANCK_PRIMARY), Cells(geometry, two_point.grid)
    model, tracers = AmplitudeModel(cells, two_point, universe), two_point.observables.tracers
    none = [Alignment()] * len(tracers)
    centre = two_point.predict(universe, none)

    moved = []
    default = CellOptions(z_max=geometry.z_max)
    smooth = Cells(default, two_point.grid)
    distances = DistancePrior(default, smooth, universe)
    for stretch in distances.stretch(_STEP * np.eye(len(distances.names))):
        cone = smooth.lightcone(model.fiducial, Amplitudes(stretch=stretch))
        moved.append(two_point.predict(universe, none, cone).theory)
    for t, tracer in enumerate(tracers):
        for name in ("amplitude", "a2")[: 1 + tracer.tatt]:
            step = replace(Alignment(), **{name: _STEP * _ALIGNMENT_WIDTH})
            moved.append(two_point.predict(universe, [*none[:t], step, *none[t + 1 :]]).theory)
    others = np.vstack([(np.array(moved) - centre.theory) / _STEP, centre.changes])
    response = deflate(noise.whiten(others.T))(noise.whiten(model.power_response()))
    return response.T @ response
