"""How the data respond to each amplitude, and the Fisher matrix."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from barelens.cells.grid import Amplitudes, Cells, physical_alignment
from barelens.core.arrays import Array, IntArray, column_basis, diagonal_blocks
from barelens.core.gaussian import Gaussian
from barelens.lensing.alignment import Alignment
from barelens.lensing.lightcone import Lightcone, Sightline
from barelens.lensing.two_point import Prediction, TwoPointModel
from barelens.universe.universe import Universe

_STEP = 0.01


def limber_operator(model: TwoPointModel, rows: Array) -> tuple[IntArray, Array]:
    """Return the Limber products that combinations of the data, `rows` (m, points), depend on.

    With them comes the matrix (m, products, multipoles) from their sums to the combinations.
    """
    products, windows = model.limber.products, model.observables.windows
    seen = model.pair_of_point[rows.any(axis=0)]
    used = np.flatnonzero(np.isin(products.pair, seen))
    of_pair = [model.pair_of_point == pair for pair in products.pair[used]]
    operator = np.stack([rows[:, points] @ windows[points] for points in of_pair], axis=1)
    return used, operator * model.limber.ell_factors[used]


class _Block(NamedTuple):
    """The combinations of one survey's data."""

    pairs: IntArray
    """That of each Limber product that it needs."""
    entries: IntArray
    """(planes, products): where these are in the flattened weights."""
    to_basis: Array
    """(multipoles, basis). Windows are broad, so a few mixes of ℓ hold all that they see."""
    from_basis: Array
    """(basis × products, combinations)."""

    @classmethod
    def of(cls, model: TwoPointModel, rows: Array, planes: IntArray) -> Self:
        products, operator = limber_operator(model, rows)
        to_basis, reduced = column_basis(operator, 1e-13**0.5)
        matrices = to_basis, reduced.swapaxes(1, 2).reshape(len(rows), -1).T
        single: list[Any] = [np.ascontiguousarray(x, dtype=np.float32) for x in matrices]
        entries = planes[:, None] + len(model.grid.z) * products
        return cls(model.limber.products.pair[products], entries, *single)


class CellResponse:
    """What each power cell adds to some linear combinations, `rows` (m, points), of the data.

    The data are linear in the cells, so this is exact. It is summed in single precision, which
    halves the cost of the largest products, and errs by 1 part in 10⁷.
    """

    def __init__(self, cells: Cells, model: TwoPointModel, rows: Array) -> None:
        self._cells, self._model = cells, model
        # A cell in z holds only a short run of the planes. These arrays list each cell's in turn.
        cell, self._planes = np.nonzero(cells.z_shares.T)
        self._shares = cells.z_shares[self._planes, cell, None]
        self._runs = _runs(np.bincount(cell, minlength=cells.geometry.z_cells).tolist())
        self._blocks = [_Block.of(model, rows[i], self._planes) for i, _ in diagonal_blocks(rows)]
        self._to_basis = np.hstack([block.to_basis for block in self._blocks])
        self._columns = _runs([block.to_basis.shape[1] for block in self._blocks])
        self._mean_factors = self._factors(model.observables.calibration.mean)
        self._split: tuple[Array, list[Array]] | None = None

    def __call__(self, cone: Lightcone, weights: Array, calibration: Array | None = None) -> Array:
        """Return (m, cells), given the Limber `weights` of `Spectra`."""
        factors = self._mean_factors if calibration is None else self._factors(calibration)
        parts = []
        for block, power, factor in zip(self._blocks, self._power_in_k(cone), factors, strict=True):
            own = (weights.take(block.entries) * factor).astype(np.float32)
            spectra = np.empty((len(self._runs), power.shape[1], own.shape[1]), np.float32)
            for run, out in zip(self._runs, spectra, strict=True):
                power[run].T.dot(own[run], out)
            parts.append(spectra.reshape(-1, len(block.from_basis)).dot(block.from_basis).T)
        return np.concatenate(parts, dtype=float)

    def _factors(self, calibration: Array) -> list[Array]:
        """Return what multiplies each block's `entries` of the weights."""
        factor = self._model.calibration_factor(calibration)
        return [self._shares * factor.take(block.pairs) for block in self._blocks]

    def _power_in_k(self, cone: Lightcone) -> list[Array]:
        """Return for each block (`_planes`, k cells × basis). A fixed fiducial's is kept."""
        if self._split is None or self._split[0] is not cone.power:
            split = self._cells.split_in_k(cone, cone.power.astype(np.float32), self._to_basis)
            split = split.take(self._planes, axis=0)
            self._split = cone.power, [split[..., i].reshape(len(split), -1) for i in self._columns]
        return self._split[1]


def _runs(lengths: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


@dataclass(frozen=True)
class AmplitudeModel:
    """The data as a function of the whole vector of amplitudes on a `universe`."""

    cells: Cells
    two_point: TwoPointModel
    universe: Universe
    fiducial_alignment: float = 0.0
    base: tuple[Alignment, ...] = ()
    """Each tracer's alignment model, in place of NLA with the amplitude that `a_ia` gives."""
    parameters: Array | None = None
    """Those of the bins, in place of their priors' means."""

    @cached_property
    def fiducial(self) -> Sightline:
        """The universe on the grid."""
        return Sightline.of(self.universe, self.cells.grid)

    def alignments(self, a_ia: float) -> tuple[Alignment, ...]:
        """Return each tracer's alignment model at this amplitude."""
        nla = Alignment(float(physical_alignment(a_ia, self.fiducial_alignment)))
        return self.base or (nla,) * len(self.two_point.observables.tracers)

    def prediction(self, amplitudes: Array) -> Prediction:
        """Return the data points, and their response to the nuisances."""
        cone = self.cells.lightcone(self.fiducial, self.cells.amplitudes(amplitudes))
        return self.two_point.predict(
            self.universe, self.alignments(amplitudes[1]), cone, self.parameters
        )

    def predict(self, amplitudes: Array) -> Array:
        """Return the data points."""
        return self.prediction(amplitudes).theory

    def power_response(self, stretch: Array | None = None) -> Array:
        """Return ∂(data)/∂(power cells), (points, cells), on distances with this `stretch`."""
        model, cells = self.two_point, self.cells
        cone = self.fiducial.unmoved
        if stretch is not None:
            cone = cells.lightcone(self.fiducial, Amplitudes(stretch=stretch))
        weights = model.spectra(self.universe, cone, self.alignments(1.0), self.parameters).weights
        parts, columns = cells.split_in_k(cone, cone.power).swapaxes(0, 1), []
        for shares, part in ((s, p) for s in cells.z_shares.T for p in parts):
            near = shares > 0
            spectra = model.limber.spectra(weights[:, near] * shares[near], part[near])
            columns.append(model.apply_windows(spectra[: len(model.pairs)])[0])
        factor = model.calibration_factor(model.observables.calibration.mean)[model.pair_of_point]
        return np.asarray((np.array(columns) * factor).T)

    def response(self) -> Array:
        """Return ∂(data)/∂(amplitudes) at the fiducial, (points, amplitudes)."""
        geometry = self.cells.geometry
        ones = np.ones(len(geometry.names))
        response = np.empty((len(self.two_point.pair_of_point), len(ones)))
        for index in np.delete(np.arange(len(ones)), geometry.power):
            step = _STEP * (np.arange(len(ones)) == index)
            change = self.predict(ones + step) - self.predict(ones - step)
            response[:, index] = change / (2 * _STEP)
        response[:, geometry.power] = self.power_response()
        return response

    def fisher(self, noise: Gaussian) -> Array:
        """Return the Fisher matrix of all amplitudes (Taylor et al., Eq. 16)."""
        whitened = noise.whiten(self.response())
        return whitened.T @ whitened
