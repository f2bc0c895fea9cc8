"""The one-loop spectra of the TATT alignment model (Blazek et al., arXiv:1708.09247).

Notes
-----
Beside the tidal field s, shapes follow two fields of second order: δ s ("density"), and the
traceless part of s s ("torque"). Each of their spectra is an integral over two modes that sum to k,

    k³ ∫∫ dr ds W(r, s) P(k r) P(k s),

whose weight does not depend on k. So with P interpolated on an even grid in ln k, it is a fixed sum
of products of shifted copies of that grid: one small matrix product for all eight spectra.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from numpy.typing import NDArray
from scipy.interpolate import BSpline

from barelens.core.arrays import Array, IntArray, midpoints
from barelens.universe.universe import LN_K, LN_K_STEP, ln_power_at

_STEP = 3 * LN_K_STEP
LOOP_LN_K = LN_K[57::3]
"""ln(k Mpc) of the spectra, from 0.001 to 200/Mpc. Below that they are flat or negligible."""

_REACH = 67
"""The integrals run this many steps, a factor of 3000, to either side of k."""
_OFFSETS = np.arange(-_REACH - 1, _REACH + 3)
_PADDED_LN_K = LOOP_LN_K[0] + _STEP * np.arange(_OFFSETS[0] - 1, len(LOOP_LN_K) + _OFFSETS[-1] + 1)
_SHIFTED = np.add.outer(np.arange(len(_OFFSETS)), np.arange(len(LOOP_LN_K)))
_TILT = 1.5
"""k^1.5 P is flatter than P, and is what is interpolated."""
_AZIMUTH = np.pi * np.arange(1, 6, 2) / 12
"""Enough for an exact mean of the kernels' products."""


class Loops(NamedTuple):
    """Spectra of the linear field today, in Mpc³. They grow as D⁴."""

    matter_density: Array
    matter_torque: Array
    density_e: Array
    mixed_e: Array
    torque_e: Array
    density_b: Array
    mixed_b: Array
    torque_b: Array


def loop_spectra(ln_linear: Array) -> Array:
    """Return the `Loops` as rows (8, `LOOP_LN_K`), given ln P of the linear field at `LN_K`."""
    first, second, weights = _quadrature()
    tilted = np.exp(ln_power_at(ln_linear[None], _PADDED_LN_K[None])[0] + _TILT * _PADDED_LN_K)
    # The coefficients of cubic B-splines, to fourth order in the step.
    shifted = (
        ((8 * tilted[1:-1] - tilted[2:] - tilted[:-2]) / 6).astype(weights.dtype).take(_SHIFTED)
    )
    products = shifted.take(first, axis=0)
    products *= shifted.take(second, axis=0)
    return np.asarray(weights @ products, dtype=float)  # The two tilts have supplied k³.


@cache
def _quadrature() -> tuple[IntArray, IntArray, NDArray[np.float32]]:
    """Return the pairs of shifts that matter, and their weights (8, pairs).

    Single precision halves the cost of each sample, and errs by far less than the grid does.
    """
    nodes, weights = leggauss(4)
    edges = np.sort(np.append(_STEP * np.arange(-_REACH, _REACH + 1), np.log(0.5)))
    half = np.diff(edges)[:, None] / 2
    r = np.exp(midpoints(edges)[:, None] + half * nodes).reshape(-1, 1)
    dr = r * (half * weights).reshape(-1, 1)
    nodes, weights = leggauss(32)

    # Both fields at second order. By symmetry, twice the half in which r < s.
    lowest = np.maximum(r, 1 - r)
    half = (1 + r - lowest) / 2
    s = lowest + half * (1 + nodes)
    pairs = _pair_kernels(r, (1 + r**2 - s**2) / (2 * r)) * (4 * r * s * dr * half * weights)
    by_s = np.einsum("trs,rsb->trb", pairs, _basis(s), optimize=True)

    # Matter at first order with shapes at third, which reads P at k itself. What the smallest
    # scales add is proportional to P(k), and so is part of the linear amplitude.
    third = (
        _third_order_kernels(r, nodes) - _third_order_kernels(np.array(1e5), nodes)[:, None]
    ) @ weights
    by_s[:2] += (4 * third[..., None] * r**2 * dr) * _basis(np.ones(1))

    table = _basis(r[:, 0]).T @ by_s / (4 * np.pi**2)
    table = np.triu(table) + np.triu(table.mT, 1)
    first, second = np.nonzero(table.any(axis=0))
    return first, second, np.ascontiguousarray(table[:, first, second], dtype=np.float32)


def _basis(x: Array) -> Array:
    """Return (..., shifts), which takes the tilted coefficients to k^1.5 P(k x)."""
    knots = _STEP * np.arange(_OFFSETS[0] - 2, _OFFSETS[-1] + 3)
    splines = BSpline.design_matrix(np.log(x).ravel(), knots, 3).toarray()
    return np.asarray(splines.reshape(*x.shape, -1) * x[..., None] ** -_TILT)


def _pair_kernels(r: Array, mu: Array) -> Array:
    """Return the products that make up the `Loops`, for a mode k r at cosine `mu` to k."""
    density, torque, cosine, s = _shape_kernels(r, mu)
    matter = _second_order_density(r, s, cosine)[..., None]
    products = [matter * density[0], matter * torque[0]]
    for d, t in zip(density, torque, strict=True):
        products += [d * d, d * t, t * t]
    return np.asarray(np.mean(products, axis=-1))


def _third_order_kernels(r: Array, mu: Array) -> Array:
    """Return those of the first two `Loops`, where the mode k s is itself of second order."""
    density, torque, _, _ = _shape_kernels(r, mu)
    shapes = np.mean([density[0], torque[0]], axis=-1)
    return np.asarray(shapes * _second_order_density(r, 1.0, -mu))


def _shape_kernels(r: Array, mu: Array) -> tuple[Array, Array, Array, Array]:
    """Return E and B of δ s and of s s, (2, ..., azimuths); the modes' cosine; and s.

    k lies on the sky, and a mode's direction on the sky is a complex number u. Its tidal field
    is then E + iB = u².
    """
    s = np.sqrt(1 + r**2 - 2 * r * mu)
    cosine = (mu - r) / s
    u = mu[..., None] + 1j * np.sqrt(1 - mu**2)[..., None] * np.cos(_AZIMUTH)
    v = (1 - r[..., None] * u) / s[..., None]
    density = (u**2 + v**2) / 2
    torque = cosine[..., None] * u * v - 2 / 3 * density
    return np.array([density.real, density.imag]), np.array([torque.real, torque.imag]), cosine, s


def _second_order_density(first: Array, second: Array | float, cosine: Array) -> Array:
    """Return F2 of standard perturbation theory."""
    return np.asarray(5 / 7 + cosine / 2 * (first / second + second / first) + 2 / 7 * cosine**2)
