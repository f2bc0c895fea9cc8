"""The Gaussian covariance of ξ± (Joachimi, Schneider & Eifler, arXiv:0708.0387)."""

import numpy as np
from scipy.special import j1, jv

from barelens.core.arrays import Array
from barelens.lensing.two_point import TwoPointModel
from barelens.lensing.windows import multipole_matrix
from barelens.survey.survey import Points, Statistic

_ELL_SAMPLES = 3000


def gaussian_covariance(
    model: TwoPointModel, points: Points, spectra: Array, noise: Array, area: float
) -> Array:
    """Return the covariance of the model's points, on a flat sky and without survey edges.

    Parameters
    ----------
    model, points
        Must hold every pair of bins, and every point's annulus.
    spectra
        C(ℓ), (pairs, multipoles).
    noise
        (bins,) the variance of one shear component over the galaxies per steradian.
    area
        In steradians.
    """
    first, second = model.pairs.T
    annuli, annulus = np.unique(
        np.column_stack([points.statistic, points.edges]), axis=0, return_inverse=True
    )
    ell = np.geomspace(2, 200 / points.edges.min(), _ELL_SAMPLES)
    filters = np.array([_annulus_filter(ell, *row) for row in annuli])
    measure = ell**2 * np.log(ell[1] / ell[0]) / (2 * np.pi * area)
    products = (filters[:, None] * filters * measure).reshape(-1, len(ell))

    signal = np.zeros((len(noise), len(noise), len(ell)))
    fine = spectra @ multipole_matrix(model.grid, ell).T
    signal[first, second] = signal[second, first] = fine
    white = np.diag(noise)[..., None]
    # Noise times noise does not fall with ℓ. Its integral is diagonal, and B modes double it.
    shot = np.diag(2 / (np.pi * area * (annuli[:, 2] ** 2 - annuli[:, 1] ** 2))).ravel()

    # By pair, annulus, pair and annulus. Each pair is computed against itself and the later ones.
    blocks = np.empty((len(first), len(annuli)) * 2)
    for index, (i, j) in enumerate(zip(first, second, strict=True)):
        k, m = first[index:], second[index:]
        total, pure = (c[i, k] * c[j, m] + c[i, m] * c[j, k] for c in (signal + white, white))
        block = ((total - pure) @ products.T + pure * shot).reshape(-1, len(annuli), len(annuli))
        blocks[index:, :, index], blocks[index, :, index:] = block, block.transpose(2, 0, 1)
    rows = model.pair_of_point * len(annuli) + annulus.ravel()
    covariance = blocks.reshape(-1, len(first) * len(annuli))[np.ix_(rows, rows)]
    return np.asarray((covariance + covariance.T) / 2)


def _annulus_filter(ell: Array, statistic: float, inner: float, outer: float) -> Array:
    """Return J0 (for ξ+) or J4 (for ξ−) of ℓθ, averaged over an annulus."""

    def primitive(x: Array) -> Array:
        if statistic == Statistic.XI_PLUS:
            return np.asarray(x * j1(x))
        return np.asarray((x - 8 / x) * j1(x) - 8 * jv(2, x))

    return 2 * (primitive(ell * outer) - primitive(ell * inner)) / (ell**2 * (outer**2 - inner**2))
