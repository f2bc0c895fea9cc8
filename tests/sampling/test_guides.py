"""A guide saves calls where it is right, and does no harm where it is wrong."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy import stats

from barelens.core.errors import InputError
from barelens.framework.launch import run_pipeline
from barelens.sampling import Guide, Prior, run, sample_posterior
from barelens.sampling.coordinates import Coordinates
from barelens.sampling.screen import Screen
from barelens.sampling.surrogate import Surrogate

SEEDS = range(3)
SURVEYS = 3
PRIORS = [Prior(-4, 4, 1), Prior(-3, 3, 0)] * SURVEYS + [Prior(-5, 5, 0, 0, 1)]
LEVERS = np.array([[-0.3], [0.1], [0.5]])


def fields(amplitude, slope):
    return amplitude * np.exp(LEVERS * slope)


def one_survey(amplitude, slope, shared):
    """Like TATT: a square makes two unequal peaks, and the slope a funnel at small amplitudes."""
    low, middle, high = fields(amplitude, slope)
    return np.array([(middle**2 - 1 + 0.2 * shared) / 0.35, (low + high - 0.3) / 0.8])


def residuals(x):
    return np.vstack([one_survey(*x.T[2 * i : 2 * i + 2], x.T[-1]) for i in range(SURVEYS)]).T


def likelihood(x):
    return -(residuals(x) ** 2).sum(axis=1) / 2


GUIDE = Guide(
    lambda x: np.column_stack([residuals(x), likelihood(x)]),
    2 * SURVEYS,
    lambda x: np.vstack([*(fields(*x[2 * i : 2 * i + 2]) for i in range(SURVEYS)), x[-1]]),
    [(i, i) for i in range(3 * SURVEYS)],
    [[0, 1], [2, 3], [4, 5], [6]],
    trusted=True,
)


def blind(log_likelihood, size):
    """Return a guide that wrongly takes ln L for a quadratic."""
    pairs = list(combinations_with_replacement(range(size), 2))

    def study(x):
        return np.column_stack([np.zeros(len(x)), log_likelihood(x)])

    return Guide(study, 1, lambda x: x, pairs, [range(size)])


@pytest.fixture(scope="module")
def truth():
    """The means, widths and ln Z. Given the shared parameter, each survey is a sum over a grid."""
    middles = (np.arange(300) + 0.5) / 150 - 1
    grid = np.array([each.ravel() for each in np.meshgrid(4 * middles, 3 * middles)])
    shared = np.linspace(-5, 5, 41)
    likes = np.array([np.exp(-(one_survey(*grid, s) ** 2).sum(axis=0) / 2) for s in shared])
    masses = stats.norm.pdf(shared) * 0.25 * likes.mean(axis=1) ** SURVEYS
    weights = masses @ (likes / likes.sum(axis=1, keepdims=True))
    first, second = (
        np.array([*grid**n @ weights] * SURVEYS + [shared**n @ masses]) / masses.sum()
        for n in (1, 2)
    )
    return first, np.sqrt(second - first**2), np.log(masses.sum())


@pytest.fixture
def no_fallback(monkeypatch):
    monkeypatch.delattr(run.Run, "_first_proposal")


def is_right(posterior, mean, sigma, ln_evidence):
    found = posterior.weights @ posterior.points
    width = np.sqrt(posterior.weights @ (posterior.points - found) ** 2)
    ln_z, error = posterior.ln_evidence
    return (
        (np.abs(found - mean) < 0.1 * sigma).all()
        and (np.abs(width / sigma - 1) < 0.08).all()
        and abs(ln_z - ln_evidence) < 4 * error < 0.2
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_eight_peaks_are_weighed_in_few_calls(truth, no_fallback, seed):
    posterior = sample_posterior(likelihood, PRIORS, seed=seed, guide=GUIDE)
    assert posterior.converged
    assert is_right(posterior, *truth)
    assert posterior.calls < 3000


def test_the_weights_correct_a_surrogate_that_is_off(truth, no_fallback, monkeypatch):
    exact = Surrogate.__call__
    monkeypatch.setattr(Surrogate, "__call__", lambda self, x: exact(self, x) + 0.6 * x[:, -1] + 3)
    posterior = sample_posterior(likelihood, PRIORS, seed=0, guide=GUIDE)
    assert posterior.converged
    assert is_right(posterior, *truth)
    # The control: the draws alone follow the surrogate.
    assert posterior.points[:, -1].mean() - truth[0][-1] > 0.3 * truth[1][-1]


def test_the_chance_of_passing_the_screen_belongs_in_the_weights(truth, no_fallback, monkeypatch):
    """The control for `is_right`."""
    monkeypatch.setattr(Screen, "ln_density", lambda self, points: self._weigh(points)[0])
    assert not is_right(sample_posterior(likelihood, PRIORS, seed=0, guide=GUIDE), *truth)


def test_a_poor_screen_is_fitted_again_and_then_given_up(truth, monkeypatch):
    screens, fit = [], Screen.__init__
    monkeypatch.setattr(Screen, "__init__", lambda *given: screens.append(fit(*given)))
    monkeypatch.setattr(run, "_POOR_SCREEN", 2)
    posterior = sample_posterior(likelihood, PRIORS, seed=0, guide=GUIDE, effective_samples=4000)
    assert len(screens) == 3
    assert posterior.converged
    assert is_right(posterior, *truth)


def two_peaks(x):
    near, far = (stats.norm.logpdf(x, *each).sum(axis=1) for each in ((2, 0.2), (-2, 0.3)))
    return np.logaddexp(np.log(0.86) + near, np.log(0.14) + far)


@pytest.mark.parametrize("trusted", [False, True])
def test_climbers_find_the_peak_that_a_wrong_guide_loses(trusted):
    """The control is the same guide, wrongly trusted."""
    guide = replace(blind(two_peaks, 5), trusted=trusted)
    runs = [sample_posterior(two_peaks, [Prior(-4, 4, 2)] * 5, seed=s, guide=guide) for s in SEEDS]
    assert all(each.converged for each in runs)
    assert all(is_right(each, 1.44, 1.405, -5 * np.log(8)) for each in runs) != trusted


def test_a_guide_that_fails_its_tests_is_given_up_even_if_trusted():
    def banana(x):
        return stats.norm.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1], x[:, 0] ** 2, 0.05)

    guide = replace(blind(banana, 2), trusted=True)
    posterior = sample_posterior(banana, [Prior(-6, 6, 0), Prior(-2, 40, 1)], seed=1, guide=guide)
    assert posterior.converged
    assert is_right(posterior, np.array([0, 1]), np.array([1, 2**0.5]), -np.log(12 * 42))


def test_points_that_are_no_valid_model_get_no_weight(no_fallback):
    def half(x):
        return np.where(x[:, 0] > 0, stats.norm.logpdf(x[:, 0]), np.nan)

    posterior = sample_posterior(half, [Prior(-8, 8, 1)], seed=0, guide=blind(half, 1))
    assert posterior.converged
    assert is_right(posterior, stats.halfnorm.mean(), stats.halfnorm.std(), -np.log(32))


def test_a_seed_repeats_a_guided_run_and_a_longer_run_extends_it():
    short, long = (
        sample_posterior(likelihood, PRIORS, seed=1, guide=GUIDE, effective_samples=goal).points
        for goal in (500, 2000)
    )
    assert len(long) > 2 * len(short)
    assert (long[: len(short)] == short).all()


@pytest.mark.parametrize("max_calls", [1, 400])
def test_a_guided_run_that_is_cut_short_is_not_converged(max_calls):
    posterior = sample_posterior(likelihood, PRIORS, seed=0, guide=GUIDE, max_calls=max_calls)
    assert not posterior.converged
    assert posterior.calls < max_calls + 400


@pytest.mark.parametrize("option", ["surrogate", "explore"])
def test_a_guide_can_be_turned_off(option):
    off = {"seed": 0, "max_calls": 500, option: False}
    guided, plain = (sample_posterior(likelihood, PRIORS, guide=g, **off) for g in (GUIDE, None))
    assert np.array_equal(guided.points, plain.points)


def test_groups_that_leave_out_a_parameter_are_refused():
    with pytest.raises(InputError, match="each parameter once"):
        sample_posterior(likelihood, PRIORS, guide=replace(GUIDE, groups=[[0, 1]]))


def test_steps_along_a_ridge_keep_their_jacobian():
    priors = [Prior(0, 3, 1), Prior(0, 3, 1), Prior(-3, 3, 1), Prior(0.1, 3, 1)]
    space, x = Coordinates(priors, {1: {0: 2.0, 3: 0.5}, 2: {0: -1.0}}), np.full((1, 4), 0.7)
    for group in [0], [1, 2], [0, 1, 2, 3]:
        step = np.array([[0.3, -0.2, 0.5, -0.4]])[:, group]
        moved, ln_jacobian = space.step(x, group, step)
        assert space.step(moved, group, -step)[0] == pytest.approx(x)
        slopes = (space.step(x + 1e-7 * np.eye(4), group, step.repeat(4, 0))[0] - moved) / 1e-7
        assert ln_jacobian == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-5)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_adaptive_grid_keeps_the_far_end_of_its_ridge(work, no_fallback, seed):
    """Without a surrogate, in 100,000 calls, 7% of the posterior has A_G above 1.8."""
    chain = run_pipeline("taylor", "chain.txt", {"runtime.seed": seed})
    assert chain.convergence.converged
    far = chain.values("amplitudes", "a_g") > 1.8
    assert np.average(far, weights=chain.weights) == pytest.approx(0.07, abs=0.025)
