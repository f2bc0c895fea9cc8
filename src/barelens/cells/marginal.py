"""Every power cell at once: the data are linear in them, so they integrate out exactly."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf

from barelens.cells.grid import Amplitudes
from barelens.cells.prior import PowerPrior, Smoothness
from barelens.cells.response import AmplitudeModel, CellResponse
from barelens.core.arrays import Array
from barelens.core.gaussian import Gaussian, Modes, marginalise
from barelens.lensing.alignment import SLOPE_PIVOT, Alignment
from barelens.lensing.lightcone import Lightcone
from barelens.lensing.two_point import Prediction

MAX_MODES = 160
"""For each tracer."""

_FAINTEST = 0.1
"""In σ: how far the trials must move a combination of the data, for it to be kept. Keeping
those down to 0.02σ moves no band by more than 0.02σ."""
_ROUGH = Smoothness(0.5, k_length=0.7, z_length=0.3)
_identity = lru_cache(4)(np.eye)


class LinearFit(NamedTuple):
    """The Gaussian posterior of some coefficients."""

    mean: Array
    covariance: Array
    gain: Array
    """(coefficients, modes): the response of `mean` to the data."""


@dataclass(slots=True)
class LinearModel:
    """One sample's data in whitened modes: R (cells − 1) + N u + noise = `residual`."""

    response: Array
    """R, (modes, cells)."""
    nuisances: Array
    """N, (modes, nuisances); each u is N(0, 1)."""
    residual: Array
    level: Array
    """(modes,): its product with a change of the theory is the relative change of its level."""
    chi2: float
    """With unit cells, and only the nuisances integrated out."""
    biases: tuple[Array, Array] | None = None
    """The response (modes, lens bins) to the biases in units of their priors' widths, and the
    sample's distance from their priors' means in those units."""
    loose: Array | None = None
    """(modes, n): changes that the sampled distances can make, which the bands are to avoid."""

    def fit(self, design: Array, *, flat: int = 0) -> LinearFit:
        """Fit coefficients of `design` (modes, n). The first `flat` have no prior; others, N(0, 1).

        Notes
        -----
        N grows with the level a of the power, and is held at the level that fits best. To first
        order in the change of a, the mean of x then moves by

            Cov(x, ln a) (⟨u²⟩ − number of u) + 2 Cov(x, u) Cov(u, ln a)
        """
        count, both = design.shape[1], np.concatenate([design, self.nuisances], axis=1)
        precision = both.T.dot(both)
        precision.ravel()[flat * (len(precision) + 1) :: len(precision) + 1] += 1
        covariance = dposv(precision, _identity(len(precision)))[1]
        gain = covariance.dot(both.T)
        mean, with_level = gain.dot(self.residual), self.level.dot(design).dot(covariance[:count])
        u, own = mean[count:], covariance[:count]
        excess = u.dot(u) + covariance[count:, count:].trace() - len(u)
        shift = excess * with_level[:count] + 2 * own[:, count:].dot(with_level[count:])
        return LinearFit(mean[:count] + shift, own[:, :count], gain[:count])

    def fit_bands(self, members: Array) -> LinearFit:
        """Fit the bands that hold these cells, (cells, bands), with flat priors.

        The biases are fitted anew. They can stand in for P, so sampled ones have felt its prior.
        The `loose` changes only weight the fit, since their scatter is in the samples.
        """
        model, design, count = self, self.response.dot(members), members.shape[1]
        if self.biases:
            response, offsets = self.biases
            model = replace(self, residual=self.residual + response @ offsets)
            design = np.hstack([design, response])
        if self.loose is not None:
            design = np.hstack([design, self.loose])
        mean, covariance, gain = model.fit(design, flat=count)
        covariance, gain = covariance[:count, :count], gain[:count]
        if self.loose is not None:
            covariance = covariance - (leak := gain @ self.loose) @ leak.T
        return LinearFit(1 + mean[:count], covariance, gain)

    def draw_bands(self, members: Array, normal: Array) -> Array:
        """Return the bands' draw that belongs to these standard `normal` numbers."""
        fit = self.fit_bands(members)
        return np.asarray(fit.mean + dpotrf(fit.covariance, lower=True)[0].dot(normal))


class Conditional:
    """The Gaussian posterior of the power cells, at fixed values of all other parameters."""

    def __init__(self, linear: LinearModel, prior: PowerPrior, smoothness: Smoothness) -> None:
        # Only as many combinations of the prior's coefficients as there are modes are measured.
        root = prior.times_root(np.eye(linear.response.shape[1]), smoothness)
        basis, design = np.linalg.qr(prior.times_root(linear.response, smoothness).T)
        fit, seen = linear.fit(design.T), root @ basis
        self.mean: Array = 1 + seen @ fit.mean
        self.gain: Array = seen @ fit.gain
        """(cells, modes). Times R it is the window: how each mean responds to each true cell."""
        self._root = (
            root + seen @ (np.linalg.cholesky(fit.covariance) - np.eye(len(design))) @ basis.T
        )
        self.variance: Array = np.vecdot(self._root, self._root)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Return (count, cells)."""
        return self.mean + rng.standard_normal((count, self._root.shape[1])) @ self._root.T


class MarginalLikelihood:
    """The likelihood with the power cells, Δz and m integrated out under their Gaussian priors.

    Notes
    -----
    With the prior covariance F Fᵀ of the cells, the residual r of a `LinearModel` is Gaussian with
    the covariance S = 1 + (R F)(R F)ᵀ + N Nᵀ, so −2 ln L = rᵀ S⁻¹ r + ln det S.
    """

    def __init__(
        self, model: AmplitudeModel, noise: Modes, prior: PowerPrior, loose: Array | None = None
    ) -> None:
        self._loose = None if loose is None else noise.whiten(loose.T)
        self.prior, self.noise, self._model = prior, noise, model
        self._response = CellResponse(model.cells, model.two_point, noise.whitener)
        self._data = noise.whiten(noise.data)

    def volume(
        self, stretch: Array, smoothness: Smoothness, parameters: Array | None = None
    ) -> float:
        """Return ln det S of the fiducial, with the cells' response at this `stretch`, and at these
        `parameters` of the bins.

        No data enter. N stays the fiducial's, as in a fit it follows the level of the data.
        """
        model, alignments = self._model, self._model.alignments(1.0)
        cone = model.cells.lightcone(model.fiducial, Amplitudes(stretch=stretch))
        spectra = model.two_point.spectra(model.universe, cone, alignments, parameters)
        cells = self.prior.times_root(self._response(cone, spectra.weights), smoothness)
        changes = model.two_point.predict(model.universe, alignments, None, parameters).changes
        nuisances = self.noise.whiten(changes.T)
        return marginalise(self._data, np.hstack([cells, nuisances]))[1]

    def linearise(
        self,
        cone: Lightcone,
        weights: Array,
        calibration: Array | None,
        prediction: Prediction,
        biases: tuple[Array, Array] | None = None,
    ) -> LinearModel:
        """Return the linear model of a sample, whose `prediction` has unit power cells.

        `biases` are as in `LinearModel`, but give the response of ln of each point.
        """
        response = self._response(cone, weights, calibration)
        theory = response.sum(axis=1)
        data = self._data
        if prediction.loops is not None:
            data = data - self.noise.whiten(prediction.loops)
        residual, nuisances = data - theory, self.noise.whiten(prediction.changes.T)
        chi2 = marginalise(residual, nuisances)[0]
        level = np.zeros(len(theory))
        if self.prior.level:  # Or else the level is that of the model, as the response is.
            norm = theory.dot(theory)
            match = max(theory.dot(data), norm**0.5)
            nuisances, level = nuisances * (match / norm), theory / match
        if biases:
            changes = self.noise.whiten(biases[0] * prediction.theory[:, None])
            biases = changes * ((theory @ data) / (theory @ theory)), biases[1]
        chi2 += self.noise.outside
        return LinearModel(response, nuisances, residual, level, chi2, biases, self._loose)

    def scatter(self, linear: LinearModel, smoothness: Smoothness) -> Array:
        """Return [R F, N]."""
        cells = self.prior.times_root(linear.response, smoothness)
        return np.concatenate([cells.T, linear.nuisances.T]).T

    def log_likelihood(self, linear: LinearModel, smoothness: Smoothness) -> float:
        """Return ln L, on the scale of −χ²/2."""
        chi2, ln_det = marginalise(linear.residual, self.scatter(linear, smoothness))
        return -(chi2 + self.noise.outside + ln_det) / 2


def informative_modes(model: AmplitudeModel, noise: Gaussian, *, tatt: bool) -> Modes:
    """Return the likelihood of those combinations of the data that the cells can move."""
    observables, responses = (
        model.two_point.observables,
        np.hstack([*trial_responses(model, tatt=tatt)]),
    )
    parts, rows = [], observables.independent_rows(noise.covariance)
    for own in rows:
        tracers = len(np.unique(observables.tracer_of_bin[observables.bins[own]]))
        part = noise if own.all() else noise.select(own)
        parts.append(part.projected(responses[own], MAX_MODES * tracers, _FAINTEST))
    return Modes.join(parts, rows)


def trial_responses(model: AmplitudeModel, *, tatt: bool) -> Iterator[Array]:
    """Yield ways (points, n) in which the data could move by about one prior standard deviation.

    They are a rough, strong field in the cells, the nuisances and TATT's terms, over a spread of
    the distances, alignments and biases.
    """
    rng, cells, two_point = np.random.default_rng(0), model.cells, model.two_point
    prior = PowerPrior(cells.geometry, 0.5)
    # On moving distances, a few wide cells need more trials to span what they can do.
    coarse = cells.geometry.distance_cells and cells.geometry.k_cells * cells.geometry.z_cells < 50
    tracers, amplitudes = (
        len(two_point.observables.tracers),
        np.linspace(-2.4, 2.4, 24 if coarse else 6),
    )
    for amplitude in amplitudes:
        distance = 1 + 0.1 * rng.standard_normal(cells.geometry.distance_cells)
        stretch = cells.distance_shares @ distance if len(distance) else distance
        cone = cells.lightcone(model.fiducial, Amplitudes(stretch=stretch))
        base = tuple(Alignment(amplitude, rng.normal(), SLOPE_PIVOT) for _ in range(tracers))
        bins = None
        if bias := two_point.observables.lens_priors.get("bias"):
            scattered = bias.mean * rng.uniform(0.6, 1.2, len(bias.mean))
            bins = two_point.observables.parameters({"bias": scattered})
        points = replace(model, base=base, parameters=bins).power_response(stretch)
        prediction = two_point.predict(model.universe, base, cone, bins)
        columns = [prior.times_root(points, _ROUGH).T, prediction.theory[None], prediction.changes]
        for _ in range(8 * tracers * tatt):
            draws = rng.uniform(-3, 3, (tracers, 5)).tolist()
            wide = [Alignment(a, s, SLOPE_PIVOT, a2, s2, abs(b)) for a, s, a2, s2, b in draws]
            prediction = two_point.predict(model.universe, wide, cone, bins)
            columns += [prediction.theory[None], prediction.changes]
        yield np.vstack(columns).T / np.sqrt(len(amplitudes))
