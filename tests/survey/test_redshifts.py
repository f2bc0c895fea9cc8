import numpy as np
import pytest

from barelens.core.errors import InputError
from barelens.survey.redshifts import from_samples, smoothed_top_hat


def moment(source, power):
    z = np.linspace(source.z[0], source.z[-1], 200_001)
    return np.trapezoid(z**power * np.interp(z, source.z, source.density), z)


def test_the_part_below_zero_is_cut_off():
    source = from_samples([-1, 1, 2], [0, 40, 0])
    np.testing.assert_allclose([source.z, source.density], [[0, 1, 2], [0.4, 0.8, 0]])


def test_one_occupied_cell_is_a_triangle():
    source = from_samples(np.arange(11) / 10, np.arange(11) == 7)
    assert (moment(source, 0), moment(source, 1)) == pytest.approx((1, 0.7))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("rounding", [0, 1e-8, -1e-8])
def test_an_edge_that_is_listed_twice_is_a_step(order, rounding):
    z, density = [0.5, 0.5, 1 + rounding, 1, 2, 2], [0, 4, 4, 2, 2, 0]
    source = from_samples(z[::order], density[::order])
    assert (np.diff(source.z) > 0).all()
    inside = np.interp([0.51, 0.99, 1.01, 1.99], source.z, source.density)
    np.testing.assert_allclose(inside, [1, 1, 0.5, 0.5], rtol=1e-6)


def test_noise_about_zero_does_not_bias_the_mean():
    z = np.linspace(0, 3, 3000)
    noise = 0.02 * (-1) ** np.arange(3000)
    clean = np.exp(-(((z - 0.6) / 0.15) ** 2))
    assert moment(from_samples(z, clean + noise), 1) == pytest.approx(0.6, abs=1e-3)
    assert moment(from_samples(z, np.maximum(clean + noise, 0)), 1) > 0.65


def test_an_empty_tail_may_pass_the_highest_redshift():
    assert from_samples([0, 1, 2, 20], [0, 1, 0, 0]).z[-1] == 10


@pytest.mark.parametrize(
    ("z", "density", "message"),
    [
        ([1], [1], "at least two"),
        ([0, 1], [1, np.nan], "NaN"),
        ([0, 1, 2, 1], [0, 1, 2, 3], "z = 1 twice, not as a step"),
        ([0, 1, 1, 1], [0, 1, 2, 3], "z = 1 more than twice"),
        ([0, 1], [0, 0], "no galaxies"),
        ([-2, -1], [1, 1], "no galaxies"),
        ([0, 1, 2], [1, 1, -2], "negative area"),
        ([0, 20], [1, 1], "beyond the limit"),
    ],
)
def test_refusals(z, density, message):
    with pytest.raises(InputError, match=f"bin 3 .*{message}"):
        from_samples(z, density, "bin 3")


def test_scatter_adds_its_variance_to_a_top_hat():
    source = smoothed_top_hat(1.0, 1.6, lambda z: 0.1)
    assert moment(source, 1) == pytest.approx(1.3)
    assert moment(source, 2) - 1.3**2 == pytest.approx(0.6**2 / 12 + 0.1**2, rel=1e-4)
    assert source.z[-1] < 2.3


def test_smoothed_top_hat_against_drawn_galaxies():
    random = np.random.default_rng(5)
    true = random.gamma(3, 0.3, 1_000_000)
    photometric = random.normal(true, 0.08 * (1 + true))
    chosen = true[(photometric > 0.2) & (photometric < 0.5)]
    source = smoothed_top_hat(0.2, 0.5, lambda z: 0.08 * (1 + z), lambda z: z**2 * np.exp(-z / 0.3))
    assert moment(source, 1) == pytest.approx(
        chosen.mean(), abs=4 * chosen.std() / len(chosen) ** 0.5
    )
