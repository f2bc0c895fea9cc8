"""The bands, the ruler and the map."""

from dataclasses import replace

import numpy as np
import pytest

from barelens import Analysis, Cosmology, InputError, Reconstruction
from barelens.cells.distances import DistancePrior
from barelens.cells.prior import matern
from barelens.core.arrays import midpoints
from barelens.model.parameters import AMPLITUDES
from barelens.results.mock_fit import fit
from barelens.simulation.truth import Truth
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import Fiducial
from helpers import simulated

PRECISE = {"name": "simulated", "shift_sigma": 0.01, "calibration_sigma": 0.01}


def at_start(analysis, **amplitudes):
    values = analysis.parameters.values({(AMPLITUDES, name): x for name, x in amplitudes.items()})
    return Reconstruction.of_samples(analysis, [values] * 2)


def test_a_band_is_its_window_times_any_truth():
    analysis, truth = Analysis(), np.random.default_rng(0).uniform(0, 3, 100)
    mock = analysis.with_values(analysis.amplitude_model.predict(np.r_[1, 1, truth, np.ones(10)]))
    bands = at_start(mock).bands
    assert bands.mean == pytest.approx(bands.windows @ truth, abs=1e-4)
    assert bands.windows @ bands.layout.members == pytest.approx(np.eye(len(bands.mean)), abs=1e-5)


def test_the_bands_covariance_is_their_scatter():
    analysis, rng = Analysis(), np.random.default_rng(0)
    linear, members = (
        analysis.evaluate(analysis.parameters.values()).linear,
        analysis.band_layout.members,
    )
    noise = np.linalg.cholesky(simulated().covariance) @ rng.standard_normal((210, 20_000))
    fitted = linear.fit_bands(members)
    scatter = np.cov(fitted.gain @ analysis.marginal.noise.whiten(noise))
    assert scatter == pytest.approx(fitted.covariance, abs=0.03 * fitted.covariance.max())


def test_the_edges_follow_from_the_covariance_alone_unless_they_are_set():
    analysis = Analysis(PRECISE)
    cuts = analysis.band_layout.k_cuts
    assert analysis.with_values(-3 * analysis.data.vector.values).band_layout.k_cuts == cuts
    assert (
        Analysis(
            PRECISE, {"distance_cells": 0, "strength": 1}, {"base": "taylor"}
        ).band_layout.k_cuts
        == cuts
    )
    noisy = replace(analysis.data.vector, covariance=9 * analysis.data.vector.covariance)
    assert len(Analysis(noisy).band_layout.k_cuts) < len(cuts)

    chosen = Analysis(cells={"band_k_edges": [0.3], "band_z_edges": "0.4"}).band_layout
    assert chosen.limits[0] == pytest.approx([0, 0.39, 0.01, 0.316], abs=0.001)
    assert len(chosen.names) == 4
    with pytest.raises(InputError, match="band_k_edges: each must be nearest to its own edge"):
        Analysis(cells={"band_k_edges": "0.3 0.31"}).band_layout  # noqa: B018


def test_the_smooth_distances_keep_the_ruler_and_have_the_fields_covariance():
    analysis = Analysis(cells={"distance_modes": 12})
    result = at_start(analysis, distance_mode_1=2.0, distance_mode_3=-2.0)
    assert result.distance(0.8) == pytest.approx(1, abs=1e-4)
    z, r = np.linspace(0.2, 1.8, 801), result.comoving_distance(np.linspace(0.2, 1.8, 801))[0]
    fiducial = at_start(analysis).comoving_distance(z)[0]
    assert np.gradient(fiducial) / np.gradient(r) == pytest.approx(
        result.expansion(z)[0], rel=0.004
    )

    prior = DistancePrior(analysis.cell_options, analysis.amplitude_model.cells, result.fiducial)
    modes, x = (
        np.log(prior.stretch(1e-3 * np.eye(12))) / 1e-3,
        np.log1p(midpoints(analysis.grid.knots)),
    )
    i, j = np.searchsorted(x, np.log1p([0.1, 1.5]))
    expected = 2 * 0.2**2 * (1 - matern(np.array(x[i] - x[j]), 1.0))
    assert np.sum((modes[:, i] - modes[:, j]) ** 2) == pytest.approx(expected, rel=0.01)


def test_the_priors_volume_does_not_pull_on_the_distances():
    """The pull, in σ, on a precise and noiseless mock. The plain integral is the control."""
    vector, pulls = Analysis().data.vector, []
    cells = {"k_cells": 10, "strength": 0.2, "k_length": 2, "z_length": 1.5, "distance_modes": 1}
    for cancel in True, False:
        precise = Analysis(
            replace(vector, covariance=vector.covariance / 1000), cells | {"cancel_volume": cancel}
        )
        mock = precise.with_values(precise.predict(precise.fiducial_universe))
        below, centre, above = (
            mock.evaluate(
                mock.parameters.values({(AMPLITUDES, "distance_mode_1"): x})
            ).log_likelihood
            - x**2 / 2
            for x in (-0.2, 0, 0.2)
        )
        pulls.append(abs(above - below) / 2 / np.sqrt(2 * centre - above - below))
    assert pulls[0] < 0.03
    assert pulls[1] > 0.1


def test_a_model_is_drawn_where_its_noiseless_mock_comes_out():
    """Its distances are 6% shorter than the fiducial's, and without the ruler it would miss."""
    truth = Truth(Fiducial(h0=0.75, omega_m=0.28, sigma_8=0.85, alignment=0.5))
    analysis = Analysis(PRECISE).with_values(truth.observe(simulated()).values)
    result, model = (
        fit(analysis, 400, 200).reconstruction(),
        cached_universe(truth.fiducial.cosmology),
    )
    bands = result.bands
    assert (np.abs(bands.mean - result.predicted_bands(model)) < 0.3 * bands.sigma).all()
    no_ruler = replace(result, geometry=result.geometry.model_copy(update={"ruler": "none"}))
    assert (np.abs(bands.mean - no_ruler.predicted_bands(model)) > 0.6 * bands.sigma).any()

    assert result.power([[0.1], [1.0]], [0.2, 0.4, 0.9]).shape == (2000, 2, 3)
    assert result.power(0.2, 0.3) == pytest.approx(result.power_cells[:, 2, 4])
    assert result.expansion(0.5).shape == result.distance(0.5).shape == (2000,)
    # Two or three numbers are measured, so few cells can be.
    assert result.measured.sum() < 8 * np.trace(result.window)
    assert not result.measured[5:].any()


def test_a_cosmology_takes_the_fiducials_nonlinear_model_unless_it_has_its_own():
    result = at_start(Analysis())
    planck = {
        "omega_m": 0.3166,
        "sigma_8": 0.8118,
        "h0": 0.6726,
        "omega_b": 0.0494,
        "n_s": 0.9649,
        "mnu": 0.06,
    }
    assert result.predicted_bands(Cosmology(**planck)) == pytest.approx(1, abs=1e-5)
    assert (
        np.abs(result.predicted_bands(Cosmology(**planck, nonlinear="takahashi")) - 1).max() > 0.02
    )
