"""The prediction for two-point data, stage by stage. Everything that predicts goes through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from barelens.core.arrays import Array
from barelens.core.gaussian import covariance_root
from barelens.lensing.alignment import Alignment, loop_power
from barelens.lensing.data_vector import Observables
from barelens.lensing.galaxies import Galaxies, Sources
from barelens.lensing.lightcone import Lightcone, Sightline
from barelens.lensing.limber import Kernels, LimberSum
from barelens.lensing.psf import integrate_psf
from barelens.universe.universe import Universe

Alignments = Sequence[Alignment]
"""One model for each tracer."""


class Spectra(NamedTuple):
    """C(ℓ) of the pairs of bins, and then of their derivatives with respect to the shifts."""

    weights: Array
    """(products, planes): what multiplies the matter's P in the Limber sum."""
    matter: Array
    """(pairs, multipoles): that sum."""
    loops: Array | None = None
    """(2, pairs, multipoles): the E and B modes that TATT adds."""


@dataclass(slots=True)
class Prediction:
    """The data points of one model, each array ending in (points,)."""

    theory: Array
    changes: Array
    """(nuisances, points): the response to each independent 1σ change of the Δz, then of the m,
    then of the PSF's parameters."""
    loops: Array | None = None
    """The part of `theory` that comes from TATT's one-loop spectra or the PSF, and not from P."""


class TwoPointModel:
    """Takes a lightcone to the points of some `observables`, and their response to its priors.

    Notes
    -----
    Spectra are linear in each bin's n(z). So dn/dΔz is projected as one more bin, and its spectrum
    with another bin is the derivative. To first order each nuisance moves the data along one
    vector, so its Gaussian prior can be integrated out and adds no dimension to a chain.
    """

    def __init__(self, observables: Observables) -> None:
        self.observables, self.grid = observables, observables.grid
        self.galaxies = Galaxies(observables.distributions, self.grid)
        self.pairs, rows = np.unique(observables.bins, axis=0, return_inverse=True)
        self.pair_of_point = rows.ravel()
        self._has_slopes = bool(observables.shift.covariance.any())
        first, second, count = *self.pairs.T, len(self.galaxies)
        if self._has_slopes:
            first, second = (
                np.r_[first, first + count, first],
                np.r_[second, second, second + count],
            )
        self.limber = LimberSum(observables.tracers, first, second, self.grid, 1 + self._has_slopes)
        self._shifted = lru_cache(1)(self._shift_sources)

        ends, calibration = observables.bins.T, observables.calibration
        self.shift_root = covariance_root(observables.shift.covariance)
        """(changes, bins): the Δz behind each of a prediction's first `changes`."""
        self._by_shift = self.shift_root[:, ends]
        relative = covariance_root(calibration.covariance) / (1 + calibration.mean)
        self._by_calibration = relative[:, ends].sum(axis=1)
        self._mean_factor = self.calibration_factor(calibration.mean).take(self.pair_of_point)
        self._psf, self._by_psf = integrate_psf(observables.psf, observables.psf_prior)
        self._mean_psf = self.psf_terms(observables.psf_prior.mean)
        # Most surveys have the same few windows for every pair, and then one product serves all.
        windows, rows = np.unique(observables.windows, axis=0, return_inverse=True)
        few = len(windows) * len(self.pairs) <= 20 * len(rows)
        self._shared_windows = np.ascontiguousarray(windows.T) if few else None
        self._entry_of_point = self.pair_of_point * len(windows) + rows.ravel()

    @cached_property
    def depth(self) -> float:
        """The redshift that a model's tables must reach."""
        return self.galaxies.depth(self.observables.shift.mean)

    def about(self, shift: Array) -> "TwoPointModel":
        """Return the model whose prior on Δz has this mean."""
        prior = self.observables.shift
        if np.array_equal(shift, prior.mean):
            return self
        return TwoPointModel(replace(self.observables, shift=replace(prior, mean=shift)))

    def sources(self, shift: Array | None = None, galaxies: Galaxies | None = None) -> Sources:
        """Return the `galaxies` with n(z − `shift`); by default its own, at the prior's mean."""
        shift = self.observables.shift.mean if shift is None else shift
        return self._shifted(shift.tobytes(), galaxies or self.galaxies)

    def _shift_sources(self, shift: bytes, galaxies: Galaxies) -> Sources:
        pairs = self.limber.first, self.limber.second
        return galaxies.sources(np.frombuffer(shift), *pairs, slopes=self._has_slopes)

    def project(self, cone: Lightcone, sources: Sources, kernels: Kernels) -> Spectra:
        """Return the spectra of `kernels`, without any one-loop terms."""
        weights = self.limber.products.weights(cone, sources, kernels, kernels)
        return Spectra(weights, self.limber.spectra(weights, cone.power))

    def align(
        self,
        universe: Universe | None,
        cone: Lightcone,
        sources: Sources,
        kernels: Kernels,
        alignments: Alignments,
    ) -> Spectra:
        """Return the spectra with the alignment terms added to `kernels`. TATT needs `universe`."""
        kernels = self.limber.add_alignments(kernels, cone, sources, alignments)
        spectra = self.project(cone, sources, kernels)
        if not any(each.has_loops for each in alignments):
            return spectra
        power = self.loop_power(universe, cone)
        loops = self.limber.loop_spectra(cone, sources, (kernels, kernels), alignments, power)
        return spectra._replace(loops=loops)

    def loop_power(self, universe: Universe | None, cone: Lightcone) -> Array:
        """Return TATT's spectra on the planes of `cone`, (8, planes, multipoles)."""
        if universe is None:
            raise TypeError("TATT needs a universe")
        ln_k = self.grid.ln_nu - np.log(cone.distance)[:, None]
        return loop_power(universe, self.grid.to_planes @ universe.growth, ln_k)

    def spectra(
        self,
        universe: Universe,
        cone: Lightcone,
        alignments: Alignments,
        shift: Array | None = None,
    ) -> Spectra:
        """Return the spectra of all terms."""
        sources = self.sources(shift)
        return self.align(universe, cone, sources, self.limber.kernels(cone, sources), alignments)

    def calibration_factor(self, calibration: Array) -> Array:
        """Return (1 + m_i)(1 + m_j) of each pair."""
        return np.asarray((1 + calibration).take(self.pairs).prod(axis=1))

    def apply_windows(self, spectra: Array) -> Array:
        """Return the points, (sets, points), of any number of sets of spectra (..., multipoles)."""
        if self._shared_windows is None:
            sets = spectra.reshape(-1, len(self.pairs), spectra.shape[-1])
            return np.asarray(np.vecdot(self.observables.windows, sets.take(self.pair_of_point, 1)))
        entries = spectra.reshape(-1, spectra.shape[-1]) @ self._shared_windows
        return entries.reshape(-1, len(self.pairs) * entries.shape[1]).take(self._entry_of_point, 1)

    def psf_terms(self, parameters: Array) -> Array | None:
        """Return what the PSF adds to the points at these `parameters`, if it is modelled."""
        if (form := self._psf) is None:
            return None
        vector = np.append(1, parameters)
        return np.asarray(form.reshape(len(form), -1) @ np.outer(vector, vector).ravel())

    def observe(
        self, spectra: Spectra, calibration: Array | None = None, psf: Array | None = None
    ) -> Prediction:
        """Apply the windows, each bin's m and the PSF's terms; by default at the priors' means."""
        factor = self._mean_factor
        if calibration is not None:
            factor = self.calibration_factor(calibration).take(self.pair_of_point)
        points, loops = self.apply_windows(spectra.matter), None
        if spectra.loops is not None:
            e_modes, b_modes = self.apply_windows(spectra.loops).reshape(2, *points.shape)
            e_modes += b_modes * self.observables.b_sign
            points, loops = points + e_modes, e_modes[0] * factor
        points *= factor
        changes = self._by_calibration * points[0]
        if self._has_slopes:
            changes = np.concatenate([(self._by_shift * points[1:]).sum(axis=1), changes])
        if (added := self._mean_psf if psf is None else self.psf_terms(psf)) is not None:
            points[0] += added
            loops = added if loops is None else loops + added
            if len(self._by_psf):
                changes = np.concatenate([changes, self._by_psf])
        return Prediction(points[0], changes, loops)

    def predict(
        self, universe: Universe, alignments: Alignments, cone: Lightcone | None = None
    ) -> Prediction:
        """Return the points of a universe, or of a changed `cone` of it, at the priors' means."""
        cone = cone or Sightline.of(universe, self.grid).lightcone()
        return self.observe(self.spectra(universe, cone, alignments))
