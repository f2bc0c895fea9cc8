"""``autoemcee``: a CosmoSIS sampler that runs emcee until the chain has converged.

CosmoSIS's own ``emcee`` runs a fixed number of stretch moves, and no one number suits every survey
and cell count. This writes the same chain format, so every tool reads it as an emcee chain.
"""

import sys
from functools import cached_property
from typing import Any

import emcee
import numpy as np
from cosmosis.samplers import ParallelSampler
from pydantic import Field
from tqdm import tqdm

from barelens.chains.convergence import after_burn_in, markov_convergence
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.options import Options
from barelens.framework.exploration import explore, search_size
from barelens.framework.proposals import Coordinates, Mixture
from barelens.framework.step import plain_errors

_pipeline: Any = None
_SCOUT_SHARE = 0.25
_LOWEST_PEAK = 5.0
"""Scouts count if their ln P is at most this far below the lowest tenth of the chain's."""


class SamplerOptions(Options):
    """The ``[autoemcee]`` section."""

    effective_samples: int = Field(1500, ge=1)
    """Stop when the chain has converged and every parameter has this many, after burn-in."""
    walkers: int | None = Field(None, ge=4, le=10_000)
    """By default 16, or twice the number of parameters plus 8 if that is more."""
    explore: bool = True
    """First search the whole prior for separate peaks, with up to 19,000 calls."""
    max_calls: int = Field(3_000_000, ge=1)
    """Give up after this many posterior calls."""


def _evaluate(vector: Array) -> list[float]:
    """Return the rest of a chain's row. MPI finds this function, and the pipeline, by name."""
    result = _pipeline.run_results(vector)
    return [*result.extra, result.prior, result.post]


class AutoEmceeSampler(ParallelSampler):  # type: ignore[misc]
    """Differential-evolution moves, mixed with draws from a fit to the chain so far."""

    parallel_output = False
    supports_resume = True
    sampler_outputs = (("prior", float), ("post", float))

    def config(self) -> None:
        global _pipeline
        _pipeline = self.pipeline
        if not self.is_master():
            return
        with plain_errors():
            given = (
                self.ini.items(self.name, defaults=False)
                if self.name in self.ini.sections()
                else []
            )
            self.options = SamplerOptions.parse(dict(given), f"[{self.name}]")
            count = self.pipeline.nvaried
            self.walkers = self.options.walkers or max(16, 2 * count + 8)
            if not count:
                raise InputError("no parameter is varied; use the test sampler")
            if self.walkers < 2 * count:
                raise InputError(f"[{self.name}] walkers must be at least {2 * count}")
        self.output.metadata("sampler", "emcee")
        self.output.metadata("walkers", self.walkers)
        self.coordinates = Coordinates(self.pipeline.varied_params, self.pipeline.barelens.ridges)
        self.history = np.empty((0, self.walkers, count))
        self.state: Any = None
        self.heights = np.empty(0)
        self.jump_success = 0.5
        self.progress = tqdm(
            total=self.options.effective_samples,
            bar_format="sampling {percentage:3.0f}%|{bar:20}| {elapsed} {desc}",
            mininterval=0 if sys.stderr.isatty() else 10,
            miniters=0,
        )

    def resume(self) -> None:
        if self.output.resumed:
            rows = np.loadtxt(self.output._filename, usecols=range(self.pipeline.nvaried), ndmin=2)
            self.history = rows.reshape(-1, *self.history.shape[1:])

    def execute(self) -> None:
        """Run one block of steps. Blocks lengthen, so the proposal changes ever more rarely."""
        coordinates, steps = self.coordinates, max(40, len(self.history) // 8)
        moves = [(emcee.moves.DEMove(), 1.0)]
        if len(self.history):
            # A fit to where the walkers are now would let them leave the tails too early.
            recent = np.concatenate(self.history[len(self.history) // 3 : -len(self.history) // 6])
            points = self._with_scouts(coordinates.forward(recent))
            mixture = Mixture(points, simple=self.jump_success > 0.4)
            share = float(np.clip(5 * self.jump_success, 0.2, 0.9))
            moves = [
                (emcee.moves.DEMove(), 1 - share),
                (emcee.moves.MHMove(mixture.propose), share),
            ]
        ensemble = emcee.EnsembleSampler(
            self.walkers, self.pipeline.nvaried, self._log_probability, moves=moves, vectorize=True
        )
        ensemble.random_state = np.random.RandomState(np.random.randint(2**31)).get_state()  # noqa: NPY002
        self.state = ensemble.run_mcmc(
            self.state or coordinates.forward(self._start()), steps, skip_initial_state_check=True
        )
        self.state.random_state, self.heights = None, ensemble.get_log_prob()[steps // 2 :]
        positions, rest = coordinates.inverse(ensemble.get_chain())[0], ensemble.get_blobs()
        if len(self.history):
            self.jump_success = mixture.success(ensemble.get_chain())
        self.history = np.concatenate([self.history, positions])
        rows = np.concatenate([positions, rest], axis=2).reshape(steps * self.walkers, -1)
        for row in rows.tolist():
            self.output.parameters(row)
        self.distribution_hints.set_from_sample(rows[:, : self.pipeline.nvaried], rows[:, -1])

    def is_converged(self) -> bool:
        state = markov_convergence(after_burn_in(self.history))
        effective, calls = state.effective_samples.min(), self.history[..., 0].size
        goal = self.options.effective_samples
        self.progress.set_description_str(
            f"{effective:.0f} effective samples, {calls} calls", False
        )
        self.progress.update(min(effective, goal) - self.progress.n)
        done = state.converged and effective >= goal
        if not done and calls < self.options.max_calls:
            return False
        self.progress.close()
        outcome = "Converged" if state.converged else f"NOT CONVERGED, as {state.problem}"
        print(f"{outcome}: {effective:.0f} effective samples of the slowest parameter.")
        return True

    def _start(self) -> Array:
        """Return the walkers: where they were, or close to the start."""
        if len(self.history):
            return np.asarray(self.history[-1])
        return self._scatter(self.walkers, 0.02)

    def _scatter(self, count: int, reach: float) -> Array:
        """Return points of finite posterior, up to `reach` of the way to draws from the prior."""
        centre = self.start_estimate(method="", input_source="", quiet=True)
        points, waiting = np.empty((count, len(centre))), np.ones(count, dtype=bool)
        for size in np.geomspace(reach, 1e-6, 30):
            units = np.random.uniform(size=(waiting.sum(), len(centre)))  # noqa: NPY002
            draws = np.array([self.pipeline.denormalize_vector_from_prior(u) for u in units])
            points[waiting] = centre + size * (draws - centre)
            waiting[waiting] = ~np.isfinite(self._rows(points[waiting])[:, -1])
            if not waiting.any():
                return points
        with plain_errors():
            raise InputError("the posterior is zero all around the starting values")

    @cached_property
    def _scouts(self) -> tuple[Array, Array]:
        def density(points: Array) -> tuple[Array, Array]:
            vectors, ln_jacobian = self.coordinates.inverse(points)
            prior, posterior = np.nan_to_num(self._rows(vectors)[:, -2:], neginf=-1e100).T
            return prior + ln_jacobian, posterior - prior

        self.progress.set_description_str("searching for separate peaks")
        count, steps = search_size(self.pipeline.nvaried)
        rng = np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002
        return explore(density, self.coordinates.forward(self._scatter(count, 1.0)), steps, rng)

    def _with_scouts(self, recent: Array) -> Array:
        """Add to the chain's points those of the scouts that reached a comparable height."""
        if not (self.options.explore and self.heights.size):
            return recent
        points, heights = self._scouts
        points = points[heights > np.quantile(self.heights, 0.1) - _LOWEST_PEAK]
        count = int(_SCOUT_SHARE * len(recent) * min(1, 10 * len(points) / len(heights)))
        return np.vstack([recent, points[np.linspace(0, len(points) - 1, count).astype(int)]])

    def _rows(self, vectors: Array) -> Array:
        return np.array(list((self.pool.map if self.pool else map)(_evaluate, vectors)))

    def _log_probability(self, points: Array) -> list[tuple[float, Array]]:
        vectors, ln_jacobian = self.coordinates.inverse(points)
        rows = self._rows(vectors)
        return list(zip(rows[:, -1] + ln_jacobian, rows, strict=True))
