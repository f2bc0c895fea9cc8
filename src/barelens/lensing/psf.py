"""Integrating over the parameters of the PSF's terms, which are quadratic in them."""

import numpy as np

from barelens.core.arrays import Array
from barelens.core.gaussian import covariance_root
from barelens.survey.survey import NuisancePrior


def integrate_psf(form: Array | None, prior: NuisancePrior) -> tuple[Array | None, Array]:
    """Return the terms of `Survey.psf` averaged over the `prior`'s scatter, and their own scatter.

    The second is (changes, points): independent 1σ changes. The terms are thereby taken as the
    Gaussian that has their exact mean and covariance.
    """
    root = covariance_root(prior.covariance)
    if form is None or not len(root):
        return form, np.empty((0, 0))
    linear = 2 * form[:, 1:] @ np.append(1, prior.mean) @ root.T
    quadratic, (i, j) = root @ form[:, 1:, 1:] @ root.T, np.triu_indices(len(root))
    averaged = form.copy()
    averaged[:, 0, 0] += np.trace(quadratic, axis1=1, axis2=2)
    return averaged, np.hstack([linear, quadratic[:, i, j] * np.where(i == j, 2**0.5, 2)]).T
