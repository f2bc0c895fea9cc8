import emcee
import numpy as np
import pytest
from scipy.stats import multivariate_normal

from barelens.cells.departures import Departure, departures
from barelens.cells.marginal import Conditional, MarginalLikelihood, informative_modes
from barelens.cells.options import CellOptions
from barelens.cells.prior import PowerPrior, Smoothness
from barelens.core.arrays import midpoints
from barelens.core.gaussian import Gaussian
from helpers import amplitude_model, noise_of, simulated

SMOOTHNESS = Smoothness(0.3, 2.0, 1.0)


def likelihood(model, noise, level):
    modes, prior = (
        informative_modes(model, noise, tatt=False),
        PowerPrior(model.cells.geometry, level),
    )
    return MarginalLikelihood(model, modes, prior)


def linear_at(model, marginal, a_ia, distance):
    ones = np.ones(model.cells.geometry.k_cells * model.cells.geometry.z_cells)
    cone = model.cells.lightcone(
        model.fiducial, model.cells.amplitudes(np.r_[1, 1, ones, distance])
    )
    spectra = model.two_point.spectra(model.universe, cone, model.alignments(a_ia))
    return marginal.linearise(cone, spectra.weights, None, model.two_point.observe(spectra))


def prior_covariance(geometry, level):
    def matern(x, length):
        gap = np.sqrt(3) * np.abs(np.subtract.outer(*[midpoints(x)] * 2)) / length
        return (1 + gap) * np.exp(-gap)

    along_z, along_k = matern(geometry.z_edges, 1.0), matern(np.log(geometry.k_edges), 2.0)
    z, ln_k = np.meshgrid(
        np.log((1 + midpoints(geometry.z_edges)) / 1.5) * (geometry.z_cells > 1),
        midpoints(np.log(geometry.k_edges / 0.3)),
        indexing="ij",
    )
    trends = 1 + 0.6**2 * np.outer(z, z) + 0.06**2 * np.outer(ln_k, ln_k)
    return 0.3**2 * np.kron(along_z, along_k) + level**2 * trends


@pytest.mark.parametrize("cells", [2, 10])
def test_the_marginal_is_the_gaussian_of_the_uncompressed_data(cells):
    model, survey = amplitude_model(z_cells=cells, k_cells=cells, distance_cells=2), simulated()
    geometry = model.cells.geometry
    marginal = likelihood(model, noise_of(survey), 0.5)
    scale = np.sqrt(np.diag(survey.covariance))
    for a_ia, distance in (1.0, [1, 1]), (-0.5, [1.2, 0.9]):
        columns = np.transpose(
            [model.predict(np.r_[1, a_ia, unit, distance]) for unit in np.eye(cells**2)]
        )
        total = survey.covariance + columns @ prior_covariance(geometry, 0.5) @ columns.T
        exact = multivariate_normal(columns.sum(axis=1) / scale, total / np.outer(scale, scale))
        constant = multivariate_normal(cov=survey.covariance / np.outer(scale, scale)).logpdf(
            0 * scale
        )
        ours = marginal.log_likelihood(linear_at(model, marginal, a_ia, distance), SMOOTHNESS)
        assert ours == pytest.approx(exact.logpdf(survey.values / scale) - constant, abs=0.05)


def test_the_analytic_route_matches_sampling_every_amplitude():
    model, survey = amplitude_model(z_cells=1, k_cells=3, distance_cells=1), simulated()
    noise = Gaussian(survey.values, survey.covariance)
    marginal = likelihood(model, noise, 0.2)
    precision = np.linalg.inv(prior_covariance(model.cells.geometry, 0.2))

    def ln_posterior(x):
        prior = (x[1:4] - 1) @ precision @ (x[1:4] - 1) + (x[4] - 1) ** 2 / 0.05**2
        return -(noise.chi2(model.predict(np.r_[1, x])) + prior) / 2

    sampler = emcee.EnsembleSampler(16, 5, ln_posterior, moves=emcee.moves.DEMove())
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(1 + 0.05 * np.random.default_rng(0).standard_normal((16, 5)), 1300)
    sampled = sampler.get_chain(discard=200, flat=True)

    ln_weights, means, variances = [], [], []
    for a_ia in np.linspace(-3, 4, 22):
        for distance in np.linspace(0.8, 1.2, 13):
            response = linear_at(model, marginal, a_ia, [distance])
            conditional = Conditional(response, marginal.prior, SMOOTHNESS)
            ln_weights.append(
                marginal.log_likelihood(response, SMOOTHNESS) - (distance - 1) ** 2 / 0.005
            )
            means.append([a_ia, *conditional.mean, distance])
            variances.append([0, *conditional.variance, 0])
    weights = np.exp(ln_weights - np.max(ln_weights))
    mean = np.average(means, axis=0, weights=weights)
    sigma = np.sqrt(np.average((means - mean) ** 2 + variances, axis=0, weights=weights))
    assert (np.abs(sampled.mean(axis=0) - mean) < 0.12 * sigma).all()
    assert sampled.std(axis=0) == pytest.approx(sigma, rel=0.1)


def test_the_window_is_the_response_of_the_estimate_to_the_truth():
    model, truth = amplitude_model(distance_cells=0), np.random.default_rng(0).uniform(0, 2, 100)
    noise = Gaussian(model.predict(np.r_[1, 1, truth]), simulated().covariance)
    marginal = likelihood(model, noise, 0.5)
    linear = linear_at(model, marginal, 1.0, [])
    conditional = Conditional(linear, marginal.prior, SMOOTHNESS)
    # The response is held in single precision.
    assert conditional.mean - 1 == pytest.approx(
        conditional.gain @ linear.response @ (truth - 1), abs=1e-6
    )
    draws = conditional.draw(np.random.default_rng(0), 20_000)
    assert draws.var(axis=0) == pytest.approx(conditional.variance, rel=0.05)


def test_looking_in_many_places_costs_significance():
    # 4σ is p = 6.3e-5; a hundred times that is 2.73σ.
    assert Departure("", -0.4, 0.1, places=100).sigma == pytest.approx(2.73, abs=0.01)
    assert Departure("", 0.4, 0.1, places=1).sigma == pytest.approx(4)


def test_a_step_shows_where_a_common_level_hides_every_cell():
    geometry, rng = CellOptions(k_cells=3, z_cells=2, distance_cells=1), np.random.default_rng(0)
    draws = rng.normal(0, 0.04, (4000, 7)) + rng.normal(0, 0.3, (4000, 1))
    assert departures(geometry, draws, np.ones(7, dtype=bool)).sigma < 1
    draws[:, [2, 5]] -= 0.2
    found = departures(geometry, draws, np.ones(7, dtype=bool))
    step = found.regions[0]
    assert step.place == "step in P at k = 1, all z"
    assert (step.value, step.error) == pytest.approx((-0.2, 0.04), rel=0.03)
    assert found.verdict == "Departures of 3σ or more: 1 by region, 0 by cell."
