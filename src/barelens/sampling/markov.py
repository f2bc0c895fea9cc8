"""Markov chains, for a posterior that no proposal fits well enough for importance sampling."""

import numpy as np
from scipy.special import expit

from barelens.core.arrays import Array
from barelens.sampling.coordinates import Coordinates
from barelens.sampling.proposal import Proposal
from barelens.sampling.target import Draws, Target, join


class Walkers:
    """Independent Metropolis chains, which mix jumps from a proposal with local steps.

    A local step is a multiple of the difference of two points of a fixed `archive` (n, d). Every
    other one is taken in the priors' plain coordinates: where the data are weak, those that
    straighten a ridge narrow into a funnel, in which a walker would stick.
    """

    def __init__(
        self, target: Target, space: Coordinates, start: Draws, rng: np.random.Generator
    ) -> None:
        self._target, self._space, self._rng = target, space, rng
        self._plain, self.now = Coordinates(space.priors), start

    def advance(self, sweeps: int, proposal: Proposal, archive: Array) -> tuple[Draws, Array]:
        """Return the walkers after each sweep, and the ln importance weights of all jumps tried."""
        count, plain_archive = len(self.now), self._to_plain(archive)[0]
        jumps = self._target(self._space, proposal.draw(sweeps * count, self._rng))
        ln_weights = jumps.ln_density - proposal.ln_density(jumps.coordinates)
        path = []
        for tried in np.arange(len(jumps)).reshape(sweeps, count):
            here = self.now.ln_density - proposal.ln_density(self.now.coordinates)
            self._accept(jumps[tried], ln_weights[tried] - here)
            trial = self._target(self._space, self.now.coordinates + self._steps(archive))
            self._accept(trial, trial.ln_density - self.now.ln_density)
            plain, before = self._to_plain(self.now.coordinates)
            moved = self._space.forward(self._plain.inverse(plain + self._steps(plain_archive))[0])
            trial = self._target(self._space, moved)
            change = self._to_plain(moved)[1] - before
            self._accept(trial, trial.ln_density - self.now.ln_density + change)
            path.append(self.now)
        return join(path), ln_weights

    def _steps(self, archive: Array) -> Array:
        count, size = self.now.coordinates.shape
        first, second = archive[self._rng.integers(len(archive), size=(2, count))]
        lengths = 2.4 / np.sqrt(2 * size) * 10 ** self._rng.uniform(-1, 0.1, (count, 1))
        return np.asarray(lengths * (first - second))

    def _to_plain(self, points: Array) -> tuple[Array, Array]:
        """Return the plain coordinates of `points`, and what the ln density gains in them."""
        parameters, ln_jacobian = self._space.inverse(points)
        plain = self._plain.forward(parameters)
        gain = self._plain.inverse(plain)[1] - np.nan_to_num(ln_jacobian, neginf=0)
        return plain, gain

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
