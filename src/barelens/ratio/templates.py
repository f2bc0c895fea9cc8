"""Galaxy-lensing spectra, and the templates that make γt and CMB convergence proportional."""

from collections.abc import Sequence

import numpy as np

from barelens.core.arrays import Array
from barelens.lensing.galaxies import Galaxies
from barelens.lensing.grid import Grid
from barelens.lensing.lightcone import Sightline
from barelens.lensing.tracers import (
    convergence_factor,
    convergence_kernel,
    density_kernel,
    shear_factor,
)
from barelens.lensing.windows import SCALAR, TANGENTIAL, angle_matrix, multipole_matrix
from barelens.ratio.groups import CMB, Pair
from barelens.survey.survey import RedshiftDistribution
from barelens.universe.background import LAST_SCATTERING, comoving_distance, inverse_distance
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import Cosmology

PLANCK_ELL_MAX = 1536
"""The multipole above which Sun et al. filter the convergence map."""

_RESOLUTION = 2
"""Lens bins are narrow, so they get twice the lens planes that shear needs."""


def cross_spectra(
    cosmology: Cosmology,
    lenses: Sequence[RedshiftDistribution],
    sources: Sequence[RedshiftDistribution],
    grid: Grid,
) -> Array:
    """Return C(ℓ) of galaxies with unit bias and convergence (Sun et al., Eq. B4).

    The shape is (lenses, sources + 1, multipoles of `grid`). The last source is the CMB.
    """
    sightline = Sightline.of(cached_universe(cosmology), grid)
    cone = sightline.lightcone()
    star = inverse_distance(
        comoving_distance(cosmology, np.array([LAST_SCATTERING])), sightline.curvature
    )
    kernels = [convergence_kernel(cone, np.ones((1, 1)), star)]
    if sources:
        shares = Galaxies(sources, grid).shares()
        kernels.insert(0, convergence_kernel(cone, shares, cone.source_inverse))
    density = density_kernel(cone, Galaxies(lenses, grid).shares())
    weights = density[:, None] * np.vstack(kernels) * (cone.thickness / cone.distance**2)
    return np.asarray(weights @ cone.power * convergence_factor(grid.ell))


def spectrum_ratios(
    cosmology: Cosmology,
    lenses: Sequence[RedshiftDistribution],
    sources: Sequence[RedshiftDistribution],
    pairs: Sequence[Pair],
    ell: Array,
) -> Array:
    """Return the ratios of C(ℓ), (pairs, ell), that Eq. B10 approximates."""
    grid = Grid(_RESOLUTION)
    spectra = cross_spectra(cosmology, lenses, sources, grid) @ multipole_matrix(grid, ell).T
    lens, numerator, denominator = np.array(pairs).T
    return np.asarray(spectra[lens, numerator] / spectra[lens, denominator])


class Templates:
    """The shapes of γt and of the CMB convergence around lenses (Sun et al., Eq. B7 and B8).

    Both come from the galaxy × CMB spectrum, so data divided by them differ only by the ratio.

    Parameters
    ----------
    theta
        Angles in radians.
    edges
        (angles, 2) the annuli to average over, if any.
    ell_max
        The last multipole of the convergence map; None if it is not filtered.
    cut_shear
        Whether the γt template stops at `ell_max` too, as in Eq. B7. Choose False if γt is
        measured from galaxies with no such filter.
    """

    def __init__(
        self,
        theta: Array,
        edges: Array | None = None,
        ell_max: int | None = PLANCK_ELL_MAX,
        *,
        cut_shear: bool = True,
    ) -> None:
        self.grid = grid = Grid(_RESOLUTION)
        self.to_shear = angle_matrix(grid, TANGENTIAL, theta, edges, ell_max if cut_shear else None)
        self.to_shear = self.to_shear * (shear_factor(grid.ell) / convergence_factor(grid.ell))
        self.to_convergence = angle_matrix(grid, SCALAR, theta, edges, ell_max)

    def __call__(
        self, cosmology: Cosmology, lenses: Sequence[RedshiftDistribution]
    ) -> tuple[Array, Array]:
        """Return the templates of γt and of the convergence, each (lenses, angles)."""
        spectra = cross_spectra(cosmology, lenses, (), self.grid)[:, CMB]
        return spectra @ self.to_shear.T, spectra @ self.to_convergence.T
