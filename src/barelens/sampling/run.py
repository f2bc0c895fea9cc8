"""One run of the sampler: find the posterior, fit a proposal, and draw from it.

A run is a function of its seed and of the values that the posterior returns. It takes the same
path whatever its goal, so a longer run begins with the calls of a shorter one.
"""

import itertools
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import Field

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.options import Options
from barelens.sampling.annealing import Annealing
from barelens.sampling.climb import Peak
from barelens.sampling.component import Component
from barelens.sampling.convergence import (
    Convergence,
    markov_convergence,
    weighted_convergence,
)
from barelens.sampling.coordinates import Coordinates, Prior, Ridges
from barelens.sampling.markov import Walkers, bridge_evidence
from barelens.sampling.peaks import find_peaks
from barelens.sampling.proposal import Proposal
from barelens.sampling.screen import Screen
from barelens.sampling.surrogate import Guide
from barelens.sampling.tails import find_missed_tails
from barelens.sampling.target import Draws, Evaluate, Target, join

_USUAL_GOAL = 1500
"""The effective samples for which more fitting is weighed against drawing."""
_BEST_EFFICIENCY = 0.7
"""The effective samples for each call that another fit might reach."""
_PATIENCE = 0.7
"""Another fit must promise to save this share of the calls made so far."""
_TAIL_SHARE = 0.6
"""The share of the goal that the tail size must reach."""
_NEW_SHARE = 0.06
"""The share of the draws for a tail that a probe has found."""
_MEMORY = 4
"""A fit uses the draws of this many of the latest proposals."""
_POOR_SCREEN = 0.05
"""The effective samples for each call below which a surrogate is fitted again."""
_GUIDED_ATTEMPTS = 3
"""A guide is given up after this many poor proposals."""
_MOST_FITTING = 12_000
"""Calls for each parameter, and for four more, after which Markov chains take over. They need about
twice as many again, so giving up sooner rarely pays."""
_MARKOV_ROWS = 2400
"""The smallest batch of Markov chains. Their burn-in is seven times as long."""


class SamplerOptions(Options):
    """The ``[autoemcee]`` section."""

    effective_samples: int = Field(1500, ge=1)
    """Stop when the chain has converged and every parameter has this many."""
    walkers: int = Field(12, ge=4, le=10_000)
    """How many points climb in the search for peaks, and how many Markov chains run if needed."""
    explore: bool = True
    """Search the whole prior for separate peaks. With F, only the starting point climbs."""
    surrogate: bool = True
    """Explore with a fitted stand-in for the likelihood, where the model offers one."""
    max_calls: int = Field(3_000_000, ge=1)
    """Give up after this many posterior calls, once the batch in hand is finished."""


@dataclass(frozen=True)
class Sample:
    """All the rows that one fixed proposal has given so far."""

    attempt: int
    """A sample extends an earlier one of the same attempt, and replaces one of another."""
    rows: Array
    """The parameters, and then what `Evaluate` gave for them."""
    ln_weights: Array
    """All exactly 0 for Markov chains, whose rows go step by step through the walkers."""
    convergence: Convergence
    ln_evidence: tuple[float, float]
    """With its error."""


class Run:
    """Iterating over a run gives ever better samples, until the goal or `max_calls` is reached.

    `evaluate` returns `columns` values for each point. The last is the ln posterior, with its
    normalised prior; `priors` only give the limits, the start and the coordinates.
    """

    def __init__(
        self,
        evaluate: Evaluate,
        columns: int,
        priors: Sequence[Prior],
        ridges: Ridges | None,
        options: SamplerOptions,
        seed: int | None,
        guide: Guide | None = None,
    ) -> None:
        self.target = Target(evaluate, columns, options.max_calls)
        self._options, self._size = options, len(priors)
        self._plain, self._space = Coordinates(priors), Coordinates(priors, ridges)
        self._ridges, self._misses = ridges, 0
        self._guide = guide if options.explore and options.surrogate else None
        self._rng = np.random.default_rng(seed)

    def __iter__(self) -> Iterator[Sample]:
        goal = self._options.effective_samples
        for sample in self._samples():
            yield sample
            state = sample.convergence
            if self.target.exhausted or (state.converged and _worth(state) >= goal):
                return

    def _samples(self) -> Iterator[Sample]:
        peaks = [] if self._guide and self._guide.trusted else self._search()
        if self._guide:
            yield from self._guided(self._guide, peaks)
        proposal, searched = self._first_proposal(peaks or self._search()), self.target.calls
        stages: deque[tuple[Proposal, Draws]] = deque(maxlen=_MEMORY)
        for attempt in itertools.count(_GUIDED_ATTEMPTS):
            draws, _, missed = yield from self._importance(proposal, attempt)
            stages.append((proposal, draws))
            pool, ln_weights = _pooled(stages)
            ln_weights = _toward_tails(pool, ln_weights)
            tails = [Component.straight(tail.centre, tail.root) for tail in missed]
            proposal = proposal.refit(pool.coordinates, ln_weights).extended(tails, _NEW_SHARE)
            if self.target.calls - searched > _MOST_FITTING * (self._size + 4):
                yield from self._markov(proposal, pool, ln_weights, attempt + 1)

    def _guided(self, guide: Guide, peaks: list[Peak]) -> Iterator[Sample]:
        """Draw from proposals that a surrogate shapes, unless they are poor or miss `peaks`."""
        annealing = Annealing(guide, self.target, self._space, self._rng)
        for attempt in range(_GUIDED_ATTEMPTS):
            if not annealing.run():
                return
            screen = Screen(self._space, annealing.surrogate, guide, annealing.sample(), self._rng)
            if not screen.covers([self._in_space(peak) for peak in peaks]):
                return
            draws, ln_weights, _ = yield from self._importance(screen, attempt)
            annealing.restart(draws.rows[:, : self._size], ln_weights)

    def _density(self, space: Coordinates, points: Array) -> Array:
        """Return ln P for a climb, which −inf ends once the calls are used up."""
        if self.target.exhausted:
            return np.full(len(points), -np.inf)
        return self.target(space, points).ln_density

    def _search(self) -> list[Peak]:
        """Return the peaks of the true posterior, in the priors' plain coordinates."""
        plain, climbers = self._plain, self._options.walkers if self._options.explore else 1
        start = plain.forward(plain.start[None])[0].clip(-3, 3)
        return find_peaks(partial(self._density, plain), start, climbers, self._rng)

    def _in_space(self, peak: Peak) -> Peak:
        """Return a peak of the plain coordinates in those of the proposal."""
        near = peak.centre + 1e-3 * np.vstack([np.zeros(self._size), peak.root.T])
        parameters, ln_jacobian = self._plain.inverse(near)
        moved = self._space.forward(parameters)
        height = peak.height - ln_jacobian[0] + self._space.inverse(moved)[1][0]
        return Peak(moved[0], height, 1e3 * (moved[1:] - moved[0]).T)

    def _first_proposal(self, peaks: list[Peak]) -> Proposal:
        """Choose the coordinates, and return a proposal with a component at each peak."""
        plain = self._plain
        # The stretch of a range's ends would bend a narrow posterior that never comes near them.
        warps = [np.linalg.norm(p.root, axis=1) * (np.abs(p.centre) + 0.8) for p in peaks]
        self._space = Coordinates(plain.priors, self._ridges, np.max(warps, axis=0) < 0.3)
        moved = map(self._in_space, peaks)
        components = [Component.straight(peak.centre, peak.root) for peak in moved]
        masses = np.array([peak.ln_mass for peak in peaks])
        shares = np.exp((masses - masses.max()) / 2) + 0.2
        return Proposal(components, shares / shares.sum())

    def _importance(
        self, proposal: Proposal | Screen, attempt: int
    ) -> Generator[Sample, None, tuple[Draws, Array, list[Peak]]]:
        """Draw from one proposal for as long as a new fit would not pay.

        Return all its draws, their ln weights, and the tails that it was found to miss.
        """
        parts, ln_weights, made = [], np.empty(0), 0
        # A new surrogate is much like the last, so a retry would only select for lucky weights.
        enough = _USUAL_GOAL * (8 if isinstance(proposal, Screen) else 1)
        count = 100 if self.target.exhausted else max(100 + 25 * self._size, self.target.calls // 4)
        while True:
            before, points = self.target.calls, proposal.draw(count, self._rng)
            parts.append(self.target(self._space, points))
            made += self.target.calls - before
            ln_weights = np.append(ln_weights, parts[-1].ln_density - proposal.ln_density(points))
            if not np.isfinite(ln_weights).any():
                raise InputError("the posterior is zero almost everywhere around its peak")
            draws, is_trial = join(parts), len(parts) == 1
            sample = _weighted_sample(attempt, draws, ln_weights, proposal.ln_error)
            worth = max(_worth(sample.convergence), 1)
            if isinstance(proposal, Screen):  # Markov steps have been down its tails.
                poor, missed = made > 2 * _USUAL_GOAL and worth < _POOR_SCREEN * made, []
            else:
                saving = (_USUAL_GOAL / worth - 1) * made - _USUAL_GOAL / _BEST_EFFICIENCY
                poor = saving > (1 if is_trial else 1.5) * _PATIENCE * self.target.calls
                missed = self._probe(proposal, draws, ln_weights) if is_trial and not poor else []
            if self.target.exhausted:
                if (is_trial or poor) and sample.convergence.converged:
                    problem = "max_calls came before the proposal was shown to fit"
                    sample = replace(
                        sample, convergence=replace(sample.convergence, problem=problem)
                    )
            elif poor or missed:
                return draws, ln_weights, missed
            yield sample
            if worth > enough and not sample.convergence.converged:
                return draws, ln_weights, []
            count = max(200, len(ln_weights) // 12)

    def _probe(self, proposal: Proposal, draws: Draws, ln_weights: Array) -> list[Peak]:
        """Return the posterior's tails that the proposal misses."""
        # Many dimensions always have one more corner, so the bar rises, up to 2% of a width.
        negligible = min(0.004 * 1.6**self._misses, 0.04)
        density = partial(self._density, self._space)
        missed = find_missed_tails(density, proposal, draws.coordinates, ln_weights, negligible)
        self._misses += bool(missed)
        return missed

    def _markov(
        self, proposal: Proposal, pool: Draws, ln_weights: Array, attempt: int
    ) -> Iterator[Sample]:
        """Run Markov chains from draws of `pool`: a burn-in that refits, and then fixed steps."""
        count, weights = self._options.walkers, np.exp((ln_weights - ln_weights.max()) / 2)
        archive = pool[self._rng.choice(len(pool), max(2000, count), p=weights / weights.sum())]
        walkers = Walkers(self.target, self._space, archive[:count], self._rng)
        sweeps = max(20, _MARKOV_ROWS // count)
        for length in (1, 2, 4):
            if not self.target.exhausted:
                archive = walkers.advance(length * sweeps, proposal, archive.coordinates)[0]
                proposal = proposal.refit(archive.coordinates, np.zeros(len(archive)))
        parts, of_chain, of_proposal = [], np.empty(0), np.empty(0)
        while True:
            length = max(sweeps, len(of_chain) // (8 * count))
            path, tried = walkers.advance(length, proposal, archive.coordinates)
            parts.append(path)
            of_chain = np.append(of_chain, path.ln_density - proposal.ln_density(path.coordinates))
            of_proposal, rows = np.append(of_proposal, tried), join(parts).rows
            steps = rows[:, : self._size].reshape(-1, count, self._size)
            state = markov_convergence(steps, independent=True)
            evidence = bridge_evidence(of_chain, of_proposal, max(state.effective_samples.min(), 1))
            yield Sample(attempt, rows, np.zeros(len(rows)), state, evidence)


def _worth(state: Convergence) -> float:
    """Return the effective samples that count toward a goal; poor tails lower them."""
    tail = 0.0 if state.tail_samples is None else state.tail_samples.min()
    return float(min(state.effective_samples.min(), tail / _TAIL_SHARE))


def _weighted_sample(attempt: int, draws: Draws, ln_weights: Array, ln_error: float) -> Sample:
    weights, kept = np.exp(ln_weights - ln_weights.max()), np.isfinite(ln_weights)
    size = draws.coordinates.shape[1]
    state = weighted_convergence(
        draws.rows[weights > 0, :size], weights[weights > 0], importance=True, lazy=True
    )
    error = np.hypot(weights.std() / weights.mean() / np.sqrt(len(weights)), ln_error)
    evidence = float(ln_weights.max() + np.log(weights.mean())), float(error)
    return Sample(attempt, draws.rows[kept], ln_weights[kept], state, evidence)


def _toward_tails(draws: Draws, ln_weights: Array) -> Array:
    """Return the ln weights for heavier tails, so that a fit reaches past the true ones."""
    weights = np.exp(ln_weights - ln_weights.max())
    typical = np.average(draws.ln_density[weights > 0], weights=weights[weights > 0])
    return np.asarray(ln_weights + 0.3 * (typical - draws.ln_density).clip(0, 8))


def _pooled(stages: Sequence[tuple[Proposal, Draws]]) -> tuple[Draws, Array]:
    """Return the draws of several proposals, and their ln weights as draws of their mixture."""
    draws = join([each for _, each in stages])
    draws = draws[np.isfinite(draws.ln_density)]
    ln_parts = [np.log(len(each)) + q.ln_density(draws.coordinates) for q, each in stages]
    return draws, draws.ln_density - np.logaddexp.reduce(ln_parts, axis=0)
