"""Where the amplitude cells lie, and what their amplitudes do to a lightcone."""

from dataclasses import replace
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from barelens.core.arrays import Array, IntArray, bracket, interpolate_rows, overlap
from barelens.core.options import AnyCase, Options
from barelens.lensing.grid import Grid
from barelens.lensing.lightcone import Lightcone, Sightline

MAX_POWER_CELLS = 1600


class CellGeometry(Options):
    """The fine grid. Its outermost cells are open-ended, so that every mode is in one."""

    k_cells: int = Field(10, ge=1, le=100)
    """Power cells along k, evenly spaced in ln k. If it is not set, the full grid has 30 for data
    whose signal-to-noise ratio is above 150."""
    z_cells: int = Field(10, ge=1, le=40)
    """Power cells along z, evenly spaced in ln(1 + z). With `k_cells`, at most 1600 in all."""
    distance_cells: int = Field(10, ge=0, le=40)
    """Distance cells, spaced as `z_cells`; 0 fixes the distances. Under the smooth prior they are
    only the intervals in which H(z) is tabulated and tested."""
    distance_kind: Annotated[Literal["expansion", "comoving"], AnyCase] = "expansion"
    """What a distance amplitude scales: dr/dz = c/H(z), or as in the paper the sources' r(z)."""
    k_min: float = Field(0.01, ge=1e-4)
    """Nominal lower edge of the grid, in 1/Mpc."""
    k_max: float = Field(10.0, le=200)
    """Nominal upper edge of the grid, in 1/Mpc."""
    z_max: float = Field(2.0, gt=0, le=10)
    """Nominal far edge of the grid. For the CMB's own spectrum, or lenses beyond z = 1.6, the grid
    has by default 12 × 12 cells, from k = 0.0025/Mpc and out to z = 6."""

    @model_validator(mode="after")
    def _is_sensible(self) -> Self:
        if self.k_min >= self.k_max:
            raise ValueError("k_min must be below k_max")
        if self.k_cells * self.z_cells > MAX_POWER_CELLS:
            raise ValueError(f"k_cells × z_cells is limited to {MAX_POWER_CELLS}")
        return self

    @property
    def k_edges(self) -> Array:
        """In 1/Mpc."""
        return np.geomspace(self.k_min, self.k_max, self.k_cells + 1)

    @property
    def z_edges(self) -> Array:
        """Of the power cells."""
        return self._redshift_edges(self.z_cells)

    @property
    def distance_edges(self) -> Array:
        """In redshift."""
        return self._redshift_edges(self.distance_cells)

    def _redshift_edges(self, count: int) -> Array:
        return np.asarray(np.geomspace(1, 1 + self.z_max, count + 1) - 1)

    @property
    def names(self) -> list[str]:
        """The amplitudes, in the order of every amplitude vector; cells count from 1."""
        power = [f"p_z{i + 1}_k{j + 1}" for i in range(self.z_cells) for j in range(self.k_cells)]
        return ["a_g", "a_ia", *power, *(f"r_z{i + 1}" for i in range(self.distance_cells))]

    @property
    def power(self) -> slice:
        """Where an amplitude vector holds the power cells."""
        return slice(2, 2 + self.z_cells * self.k_cells)

    @property
    def distance(self) -> slice:
        """Where an amplitude vector holds the distance cells."""
        return slice(self.power.stop, None)

    def index(self, k: Array, z: Array) -> IntArray:
        """Return the number of the power cell at each k, in 1/Mpc, and z; they broadcast."""
        row, column = self.z_edges[1:-1].searchsorted(z), self.k_edges[1:-1].searchsorted(k)
        return np.asarray(row * self.k_cells + column)

    def distance_shares(self, z_edges: Array) -> Array:
        """Return the share of each interval of `z_edges` in each distance cell."""
        return overlap(z_edges, self.distance_edges[1:-1])


def physical_alignment(a_ia: Array | float, fiducial: float) -> Array | float:
    """Return A_I. `a_ia` is its ratio to the `fiducial` A_I, or A_I + 1 if that is zero."""
    return a_ia * fiducial if fiducial else a_ia - 1


def alignment_amplitude(alignment: float, fiducial: float) -> float:
    """Undo `physical_alignment`."""
    return alignment / fiducial if fiducial else alignment + 1


class Amplitudes(NamedTuple):
    """What one sample does to a lightcone. An empty array leaves that part alone."""

    a_g: float = 1.0
    stretch: Array = np.empty(0)
    """The factor on dr/dz between each two knots, or on r(z) of each `comoving` slice."""
    power: Array = np.empty(0)
    """The factor on P in each cell, k running fastest."""


def stretched_distances(chi: Array, stretch: Array) -> Array:
    """Return χ (..., knots) after each of its steps is multiplied by `stretch` (..., knots − 1)."""
    total = np.zeros((*stretch.shape[:-1], len(chi)))
    (stretch * (chi[1:] - chi[:-1])).cumsum(axis=-1, out=total[..., 1:])
    return total


class Cells:
    """Applies amplitudes on a `CellGeometry` to lightcones on a `Grid`."""

    def __init__(self, geometry: CellGeometry, grid: Grid) -> None:
        self.geometry = geometry
        self.grid = grid
        self.z_shares = overlap(grid.knots[Grid.SLAB_EDGES], geometry.z_edges[1:-1])
        """(planes, z cells)."""
        self.comoving = geometry.distance_kind == "comoving"
        self.distance_shares = geometry.distance_shares(grid.knots[:: 1 + self.comoving])
        """(intervals, distance cells), for the intervals of `Amplitudes.stretch`."""
        self._width = np.log(geometry.k_max / geometry.k_min) / geometry.k_cells
        position = (grid.ln_nu - np.log(geometry.k_min)) / self._width - 0.5
        self._line = np.array([position, np.ones(len(position))])
        """Each multipole's ln k at r = 1 Mpc, in cells from the centre of the first; and 1."""
        self._lower_edges = np.arange(geometry.k_cells) - 0.5

    def amplitudes(self, vector: Array) -> Amplitudes:
        """Return the amplitudes of a `vector` in the order of the geometry's `names`."""
        distance = vector[self.geometry.distance]
        stretch = self.distance_shares @ distance if len(distance) else distance
        return Amplitudes(vector[0], stretch, vector[self.geometry.power])

    def distance_means(self, stretch: Array, chi: Array) -> Array:
        """Return the mean (rows, cells) of `stretch` (rows, intervals) over χ at the knots."""
        if not stretch.size:
            return stretch
        step = 1 + self.comoving
        nominal = self.grid.knots[:-1:step] < self.geometry.z_max
        weights = self.distance_shares * (np.diff(chi[::step]) * nominal)[:, None]
        return np.asarray(stretch @ weights / weights.sum(axis=0))

    def lightcone(self, base: Sightline, amplitudes: Amplitudes) -> Lightcone:
        """Return the lightcone of `base` with these amplitudes."""
        if not len(amplitudes.stretch):
            cone = replace(base.unmoved)
        elif self.comoving:
            cone = base.lightcone(source_chi=base.chi[Grid.SOURCES] * amplitudes.stretch)
        else:
            cone = base.lightcone(stretched_distances(base.chi, amplitudes.stretch))
        cone.lensing = amplitudes.a_g * cone.lensing
        if len(amplitudes.power):
            rows = self.z_shares @ amplitudes.power.reshape(self.geometry.z_cells, -1)
            if self.geometry.k_cells > 1:
                rows = interpolate_rows(rows, *self._locate(cone))
            cone.power = cone.power * rows
        return cone

    def _placement(self, cone: Lightcone) -> tuple[Array, Array]:
        """Return each plane's ln r in cells, and how many of its slabs span one; (planes, 1)."""
        distance, thickness = cone.distance[:, None], cone.thickness[:, None]
        return np.log(distance) / self._width, np.maximum(self._width * distance / thickness, 1.0)

    def _locate(self, cone: Lightcone) -> tuple[IntArray, Array]:
        """Return, for each plane and multipole, a cell in k and the share that lies in the next.

        At one multipole a slab spans a range of k = ℓ/r. Sharing it between two cells keeps
        predictions continuous in the distances, and accurate to second order in its thickness.
        """
        shift, steepness = self._placement(cone)
        cell, share = bracket(self._line[0] - shift, self.geometry.k_cells)
        share -= 0.5
        share *= steepness
        share += 0.5
        return cell, share.clip(0.0, 1.0, out=share)

    def split_in_k(self, cone: Lightcone, values: Array, basis: Array | None = None) -> Array:
        """Divide `values` (planes, multipoles) as `_locate` does: (planes, k cells, multipoles).

        With a `basis` (multipoles, n), return the product of that and the basis.
        """
        # The share above a cell's lower edge is a straight line in ln ℓ, clipped to [0, 1].
        shift, steepness = self._placement(cone)
        lines = np.empty((len(values), len(self._lower_edges), 2), values.dtype)
        lines[..., 0], lines[..., 1] = steepness, 0.5 - steepness * (shift + self._lower_edges)
        lines[:, 0] = 0.0, 1.0  # The first cell is open-ended.
        shares = lines.reshape(-1, 2).dot(self._line.astype(values.dtype))
        above = shares.clip(0.0, 1.0, out=shares).reshape(len(values), -1, values.shape[1])
        above *= values[:, None]
        if basis is not None:
            above = above.reshape(-1, len(basis)).dot(basis).reshape(*above.shape[:2], -1)
        above[:, :-1] -= above[:, 1:]
        return np.asarray(above)
