import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline, RectBivariateSpline

from barelens.cells.compression import adaptive, information_kept, principal_components
from barelens.cells.grid import CellGeometry
from barelens.cells.theory import AmplitudeTheory
from barelens.core.errors import InputError
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import Cosmology
from barelens.universe.universe import LN_K, Z
from helpers import amplitude_model, delta_chi2, noise_of, simulated, spectra


def brute_force_spectra(geometry, amplitudes, ell, pair):
    """Taylor et al., Eq. 3-5 and 8-13, as a plain integral over k at each multipole."""
    universe, z = cached_universe(Cosmology()), np.linspace(1e-4, 10, 8000)
    chi = CubicSpline(Z, universe.distance)
    cell = np.searchsorted(geometry.distance_edges[1:-1], z)
    scale = amplitudes[geometry.distance][cell]
    if geometry.distance_kind == "comoving":
        r_plane, r_source = chi(z), chi(z) * scale
    else:
        r_plane = r_source = chi(z[0]) + cumulative_trapezoid(chi(z, 1) * scale, z, initial=0)
    n = [np.interp(z, simulated().sources[i].z, simulated().sources[i].density, 0, 0) for i in pair]
    ln_power = RectBivariateSpline(Z, LN_K, universe.ln_power)

    r = np.geomspace(3, r_plane[-1], 2500)
    z_lens = np.interp(r, r_plane, z)
    kernel = ((r_source - r[:, None]) / (r_source * r[:, None])).clip(0)
    strength = amplitudes[0] * 1.5 * 0.255 * (0.717 / 2997.92458) ** 2
    shapes = 1.18 * amplitudes[1] * 0.013873 * 0.255 / CubicSpline(Z, universe.growth)(z_lens)
    w = [
        strength * (kernel @ each) * (z[1] - z[0]) * (1 + z_lens)
        + shapes * np.interp(z_lens, z, each / np.gradient(r_plane, z)) / r**2
        for each in n
    ]
    cells = amplitudes[geometry.power].reshape(geometry.z_cells, -1)
    found = []
    for nu in ell + 0.5:
        k = nu / r
        a = cells[
            np.searchsorted(geometry.z_edges[1:-1], z_lens),
            np.searchsorted(geometry.k_edges[1:-1], k),
        ]
        power = a * np.exp(ln_power.ev(z_lens, np.log(k)))
        found.append(-np.trapezoid(nu**3 / k**4 * w[0] * w[1] * power, k))
    return np.array(found) * (ell + 2) * (ell + 1) * ell * (ell - 1) / (ell + 0.5) ** 4


@pytest.mark.parametrize(("resolution", "tolerance"), [(1, 0.015), (4, 0.005)])
@pytest.mark.parametrize("kind", ["comoving", "expansion"])
def test_perturbed_spectra_match_a_brute_force_integral(kind, resolution, tolerance):
    """Neighbouring cells differ by up to a factor of 3, far rougher than any posterior.

    The error is largest at the few multipoles where an edge in k meets one in z inside a slab.
    """
    model = amplitude_model(resolution=resolution, distance_kind=kind)
    geometry, grid = model.cells.geometry, model.cells.grid
    amplitudes = np.random.default_rng(1).uniform(0.5, 1.5, 112)
    amplitudes[geometry.distance] = [2.2, 2.2, 2.2, 0.9, 0.6, 1.3, 0.7, 1, 1, 1]
    cone = model.cells.lightcone(model.fiducial, model.cells.amplitudes(amplitudes))
    assert (np.diff(1 / cone.source_inverse) < 0).any() == (kind == "comoving")

    ours = spectra(model, model.alignments(amplitudes[1])[0], cone)
    wanted = (grid.ell > 10) & (grid.ell < 1e4)
    for index in 0, 4, 20:
        pair = model.two_point.pairs[index]
        exact = brute_force_spectra(geometry, amplitudes, grid.ell[wanted], pair)
        assert ours[index, wanted] == pytest.approx(exact, rel=tolerance, abs=0)


@pytest.mark.parametrize("kind", ["comoving", "expansion"])
def test_doubling_every_grid_leaves_a_perturbed_prediction(kind):
    amplitudes = np.random.default_rng(2).uniform(0.5, 1.5, 112)
    coarse, fine = (
        amplitude_model(resolution=n, distance_kind=kind).predict(amplitudes) for n in (1, 2)
    )
    assert delta_chi2(simulated(), coarse, fine) < 0.01


def test_the_response_is_exact_in_the_power_cells_and_has_the_known_degeneracy():
    model = amplitude_model()
    response, amplitudes = model.response(), np.ones(112)
    amplitudes[2:102] = np.random.default_rng(3).uniform(0, 3, 100)
    assert response[:, 2:102] @ amplitudes[2:102] == pytest.approx(
        model.predict(amplitudes), rel=1e-9
    )
    degenerate = np.concatenate([[1, 1], np.full(100, -2), np.zeros(10)])
    assert np.abs(response @ degenerate).max() < 1e-9 * np.abs(response).max()


@given(st.integers(1, 7), st.integers(1, 7), st.floats(0, 1), st.integers(0, 1000))
def test_any_number_of_groups_tiles_the_grid_with_rectangles(z_cells, k_cells, share, seed):
    geometry = CellGeometry(z_cells=z_cells, k_cells=k_cells, distance_cells=4)
    count = 1 + int(share * (z_cells * k_cells - 1))
    fisher = np.diag(np.random.default_rng(seed).lognormal(0, 3, len(geometry.names)))
    compression = adaptive(geometry, fisher, count, 3)
    assert len(compression.names) == 2 + count + 3
    assert (compression.matrix.sum(axis=1) == 1).all()
    for column in compression.matrix[geometry.power, 2 : 2 + count].T:
        rows, columns = np.nonzero(column.reshape(z_cells, k_cells))
        assert len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1)


def test_groups_hold_equal_information_where_that_is_possible():
    geometry = CellGeometry(z_cells=1, k_cells=7, distance_cells=0)
    information = np.array([1, 1, 0, 1, 1, 2, 4, 3, 1.0])
    groups = adaptive(geometry, np.diag(information), 3, 3).matrix[:, 2:]
    assert information @ groups == pytest.approx([4, 4, 4])
    with pytest.raises(InputError, match="power_groups = 8"):
        adaptive(geometry, np.diag(information), 8, 3)


def test_distances_can_be_split_at_chosen_redshifts():
    geometry = CellGeometry()
    groups = adaptive(geometry, np.eye(112), 4, 1, [0.6, 0.4]).matrix[geometry.distance, 6:]
    assert groups.argmax(axis=1).tolist() == [0, 0, 0, 1, 2, 2, 2, 2, 2, 2]
    for splits in [0.4, 0.41], [5.0]:
        with pytest.raises(InputError, match="its own edge"):
            adaptive(geometry, np.eye(112), 4, 1, splits)


def test_principal_components_are_the_best_measured_and_have_fixed_signs():
    fisher = amplitude_model().fisher(noise_of(simulated()))
    values, components = np.linalg.eigvalsh(fisher)[::-1], principal_components(fisher, 10)
    assert components.matrix.T @ fisher @ components.matrix == pytest.approx(
        np.diag(values[:10]), abs=1e-8
    )
    assert information_kept(components, fisher) == pytest.approx(values[:10].sum() / values.sum())
    assert (components.matrix.max(axis=0) > -components.matrix.min(axis=0)).all()


@pytest.mark.parametrize(("kind", "limit"), [("expansion", 0.05), ("comoving", 1.0)])
def test_a_models_amplitudes_reproduce_its_data(kind, limit):
    other = cached_universe(Cosmology(omega_m=0.35, sigma_8=0.75, h0=0.67, w=-0.8))
    model, exact = (
        amplitude_model(distance_kind=kind),
        amplitude_model(universe=other).predict(np.ones(112)),
    )
    theory = AmplitudeTheory.of(model, noise_of(simulated()))
    through_cells = model.predict(theory.amplitudes(other, -1.18))
    print(kind, delta_chi2(simulated(), through_cells, exact))
    assert delta_chi2(simulated(), through_cells, exact) < limit
    assert delta_chi2(simulated(), model.predict(np.ones(112)), exact) > 10
