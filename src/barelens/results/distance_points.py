"""BAO and supernovae as points to draw on a reconstruction's r(z) and H(z)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from barelens.core.arrays import Array
from barelens.results.reconstruction import Reconstruction
from barelens.survey.distances import Quantity

_MOST_POINTS = 25
_EXPONENTS = {Quantity.D_M: 1.0, Quantity.D_H: -1.0, Quantity.D_V: 1.5}


class DistancePoints(NamedTuple):
    """H(z) for D_H, and r(z) for any other `quantity`, over the fiducial's."""

    name: str
    quantity: Quantity
    z: Array
    ratio: Array
    error: Array


def distance_points(result: Reconstruction) -> Iterator[DistancePoints]:
    """Yield the points of each set and quantity, on the ruler of a reconstruction on a fiducial.

    D_V gives r at the posterior's mean H, and the supernovae have the offset that fits its mean r.
    Many supernovae are averaged in bins.
    """
    if not (distances := result.analysis.distances):
        return
    theories = distances.points(result.fiducial, result.stretch.mean(axis=0))
    for each, theory in zip(distances.sets, theories, strict=True):
        residual, covariance = each.residuals(theory)
        for quantity in map(Quantity, np.unique(each.quantity)):
            at = each.quantity == quantity
            z, part = each.z[at], covariance[np.ix_(at, at)]
            bins = _bins(z, part.diagonal())
            z, change = bins @ z, bins @ residual[at]
            error = np.sqrt(np.vecdot(bins @ part, bins))
            if quantity == Quantity.MODULUS:
                factor, error = 10 ** (change / 5), error * np.log(10) / 5
            else:
                power, centre = _EXPONENTS[quantity], bins @ theory[at]
                factor, error = (1 + change / centre) ** power, abs(power) * error / centre
            curve = result.expansion if quantity == Quantity.D_H else result.distance
            ratio = factor * curve(z).mean(axis=0)
            yield DistancePoints(each.name, quantity, z, ratio, ratio * error)


def _bins(z: Array, variance: Array) -> Array:
    """Return the inverse-variance weights (bins, points); a few points each keep their own."""
    if len(z) <= _MOST_POINTS:
        return np.eye(len(z))
    index = np.digitize(z, np.geomspace(z.min() + 0.1, z.max() + 0.1, _MOST_POINTS + 1)[1:-1] - 0.1)
    weights = (np.unique(index)[:, None] == index) / variance
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
