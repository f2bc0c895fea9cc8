import numpy as np
import pytest
from scipy.special import eval_legendre, gamma

from barelens.core.arrays import ARCMIN
from barelens.lensing.grid import Grid
from barelens.lensing.windows import SCALAR, TANGENTIAL, XI_MINUS, XI_PLUS, angle_matrix

GRID = Grid()
NU = GRID.ell + 0.5


def power_law_correlation(order, slope, theta):
    """∫ ℓ dℓ/2π ℓ^−slope J(ℓθ), in closed form."""
    ratio = gamma((order + 2 - slope) / 2) / gamma((order + slope) / 2)
    return 2 ** (1 - slope) * ratio * theta ** (slope - 2) / (2 * np.pi)


@pytest.mark.parametrize(("spins", "order"), [(XI_PLUS, 0), (TANGENTIAL, 2), (XI_MINUS, 4)])
def test_a_power_law_has_its_closed_form_from_a_tenth_of_an_arcminute(spins, order):
    theta = np.geomspace(0.1, 600, 200) * ARCMIN
    ours = angle_matrix(GRID, spins, theta) @ NU**-1.0
    # The sum starts at ℓ = 2, so ξ+ lacks the first two multipoles.
    exact = power_law_correlation(order, 1.0, theta) - (order == 0) / np.pi
    small = theta < 30 * ARCMIN
    assert ours[small] == pytest.approx(exact[small], rel=3e-4)
    # Curvature of the sky matters at 10°, but nothing rings.
    assert np.abs(np.diff(ours / exact, 4)).max() < 2e-4


def test_the_curved_sky_sum_is_exact_at_large_angles():
    def spectrum(ell):
        return np.exp(-(np.log((ell + 0.5) / 20) ** 2)) / (ell + 0.5)

    theta, ell = np.radians([1, 5, 10]), np.arange(2, 2000)
    exact = eval_legendre(ell, np.cos(theta)[:, None]) @ (
        (2 * ell + 1) / (4 * np.pi) * spectrum(ell)
    )
    assert angle_matrix(GRID, SCALAR, theta) @ spectrum(GRID.ell) == pytest.approx(exact, abs=2e-4)


def test_annuli_are_averaged_by_area_where_edges_are_known():
    edges = np.array([[2.0, 8.0], [np.nan, np.nan]]) * ARCMIN
    ours = angle_matrix(GRID, XI_MINUS, np.full(2, 4 * ARCMIN), edges) @ NU**-1.0
    # The area average of 1/θ is 1/θ at the arithmetic centre.
    assert ours == pytest.approx(power_law_correlation(4, 1.0, np.array([5, 4]) * ARCMIN), rel=1e-4)
