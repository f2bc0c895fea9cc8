"""The best point of a chain against its data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from barelens.cells.marginal import Conditional
from barelens.chains.chain import Chain
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.gaussian import hartlap_factor
from barelens.model.amplitudes import FullGrid
from barelens.model.analysis import Analysis
from barelens.model.cosmology import background_table
from barelens.model.parameters import RATIOS, SMOOTHNESS, Parameters, row_values
from barelens.model.rebuild import check_likelihood, cosmology_of, in_folder_of
from barelens.model.second_stage import ReleaseOptions, SecondStage
from barelens.ratio.distribution import Distribution
from barelens.report.parameters import Parameter
from barelens.survey.survey import Points
from barelens.universe.background import curvature


@dataclass(frozen=True)
class DataFit:
    """A survey's points, their standard deviations and the best fit to them."""

    points: Points
    values: Array
    errors: Array
    theory: Array


@dataclass(frozen=True)
class Fit:
    """The goodness of fit at a chain's highest posterior."""

    chi2: float
    size: int
    """The number of data points, or of a release's modes."""
    parameters: float
    """How many parameters the data determine."""
    data: DataFit | None = None
    survival: Callable[[float, float], float] = chdtrc
    """The chance, given the degrees of freedom, of exceeding a χ²."""

    @property
    def dof(self) -> float:
        """The degrees of freedom."""
        return self.size - self.parameters

    @property
    def p_value(self) -> float | None:
        """The chance of a worse fit if the model is true; None without a degree of freedom."""
        return float(self.survival(self.dof, self.chi2)) if self.dof >= 1 else None


def _count(chain: Chain, parameters: Sequence[Parameter]) -> float:
    """Count each parameter as its data share; as 1 if that is unknown, or the chain unconverged."""
    shares = (p.data_share for p in parameters if p.sampled and p.section != SMOOTHNESS)
    return sum(
        1.0 if share is None or not chain.convergence.converged else share for share in shares
    )


def survey_fit(analysis: Analysis, chain: Chain, parameters: Sequence[Parameter]) -> Fit:
    """Return the fit of a chain's best row to a survey."""
    values, count, noise = (
        row_values(chain, chain.best),
        _count(chain, parameters),
        analysis.data.noise,
    )
    result = analysis.evaluate(values)
    if result.linear and analysis.marginal and isinstance(analysis.cells, FullGrid):
        # That prediction has unit power amplitudes; the fit has their conditional mean.
        cells = Conditional(
            result.linear, analysis.marginal.prior, analysis.cells.smoothness(values)
        )
        count += float(np.sum(cells.gain * result.linear.response.T))
        result = analysis.evaluate(values, cells.mean)
    theory, changes = result.prediction.theory, result.prediction.changes
    # The Student's t likelihood keeps the raw covariance, whose inverse is biased.
    chi2 = result.chi2 * hartlap_factor(noise.sellentin_realisations, len(theory))
    errors, points = (
        np.sqrt(noise.covariance.diagonal() + (changes**2).sum(axis=0)),
        analysis.data.vector.points,
    )
    return Fit(
        chi2,
        len(theory),
        count,
        None if points is None else DataFit(points, noise.data, errors, theory),
    )


def release_fit(chain: Chain, parameters: Sequence[Parameter]) -> Fit:
    """Return the fit of a chain's best row to a release."""
    given, values = Parameters.of_chain(chain), row_values(chain, chain.best)
    if (cosmology := cosmology_of(chain, given)) is None:
        raise InputError(f"{chain.path} took its model from another module")
    with in_folder_of(chain):
        options = chain.record["steps"]["release_likelihood"]["options"]
        stage = SecondStage(ReleaseOptions.parse(options, f"the record in {chain.path}:"), given)
    if cosmology.options.method == "table":
        cosmology.use_table(*stage.probes())
    fit = stage.fit(cosmology.compute(cosmology.read(values)), values)
    # A release of format 1 is repaired as it is loaded, which moves its likelihood a little.
    check_likelihood(
        chain, ["release"], lambda: fit.log_likelihood, 0.1 if chain.record["format"] > 1 else 1.0
    )
    return Fit(fit.chi2, stage.size, _count(chain, parameters))


def ratio_fit(
    chain: Chain, parameters: Sequence[Parameter]
) -> tuple[Fit, dict[str, Distribution], Array]:
    """Return the fit of a chain's best row to ratios, their own posteriors, and its ratios."""
    from barelens.ratio.options import RatioOptions
    from barelens.ratio.theory import LensingRatioOptions, RatioTheory

    steps, where = chain.record["steps"], f"the record in {chain.path}:"
    if foreign := chain.record["foreign_modules"]:
        raise InputError(f"{chain.path} used {', '.join(foreign)}, which barelens does not rerun")
    options = RatioOptions.parse(steps["ratio_likelihood"]["options"], where)
    with in_folder_of(chain):
        data = options.load()
    estimates, values, given = (
        data.estimate(options),
        row_values(chain, chain.best),
        Parameters.of_chain(chain),
    )
    now, then = (
        [each.likelihood.null_chi2 for each in estimates],
        steps["ratio_likelihood"]["checks"],
    )
    if len(now) != len(then) or not np.allclose(now, then, rtol=1e-4):
        raise InputError(f"{chain.path} had other ratios; have its data files changed?")
    measured = {n: m for each in estimates for n, m in zip(each.names, each.marginals, strict=True)}
    ratios = {name: values(RATIOS, name, np.nan) for name in measured}
    if "lensing_ratio" in steps and (cosmology := cosmology_of(chain, given)):
        theory = RatioTheory(
            LensingRatioOptions.parse(steps["lensing_ratio"]["options"], where), data, given
        )
        model = cosmology.read(values)
        predicted = theory.predict(
            *background_table(model), curvature(model.omega_k, model.h0), values
        )
        ratios = dict(zip(theory.names, predicted, strict=True))
    chi2 = sum(
        each.likelihood.profile(np.array([[ratios[n] for n in each.names]]))[0][0]
        for each in estimates
    )
    size = sum(each.fit.dof + len(each.names) for each in estimates)
    p_value = estimates[0].likelihood.correction.p_value
    fit = Fit(chi2, size, _count(chain, parameters), survival=lambda dof, x: p_value(x, round(dof)))
    return fit, measured, np.array([ratios[name] for name in measured])
