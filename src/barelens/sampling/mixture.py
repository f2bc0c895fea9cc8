"""A mixture of Student's t distributions for some coordinates, given others."""

from math import lgamma

import numpy as np

from barelens.core.arrays import Array

_COMPONENTS = 12
_STRIDES = (7,) * 9 + (3,) * 3 + (1,) * 2
"""Each step of the fit uses one point in so many. Only the last need them all."""
_FREEDOM = 6
"""The components are fitted as Gaussians, and then given tails this heavy."""
_BORROWED = 3.0
"""Each component is fitted as if it also held this many points of the whole sample."""


class Mixture:
    """Fitted to `points` (d, n), it is the density of their last `size` coordinates.

    The centre of each component is linear in the earlier coordinates.
    """

    def __init__(self, points: Array, size: int, rng: np.random.Generator) -> None:
        self._size, count = size, points.shape[1]
        design = np.vstack([np.ones(count), points])
        whole = design @ design.T / count + 1e-12 * np.eye(len(design))
        self._maps = np.linalg.inv(np.linalg.cholesky(whole))[None, -size:]
        """(components, size, 1 + d): each takes 1 and a point to a spherical distribution."""
        white = self._maps[0] @ design[:, :: _STRIDES[0]]
        seeds = white[:, rng.integers(white.shape[1], size=_COMPONENTS)].T
        for step, stride in enumerate(_STRIDES):  # Expectation-maximisation, for Gaussians.
            own = np.ascontiguousarray(design[:, ::stride])
            if step:
                ln_parts = self._ln_heights() - self._squares(own[1:]) / 2
            else:
                ln_parts = seeds @ white - np.vecdot(seeds, seeds)[:, None] / 2
            parts = np.exp(ln_parts - ln_parts.max(axis=0))
            parts /= parts.sum(axis=0)
            masses = parts.sum(axis=1) + _BORROWED
            members = (own.compress(x > 0.01, axis=1) * np.sqrt(x[x > 0.01]) for x in parts)
            moments = np.array([each @ each.T for each in members]) + _BORROWED * whole
            moments /= moments[:, :1, :1]
            self._maps = np.linalg.inv(np.linalg.cholesky(moments))[:, -size:]
            self._shares = masses / masses.sum()
        self._shares = (self._shares + 0.1 / _COMPONENTS) / 1.1

    def _ln_heights(self) -> Array:
        ln_volumes = np.linalg.slogdet(self._maps[:, :, -self._size :])[1]
        return np.asarray(np.log(self._shares) + ln_volumes)[:, None]

    def _squares(self, points: Array) -> Array:
        maps = self._maps.reshape(-1, 1 + len(points))
        white = (maps[:, 1:] @ points + maps[:, :1]).reshape(_COMPONENTS, self._size, -1)
        return np.asarray(np.einsum("kin,kin->kn", white, white))

    def ln_density(self, points: Array) -> Array:
        """Return the ln density (n,) at `points` (d, n)."""
        power = (_FREEDOM + self._size) / 2
        ln_norm = lgamma(power) - lgamma(_FREEDOM / 2) - self._size / 2 * np.log(_FREEDOM * np.pi)
        ln_parts = self._ln_heights() - power * np.log(1 + self._squares(points) / _FREEDOM)
        largest = ln_parts.max(axis=0)
        return np.asarray(ln_norm + largest + np.log(np.exp(ln_parts - largest).sum(axis=0)))

    def extend(self, given: Array, rng: np.random.Generator) -> Array:
        """Return the `given` coordinates (d − size, n), followed by a draw of the others."""
        count, size = given.shape[1], self._size
        new = rng.standard_normal((size, count)) / np.sqrt(
            rng.chisquare(_FREEDOM, count) / _FREEDOM
        )
        chosen = rng.choice(_COMPONENTS, count, p=self._shares)
        for index, matrix in enumerate(self._maps):
            its = chosen == index
            centres = matrix[:, :1] + matrix[:, 1:-size] @ given[:, its]
            new[:, its] = np.linalg.inv(matrix[:, -size:]) @ (new[:, its] - centres)
        return np.vstack([given, new])
