"""The default reconstruction on truths that its prior would not draw."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from barelens import Analysis, Reconstruction
from barelens.model.parameters import AMPLITUDES
from barelens.results.compare import compare_model
from barelens.results.mock_fit import fit
from barelens.sampling.posterior import resample
from barelens.simulation.mock import add_noise
from barelens.simulation.truth import Truth, template
from barelens.survey.load import SurveyOptions
from barelens.universe import planck
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import Fiducial
from barelens.universe.universe import LN_K, LN_K_STEP

pytestmark = pytest.mark.validation

TRUTHS = {
    "fiducial": Truth(),
    "taylor": Truth(Fiducial(base="taylor")),
    "w": Truth(Fiducial(w=-0.8, alignment=0.5)),
    "step": Truth(power_step=(0.75, 0.75)),
    "feedback": Truth(Fiducial(nonlinear="mead2020_feedback", logt_agn=8.3)),
}


@pytest.fixture(autouse=True)
def _needs_data(public_data):
    public_data("kids1000_xipm.fits")


@cache
def survey(name):
    return template(SurveyOptions(name=(name,)))


def universe_of(truth):
    universe = cached_universe(truth.fiducial.cosmology)
    factor, k = truth.power_step or (1, 1)
    above = ((LN_K - np.log(k)) / LN_K_STEP + 0.5).clip(0, 1)
    return replace(universe, ln_power=universe.ln_power + np.log1p((factor - 1) * above))


def result_of(analysis):
    found = fit(analysis, 1000, 400)
    assert found.converged
    return found.reconstruction()


def pulls_of(name, truth):
    result = result_of(Analysis(name).with_values(truth.observe(survey(name)).values))
    bands = result.bands
    pulls = (bands.mean - result.predicted_bands(universe_of(truth))) / bands.sigma
    print(
        "RESULT",
        name,
        "errors",
        bands.sigma.round(3),
        "pulls",
        pulls.round(2),
        "measured",
        result.measured.sum(),
    )
    return np.abs(pulls)


@pytest.mark.parametrize("truth", TRUTHS)
@pytest.mark.parametrize(("name", "limit"), [("kids1000", 0.3), ("stage4", 0.5)])
def test_a_noiseless_mock_returns_its_window_times_the_truth(name, limit, truth):
    assert pulls_of(name, TRUTHS[truth]).max() < limit


def test_torquing_is_not_passed_on_to_decades_bands():
    truth = Truth(Fiducial(alignment=0.5), alignment={"a2": -2.4, "alpha2": 2.0, "bias_ta": 1.0})
    assert pulls_of("decade_ngc", truth).max() < 0.3


@pytest.mark.parametrize("truth", ["step", "feedback"])
def test_bands_and_measured_cells_cover(truth):
    """Each mock has its own Δz. Its posterior comes from weighting the same broad draws."""
    analysis, kids, rng = Analysis("kids1000"), survey("kids1000"), np.random.default_rng(0)
    free = {key: p for key, p in analysis.parameters.all.items() if not p.is_fixed}
    draws = {
        key: rng.normal(*p.moments, 300) if p.prior else rng.uniform(p.low, p.high, 300)
        for key, p in free.items()
    }
    draws[AMPLITUDES, "a_ia"] = rng.uniform(-0.6, 2.6, 300)
    samples = [
        analysis.parameters.values(dict(zip(draws, row, strict=True)))
        for row in zip(*draws.values(), strict=True)
    ]

    bands, cells, measured, true = [], [], [], None
    for seed in range(200):
        shift = replace(
            kids.shift, mean=rng.multivariate_normal(kids.shift.mean, kids.shift.covariance)
        )
        mock = analysis.with_values(
            add_noise(TRUTHS[truth].observe(replace(kids, shift=shift)), seed).values
        )
        ln_weights = np.array([mock.evaluate(values).log_likelihood for values in samples])
        weights = np.exp(ln_weights - ln_weights.max())
        result = Reconstruction.of_samples(
            mock, [samples[i] for i in resample(weights / weights.sum(), 40)]
        )
        true = result.averaged(universe_of(TRUTHS[truth]))[0] if true is None else true
        bands.append(
            np.abs(result.bands.mean - result.bands.windows @ true.ravel()) < result.bands.sigma
        )
        cells.append(np.abs((result.power_cells < true).mean(axis=0) - 0.5) < 0.3413)
        measured.append(result.measured)
    marked, coverage = np.mean(measured, axis=0) > 0.5, np.mean(cells, axis=0)
    print(
        "RESULT bands",
        np.mean(bands, axis=0),
        "measured cells",
        marked.sum(),
        "cover",
        coverage[marked].min(),
        coverage[marked].max(),
    )
    assert (np.abs(np.mean(bands, axis=0) - 0.685) < 0.065).all()
    assert coverage[marked].min() > 0.5


def test_the_bands_of_kids_rest_on_no_prior_and_no_fiducial():
    def over_planck(**settings):
        result = result_of(Analysis("kids1000", **settings))
        model = result.predicted_bands(cached_universe(planck.PLANCK_PRIMARY))
        return result.bands.mean / model, result.bands.sigma / model

    mean, sigma = over_planck()
    fixed = over_planck(cells={"distance_cells": 0})[1]
    tight, loose = (
        over_planck(
            cells=dict(
                zip(("strength", "k_length", "z_length", "distance_sigma"), prior, strict=True)
            )
        )[0]
        for prior in ((0.1, 4, 2, 0.1), (0.5, 1, 0.5, 0.3))
    )
    by_prior, by_fiducial = (
        (tight - loose) / sigma,
        (over_planck(fiducial={"base": "taylor"})[0] - mean) / sigma,
    )
    print(
        "RESULT errors over fixed",
        (sigma / fixed).round(2),
        "priors",
        by_prior.round(2),
        "fiducials",
        by_fiducial.round(2),
    )
    assert (sigma < 1.25 * fixed).all()
    assert np.abs(by_prior).max() < 0.3
    assert np.abs(by_fiducial).max() < 0.5


@pytest.mark.parametrize("name", ["kids1000", "stage4"])
def test_the_test_of_planck_is_calibrated(name):
    """CAMB runs 40 draws from Planck's posterior, and each gets several draws of the noise."""
    analysis, rng, model = Analysis(name), np.random.default_rng(0), planck.PLANCK_PRIMARY
    centre = cached_universe(model)
    steps = [(centre, cached_universe(step)) for step in planck.one_sigma_steps(model)]
    mean, root = (
        [getattr(model, n) for n in planck.PARAMETERS],
        np.linalg.cholesky(survey(name).covariance),
    )
    sigmas = []
    for draw in rng.multivariate_normal(mean, planck.COVARIANCE, 40):
        universe = cached_universe(model.changed(dict(zip(planck.PARAMETERS, draw, strict=True))))
        alignments = analysis.alignments(analysis.parameters.values(), rng.uniform(-1, 1.5))
        truth = analysis.data.marginal_model.predict(universe, alignments)
        for _ in range(10 if name == "kids1000" else 3):
            noise = (
                root @ rng.standard_normal(len(root))
                + rng.standard_normal(len(truth.changes)) @ truth.changes
            )
            # Only the data change, and setting a large survey up again would take far longer.
            analysis.data.noise.data = truth.theory + noise
            sigmas.append(compare_model(analysis, centre, steps).sigma)
    print("RESULT", name, "above 2σ:", np.mean(np.array(sigmas) > 2), "of", len(sigmas))
    assert 0.02 <= np.mean(np.array(sigmas) > 2) <= 0.08
