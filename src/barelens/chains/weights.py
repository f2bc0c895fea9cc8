"""Turning each sampler's rows into a weighted sample of the posterior, and judging it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.sampling.convergence import (
    Convergence,
    markov_convergence,
    too_few,
    weighted_convergence,
)

OUR_SAMPLER = "autoemcee"
BURN_IN = 0.3
"""The share of a Markov chain that is discarded. Our own sampler writes no burn-in."""

_MARKOV = {"emcee", "zeus", "metropolis"}
_IMPORTANCE = {OUR_SAMPLER, "importance", "pmc", "apriori"}
_FISHER_DRAWS = 10_000
_MOST_WALKERS = 10_000

Weighed = tuple[Array, Array, Convergence]
"""The rows that count, their weights, which sum to 1, and whether they can be quoted."""


def weigh(
    sampler: str,
    parts: Sequence[Array],
    labels: list[str],
    metadata: dict[str, str],
    *,
    finished: bool,
) -> Weighed:
    """Return the posterior sample in `parts`, which are the rows of each of a chain's files."""
    rows, count = np.concatenate(parts), int(metadata["n_varied"])
    ours = sampler == OUR_SAMPLER
    if sampler in _MARKOV or (
        ours and not rows[:, [x in ("weight", "log_weight") for x in labels]].any()
    ):
        steps = _steps(parts, int(metadata.get("walkers", 1)), 0 if ours else BURN_IN)
        return _equal(
            np.concatenate(steps), markov_convergence(steps[..., :count], independent=ours)
        )
    if sampler == "fisher":
        centre = np.array([float(metadata[f"mu_{i}"]) for i in range(count)])
        rows, problem = _fisher_draws(centre, rows)
        return _equal(rows, Convergence(np.zeros(count), problem))
    if sampler == "pmc":  # Its earlier rows come from proposals that still adapted.
        rows = rows[-int(metadata.get("nsample", 0)) :]
    if sampler == "importance":
        rows, weights, state = _reweighted(rows, labels, count)
    elif (ln_weights := _ln_weights(sampler, rows, labels)) is not None:
        rows, weights, state = _weighted(rows, ln_weights, count, sampler)
    else:
        return _equal(
            rows, Convergence(np.zeros(count), f"{sampler} does not sample the posterior")
        )
    problem = metadata.get("problem", state.problem) if finished else "the sampler did not finish"
    return rows, weights, replace(state, problem=problem)


def _equal(rows: Array, state: Convergence) -> Weighed:
    return rows, np.full(len(rows), 1 / len(rows)), state


def _weighted(rows: Array, ln_weights: Array, count: int, sampler: str) -> Weighed:
    rows, ln_weights = rows[np.isfinite(ln_weights)], ln_weights[np.isfinite(ln_weights)]
    if not len(rows):
        raise InputError("holds no sample of positive weight")
    weights = np.exp(ln_weights - ln_weights.max())
    rows, weights = rows[weights > 0], weights[weights > 0]
    state = weighted_convergence(rows[:, :count], weights, importance=sampler in _IMPORTANCE)
    return rows, weights / weights.sum(), state


def _steps(parts: Sequence[Array], walkers: int, burn_in: float) -> Array:
    """Return (steps, walkers of all files, columns), without the burn-in."""
    length = min(len(part) for part in parts) // walkers
    if not length:
        raise InputError("holds no complete step yet")
    steps = [part[: length * walkers].reshape(length, walkers, -1) for part in parts]
    return np.concatenate(steps, axis=1)[int(burn_in * length) :]


def _ln_weights(sampler: str, rows: Array, labels: list[str]) -> Array | None:
    """Return ln of the product of all columns of weights, an input chain's included."""
    names = np.array([label.removeprefix("old_") for label in labels])
    if {"weight", "log_weight"} & set(names):
        with np.errstate(divide="ignore", invalid="ignore"):
            linear = np.log(rows[:, names == "weight"]).sum(axis=1)
            return np.asarray(linear + rows[:, names == "log_weight"].sum(axis=1))
    if sampler == "apriori":
        return np.asarray(rows[:, labels.index("post")] - rows[:, labels.index("prior")])
    return rows[:, labels.index("post")] if sampler == "grid" else None


def _reweighted(rows: Array, labels: list[str], count: int) -> Weighed:
    """Weigh a chain of the importance sampler, which has a row for each row of its input.

    Its header does not say what kind of chain the input was, so the rows must.
    """
    old = rows[:, [label in ("old_weight", "old_log_weight") for label in labels]]
    # Our own Markov chains have ln weights of 0, and no burn-in.
    walkers = 0 if old.any() else _count_walkers(rows[:, :count])
    if walkers:
        steps = _steps([rows], walkers, 0 if old.size else BURN_IN)
        rows, markov = np.concatenate(steps), markov_convergence(steps[..., :count])
        efficiency = np.minimum(markov.effective_samples / len(rows), 1)
    ln_weights = _ln_weights("importance", rows, labels)
    if ln_weights is None:
        raise InputError("has no column of weights")
    rows, weights, state = _weighted(rows, ln_weights, count, "importance")
    if walkers and state.bulk_samples is not None and state.tail_samples is not None:
        effective, tail = efficiency * state.effective_samples, efficiency * state.tail_samples
        problem = markov.problem or too_few(effective, tail) or state.problem
        bulk, tau = efficiency * state.bulk_samples, markov.autocorrelation
        state = Convergence(effective, problem, tau, markov.r_hat, bulk, tail, state.pareto_k)
    elif not old.size:
        state = replace(state, problem="its input is neither weighted nor a Markov chain")
    return rows, weights, state


def _count_walkers(points: Array) -> int:
    """Return the lag at which rows are most alike; 0 if they are independent.

    In a Markov chain that is the number of walkers, since a walker's next row is close to its last.
    """
    points = points[len(points) // 3 :]
    points = points[:, np.ptp(points, axis=0) > 0]
    if not points.size or len(points) < 8:
        return 0
    white = (points - points.mean(axis=0)) / points.std(axis=0)
    lags = np.arange(1, min(len(white) // 4, _MOST_WALKERS) + 1)
    power = (np.abs(np.fft.rfft(white, 2 * len(white), axis=0)) ** 2).mean(axis=1)
    correlation = np.fft.irfft(power)[lags] / len(white)
    return int(lags[correlation.argmax()]) if correlation.max() > 5 / np.sqrt(len(white)) else 0


def _fisher_draws(centre: Array, fisher: Array) -> tuple[Array, str]:
    """Return the centre and draws of the Gaussian around it, and why they are no result."""
    scale = np.sqrt(np.abs(np.diag(fisher))) + 1e-300
    if np.linalg.eigvalsh(fisher / np.outer(scale, scale))[0] < 1e-10:
        return centre[None], "a Fisher matrix is a forecast, and this one is singular"
    normal = np.random.default_rng(0).standard_normal((len(centre), _FISHER_DRAWS))
    draws = centre + np.linalg.solve(np.linalg.cholesky(fisher).T, normal).T
    return np.vstack([centre, draws]), "a Fisher matrix is a forecast, not a posterior"
