"""The limits that the report quotes for draws of a quantity."""

import numpy as np

from barelens.core.arrays import Array
from barelens.ratio.distribution import ONE_SIGMA, TWO_SIGMA

QUANTILES = 0.5 + np.array([-TWO_SIGMA, -ONE_SIGMA, 0, ONE_SIGMA, TWO_SIGMA]) / 2


def quantiles(draws: Array) -> Array:
    """Return the `QUANTILES` along the first axis: the 95% and 68% limits about the median."""
    return np.asarray(np.quantile(np.sort(draws, axis=0), QUANTILES, axis=0))  # Sorted is faster.


def upper_limits(draws: Array) -> Array:
    """Return the 95% upper limit where the 95% interval of a power reaches zero, and else NaN.

    Power cannot be negative, so the limit is that of the positive draws.
    """
    positive = np.where(draws > 0, draws, np.nan)
    positive[0] = np.where(np.isnan(positive).all(axis=0), 0.0, positive[0])
    return np.where(quantiles(draws)[0] <= 0, np.nanquantile(positive, 0.95, axis=0), np.nan)
