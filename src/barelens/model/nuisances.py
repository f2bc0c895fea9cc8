"""A set of nuisance parameters: from the user's files, sampled, integrated out or fixed."""

from collections.abc import Collection

import numpy as np

from barelens.core.arrays import Array
from barelens.core.gaussian import Gaussian
from barelens.lensing.alignment import SLOPE_LIMIT, SLOPE_PIVOT, Alignment
from barelens.lensing.two_point import TwoPointModel
from barelens.model.parameters import Key, Parameters, Prior, Values
from barelens.survey.survey import NuisancePrior
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import Cosmology

_RANGE = 5.0
_DEFAULT_RANGE = 0.2


class BinNuisance:
    """The parameters `stem`1, `stem`2… of one `section`, with the survey's `prior` on them."""

    def __init__(
        self, parameters: Parameters, section: str, stem: str, prior: NuisancePrior, treatment: str
    ) -> None:
        self.section, self.mean = section, prior.mean
        self.names = [f"{stem}{i + 1}" for i in range(len(prior.mean))]
        self._neutral = float(stem in ("width_", "b", "alpha_"))
        sigma = np.sqrt(np.diag(prior.covariance))
        users = [i for i, name in enumerate(self.names) if (section, name) in parameters.given]
        free = (sigma > 0) & (treatment != "fixed") & ~np.isin(np.arange(len(sigma)), users)
        flat = np.isin(np.arange(len(sigma)), prior.flat)
        whole, analytic = prior.covariance * np.outer(free, free), ~flat & (treatment != "sampled")
        self.unsampled = NuisancePrior(self.mean, whole * np.outer(analytic, analytic))
        """The part of the prior that the likelihood must integrate over."""
        self.sampled = np.flatnonzero(free & ~flat & ~analytic)
        """The bins that are sampled under the survey's Gaussian prior."""

        covariance = prior.covariance[np.ix_(self.sampled, self.sampled)]
        self.correlated: Gaussian | None = None
        """That prior, if independent priors cannot express it."""
        self.ln_norm = 0.0
        """What normalises it, together with the flat priors that its parameters are given."""
        if np.count_nonzero(covariance) > len(self.sampled):
            self.correlated = Gaussian(self.mean[self.sampled], covariance)
            ln_volume = np.log(2 * _RANGE * sigma[self.sampled]).sum()
            self.ln_norm = float(ln_volume - np.linalg.slogdet(2 * np.pi * covariance)[1] / 2)
        centres, varied = self.mean.copy(), [*users, *self.sampled, *np.flatnonzero(free & flat)]
        for i in varied:
            centre = self.mean[i]
            width = round(3**0.5 * sigma[i], 12) if flat[i] else _RANGE * sigma[i] or _DEFAULT_RANGE
            own = None if self.correlated or i in users or flat[i] else Prior(centre, sigma[i])
            parameters.add(section, self.names[i], centre - width, centre, centre + width, own)
            if i in users:
                given = parameters.all[section, self.names[i]]
                centres[i], deviation = given.moments
                whole[i, i], flat[i] = deviation**2, flat[i] and given.prior is None
        self.prior = NuisancePrior(centres, whole, np.flatnonzero(flat & whole.any(axis=0)))
        """The prior in force, the survey's or the user's, by its moments."""
        self.varies = bool(varied)

    def ln_joint_prior(self, values: Values) -> float:
        """Return ln of the `correlated` prior over the flat ones; 0 if there is none."""
        if self.correlated is None:
            return 0.0
        return self.ln_norm - self.correlated.chi2(self.read(values)[self.sampled]) / 2

    def read(self, values: Values, left_out: Collection[Key] = ()) -> Array:
        """Return each bin's value in a sample; or for one that is `left_out`, that of no effect."""
        pairs = zip(self.names, self.mean.tolist(), strict=True)
        found = np.array([values(self.section, name, mean) for name, mean in pairs])
        if left_out:
            found[[(self.section, name) in left_out for name in self.names]] = self._neutral
        return found


def fixed_vectors(model: TwoPointModel, noise: Gaussian, slopes: list[list[int]]) -> Array:
    """Return (vectors, points): how the data move with each nuisance, taken once for all samples.

    The model's priors come first, and then an alignment slope for each group of tracers in
    `slopes`. They are taken at Taylor et al.'s fiducial, with its level and A_I fitted to the data.
    """
    universe, count = cached_universe(Cosmology()), len(model.observables.tracers)
    minus, zero, plus = (
        noise.whiten(model.predict(universe, [Alignment(a)] * count).theory) for a in (-1, 0, 1)
    )
    a = np.linspace(-6, 6, 241)[:, None]
    trials = zero + a * (plus - minus) / 2 + a**2 * ((plus + minus) / 2 - zero)
    match, norm = trials @ noise.whiten(noise.data), np.vecdot(trials, trials)
    row = np.argmax(match / np.sqrt(norm))
    best = Alignment(a[row, 0], z0=SLOPE_PIVOT)

    def sloped(group: list[int], alpha: float) -> Array:
        models = [best._replace(alpha=alpha * (t in group)) for t in range(count)]
        return model.predict(universe, models).theory

    width = SLOPE_LIMIT / np.sqrt(3)
    by_slope = [(sloped(group, 0.005) - sloped(group, -0.005)) * width / 0.01 for group in slopes]
    changes = model.predict(universe, [best] * count).changes
    return np.asarray(match[row] / norm[row] * np.vstack([changes, *by_slope]))
