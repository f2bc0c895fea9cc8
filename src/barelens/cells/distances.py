"""The prior on the distances when every cell is kept, and the ruler that fixes their unit.

Notes
-----
Stretch every distance by λ, and move P(k) to k/λ: no angle on the sky changes. So lensing cannot
measure that factor, and one length is *defined* to have its fiducial value. That assumes nothing
about cosmology, just as quoting k in h/Mpc does not.
"""

import numpy as np

from barelens.cells.grid import Cells, stretched_distances
from barelens.cells.options import CellOptions
from barelens.cells.prior import matern
from barelens.core.arrays import Array, midpoints, overlap
from barelens.core.errors import InputError
from barelens.lensing.grid import Grid
from barelens.universe.boltzmann import cached_universe
from barelens.universe.distance_likelihood import UNCHANGED, Factors
from barelens.universe.planck import PLANCK_PRIMARY
from barelens.universe.universe import Universe, redshift_matrix

LAST_SCATTERING = "last_scattering"
_ACOUSTIC_ERROR = 0.003
"""Of r(z*)/r_d. The angle is known ten times better; this allows for the ratio of the horizons."""


def ruler_name(options: CellOptions, fiducial: Universe) -> str:
    """Return the length that is held at its fiducial value, in words; '' if there is none."""
    if options.fixed_length == "none":
        return ""
    drag = options.fixed_length == "drag_horizon"
    name = "the drag horizon r_d" if drag else f"r(z = {options.ruler_redshift:g})"
    return f"{name} = {_ruler_length(options, fiducial):.{2 if drag else 0}f} Mpc"


def on_ruler(universe: Universe, options: CellOptions, fiducial: Universe) -> Universe:
    """Return `universe` in the unit of length in which its ruler is as long as the fiducial's."""
    if options.fixed_length == "none":
        return universe
    return universe.stretched(_ruler_length(options, fiducial) / _ruler_length(options, universe))


def _ruler_length(options: CellOptions, universe: Universe) -> float:
    if options.fixed_length == "distance":
        return float(redshift_matrix(np.array(options.ruler_redshift)) @ universe.distance)
    if not universe.drag_horizon > 0:
        raise InputError("the ruler is the drag horizon, so the model needs its drag_horizon")
    return universe.drag_horizon


class StretchReader:
    """Gives what an `Amplitudes.stretch` of dr/dz does to the distances at some redshifts `z`."""

    def __init__(self, grid: Grid, z: Array) -> None:
        self._grid, self._z, self._centres = grid, z, midpoints(grid.knots)

    def __call__(self, universe: Universe, stretch: Array) -> Factors:
        if not len(stretch):
            return UNCHANGED
        chi = self._grid.to_knots @ universe.distance
        ratio = stretched_distances(chi, stretch)[1:] / chi[1:]
        return Factors(
            np.interp(self._z, self._grid.knots[1:], ratio),
            np.interp(self._z, self._centres, stretch),
        )


class DistancePrior:
    """Takes the distance parameters to `Amplitudes.stretch`.

    Smooth: ln(dr/dz) over the fiducial's is a Matérn-3/2 field in ln(1 + z). Its mean out to the
    ruler's redshift is taken out, and the parameters are the leading principal components of the
    rest, each N(0, 1). Unless that distance is the ruler, its logarithm is one more, number 0.

    CMB lensing adds `LAST_SCATTERING`, also N(0, 1), for the distance beyond z = 10. If the drag
    horizon is the ruler, the acoustic angle fixes the whole distance to last scattering.
    """

    def __init__(self, options: CellOptions, cells: Cells, fiducial: Universe) -> None:
        knots, self._smooth = cells.grid.knots, options.is_smooth
        inside = overlap(knots, np.array([options.ruler_redshift]))[:, 0]
        steps = np.diff(cells.grid.to_knots @ fiducial.distance) * inside
        self.ruler_shares = steps / steps.sum()
        """The share of each interval in the fiducial r(`ruler_redshift`)."""
        self._pinned = options.fixed_length == "distance"
        self.names = options.names[options.distance]
        self._basis = cells.distance_shares.T
        if self._smooth:
            modes = range(int(self._pinned), options.distance_modes + 1)
            self.names = [f"distance_mode_{i}" for i in modes]
            self._basis = self._principal_components(options, knots)[modes]
        self._last = cells.grid.last_tabulated if self._smooth and cells.grid.cmb else 0
        self._sigma, self._acoustic = options.distance_sigma, 0.0
        self._steps = np.diff(cells.grid.to_knots @ fiducial.distance)
        if self._last:
            self.names = [*self.names, LAST_SCATTERING]
        if self._last and options.fixed_length == "drag_horizon":
            planck = cached_universe(PLANCK_PRIMARY)
            ratio = cells.grid.to_knots[-2] @ planck.distance / planck.drag_horizon
            self._acoustic = ratio * fiducial.drag_horizon

    def _principal_components(self, options: CellOptions, knots: Array) -> Array:
        """Return the field's level, and then its shapes, as (1 + modes, intervals)."""
        x, shares = np.log1p(midpoints(knots)), self.ruler_shares
        nodes = np.linspace(0, np.log1p(options.distance_z_max or options.z_max), 60)

        def covariance(first: Array, second: Array) -> Array:
            return options.distance_sigma**2 * matern(
                first[:, None] - second, options.distance_length
            )

        near = x[shares > 0]
        with_level = covariance(np.r_[nodes, x], near) @ shares[shares > 0]
        level = with_level[len(nodes) :] @ shares
        about_level = covariance(np.r_[nodes, x], nodes) - with_level[:, None]
        about_level += level - with_level[: len(nodes)]
        values, vectors = np.linalg.eigh(about_level[: len(nodes)])
        kept = slice(-1, -1 - options.distance_modes, -1)
        vectors = vectors[:, kept] * np.sign(vectors[-1, kept]) / np.sqrt(values[kept])
        return np.vstack([np.full(len(x), np.sqrt(level)), (about_level[len(nodes) :] @ vectors).T])

    @property
    def shapes(self) -> Array:
        """(modes, intervals): the change of `stretch` with each mode, before any ruler."""
        return self._basis

    def stretch(self, parameters: Array) -> Array:
        """Return (..., intervals) for `parameters` (..., names); empty if distances are fixed."""
        if not self.names:
            return parameters
        stretch: Array = parameters[..., : len(self._basis)].dot(self._basis)
        if self._smooth:
            np.exp(stretch, out=stretch)
        if self._pinned:
            stretch /= stretch.dot(self.ruler_shares)[..., None]
        if last := self._last:
            stretch[..., last:] = self._early_stretch(stretch, parameters[..., -1])[..., None]
        return stretch

    def _early_stretch(self, stretch: Array, parameter: Array) -> Array:
        """Return the factor on all distances beyond z = 10."""
        last = self._last
        if not self._acoustic:
            return np.asarray(stretch[..., last - 1] * np.exp(self._sigma * parameter))
        whole = self._acoustic * (1 + _ACOUSTIC_ERROR * parameter)
        rest = whole - stretch[..., :last] @ self._steps[:last]
        return np.asarray(np.maximum(rest / self._steps[last:-1].sum(), 0.01))
