"""Tracers: the fields on the sky that data correlate, each a sum of terms."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from barelens.core.arrays import Array
from barelens.survey.statistics import Kind
from barelens.survey.survey import MassPrior, RedshiftDistribution
from barelens.universe.background import LAST_SCATTERING

Kernel = Literal["lensing", "density", "alignment", "magnification"]
Field = Literal["matter", "weighted_tide", "torque"]
FIELDS: tuple[Field, ...] = "matter", "weighted_tide", "torque"
"""The 3D fields: the matter density, and the two fields of second order that TATT adds."""


def shear_factor(ell: Array) -> Array:
    """Return the curved-sky factor of one spin-2 field, shear or intrinsic shape."""
    return np.asarray(np.sqrt((ell + 2) * (ell + 1) * ell * (ell - 1)) / (ell + 0.5) ** 2)


def convergence_factor(ell: Array) -> Array:
    """Return the curved-sky factor of one convergence field."""
    return ell * (ell + 1) / (ell + 0.5) ** 2


@dataclass(frozen=True)
class Term:
    """One part of a tracer: ∫ dχ weight(z) K(χ) × a 3D field, times a factor in ℓ.

    Notes
    -----
    The radial kernel K of a bin with the distribution n(z) is one of

        lensing         1.5 Ωm (H0/c)² (1 + z) r² ∫ dz′ n(z′) max(1/r − 1/r′, 0)
        magnification   The same, times 2 (α − 1) of a lens bin
        density         n(z) dz/dχ, times the bias of a lens bin
        alignment       n(z) dz/dχ, times the amplitude that the alignment model gives the field
    """

    kernel: Kernel
    ell_factor: Callable[[Array], Array] = np.ones_like
    field: Field = "matter"
    weight: Callable[[Array], Array] = np.ones_like
    """A function of z, such as a bias. It returns (z,), or (bins, z)."""


@dataclass(frozen=True)
class Tracer:
    """A named field on the sky, in one or more redshift bins."""

    name: str
    distributions: tuple[RedshiftDistribution, ...]
    terms: tuple[Term, ...]
    alignment_slope: bool = False
    """Whether its survey's own analysis frees the redshift dependence of alignments."""
    tatt: bool = False
    """Whether that analysis models them by TATT."""
    tatt_limit: float = 4.0
    """Its flat priors on A2 and both slopes reach ± this."""
    masses: MassPrior | None = None
    """Its prior on alignments that depend on mass, if that is its model."""
    gaussian_priors: dict[str, tuple[float, float]] = field(default_factory=dict)
    """As in `Sample`."""
    kind: Kind = Kind.SOURCE
    """It decides which nuisance parameters its bins have."""
    survey: str = ""
    """To which it belongs, if that is not its `name`."""
    point_mass: bool = False
    corrections: Array | None = None
    """Any `limber_corrections` to the spectrum of each of its bins with itself."""

    @property
    def is_aligned(self) -> bool:
        """Whether it has an alignment model."""
        return any(term.kernel == "alignment" for term in self.terms)


SHEAR = Term("lensing", shear_factor), *(Term("alignment", shear_factor, name) for name in FIELDS)
"""The terms of galaxy shapes: lensing, and their intrinsic alignment with each field."""
GALAXY_DENSITY = Term("density"), Term("magnification")
"""Magnification is left without its factor in ℓ, which is within 0.2% of 1 above ℓ = 10."""
CONVERGENCE = (Term("lensing", convergence_factor),)


def cmb_convergence(name: str = "cmb", survey: str = "") -> Tracer:
    """Return the convergence of the microwave background, whose one source is last scattering."""
    source = RedshiftDistribution(LAST_SCATTERING + np.array([-0.5, 0.5]), np.ones(2))
    return Tracer(name, (source,), CONVERGENCE, kind=Kind.CMB, survey=survey)


def lensing_efficiency(shares: Array, source_inverse: Array, plane_inverse: Array) -> Array:
    """Return Σ n F of Taylor et al., Eq. 4-5, as (bins, planes).

    F = 1/r − 1/r′ for a source behind the lens, and 0 otherwise. The sources are in any order.
    """
    gaps = plane_inverse[:, None] - source_inverse
    return np.asarray(shares.dot(gaps.clip(0.0, np.inf, out=gaps).T))
