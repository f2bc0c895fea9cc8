"""The prediction for two-point data, stage by stage. Everything that predicts goes through here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from barelens.core.arrays import Array
from barelens.core.gaussian import covariance_root
from barelens.lensing.alignment import Alignment, loop_power
from barelens.lensing.galaxies import Galaxies, Sources
from barelens.lensing.lightcone import Lightcone, Sightline
from barelens.lensing.limber import Kernels, LimberSum
from barelens.lensing.observables import Observables
from barelens.lensing.psf import integrate_psf
from barelens.lensing.shapes import LOOPS, ShapeSum
from barelens.survey.survey import LENS_PRIORS
from barelens.universe.universe import Universe

Alignments = Sequence[Alignment]
"""One model for each tracer."""


class Spectra(NamedTuple):
    """C(ℓ) of the pairs of bins, and then of their derivatives with respect to the nuisances."""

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
    """(nuisances, points): the response to each independent 1σ change of the bins' parameters,
    then of the m, then of the PSF's parameters."""
    loops: Array | None = None
    """The part of `theory` that comes from TATT's one-loop spectra or the PSF, and not from P."""


def lens_factors(parameters: Array, slopes: Iterable[str] = ()) -> Array:
    """Return `Sources.factors` at the bins' `parameters`, and then for each of their `slopes`."""
    _, _, bias, alpha = parameters.reshape(len(LENS_PRIORS), -1)
    own = np.array([bias, 2 * (alpha - 1)])
    derivative = np.broadcast_to([[1.0], [2.0]], own.shape)
    return np.hstack([own, *(derivative if name in LENS_PRIORS[2:] else own for name in slopes)])


class TwoPointModel:
    """Takes a lightcone to the points of some `observables`, and their response to its priors.

    Notes
    -----
    Spectra are linear in each bin's n(z). So dn/dΔz is projected as one more bin, and its spectrum
    with another bin is the derivative; likewise for a width, a bias and α. To first order each
    nuisance moves the data along one vector, so its Gaussian prior can be integrated out and adds
    no dimension to a chain.
    """

    def __init__(self, observables: Observables) -> None:
        self.observables, self.grid = observables, observables.grid
        self.galaxies = Galaxies(observables.distributions, self.grid)
        self.pairs, rows = np.unique(observables.bins, axis=0, return_inverse=True)
        self.pair_of_point = rows.ravel()
        self.bin_prior = observables.bin_prior
        """On the bins' parameters: a vector of every bin's Δz, then its width, bias and α."""
        count, ends = len(self.galaxies), observables.bins.T
        free = self.bin_prior.covariance.diagonal().reshape(-1, count) > 0
        self._slopes = {n: mask for n, mask in zip(LENS_PRIORS, free, strict=True) if mask.any()}
        copies = [(0, 0)]
        for i in range(1, len(self._slopes) + 1):
            copies += [(i, 0), (0, i)]
        first, second = np.concatenate([self.pairs + count * np.array(c) for c in copies]).T.copy()
        self.limber = LimberSum(observables.tracers, first, second, self.grid, self._slopes)
        self._shifted = lru_cache(4)(self._shift_sources)
        self._loops = cache(partial(ShapeSum, self.limber))

        self.bin_root = covariance_root(self.bin_prior.covariance)
        """(changes, parameters): the step behind each of a prediction's first `changes`."""
        by_kind = self.bin_root.reshape(-1, len(free), count)[:, free.any(axis=1)]
        by_bin = by_kind[:, :, ends].reshape(len(by_kind), len(copies) - 1, ends.shape[1])
        self._by_bin = by_bin.swapaxes(0, 1).copy()
        calibration = observables.calibration.padded(0, count - len(observables.calibration.mean))
        relative = covariance_root(calibration.covariance) / (1 + calibration.mean)
        self._by_calibration = relative[:, ends].sum(axis=1)
        self.mean_factor = self.calibration_factor(calibration.mean).take(self.pair_of_point)
        """(points,): the `calibration_factor` at the prior's mean."""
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
        return self.galaxies.depth(self.bin_prior.mean[: len(self.galaxies)])

    def about(self, parameters: Array) -> "TwoPointModel":
        """Return the model whose `bin_prior` has this mean."""
        if np.array_equal(parameters, self.bin_prior.mean):
            return self
        return TwoPointModel(self.observables.about(parameters))

    def sources(self, parameters: Array | None = None, galaxies: Galaxies | None = None) -> Sources:
        """Return the `galaxies` at the bins' `parameters`; by default its own, at their means."""
        parameters = self.bin_prior.mean if parameters is None else parameters
        half = len(parameters) // 2
        sources = self._shifted(parameters[:half].tobytes(), galaxies or self.galaxies)
        if not self.observables.lens_priors:
            return sources
        return sources._replace(factors=lens_factors(parameters, self._slopes))

    def _shift_sources(self, parameters: bytes, galaxies: Galaxies) -> Sources:
        shift, width = np.frombuffer(parameters).reshape(2, -1)
        return galaxies.sources(
            shift, width, (self.limber.first, self.limber.second), [*self._slopes]
        )

    def align(
        self,
        universe: Universe | None,
        cone: Lightcone,
        sources: Sources,
        kernels: Kernels,
        alignments: Alignments,
    ) -> Spectra:
        """Return the spectra with any alignment terms added to `kernels`. TATT needs `universe`."""
        limber, loops = self.limber, None
        if tatt := tuple(t for t, each in enumerate(alignments) if each.has_loops):
            power, shapes = self.loop_power(universe, cone), self._loops(tatt)
            mixing = shapes.mixing((tuple(alignments),), LOOPS)
            loops = shapes(cone, sources, kernels, mixing, power)[:, :, 0]
        if alignments:
            kernels = limber.add_alignments(kernels, cone, sources, alignments)
        weights = limber.products.weights(cone, sources, kernels, kernels)
        return Spectra(weights, limber.spectra(weights, cone.power), loops)

    def shape_power(self, universe: Universe | None, cone: Lightcone, spectra: range) -> Array:
        """Return the `spectra_of` some alignment models, on the planes of `cone`."""
        loops = [self.loop_power(universe, cone)] if len(spectra) > 1 else []
        return np.concatenate([cone.power[None], *loops])

    def loop_power(self, universe: Universe | None, cone: Lightcone) -> Array:
        """Return TATT's spectra on the planes of `cone`, (8, planes, multipoles)."""
        if universe is None:
            raise TypeError("TATT needs a universe")
        if cone.loops is None or cone.loops[0] is not universe:
            ln_k = self.grid.ln_nu - np.log(cone.distance)[:, None]
            cone.loops = universe, loop_power(universe, self.grid.growth(universe), ln_k)
        return cone.loops[1]

    def spectra(
        self,
        universe: Universe,
        cone: Lightcone,
        alignments: Alignments,
        parameters: Array | None = None,
    ) -> Spectra:
        """Return the spectra of all terms."""
        sources = self.sources(parameters)
        return self.align(universe, cone, sources, self.limber.kernels(cone, sources), alignments)

    def calibration_factor(self, calibration: Array) -> Array:
        """Return (1 + m_i)(1 + m_j) of each pair, given the m of the source bins."""
        factors = np.ones(len(self.galaxies))
        factors[: len(calibration)] += calibration
        return np.asarray(factors.take(self.pairs).prod(axis=1))

    def apply_windows(self, spectra: Array) -> Array:
        """Return the points, (sets, points), of any number of sets of spectra (..., multipoles)."""
        if self._shared_windows is None:
            sets = spectra.reshape(-1, len(self.pairs), spectra.shape[-1])
            return np.asarray(np.vecdot(self.observables.windows, sets.take(self.pair_of_point, 1)))
        entries: Array = spectra.reshape(-1, spectra.shape[-1]).dot(self._shared_windows)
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
        factor = self.mean_factor
        if calibration is not None:
            factor = self.calibration_factor(calibration).take(self.pair_of_point)
        points, loops = self.apply_windows(spectra.matter), None
        if spectra.loops is not None:
            both = self.apply_windows(spectra.loops).reshape(2, *points.shape)
            loops = both[0] + both[1] * self.observables.b_sign
            points, loops = points + loops, loops[0] * factor
        points *= factor
        changes = self._by_calibration * points[0]
        if self._slopes:
            changes = np.concatenate([(self._by_bin * points[1:, None]).sum(axis=0), changes])
        if (added := self._mean_psf if psf is None else self.psf_terms(psf)) is not None:
            points[0] += added
            loops = added if loops is None else loops + added
            if len(self._by_psf):
                changes = np.concatenate([changes, self._by_psf])
        return Prediction(points[0], changes, loops)

    def predict(
        self,
        universe: Universe,
        alignments: Alignments,
        cone: Lightcone | None = None,
        parameters: Array | None = None,
    ) -> Prediction:
        """Return the points of a universe, or of a changed `cone` of it, with m at its mean."""
        cone = cone or Sightline.of(universe, self.grid).lightcone()
        return self.observe(self.spectra(universe, cone, alignments, parameters))


def all_spectra(observables: Observables, universe: Universe, alignments: Alignments) -> Array:
    """Return C(ℓ) of all pairs, (bins, bins, multipoles), with NLA and the priors' means."""
    count, grid = len(observables.distributions), observables.grid
    pairs = np.transpose(np.triu_indices(count))
    none = np.zeros((len(pairs), len(grid.ell)))
    model = TwoPointModel(
        replace(observables, bins=pairs, windows=none, b_sign=none[:, 0], psf=None)
    )
    own = model.spectra(universe, Sightline.of(universe, grid).lightcone(), alignments).matter
    spectra = np.empty((count, count, len(grid.ell)))
    spectra[*pairs.T] = spectra[*pairs.T[::-1]] = own[: len(pairs)]
    return spectra
