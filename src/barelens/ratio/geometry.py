"""Lensing ratios from distances alone (Sun et al., Eq. B10)."""

from collections.abc import Sequence

import numpy as np

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.lensing.galaxies import Galaxies
from barelens.lensing.grid import Grid
from barelens.lensing.tracers import lensing_efficiency
from barelens.ratio.groups import Pair
from barelens.survey.survey import RedshiftDistribution
from barelens.universe.background import (
    LAST_SCATTERING,
    comoving_distance,
    curvature,
    inverse_distance,
    transverse_distance,
)
from barelens.universe.cosmology import Cosmology


class Geometry:
    """Predicts the ratios of `pairs`.

    Notes
    -----
    In the Limber integral over a lens bin, P(ℓ/r) is taken to go as r^`beta`, with r the transverse
    comoving distance. It then cancels from the ratio, which is that of
    ∫ dz n_L(z) (1 + z) r^(β − 1) ⟨D_ls/D_s⟩ for the two sources.
    """

    def __init__(
        self,
        lenses: Sequence[RedshiftDistribution],
        sources: Sequence[RedshiftDistribution],
        pairs: Sequence[Pair],
        beta: float = 1.0,
    ) -> None:
        grid = Grid()
        self.z = grid.knots[Grid.SOURCES]
        self.lenses, self.sources = Galaxies(lenses, grid), Galaxies(sources, grid)
        self.pairs, self.beta = list(pairs), beta
        self._lens, self._numerator, self._denominator = np.array(self.pairs).T

    def from_distances(
        self,
        chi: Array,
        chi_star: float,
        curvature: float,
        *,
        lens_shift: Array | None = None,
        source_shift: Array | None = None,
        calibration: Array | None = None,
    ) -> Array:
        """Return the ratios (pairs,); one is not finite if its denominator is not lensed.

        Parameters
        ----------
        chi, chi_star
            Comoving distances to `z` and to last scattering, in Mpc.
        curvature
            K in 1/Mpc².
        lens_shift, source_shift
            Δz of each bin, which makes n(z) into n(z − Δz).
        calibration
            m of each source bin, which multiplies its shear by 1 + m.
        """
        lenses, inverse = self.lenses.shares(lens_shift), inverse_distance(chi, curvature)
        near = inverse[own := lenses.any(axis=0)]
        galaxies = lensing_efficiency(self.sources.shares(source_shift), inverse, near)
        if calibration is not None:
            galaxies *= 1 + calibration[:, None]
        efficiency = np.vstack([galaxies, near - inverse_distance(np.array(chi_star), curvature)])
        weight = (1 + self.z) * transverse_distance(chi, curvature) ** self.beta
        strength = (lenses * weight)[:, own] @ efficiency.T
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = strength[self._lens, self._numerator] / strength[self._lens, self._denominator]
        return np.asarray(ratios)

    def __call__(
        self,
        cosmology: Cosmology,
        *,
        lens_shift: Array | None = None,
        source_shift: Array | None = None,
    ) -> Array:
        """Return the ratios (pairs,) in `cosmology`."""
        chi = comoving_distance(cosmology, np.append(self.z, LAST_SCATTERING))
        bend = curvature(cosmology.omega_k, cosmology.h0)
        if not (transverse_distance(chi, bend) > 0).all():
            raise InputError(
                f"a model with omega_m = {cosmology.omega_m:g} and omega_k = "
                f"{cosmology.omega_k:g} does not reach back to last scattering"
            )
        return self.from_distances(
            chi[:-1], chi[-1], bend, lens_shift=lens_shift, source_shift=source_shift
        )

    def foreground_share(self) -> Array:
        """Return, for each pair, the larger chance that a source lies in front of a lens."""
        shares = self.sources.shares()
        in_front = np.vstack([shares.cumsum(axis=1) - shares / 2, 0 * self.z])
        chance = self.lenses.shares() @ in_front.T
        return np.maximum(*(chance[self._lens, s] for s in (self._numerator, self._denominator)))
