"""Leading a population from the prior to the posterior, on a surrogate that learns on the way."""

import numpy as np

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.sampling.convergence import kish_size
from barelens.sampling.coordinates import Coordinates, ln_priors
from barelens.sampling.surrogate import Guide, Surrogate
from barelens.sampling.target import Target

_POPULATION = 2000
_LAST_POWER = 0.65
"""The population stops at this power of the likelihood, and so holds tails and light peaks."""
_MOST_SWEEPS = 8
"""Markov steps in each group, after each resampling. A few parameters need fewer."""
_TOLERABLE, _GOOD = 0.2, 0.85
"""The surrogate's efficiency at which the power may rise, and at which to finish.

It is the share of the studied members that count, once they are weighted by truth over surrogate.
"""
_MOST_SETBACKS, _MOST_POLISHING = 12, 4
"""Failed tests before the guide is given up, and rounds at the last power."""


class Annealing:
    """Sequential Monte Carlo on prior × Lᵝ, with β rising from 0.

    Each round calls the true posterior at a few members, which tests the surrogate, and then fits
    it again. It is thus always fitted over more than the region in which it is used, and β rises
    only after a test has been passed.
    """

    def __init__(
        self, guide: Guide, target: Target, space: Coordinates, rng: np.random.Generator
    ) -> None:
        self._space, priors = space, space.priors
        if sorted(i for group in guide.groups for i in group) != list(range(len(priors))):
            raise InputError("the groups of a guide must hold each parameter once")
        self._guide, self._target, self._priors, self._rng = guide, target, priors, rng
        self._limits = np.array([(p.low, p.high) for p in priors]).T
        self._points = np.column_stack(
            [p.from_normal(rng.standard_normal(_POPULATION)) for p in priors]
        )
        self._sweeps = min(len(priors) + 1, _MOST_SWEEPS)
        self._power, self._ln_like = 0.0, np.zeros(_POPULATION)
        terms = len(guide.variables(self._points[:1].T)) + len(guide.products)
        self._batch = min(max(80, int(terms * guide.thoroughness)), _POPULATION // 3)
        self._known = np.empty((0, len(priors) + guide.size + 1))
        """Each studied point, its residuals and its ln L."""
        self.surrogate: Surrogate

    def run(self) -> bool:
        """Go on until the surrogate is as good as it gets; return whether it is of any use."""
        setbacks = polishing = 0
        while setbacks <= _MOST_SETBACKS:
            arrived = self._power == _LAST_POWER
            efficiency = self._learn(self._batch * (3 if polishing or not self._power else 1))
            if efficiency is None:
                return False
            passed = efficiency > _TOLERABLE
            setbacks += not passed
            polishing += arrived
            for _ in range(2):
                self._reweigh(_LAST_POWER if passed else self._power)
                self._move(self._sweeps)
            ready = efficiency > _GOOD or (passed and polishing >= _MOST_POLISHING)
            if self._target.exhausted or (arrived and ready):
                return True
        return False

    def sample(self) -> Array:
        """Return many points (n, d) of the population, as it moves on."""
        return np.vstack([self._move(self._sweeps // 2) for _ in range(12)])

    def restart(self, points: Array, ln_weights: Array) -> None:
        """Mix in a weighted sample of the true posterior, so that its heavy points get studied."""
        weights, count = np.exp(ln_weights - ln_weights.max()), _POPULATION // 3
        self._points[:count] = self._rng.choice(points, count, p=weights / weights.sum())
        self._ln_like = self.surrogate(self._points)

    def _learn(self, count: int) -> float | None:
        """Study some members and refit. Return the old efficiency; None if few are valid."""
        size, order = len(self._priors), self._rng.permutation(_POPULATION)
        # The farthest of the others join them, or a light peak would be learnt badly and die out.
        others = self._points[order[count:]]
        reach = np.abs(others - others.mean(axis=0)) / (others.std(axis=0) + 1e-300)
        farthest = order[count:][np.argsort(-reach.max(axis=1))[: self._batch // 3]]
        chosen = np.append(order[:count], farthest)
        rows = np.hstack([self._points[chosen], self._guide.study(self._points[chosen])])
        self._target.calls += len(chosen)
        valid = np.isfinite(rows).all(axis=1)
        if (tested := valid[:count].sum()) < count / 4:
            return None
        rows = rows[valid]
        rows[:, -1] -= ln_priors(self._priors, rows[:, :size]).sum(axis=1)
        errors = self._power * (rows[:, -1] - self._ln_like[chosen[valid]])[:tested]

        self._known = np.vstack([self._known, rows])
        # Points fade from the fit as the population leaves them behind.
        middle, top = np.quantile(rows[:tested, -1], [0.5, 0.9])
        weights = (1 + (middle - self._known[:, -1]).clip(0) / (2 * (top - middle + 3))) ** -3
        known, weights = self._known[weights > 1e-3], weights[weights > 1e-3]
        self.surrogate = Surrogate(
            self._guide, known[:, :size], known[:, size:-1], known[:, -1], weights
        )
        return kish_size(np.exp(errors - errors.max())) / len(errors)

    def _reweigh(self, highest: float) -> None:
        """Raise β toward `highest` while half the members count, and resample them."""
        ln_like = self.surrogate(self._points)

        def weights(power: float) -> Array:
            ln_weights = power * ln_like - self._power * self._ln_like
            return np.asarray(np.exp(ln_weights - ln_weights.max()))

        power = self._power or 0.1 / (np.ptp(ln_like) + 1)
        while power < highest and kish_size(weights(1.05 * power)) > _POPULATION / 2:
            power = min(1.05 * power, highest)
        shares = weights(power) + 1e-300
        while kish_size(shares) < _POPULATION / 4:  # A new fit must not wipe out the population.
            shares **= 0.8
        edges = np.cumsum(shares)
        kept = edges.searchsorted((np.arange(_POPULATION) + 0.5) / _POPULATION * edges[-1])
        kept = self._rng.permutation(kept)
        self._power, self._points, self._ln_like = power, self._points[kept], ln_like[kept]

    def _move(self, sweeps: int) -> Array:
        """Take Metropolis steps in each group of parameters, and in all; return the new points.

        A step is a multiple of the difference of two members. The multiple 1 jumps between peaks.
        Steps are taken with any ridges straightened.
        """
        rng, points, (low, high) = self._rng, self._points.copy(), self._limits
        for group in [*map(list, self._guide.groups), list(range(len(low)))] * sweeps:
            lengths = 2.38 / np.sqrt(2 * len(group)) * 10 ** rng.uniform(-0.8, 0.1, _POPULATION)
            lengths[rng.random(_POPULATION) < 0.1] = 1
            first, second = rng.integers(_POPULATION, size=(2, _POPULATION))
            straight = self._space.straight(points)[:, group]
            steps = lengths[:, None] * (straight[first] - straight[second])
            trial, ln_jacobian = self._space.step(points, group, steps)
            inside = np.flatnonzero(((trial > low) & (trial < high)).all(axis=1))
            old, trial = points[inside], trial[inside]
            ln_like, gain = self.surrogate(trial), ln_jacobian[inside]
            for i in np.flatnonzero((old != trial).any(axis=0)).tolist():
                gain += self._priors[i].ln_density(trial[:, i]) - self._priors[i].ln_density(
                    old[:, i]
                )
            gain += self._power * (ln_like - self._ln_like[inside])
            moved = gain > -rng.exponential(size=len(inside))
            points[inside[moved]], self._ln_like[inside[moved]] = trial[moved], ln_like[moved]
        self._points = points
        return points
