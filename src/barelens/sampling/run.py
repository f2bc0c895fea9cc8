"""One run of the sampler: find the peaks, fit a proposal, and draw from it.

A run is a function of its seed and of the values that the posterior returns. It takes the same
path whatever its goal, so a longer run begins with the calls of a shorter one.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.options import Options
from barelens.sampling.convergence import (
    Convergence,
    kish_size,
    markov_convergence,
    weighted_convergence,
)
from barelens.sampling.coordinates import Coordinates, Prior, Ridges
from barelens.sampling.markov import Walkers, bridge_evidence
from barelens.sampling.peaks import Peak, find_peaks, latin_hypercube
from barelens.sampling.proposal import Component, Proposal
from barelens.sampling.target import Draws, Evaluate, Target, join

_USUAL_GOAL = 1500
"""The effective samples for which fitting is weighed against drawing."""
_BEST_EFFICIENCY = 0.7
_PATIENCE = 0.7
_MOST_FITTING = 4000
"""Calls for each parameter, and for four more, after which Markov chains take over."""
DEBUG = False


class SamplerOptions(Options):
    """The ``[autoemcee]`` section."""

    effective_samples: int = Field(1500, ge=1)
    """Stop when the chain has converged and every parameter has this many."""
    walkers: int = Field(12, ge=4, le=10_000)
    """How many points climb in the search for peaks, and how many Markov chains run if needed."""
    explore: bool = True
    """Search the whole prior for separate peaks. With F, only the starting point climbs."""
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
    ) -> None:
        self.target = Target(evaluate, columns, options.max_calls)
        self._options, self._size = options, len(priors)
        self._plain, self._space = Coordinates(priors), Coordinates(priors, ridges)
        self._rng = np.random.default_rng(seed)

    def __iter__(self) -> Iterator[Sample]:
        goal = self._options.effective_samples
        for sample in self._samples():
            yield sample
            state = sample.convergence
            if self.target.exhausted or (state.converged and state.effective_samples.min() >= goal):
                return

    def _samples(self) -> Iterator[Sample]:
        proposal, pool, attempt = self._search(), _Pool(), 0
        while True:
            draws = yield from self._importance(proposal, attempt)
            ln_weights = pool.add(proposal, draws)
            proposal, attempt = proposal.refit(pool.draws.coordinates, ln_weights), attempt + 1
            if len(pool.draws) > _MOST_FITTING * (self._size + 4):
                yield from self._markov(proposal, pool.draws, ln_weights, attempt)

    def _search(self) -> Proposal:
        """Return the first proposal, with a component at each peak."""
        options, size = self._options, self._size

        def density(points: Array) -> Array:
            if self.target.exhausted:  # This ends every climb.
                return np.full(len(points), -np.inf)
            return self.target(self._plain, points).ln_density

        start = self._plain.forward(self._plain.start[None]).clip(-3, 3)
        wanted, tries = options.walkers if options.explore else 1, start
        found = self.target(self._plain, start)
        for reach in (1, 1, 1, 0.3, 0.1, 0.03, 0.01):
            if np.isfinite(found.ln_density).sum() >= wanted:
                break
            tries = latin_hypercube(options.walkers - 1, size, self._rng)
            found = join([found, self.target(self._plain, start + reach * (tries - start))])
        found = found[np.isfinite(found.ln_density)][:wanted]
        if not len(found):
            raise InputError("the posterior is zero all around the starting values")
        peaks = find_peaks(density, found.coordinates, found.ln_density)
        if DEBUG:
            print(
                "peaks",
                self.target.calls,
                [(round(p.height, 1), round(p.ln_mass, 1)) for p in peaks],
            )
        masses = np.array([peak.ln_mass for peak in peaks])
        shares = np.exp((masses - masses.max()) / 2) + 0.2
        return Proposal([self._component(peak) for peak in peaks], shares / shares.sum())

    def _component(self, peak: Peak) -> Component:
        """Return a peak's Gaussian, in the coordinates that straighten the ridges."""
        points = peak.centre + 1e-3 * np.vstack([np.zeros(self._size), peak.root.T])
        moved = self._space.forward(self._plain.inverse(points)[0])
        return Component.straight(moved[0], 1e3 * (moved[1:] - moved[0]).T)

    def _importance(self, proposal: Proposal, attempt: int) -> Generator[Sample, None, Draws]:
        """Draw from one proposal for as long as a new fit would not pay; return all its draws."""
        spent, parts, ln_weights = self.target.calls, [], np.empty(0)
        count, patience = max(100 + 25 * self._size, spent // 4), _PATIENCE
        if self.target.exhausted:  # Too few to pass for converged, if the search was cut short.
            count = 100
        while True:
            parts.append(self.target(self._space, points := proposal.draw(count, self._rng)))
            ln_weights = np.append(ln_weights, parts[-1].ln_density - proposal.ln_density(points))
            if not np.isfinite(ln_weights).any():
                raise InputError("the posterior is zero almost everywhere around its peak")
            effective = kish_size(np.exp(ln_weights - ln_weights.max()))
            made = self.target.calls - spent
            remaining = (_USUAL_GOAL / effective - 1) * made
            saving = remaining - _USUAL_GOAL / _BEST_EFFICIENCY
            poor = saving > patience * self.target.calls
            if DEBUG and (poor or len(parts) == 1):
                print(
                    attempt,
                    self.target.calls,
                    len(proposal.shares),
                    len(ln_weights),
                    round(effective / made, 3),
                    poor,
                )
            if poor and not self.target.exhausted:
                return join(parts)
            sample = _weighted_sample(attempt, join(parts), ln_weights)
            yield sample
            if effective > _USUAL_GOAL and not sample.convergence.converged:
                if DEBUG:
                    print(self.target.calls, sample.convergence.problem)
                return join(parts)
            count, patience = max(200, len(ln_weights) // 12), 1.5 * _PATIENCE

    def _markov(
        self, proposal: Proposal, pool: Draws, ln_weights: Array, attempt: int
    ) -> Iterator[Sample]:
        """Run Markov chains from draws of `pool`: a burn-in that refits, and then fixed steps."""
        count, weights = self._options.walkers, np.exp((ln_weights - ln_weights.max()) / 2)
        archive = pool[self._rng.choice(len(pool), max(2000, count), p=weights / weights.sum())]
        walkers = Walkers(self.target, self._space, archive[:count], self._rng)
        sweeps = max(20, 2400 // count)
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


def _weighted_sample(attempt: int, draws: Draws, ln_weights: Array) -> Sample:
    weights, kept = np.exp(ln_weights - ln_weights.max()), np.isfinite(ln_weights)
    size = draws.coordinates.shape[1]
    state = weighted_convergence(
        draws.rows[weights > 0, :size], weights[weights > 0], importance=True
    )
    error = weights.std() / weights.mean() / np.sqrt(len(weights))
    evidence = float(ln_weights.max() + np.log(weights.mean())), float(error)
    return Sample(attempt, draws.rows[kept], ln_weights[kept], state, evidence)


class _Pool:
    """The draws of all proposals so far, weighted as draws of their mixture. They only train."""

    def __init__(self) -> None:
        self._stages: list[tuple[Proposal, Draws]] = []
        self._ln_mixture = np.empty(0)

    def add(self, proposal: Proposal, draws: Draws) -> Array:
        """Take one proposal's draws, and return the ln weights of all."""
        earlier = np.full(len(draws), -np.inf)
        for old, its_draws in self._stages:
            earlier = np.logaddexp(
                earlier, np.log(len(its_draws)) + old.ln_density(draws.coordinates)
            )
        self._stages.append((proposal, draws))
        self.draws = join([each for _, each in self._stages])
        newest = np.log(len(draws)) + proposal.ln_density(self.draws.coordinates)
        self._ln_mixture = np.logaddexp(np.append(self._ln_mixture, earlier), newest)
        return np.asarray(self.draws.ln_density - self._ln_mixture)
