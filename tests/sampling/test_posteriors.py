"""Posteriors with known answers come out right, or are reported as not converged."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from barelens.core.errors import InputError
from barelens.sampling import Prior, run, sample_posterior
from barelens.sampling.coordinates import Coordinates, ln_priors

SEEDS = range(4)


def ln_normal(x, mean, sigma):
    return -(((x - mean) / sigma) ** 2) / 2 - np.log(sigma * np.sqrt(2 * np.pi))


def banana(x):
    return ln_normal(x[:, 0], 0, 1) + ln_normal(x[:, 1], x[:, 0] ** 2, 0.05)


def funnel(x):
    return ln_normal(x[:, 0], 0, 1) + ln_normal(x[:, 1:], 0, np.exp(x[:, :1] / 2)).sum(axis=1)


def two_peaks(x):
    near, far = ln_normal(x, 2, 0.2).sum(axis=1), ln_normal(x, -2, 0.3).sum(axis=1)
    return np.logaddexp(np.log(0.86) + near, np.log(0.14) + far)


def half_space(x):
    return np.where(x[:, 0] > x[:, 1], ln_normal(x, 0, 1).sum(axis=1), np.nan)


BANANA = [Prior(-6, 6, 0), Prior(-2, 40, 1)]
CUBE = [Prior(-4, 4, 2)] * 5
HALF = stats.halfnorm(scale=0.1)
# The likelihood, the priors, and the true means, widths and evidence.
TOYS = {
    "banana": (banana, BANANA, [0, 1], [1, 2**0.5], 1 / (12 * 42)),
    "funnel": (
        funnel,
        [Prior(-8, 8, 1), *[Prior(-50, 50, 1)] * 3],
        0,
        [1, *[np.exp(0.25)] * 3],
        1 / (16 * 100**3),
    ),
    "two peaks": (two_peaks, CUBE, 1.44, 1.405, 8.0**-5),
    "peak at a limit": (
        lambda x: ln_normal(x, 0, 0.1).sum(axis=1),
        [Prior(0, 3, 1)] * 4,
        HALF.mean(),
        HALF.std(),
        6.0**-4,
    ),
    "invalid half, with the start in it": (
        half_space,
        [Prior(-8, 8, 0), Prior(-8, 8, 1)],
        np.array([1, -1]) / np.sqrt(np.pi),
        np.sqrt(1 - 1 / np.pi),
        0.5 / 16**2,
    ),
    "one Gaussian prior": (
        lambda x: ln_normal(x[:, 0], 2, 1),
        [Prior(-np.inf, np.inf, 0, 0, 1)],
        1,
        0.5**0.5,
        stats.norm.pdf(2, scale=2**0.5),
    ),
    "no data": (lambda x: np.zeros(len(x)), [Prior(0, 1, 0)] * 3, 0.5, 12**-0.5, 1),
}


def moments(posterior):
    mean = posterior.weights @ posterior.points
    return mean, np.sqrt(posterior.weights @ (posterior.points - mean) ** 2)


def check(posteriors, mean, sigma, evidence):
    """Each run is right to its noise, and their average shows no bias."""
    assert all(posterior.converged for posterior in posteriors)
    means, sigmas = np.stack([moments(posterior) for posterior in posteriors], axis=1)
    assert (means - mean) / sigma == pytest.approx(0, abs=0.12)
    assert sigmas.mean(axis=0) / sigma == pytest.approx(1, abs=0.05)
    for ln_z, error in (posterior.ln_evidence for posterior in posteriors):
        assert error < 0.05
        assert ln_z == pytest.approx(np.log(evidence), abs=4.5 * error)


@pytest.mark.parametrize("toy", TOYS)
def test_toy_posteriors_are_right(toy):
    likelihood, priors, *truth = TOYS[toy]
    check([sample_posterior(likelihood, priors, seed=seed) for seed in SEEDS], *truth)


def test_without_the_probes_a_thin_banana_loses_its_tails(monkeypatch):
    """The control for the banana above."""
    monkeypatch.setattr(run, "find_missed_tails", lambda *_: [])
    widths = [moments(sample_posterior(banana, BANANA, seed=seed))[1][1] for seed in range(8)]
    assert np.mean(widths) < 0.97 * 2**0.5


@pytest.mark.parametrize("toy", ["two peaks", "funnel"])
def test_markov_chains_take_over_and_are_right(monkeypatch, toy):
    monkeypatch.setattr(run, "_MOST_FITTING", 0)
    monkeypatch.setattr(run, "_PATIENCE", -np.inf)
    likelihood, priors, *truth = TOYS[toy]
    posterior = sample_posterior(likelihood, priors, seed=0, effective_samples=4000, walkers=64)
    assert np.ptp(posterior.weights) == 0
    assert posterior.convergence.r_hat.max() < 1.02
    check([posterior], *truth)


def test_the_search_can_be_turned_off():
    assert sample_posterior(two_peaks, CUBE, seed=0, explore=False).points.mean() > 1.9


def test_a_correlated_gaussian_takes_few_calls():
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((8, 8)))[0]
    sigmas = np.geomspace(0.05, 0.5, 8)
    posterior = sample_posterior(
        lambda x: ln_normal((x - 0.5) @ axes, 0, sigmas).sum(axis=1), [Prior(-4, 4, 0)] * 8, seed=0
    )
    check([posterior], 0.5, np.sqrt(axes**2 @ sigmas**2), 8.0**-8)
    assert posterior.calls < 6 * 1500
    assert posterior.convergence.effective_samples.min() >= 1500
    assert posterior.convergence.pareto_k < 0.7


@pytest.mark.parametrize("ridges", [None, {1: {0: 2.0}}, {1: {0: -1.0}}, {0: {1: 0.5}, 1: {0: 2}}])
def test_a_hint_of_a_ridge_never_changes_the_posterior(ridges):
    def likelihood(x):
        return ln_normal(x[:, 0] ** 2 * x[:, 1], 1, 0.05)

    grid = np.stack(np.meshgrid(*[(np.arange(1500) + 0.5) / 500] * 2), axis=-1).reshape(-1, 2)
    weights = np.exp(likelihood(grid))
    mean = np.average(grid, 0, weights)
    sigma = np.sqrt(np.average((grid - mean) ** 2, 0, weights))
    runs = [
        sample_posterior(likelihood, [Prior(0, 3, 1)] * 2, seed=seed, ridges=ridges)
        for seed in SEEDS
    ]
    check(runs, mean, sigma, weights.mean())


@pytest.mark.parametrize("max_calls", [1, 500, 1200])
def test_a_run_that_is_cut_short_is_not_converged(max_calls):
    posterior = sample_posterior(banana, BANANA, seed=0, max_calls=max_calls)
    assert not posterior.converged
    assert posterior.calls < 1.3 * max_calls + 150


def test_a_seed_repeats_a_run_and_a_longer_run_extends_it():
    short, again, other, long = (
        sample_posterior(two_peaks, CUBE, seed=seed, effective_samples=goal).points
        for seed, goal in [(1, 500), (1, 500), (2, 500), (1, 3000)]
    )
    assert (short == again).all()
    assert (short[0] != other[0]).all()
    assert len(long) > 3 * len(short)
    assert (long[: len(short)] == short).all()


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (9, 30), (-30, -9), (0.5, np.inf)])
def test_a_gaussian_prior_is_exact_however_it_is_cut(low, high):
    prior, exact = (
        Prior(2 * low + 1, 2 * high + 1, 2 * low + 1, 1, 2),
        stats.truncnorm(low, high, 1, 2),
    )
    y = np.linspace(-4, 4, 9)[:, None]
    x, ln_jacobian = Coordinates([prior]).inverse(y)
    assert x == pytest.approx(exact.ppf(stats.norm.cdf(y)))
    assert ln_priors([prior], x) == pytest.approx(exact.logpdf(x))
    assert ln_jacobian + exact.logpdf(x[:, 0]) == pytest.approx(stats.norm.logpdf(y[:, 0]))
    assert Coordinates([prior]).forward(x) == pytest.approx(y, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Prior(1, 0, 0.5), "low < high"),
        (lambda: Prior(0, np.inf, 1), "finite limits"),
        (lambda: Prior(0, 1, 0.5, mean=0.5), "positive sigma"),
        (lambda: sample_posterior(banana, []), "at least one prior"),
        (lambda: sample_posterior(lambda x: x, BANANA), "gave the shape"),
        (lambda: sample_posterior(banana, BANANA, walker=8), "did you mean walkers"),
        (lambda: sample_posterior(banana, BANANA, ridges={0: {2: 1}}), "must both number"),
        (lambda: sample_posterior(lambda x: x[:, 0] - np.inf, BANANA), "zero all around"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_sampling_and_reading_chains_import_no_sampler_library():
    script = "import sys, barelens.sampling, barelens.chains.chain; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"cosmosis", "emcee", "sklearn", "arviz_stats", "scipy.stats"} & set(loaded)
