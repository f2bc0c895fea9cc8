"""Planck 2018 as a model to test: its uncertainty, and the feedback that it leaves open."""

import numpy as np

from barelens.universe.cosmology import Cosmology, Fiducial

PLANCK_PRIMARY = Fiducial().cosmology
"""TT,TE,EE+lowE (arXiv:1807.06209), with HMcode-2020. It uses no lensing of any kind."""

PARAMETERS = "omega_m", "h0", "omega_b", "n_s", "sigma_8"
COVARIANCE = np.array(
    [
        [7.09234014e-05, -5.05456549e-05, 5.60886354e-06, -2.70681434e-05, 2.65426558e-05],
        [-5.05456549e-05, 3.64745649e-05, -3.92421056e-06, 1.92160193e-05, -1.82122771e-05],
        [5.60886354e-06, -3.92421056e-06, 4.73757144e-07, -2.17159330e-06, 2.16027091e-06],
        [-2.70681434e-05, 1.92160193e-05, -2.17159330e-06, 1.90825780e-05, -6.04524923e-06],
        [2.65426558e-05, -1.82122771e-05, 2.16027091e-06, -6.04524923e-06, 5.37302152e-05],
    ]
)
"""Of `PARAMETERS`: the collaboration's own matrix, taken to these parameters with CAMB."""

FEEDBACK_RANGE = 7.3, 8.3
"""Of HMcode-2020's log10(T_AGN/K), as in the shipped values."""


def one_sigma_steps(model: Cosmology) -> list[Cosmology]:
    """Return `model` after each of five independent 1σ changes of Planck's parameters."""
    centre = np.array([getattr(model, name) for name in PARAMETERS])
    steps = np.linalg.cholesky(COVARIANCE).T
    return [model.changed(dict(zip(PARAMETERS, centre + step, strict=True))) for step in steps]


def with_feedback(model: Cosmology) -> tuple[Cosmology, Cosmology]:
    """Return `model` at the centre of `FEEDBACK_RANGE`, and one standard deviation above it."""
    centre, sigma = np.mean(FEEDBACK_RANGE), np.ptp(FEEDBACK_RANGE) / np.sqrt(12)
    middle = model.changed({"nonlinear": "mead2020_feedback", "logt_agn": centre})
    return middle, middle.changed({"logt_agn": centre + sigma})
