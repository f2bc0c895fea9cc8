from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from barelens.framework.launch import load_pipeline
from barelens.survey.redshifts import from_samples
from helpers import (
    amplitude_model,
    analysis_of,
    barelens,
    delta_chi2,
    evaluate,
    ln_like,
    nine,
    simulated,
    theory,
)

PRIORS = {"survey.shift_sigma": 0.02, "survey.calibration_sigma": 0.03}


def test_shifts_and_calibrations_have_the_standard_librarys_signs(work):
    values = {"wl_photoz_errors.bias_6": 0.1, "shear_calibration_parameters.m1": 0.2}
    ours, survey = theory(nine(values=values)), simulated()
    last = survey.sources[-1]
    moved = replace(
        survey, sources=(*survey.sources[:-1], from_samples(last.z + 0.1, last.density))
    )
    factor = np.where(survey.points.bins == 0, 1.2, 1).prod(axis=1)
    assert delta_chi2(survey, ours, factor * amplitude_model(moved).predict(np.ones(112))) < 1e-5


def test_the_analytic_covariance_is_the_scatter_of_sampled_nuisances(work):
    barelens("simulate -o m.fits --no-noise --cosmology base=taylor --amplitudes a_g=1.3 a_ia=-1")
    options = {**PRIORS, "survey.data_file": "m.fits"}
    sampled = nine({**options, "survey.nuisances": "sampled"})
    analytic = nine({**options, "survey.nuisances": "covariance"})
    assert (len(sampled.varied_params), len(analytic.varied_params)) == (21, 9)
    step, rng = analytic.barelens.analysis.data, np.random.default_rng(0)
    nuisances = [p for p in sampled.varied_params if p.section != "amplitudes"]
    draws = [
        theory(
            sampled, a_g=1.3, a_ia=-1.0, **{p.name: rng.normal(0, p.prior.sigma) for p in nuisances}
        )
        for _ in range(1500)
    ]
    added = np.diag(step.noise.covariance - step.vector.covariance)
    assert np.std(draws, axis=0) == pytest.approx(np.sqrt(added), rel=0.08, abs=0)


def test_the_analytic_likelihood_is_the_integral_over_sampled_nuisances(work):
    """Vectors that are fixed at the fiducial are the control, and must miss it."""
    options = {"survey.shift_sigma": "0 0 0 0 0.01 0", "survey.calibration_sigma": "0 0 0 0 0 0.03"}
    sampled = nine({**options, "survey.nuisances": "sampled"})
    analytic = nine(options)
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)

    for point in {}, {"a_ia": 3.0}:
        grid = [
            [ln_like(sampled, **point, bias_5=0.01 * x, m6=0.03 * y) for x in nodes] for y in nodes
        ]
        exact = logsumexp(grid, b=np.outer(weights, weights) / weights.sum() ** 2)
        fixed = ln_like(nine({**options, "survey.nuisances": "covariance"}), **point)
        assert ln_like(analytic, **point) == pytest.approx(exact, abs=0.03)
        assert abs(fixed - exact) > 0.1


def test_a_parameter_in_the_values_file_is_not_also_marginalised(work):
    options = {"survey.shift_sigma": "0.02 0 0 0 0 0"}
    pipeline = nine(options, {"wl_photoz_errors.bias_1": "-0.1 0 0.1"})
    step = pipeline.barelens.analysis.data
    assert not step.shift.unsampled.covariance.any()
    assert step.shift.prior.covariance[0, 0] == pytest.approx(0.1**2 / 3)


def test_correlated_shifts_are_sampled_under_their_joint_prior(work):
    covariance = 1e-4 * (0.5 + 0.5 * np.eye(6))
    np.savetxt(Path("dz.txt"), covariance)
    options = {"survey.shift_covariance": "dz.txt", "survey.nuisances": "sampled"}
    block = evaluate(nine(options), bias_1=0.01, bias_2=-0.02)
    shift = np.array([0.01, -0.02, 0, 0, 0, 0])
    # Each parameter's own prior is flat within ±5σ, and the product must be normalised.
    expected = multivariate_normal.logpdf(shift, cov=covariance) + 6 * np.log(0.1)
    assert block["likelihoods", "shift_prior_like"] == pytest.approx(expected)


def test_the_alignment_slope_is_sampled_or_marginalised(work):
    sampled, analytic = (nine({"survey.alignment_slope": way}) for way in ("sampled", "analytic"))
    assert (len(sampled.varied_params), len(analytic.varied_params)) == (10, 9)
    step = analytic.barelens.analysis.data
    added = np.linalg.eigh(step.noise.covariance - step.vector.covariance)[1][:, -1]
    change = theory(sampled, alpha=0.1) - theory(sampled, alpha=-0.1)
    assert abs(added @ change) / np.linalg.norm(change) > 0.98


def test_the_full_grid_integrates_over_a_calibration_as_sampling_it_would(work):
    """The data pull m by 3σ. Vectors that are fixed once are the control, and come out low."""
    barelens(
        "simulate -o m.fits --no-noise --area 3000 --survey calibration_mean=0,0,0,-0.1,0,0.15"
    )
    options = {
        "survey.data_file": "m.fits",
        "cells.k_only": 1,
        "cells.strength": 0.1,
        "cells.level": 5,
    }
    options |= {
        "survey.calibration_mean": 0,
        "survey.calibration_sigma": "0.05 0.05 0.05 0.05 0.05 0.05",
    }
    means = {}
    for way in "analytic", "covariance":
        analysis = analysis_of(load_pipeline("reconstruct", options | {"survey.nuisances": way}))
        fit = analysis.evaluate(analysis.parameters.values()).linear.fit_bands(np.ones((1, 1)))
        means[way], sigma = fit.mean[0], np.sqrt(fit.covariance[0, 0])

    # The exact posterior of the level A, for the same first-order model A (t + N u).
    plain = analysis_of(load_pipeline("reconstruct", options))
    unit = plain.evaluate(plain.parameters.values()).prediction
    levels = np.linspace(0.8, 1.3, 251)
    misfit = [
        sum(plain.data.noise.marginal_chi2(a * unit.theory, a * unit.changes)) for a in levels
    ]
    exact = np.average(levels, weights=np.exp((np.min(misfit) - misfit) / 2))
    assert means["analytic"] == pytest.approx(exact, abs=0.03 * sigma)
    assert means["covariance"] < exact - 0.1 * sigma
