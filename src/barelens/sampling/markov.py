"""Markov chains, for a posterior that no proposal fits well enough for importance sampling."""

import numpy as np
from scipy.special import expit

from barelens.core.arrays import Array
from barelens.sampling.coordinates import Coordinates
from barelens.sampling.proposal import Proposal
from barelens.sampling.target import Draws, Target, join

_LOCAL_STEPS = 2
"""Between two jumps."""


class Walkers:
    """Independent Metropolis chains, which mix jumps from a proposal with local steps.

    A local step is a multiple of the difference of two points of a fixed `archive` (n, d).
    """

    def __init__(
        self, target: Target, space: Coordinates, start: Draws, rng: np.random.Generator
    ) -> None:
        self._target, self._space, self._rng = target, space, rng
        self.now = start

    def advance(self, sweeps: int, proposal: Proposal, archive: Array) -> tuple[Draws, Array]:
        """Return the walkers after each sweep, and the ln importance weights of all jumps tried."""
        rng, (count, size) = self._rng, self.now.coordinates.shape
        jumps = self._target(self._space, proposal.draw(sweeps * count, rng))
        ln_weights = jumps.ln_density - proposal.ln_density(jumps.coordinates)
        path = []
        for tried in np.arange(len(jumps)).reshape(sweeps, count):
            here = self.now.ln_density - proposal.ln_density(self.now.coordinates)
            self._accept(jumps[tried], ln_weights[tried] - here)
            for _ in range(_LOCAL_STEPS):
                first, second = archive[rng.integers(len(archive), size=(2, count))]
                lengths = 2.4 / np.sqrt(2 * size) * 10 ** rng.uniform(-1, 0.1, (count, 1))
                trial = self._target(self._space, self.now.coordinates + lengths * (first - second))
                self._accept(trial, trial.ln_density - self.now.ln_density)
            path.append(self.now)
        return join(path), ln_weights

    def _accept(self, trial: Draws, ln_ratio: Array) -> None:
        count = len(trial)
        moved = ln_ratio > -self._rng.exponential(size=count)
        self.now = join([self.now, trial])[np.arange(count) + count * moved]


def bridge_evidence(of_chain: Array, of_proposal: Array, effective: float) -> tuple[float, float]:
    """Return ln Z and its error by bridge sampling (Meng & Wong 1996).

    The arrays are ln (posterior / proposal) at the rows of a chain that has `effective` samples,
    and at independent draws from the proposal.
    """
    ln_z, ln_odds = float(np.median(of_chain)), np.log(effective / len(of_proposal))
    for _ in range(100):
        above, below = expit(of_proposal - ln_z + ln_odds), expit(ln_z - ln_odds - of_chain)
        ln_z += np.log((above.mean() + 1e-300) / below.mean()) - ln_odds
    variance = above.var() / (len(above) * above.mean() ** 2 + 1e-300)
    return float(ln_z), float(np.sqrt(variance + below.var() / (effective * below.mean() ** 2)))
