"""Integrating a release's likelihood over the alignment parameters that a caller leaves out.

Notes
-----
The integral is a weighted sum over fixed draws of those parameters, so it is a smooth function of
the model. The draws cover what the data allow for any model that is roughly like Planck's. Their
predictions are nearly linear combinations of those of a few of them, the *pivots*, and only the
pivots are computed for each model. If they do not suit a model, it gets wider draws, or else a
sample of its own. A single parameter is integrated on a grid instead.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.linalg import qr
from scipy.special import ndtri

from barelens.core.arrays import Array
from barelens.core.gaussian import deflate, marginal_products
from barelens.lensing.alignment import Alignment
from barelens.lensing.alignment_priors import AlignmentDefaults
from barelens.lensing.halo_masses import MassModel
from barelens.lensing.two_point import Alignments
from barelens.release.fit import Fit, Part, Request
from barelens.sampling import Prior, sample_posterior
from barelens.sampling.convergence import kish_size
from barelens.universe.boltzmann import cached_universe
from barelens.universe.planck import PLANCK_PRIMARY
from barelens.universe.universe import LN_K, Universe, Z

_LATTICE, _LINE, _BATCH = 4096, 255, 128
_TIERS = (0.6, 1500), (0.15, 8000)
"""The draws follow such a power of the likelihood, and so reach beyond any one model's; and their
number. The second, wider set is made only if a model needs it."""
_FEWEST_DRAWS = 15
_DEPTH, _RIM = 20.0, 15.0
"""In ln of that power: draws are kept to this depth, and a model must not need the deepest."""
_TOLERANCE = 0.05
"""In σ, of the worst draw's prediction from those of the pivots."""
_FREEDOM = 0.2, 0.05 * (LN_K - np.log(0.3)), 0.2 * np.log1p(Z)[:, None]
"""By how much ln P may differ from Planck's, in its level and its slopes."""


class Owner(NamedTuple):
    """One survey's alignments: its own model, and what the caller has given."""

    group: str
    """The surveys of one group share their parameters."""
    defaults: AlignmentDefaults
    given: Mapping[str, Any]
    """Fields of `Alignment`."""


class _Draws(NamedTuple):
    ln_weights: Array
    """(draws,): the integral is the sum of their exponentials times the likelihood."""
    pivots: list[Alignments]
    """The first is the reference, at which all other nuisances are linearised."""
    mixing: Array
    """(pivots − 1, draws): gives each draw's prediction, less the reference's."""
    inner: int
    """All but this many first draws lie near those that were dropped."""


class OpenAlignments:
    """The alignments of one independent `part` of a release, whose surveys are the `owners`."""

    def __init__(self, part: Part, owners: Sequence[Owner]) -> None:
        self._part = part
        self._surveys: list[tuple[dict[str, Any], dict[str, int], MassModel | None]] = []
        priors: dict[tuple[str, str], Prior] = {}
        for group, defaults, given in owners:
            has_masses = defaults.masses and "amplitude" not in given
            fixed, free = {"z0": 0.0} if given.keys() & {"alpha", "alpha2"} else {}, {}
            for standard, (low, start, high, gaussian) in defaults.ranges().items():
                name = "amplitude" if standard == "a" else standard
                if name in (*given, *fixed) or (name.startswith("mass") and not has_masses):
                    continue
                if low == high:
                    fixed[name] = start
                else:
                    priors.setdefault((group, name), Prior(low, high, start, *gaussian))
                    free[name] = list(priors).index((group, name))
            masses = MassModel(defaults.masses) if defaults.masses and has_masses else None
            self._surveys.append((fixed | dict(given), free, masses))
        self._priors = list(priors.values())
        self._draws = cache(self._make_draws)

    def at(self, point: Sequence[float]) -> Alignments:
        """Return each survey's model at these values of the parameters that are left out."""
        models = []
        for fixed, free, masses in self._surveys:
            values: dict[str, Any] = fixed | {name: point[i] for name, i in free.items()}
            if masses:
                modes = [values.pop(f"mass_mode_{i + 1}", 0.0) for i in range(len(masses.sizes))]
                values |= {"amplitude": 1.0, "by_bin": tuple(masses.amplitudes(np.array(modes)))}
            models.append(Alignment(**values))
        return models

    def log_likelihood(self, request: Request) -> float:
        """Return ln of the likelihood's mean over the prior of all that is left out."""
        if not self._priors:
            return self._part.fit(request, self.at([])).log_likelihood
        if len(self._priors) == 1:
            return self._along_a_line(request)
        for tier in _TIERS:
            ln_weights, pivots, mixing, inner = self._draws(*tier)
            fit = self._part.fit(request, pivots[0])
            terms = ln_weights + _of_mixtures(fit, pivots)(mixing)
            weights = np.exp(terms - terms.max())
            is_covered = weights[inner:].sum() < 0.01 * weights.sum()
            if is_covered and kish_size(weights) >= _FEWEST_DRAWS:
                return float(terms.max() + np.log(weights.sum()))
        own = self._likelihood(fit, pivots[0])
        return sample_posterior(own, self._priors, effective_samples=500, seed=0).ln_evidence[0]

    def _along_a_line(self, request: Request) -> float:
        """Integrate over one parameter, on grids that close in on its posterior however narrow."""
        (pivots, mixing), (prior,), low, high = self._line, self._priors, 0.0, 1.0
        likelihood = _of_mixtures(self._part.fit(request, pivots[0]), pivots)
        while True:
            step = (high - low) / _LINE
            quantiles = low + step * (np.arange(_LINE) + 0.5)
            terms = likelihood(mixing(prior.from_normal(ndtri(quantiles))))
            inside = quantiles[~(terms < terms.max() - _DEPTH)]
            if np.ptp(inside) > _LINE / 8 * step or step < 1e-9:
                return float(terms.max() + np.log(step * np.exp(terms - terms.max()).sum()))
            low, high = max(inside[0] - step, 0.0), min(inside[-1] + step, 1.0)

    @cached_property
    def _line(self) -> tuple[list[Alignments], Callable[[Array], Array]]:
        """The pivots of one parameter, and their mixing as a function of it."""
        (prior,), fit = self._priors, self._loose_fit(start := self.at([self._priors[0].start]))
        fine = prior.from_normal(ndtri((np.arange(_LINE) + 0.5) / _LINE))[:, None]
        pivots, mixing = self._pivots(fit, fine, self._likelihood(fit, start)(fine))
        return pivots, make_interp_spline(fine[:, 0], mixing, axis=1)

    def _pivots(self, fit: Fit, points: Array, ln_weights: Array) -> tuple[list[Alignments], Array]:
        """Return the pivots and the mixing of `_Draws`, for a weighted sample of the posterior.

        The reference is the point that predicts most nearly the posterior's mean. The best fit
        would be a worse choice, as it can lie far out along a slope that the data hardly measure.
        """
        predicted = self._predict(fit, points)
        mean = np.average(predicted, 0, np.exp(ln_weights - ln_weights.max()))
        reference = np.linalg.norm(predicted - mean, axis=1).argmin()
        steps = predicted - predicted[reference]
        triangle, order = qr(steps.T, mode="r", pivoting=True)
        chosen = order[: max(np.sum(np.abs(triangle.diagonal()) > _TOLERANCE), 1)]
        pivots = list(map(self.at, points[[reference, *chosen]].tolist()))
        return pivots, np.ascontiguousarray(np.linalg.lstsq(steps[chosen].T, steps.T)[0])

    def _predict(self, fit: Fit, points: Array) -> Array:
        """Return the predictions (n, modes) at `points` (n, d), up to a constant."""
        models = list(map(self.at, points.tolist()))
        return np.vstack(
            [fit.predict(models[i : i + _BATCH]) for i in range(0, len(models), _BATCH)]
        )

    def _likelihood(self, fit: Fit, reference: Alignments) -> Callable[[Array], Array]:
        """Return ln L as a function of points (n, d), given the `fit` at a `reference`."""
        whiten = deflate(fit.changes.T)
        excess, origin = whiten(fit.excess), fit.predict([reference])

        def log_likelihood(points: Array) -> Array:
            steps = whiten((self._predict(fit, points) - origin).T).T
            return fit.log_likelihood_after(np.vecdot(steps + 2 * excess, steps))

        return log_likelihood

    def _loose_fit(self, alignments: Alignments) -> Fit:
        """Return the fit of a model like Planck's, whose level and slopes are left to the data."""

        def fit(universe: Universe, ln_factor: Array | float) -> Fit:
            moved = replace(universe, ln_power=universe.ln_power + ln_factor)
            return self._part.fit(Request(moved), alignments)

        planck = cached_universe(PLANCK_PRIMARY)
        first = fit(planck, 0.0)
        whiten = deflate(first.changes.T)
        by_level = whiten(fit(planck, _FREEDOM[0]).excess - first.excess)
        level = -_FREEDOM[0] * (by_level @ whiten(first.excess)) / (1 + by_level @ by_level)
        assert planck.ln_linear is not None
        ln_power, ln_linear = (x + level.clip(-1, 1) for x in (planck.ln_power, planck.ln_linear))
        universe = replace(planck, ln_power=ln_power, ln_linear=ln_linear)
        centre = fit(universe, 0.0)
        freedom = [fit(universe, ln_factor).excess - centre.excess for ln_factor in _FREEDOM]
        return centre._replace(changes=np.vstack([centre.changes, *freedom]))

    def _make_draws(self, power: float, count: int) -> _Draws:
        start = self.at([prior.start for prior in self._priors])
        fit = self._loose_fit(start)
        loose = self._likelihood(fit, start)
        if has_lattice := len(self._priors) == 2 or all(prior.sigma for prior in self._priors):
            points = _lattice(self._priors)
            ln_like, ln_weights = power * loose(points), np.full(_LATTICE, -np.log(_LATTICE))
        if not has_lattice or kish_size(np.exp(ln_like - ln_like.max())) < 2 * _FEWEST_DRAWS:
            posterior = sample_posterior(
                lambda x: power * loose(x),
                self._priors,
                effective_samples=max(count // 2, 1500),
                seed=0,
            )
            rows, counts = np.unique(posterior.draw(count), return_counts=True)
            points, ln_like = posterior.points[rows], power * loose(posterior.points[rows])
            ln_weights = posterior.ln_evidence[0] + np.log(counts / count) - ln_like
        kept = np.argsort(-ln_like)[: np.sum(ln_like > ln_like.max() - _DEPTH)]
        inner = len(kept) if len(kept) == len(points) else np.sum(ln_like > ln_like.max() - _RIM)
        pivots, mixing = self._pivots(fit, points[kept], (ln_weights + ln_like / power)[kept])
        return _Draws(ln_weights[kept], pivots, mixing, int(inner))


def _of_mixtures(fit: Fit, pivots: Sequence[Alignments]) -> Callable[[Array], Array]:
    """Return ln L as a function of a mixing (pivots − 1, n), given the `fit` at the first pivot."""
    predicted = fit.predict(pivots)
    rows = np.concatenate([fit.changes, fit.excess[None], predicted[1:] - predicted[0]])
    products = marginal_products(rows, len(fit.changes))
    gram, slope = products[1:, 1:], 2 * products[0, 1:]
    return lambda x: fit.log_likelihood_after(np.einsum("pn,pn->n", gram @ x, x) + slope @ x)


def _lattice(priors: Sequence[Prior]) -> Array:
    """Return points (n, d) that cover the priors evenly, most finely along the first."""
    index = np.arange(_LATTICE) + 0.5
    steps = np.append(1 / _LATTICE, np.sqrt([1.25, 2, 3, 7, 11, 13, 17, 19, 23]) + 0.5)
    normal = ndtri(np.outer(np.resize(steps, len(priors)), index) % 1)
    return np.transpose([prior.from_normal(row) for prior, row in zip(priors, normal, strict=True)])
