"""Whether a chain is long enough to be quoted."""

from dataclasses import dataclass

import numpy as np
from emcee.autocorr import integrated_time

from barelens.core.arrays import Array

BURN_IN = 0.3
"""The share of a Markov chain that is discarded."""
MIN_EFFECTIVE_SAMPLES = 400
MIN_AUTOCORRELATION_TIMES = 30
MAX_R_HAT = 1.1


@dataclass(frozen=True)
class Convergence:
    """The state of a chain."""

    effective_samples: Array
    """For each parameter."""
    problem: str = ""
    """Why the chain cannot be quoted; empty if it can."""
    autocorrelation: Array | None = None
    """For each parameter of a Markov chain, in steps."""
    r_hat: Array | None = None

    @property
    def converged(self) -> bool:
        """Whether the chain can be quoted."""
        return not self.problem


def after_burn_in(steps: Array) -> Array:
    """Return the part of (steps, ...) that is used."""
    return steps[int(BURN_IN * len(steps)) :]


def markov_convergence(kept: Array) -> Convergence:
    """Judge (steps, walkers, parameters), from which the burn-in has been removed."""
    steps, walkers, count = kept.shape
    if steps < 10 or not np.ptp(kept, axis=0).all():
        return Convergence(np.zeros(count), "the chain has hardly moved")
    tau = np.maximum(integrated_time(kept, tol=0), 1.0)
    halves = np.concatenate([kept[: steps // 2], kept[-(steps // 2) :]], axis=1)
    r_hat = np.sqrt(1 + halves.mean(axis=0).var(axis=0, ddof=1) / halves.var(axis=0).mean(axis=0))
    effective = steps * walkers / tau
    if steps < MIN_AUTOCORRELATION_TIMES * tau.max():
        problem = (
            f"the chain is {steps / tau.max():.0f} autocorrelation times long after burn-in, "
            f"and needs {MIN_AUTOCORRELATION_TIMES}"
        )
    elif r_hat.max() > MAX_R_HAT:
        problem = (
            f"parts of the chain disagree: split R-hat is {r_hat.max():.2f}, above {MAX_R_HAT}"
        )
    else:
        problem = _too_few(effective.min())
    return Convergence(effective, problem, tau, r_hat)


def weighted_convergence(weights: Array, count: int, *, finished: bool) -> Convergence:
    """Judge a weighted sample of `count` parameters, as a nested sampler gives."""
    effective = float(weights.sum() ** 2 / (weights @ weights))
    problem = _too_few(effective) if finished else "the sampler did not finish"
    return Convergence(np.full(count, effective), problem)


def _too_few(effective: float) -> str:
    if effective >= MIN_EFFECTIVE_SAMPLES:
        return ""
    return f"the chain has {effective:.0f} effective samples, and needs {MIN_EFFECTIVE_SAMPLES}"
