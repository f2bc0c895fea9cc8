"""A universe as seen along the line of sight: lens planes, source distances and P(ℓ/r)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from barelens.core.arrays import Array
from barelens.lensing.grid import Grid
from barelens.universe.background import (
    HUBBLE_DISTANCE,
    curvature,
    inverse_distance,
    transverse_distance,
)
from barelens.universe.universe import Universe, ln_power_at

_ALIGNMENT_CONSTANT = 0.013873  # C1 ρ_crit (Taylor et al., Eq. 10).


def lensing_strength(universe: Universe, z: Array) -> Array:
    """Return (3/2) Ωm H0² / (c² a) in 1/Mpc²."""
    return 1.5 * universe.omega_m * (universe.h0 / HUBBLE_DISTANCE) ** 2 * (1 + z)


def alignment_strength(universe: Universe, growth: Array) -> Array:
    """Return F of Taylor et al., Eq. 10, for A_I = 1."""
    return -_ALIGNMENT_CONSTANT * universe.omega_m / growth


@dataclass(frozen=True)
class Sightline:
    """A universe interpolated to the redshifts of a grid, ready to be given new distances."""

    grid: Grid
    chi: Array
    """Comoving distance at the knots."""
    curvature: float
    lensing: Array
    alignment: Array
    growth_rate: Array
    ln_power: Array
    """(planes, LN_K)."""

    @classmethod
    def of(cls, universe: Universe, grid: Grid) -> Self:
        """Interpolate `universe`."""
        return cls(
            grid,
            grid.to_knots @ universe.distance,
            curvature(universe.omega_k, universe.h0),
            lensing_strength(universe, grid.z),
            alignment_strength(universe, grid.growth(universe)),
            grid.growth_rate(universe),
            grid.ln_power(universe),
        )

    @cached_property
    def unmoved(self) -> "Lightcone":
        """The lightcone on the universe's own distances. Callers must not change its arrays."""
        return self.lightcone()

    def lightcone(self, chi: Array | None = None, source_chi: Array | None = None) -> "Lightcone":
        """Place the planes at `chi` (knots,) and the sources at `source_chi`, in any order."""
        chi = self.chi if chi is None else chi
        source_chi = chi[Grid.SOURCES] if source_chi is None else source_chi
        edges = chi[Grid.SLAB_EDGES]
        distance = transverse_distance(chi[Grid.PLANES], self.curvature)
        thickness, area = edges[1:] - edges[:-1], distance**2
        return Lightcone(
            distance=distance,
            thickness=thickness,
            measure=thickness / area,
            lensing=self.lensing * area,
            alignment=self.alignment,
            growth_rate=self.growth_rate,
            inverse_distance=inverse_distance(chi[Grid.PLANES], self.curvature),
            source_inverse=inverse_distance(source_chi, self.curvature),
            power=np.exp(ln_power_at(self.ln_power, self.grid.ln_nu - np.log(distance)[:, None])),
        )


@dataclass(slots=True)
class Lightcone:
    """What the Limber integral reads. Arrays are (planes,) unless stated, in Mpc."""

    distance: Array
    """Transverse comoving distance r; a plane holds the modes k = (ℓ + 1/2)/r."""
    thickness: Array
    """The comoving depth of each plane's slab."""
    measure: Array
    """That of the Limber sum, dχ/r²."""
    lensing: Array
    """`lensing_strength` times r²."""
    alignment: Array
    """See `alignment_strength`."""
    growth_rate: Array
    inverse_distance: Array
    """1/r, or its curved form."""
    source_inverse: Array
    """The same for the sources, (slices,)."""
    power: Array
    """(planes, multipoles)."""
    loops: tuple[Universe, Array] | None = None
    """The last universe for which TATT's spectra were placed on the planes, and those spectra."""

    @property
    def arrays(self) -> list[Array]:
        """The fields from which it can be made again."""
        return [getattr(self, name) for name in self.__slots__[:-1]]
