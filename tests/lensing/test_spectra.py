from dataclasses import replace

import numpy as np
import pyccl
import pytest

import peer
from barelens.lensing.grid import Grid
from barelens.lensing.lightcone import Sightline
from barelens.lensing.shear import ShearModel
from barelens.lensing.tracers import Alignment, Galaxies
from barelens.lensing.windows import multipole_matrix
from barelens.survey.load import SurveyOptions, load_survey
from barelens.survey.redshifts import from_samples
from barelens.survey.survey import Points, Statistic, Window
from barelens.universe.convert import as_universe
from helpers import amplitude_model, ccl_cosmology, delta_chi2, simulated

ELL = np.geomspace(10, 1e4, 25)


@pytest.mark.parametrize("name", ["cfhtlens", "simulated"])
def test_each_term_agrees_with_pyccl(name, public_data):
    if name == "cfhtlens":
        survey = load_survey(SurveyOptions(data_file=public_data("cfhtlens_heymans13.fits")))
    else:
        survey = simulated()
    model, cosmology = amplitude_model(survey), ccl_cosmology()
    shear, cone = model.shear, model.fiducial.lightcone()
    kernels = shear.kernels(cone, model.sources)
    weights = [
        shear.lensing_weights(cone, kernels),
        *shear.alignment_weights(cone, kernels, model.sources, Alignment(-1.18)),
    ]
    ours = shear.spectra(np.array(weights), cone.power) @ multipole_matrix(shear.grid, ELL).T

    g = [peer.tracer(cosmology, nz) for nz in survey.sources]
    a = [
        peer.tracer(cosmology, nz, shear=False, alignment=lambda z: -1.18) for nz in survey.sources
    ]
    theirs = np.transpose(
        [
            [
                peer.spectrum(cosmology, g[i], g[j], ELL),
                peer.spectrum(cosmology, g[i], a[j], ELL)
                + peer.spectrum(cosmology, a[i], g[j], ELL),
                peer.spectrum(cosmology, a[i], a[j], ELL),
            ]
            for i, j in zip(shear.first, shear.second, strict=True)
        ],
        (1, 0, 2),
    )
    # The terms of bins that hardly overlap are nearly zero, and are held to the largest pair's.
    scale = np.maximum(np.abs(theirs), 0.05 * np.abs(theirs).max(axis=1, keepdims=True))
    errors = (np.abs(ours - theirs) / scale).max(axis=(1, 2))
    print("largest errors of GG, GI and II:", errors)
    assert (errors < 0.005).all()


@pytest.mark.parametrize("omega_k", [-0.2, 0.2])
def test_curved_models_agree_with_pyccl_and_differ_from_flat(omega_k):
    survey, cosmology = simulated(), ccl_cosmology(omega_k)
    universe = as_universe(cosmology)
    ours, as_if_flat = (
        model.shear.spectra(
            model.shear.weights(cone := model.fiducial.lightcone(), model.sources, Alignment()),
            cone.power,
        )[-1]
        @ multipole_matrix(model.shear.grid, ELL).T
        for model in (amplitude_model(universe=u) for u in (universe, replace(universe, omega_k=0)))
    )
    # Brute force, with pyccl's curved distances: its own Limber integral takes k = ℓ/χ.
    z, nz = np.linspace(0.002, 2.5, 1200), survey.sources[-1]
    chi = cosmology.comoving_radial_distance(1 / (1 + z))
    root = np.emath.sqrt(omega_k) * 0.717 / 2997.92458
    r, density = (np.sinh(root * chi) / root).real, np.interp(z, nz.z, nz.density, left=0, right=0)
    between = (np.sinh(root * (chi - chi[:, None]).clip(0)) / root).real
    kernel = (
        1.5 * 0.255 * (0.717 / 2997.92458) ** 2 * (1 + z) * np.trapezoid(density * between / r, z)
    )
    power = [
        cosmology.nonlin_matter_power((ELL + 0.5) / d, 1 / (1 + x))
        for d, x in zip(r, z, strict=True)
    ]
    spin = (ELL + 2) * (ELL + 1) * ELL * (ELL - 1) / (ELL + 0.5) ** 4
    exact = spin * np.trapezoid(kernel[:, None] ** 2 * power, chi, axis=0)
    assert ours == pytest.approx(exact, rel=0.002, abs=0)
    assert np.abs(as_if_flat / exact - 1).max() > 0.01


def test_des_y1_with_a_sloped_alignment_agrees_with_pyccl(public_data):
    survey = load_survey(SurveyOptions(data_file=public_data("des_y1_3x2pt.sacc.fits")))
    model, alignment = amplitude_model(survey), Alignment(1.3, alpha=2.0, z0=0.62)
    ours = model.shear.predict(model.fiducial.lightcone(), model.sources, alignment)
    theirs = peer.predict(ccl_cosmology(), survey, lambda z: 1.3 * ((1 + z) / 1.62) ** 2)
    print("Δχ²", delta_chi2(survey, ours, theirs))
    assert delta_chi2(survey, ours, theirs) < 0.05


def test_band_powers_agree_with_pyccl():
    edges, ell = np.geomspace(100, 3000, 9), np.arange(2.0, 4000)
    bands = [
        np.exp(-(np.log(ell / centre) ** 2) / 0.05) for centre in np.sqrt(edges[1:] * edges[:-1])
    ]
    windows = tuple(Window(ell, band / band.sum()) for band in bands) * 3
    bins = np.repeat([[0, 0], [0, 5], [5, 5]], 8, axis=0)
    points = Points(
        np.full(24, Statistic.BAND_POWER), bins, np.ones(24), np.full((24, 2), np.nan), windows
    )
    survey = replace(simulated(), points=points)
    theirs = peer.predict(ccl_cosmology(), survey, lambda z: -1.18)
    # Errors of 5% are smaller than any current survey's.
    survey = replace(survey, covariance=np.diag((0.05 * theirs) ** 2))
    ours = amplitude_model(survey).predict(np.ones(112))
    print("Δχ²", delta_chi2(survey, ours, theirs))
    assert delta_chi2(survey, ours, theirs) < 0.05


def test_one_non_zero_cell_lenses_as_a_source_plane():
    z = np.arange(0.005, 3, 0.01)
    nz, grid, cosmology = from_samples(z, np.arange(len(z)) == 80), Grid(), ccl_cosmology()
    shear = ShearModel(simulated().points.select(simulated().points.bins[:, 1] == 0), [nz], grid)
    cone = Sightline.of(as_universe(cosmology), grid).lightcone()
    weights = shear.weights(cone, shear.sources(shear.galaxies.shares()), Alignment())
    ours = multipole_matrix(grid, ELL[8:]) @ shear.spectra(weights, cone.power)[0]
    plane = pyccl.CMBLensingTracer(cosmology, z_source=z[80], n_samples=1000)
    assert ours == pytest.approx(peer.spectrum(cosmology, plane, plane, ELL[8:]), rel=0.004, abs=0)


def test_noisy_rows_average_out_and_a_positive_shift_moves_sources_away():
    z, grid = np.linspace(0, 3, 3000), Grid()
    smooth = np.exp(-((z - 0.8) ** 2) / 0.02)
    noisy = smooth * (1 + 0.9 * (-1) ** np.arange(len(z)))
    galaxies = Galaxies([from_samples(z, smooth), from_samples(z, 7 * noisy)], grid)
    assert galaxies.shares()[1].cumsum() == pytest.approx(galaxies.shares()[0].cumsum(), abs=1e-3)
    means = galaxies.shares(np.array([0.05, -0.02])) @ grid.knots[Grid.SOURCES]
    assert means == pytest.approx([0.85, 0.78], abs=1e-4)
