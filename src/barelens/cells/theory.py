"""The amplitudes that a cosmological model predicts (Taylor et al., Eq. 23-25 and 27)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from barelens.cells.compression import Compression
from barelens.cells.grid import alignment_amplitude
from barelens.cells.response import AmplitudeModel, limber_operator
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.gaussian import Gaussian
from barelens.lensing.galaxies import slab_sum
from barelens.lensing.grid import Grid
from barelens.survey.survey import MAX_REDSHIFT
from barelens.universe.universe import Universe, Z, ln_power_at, redshift_matrix


@dataclass(frozen=True)
class FiducialSamples:
    """The points at which a model is compared with the fiducial, and the fiducial there."""

    z_edges: Array
    z: Array
    ln_k: Array
    """(planes, multipoles)."""
    ln_power: Array
    distance: Array
    thickness: Array
    scalars: Array
    """Ωm, h, σ8 and A_I, and 1 if distance amplitudes scale r(z) or 0 if they scale dr/dz."""

    @cached_property
    def _matrices(self) -> tuple[Array, Array]:
        return redshift_matrix(self.z), np.diff(redshift_matrix(self.z_edges), axis=0)

    def ratios(self, universe: Universe, alignment: float) -> Array:
        """Return model over fiducial: A_G, A_IA, P/σ8² at every point, then distance by plane."""
        if universe.omega_k:
            raise InputError("amplitude cells describe flat models only, and this has omega_k ≠ 0")
        omega_m, h0, sigma_8, fiducial_alignment, comoving = self.scalars
        at_planes, across_slabs = self._matrices
        if comoving:
            # Planes are labelled by r, so the model's P/a² is read where it has the same r.
            z = np.expm1(np.interp(self.distance, universe.distance, np.log1p(Z)))
            distance = at_planes @ universe.distance / self.distance
            at_planes, factor = redshift_matrix(z), ((1 + z) / (1 + self.z))[:, None] ** 2
        else:
            distance, factor = across_slabs @ universe.distance / self.thickness, np.ones(1)
        power = np.exp(ln_power_at(at_planes @ universe.ln_power, self.ln_k) - self.ln_power)
        clustering = universe.sigma_8 / sigma_8
        mass = universe.omega_m / omega_m * clustering
        a_g = mass * (universe.h0 / h0) ** 2
        a_ia = alignment_amplitude(alignment * mass, fiducial_alignment)
        return np.concatenate([[a_g, a_ia], (power * factor / clustering**2).ravel(), distance])


@dataclass(frozen=True)
class AmplitudeTheory:
    """Averages a model's ratios to the fiducial over each cell, by the survey's response."""

    samples: FiducialSamples
    weights: Array
    """(amplitudes, ratios). Rows are not normalised, so that cells can be merged."""

    @classmethod
    def of(cls, model: AmplitudeModel, noise: Gaussian) -> Self:
        """Find the weights for the survey of `model`."""
        cells, fiducial, cone = model.cells, model.universe, model.fiducial.unmoved
        geometry, grid = cells.geometry, cells.grid
        # Beyond z = 10, a model's ratios to the fiducial keep the values that they have there.
        edges, z = grid.knots[Grid.SLAB_EDGES], grid.z.clip(max=MAX_REDSHIFT)
        near = np.minimum(edges, MAX_REDSHIFT + 1e-3 * np.cumsum(edges > 1.01 * MAX_REDSHIFT))
        scalars = fiducial.omega_m, fiducial.h0, fiducial.sigma_8, model.fiducial_alignment
        samples = FiducialSamples(
            z_edges=near,
            z=z,
            ln_k=grid.ln_nu - np.log(cone.distance)[:, None],
            ln_power=np.log(cone.power / grid.early_growth[:, None] ** 2),
            distance=redshift_matrix(z) @ fiducial.distance,
            thickness=np.diff(redshift_matrix(near) @ fiducial.distance),
            scalars=np.array([*scalars, cells.comoving]),
        )
        used, operator = limber_operator(model.two_point, noise.whitener)
        limber = model.two_point.spectra(fiducial, cone, model.alignments(1.0)).weights[used]
        gram = np.einsum("mal,mbl->lab", operator, operator, optimize=True)
        response = np.sqrt(np.einsum("ap,lab,bp->pl", limber, gram, limber, optimize=True).clip(0))
        response = response * cone.power + 1e-30
        power = np.einsum("pz,pkl->zkpl", cells.z_shares, cells.split_in_k(cone, response))

        sources = slab_sum(model.two_point.galaxies.shares().sum(axis=0)) + 1e-30
        reach = sources if cells.comoving else cone.thickness * np.cumsum(sources[::-1])[::-1]
        weights = np.zeros((len(geometry.names), 2 + response.size + len(reach)))
        weights[0, 0] = weights[1, 1] = 1
        weights[geometry.power, 2 : -len(reach)] = power.reshape(-1, response.size)
        if geometry.distance_cells:
            weights[geometry.distance, -len(reach) :] = geometry.distance_shares(edges).T * reach
        return cls(samples, weights)

    def averages(self, compression: Compression) -> Array:
        """Return M such that the parameters are 1 + M (ratios − 1)."""
        if np.isin(compression.matrix, (0, 1)).all():
            return _normalised(compression.matrix.T @ self.weights)
        return compression.matrix.T @ _normalised(self.weights)

    def amplitudes(self, universe: Universe, alignment: float) -> Array:
        """Return the model's fine amplitudes."""
        return 1 + _normalised(self.weights) @ (self.samples.ratios(universe, alignment) - 1)


def _normalised(weights: Array) -> Array:
    """Make rows sum to 1. A cell that no mode falls in keeps a row of zeros."""
    total = weights.sum(axis=1, keepdims=True)
    return np.asarray(weights / np.where(total > 0, total, 1))
