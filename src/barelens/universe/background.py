"""Distances from the Friedmann equation alone, with no Boltzmann code."""

import math

import numpy as np

from barelens.core.arrays import Array
from barelens.universe.cosmology import Cosmology

HUBBLE_DISTANCE = 2997.92458
"""c / (100 km/s/Mpc), in Mpc."""
LAST_SCATTERING = 1090.0
"""The redshift of the microwave background."""

_RADIATION_H2 = 4.183e-5  # Photons at 2.7255 K and 3.044 massless neutrinos.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


def curvature(omega_k: float, h0: float) -> float:
    """Return the spatial curvature K in 1/Mpc²; positive is closed."""
    return -omega_k * (h0 / HUBBLE_DISTANCE) ** 2


def expansion_squared(cosmology: Cosmology, z: Array) -> Array:
    """Return H²(z)/H0², which is negative where a closed model never reaches `z`.

    Massive neutrinos count as matter throughout, which moves the distance to last scattering
    by about 10⁻⁴ at 0.06 eV.
    """
    c, x = cosmology, 1 + z
    radiation = _RADIATION_H2 / c.h0**2
    dark = 1 - c.omega_m - c.omega_k - radiation
    evolution = x ** (3 * (1 + c.w + c.wa)) * np.exp(-3 * c.wa * z / x)
    return np.asarray(((radiation * x + c.omega_m) * x + c.omega_k) * x**2 + dark * evolution)


def comoving_distance(cosmology: Cosmology, z: Array) -> Array:
    """Return χ(z) in Mpc, or NaN where the model never reaches `z`."""
    # In s = √a the integrand is nearly constant all the way to last scattering.
    half = (1 - 1 / np.sqrt(1 + z))[..., None] / 2
    s = 1 - half * (1 + _NODES)
    squared = expansion_squared(cosmology, s**-2 - 1)
    integrand = 2 * half / (s**3 * np.sqrt(np.where(squared > 0, squared, np.nan)))
    return np.asarray(HUBBLE_DISTANCE / cosmology.h0 * (integrand @ _WEIGHTS))


def transverse_distance(chi: Array, curvature: float) -> Array:
    """Return the comoving angular diameter distance at comoving distance `chi`."""
    if curvature == 0:
        return chi
    root = math.sqrt(abs(curvature))
    return np.asarray((np.sin if curvature > 0 else np.sinh)(root * chi) / root)


def radial_distance(z: Array, transverse: Array, curvature: float) -> Array:
    """Undo `transverse_distance`, also past the equator of a closed model."""
    if curvature == 0:
        return transverse
    root = math.sqrt(abs(curvature))
    if curvature < 0:
        return np.asarray(np.arcsinh(root * transverse) / root)
    angle = np.arcsin(np.minimum(root * transverse, 1))
    return np.asarray(np.where(z > z[np.argmax(transverse)], np.pi - angle, angle) / root)


def distance_to_last_scattering(omega_m: float, h0: float, z: float) -> float:
    """Return χ from a redshift of 10 or so, where only matter and radiation count, onward."""
    a = 1 / (1 + np.array([LAST_SCATTERING, z]))
    root = np.sqrt(omega_m * a + _RADIATION_H2 / h0**2)
    return float(2 * HUBBLE_DISTANCE / (h0 * omega_m) * (root[1] - root[0]))


def inverse_distance(chi: Array, curvature: float) -> Array:
    """Return 1/χ, or its curved form √K cot(√K χ).

    With x for this, D_ls / D_s = r (x_lens − x_source) for a lens at the transverse distance r,
    whatever the curvature.
    """
    if curvature == 0:
        return 1 / chi
    root = math.sqrt(abs(curvature))
    return np.asarray(root / (np.tan if curvature > 0 else np.tanh)(root * chi))
