"""The ratio_likelihood module."""

from typing import Any

import numpy as np
from scipy.linalg import block_diag

from barelens.framework.internals import Block
from barelens.framework.step import Step
from barelens.model.parameters import RATIOS, RejectedError
from barelens.ratio.groups import Estimate
from barelens.ratio.options import RatioOptions


class RatioStep(Step[RatioOptions]):
    """The likelihood of ratios of noisy data sets, with their shared signal integrated out.

    Ratios that no earlier module predicts become parameters, with ranges that hold their
    posterior and with the chosen prior.
    """

    name = "ratio_likelihood"
    section = "ratio"
    schema = RatioOptions
    inputs = {
        f"{RATIOS}/r": "The ratio of two data sets; r_1, r_2 and so on if there are several",
        f"{RATIOS}/r_l_s": "CMB lensing over the shear of source bin s, around lens bin l",
        f"{RATIOS}/r_l_n_d": "The shear of source bin n over that of d, around lens bin l",
    }
    outputs = {
        "likelihoods/ratio_like": "ln L, without its constant",
        "likelihoods/ratio_prior_like": "ln of the prior, if the ratios are parameters",
        "data_vector/ratio_chi2": "χ² of all the data sets, at the signal that fits best",
    }

    def prepare(self) -> None:
        context, self.data = self.context, self.context.ratio_data
        self.estimates = self.data.estimate(self.options)
        for note in self.data.notes:
            self.say(note)
        for estimate in self.estimates:
            for note in estimate.posterior.notes:
                self.say(f"{' '.join(estimate.names)}: {note}")

        theory = "lensing_ratio" in context.steps
        upstream = context.trial(until=self) if context.foreign else None
        self._with_prior: list[bool] = []
        for estimate in self.estimates:
            name = estimate.names[0]
            written = upstream is not None and upstream.has_value(RATIOS, name)
            predicted = theory or (written and not context.parameters.get(RATIOS, name))
            self._with_prior.append(not predicted and self._add_parameters(estimate))

        widths = [marginal.sigma for estimate in self.estimates for marginal in estimate.marginals]
        correlation = block_diag(*(estimate.correlation for estimate in self.estimates))
        self._precision = np.linalg.pinv(correlation) / np.outer(widths, widths)

    def _add_parameters(self, estimate: Estimate) -> bool:
        """Make the ratios parameters. Return False if the priors file has a prior for one."""
        parameters = self.context.parameters
        for name, marginal in zip(estimate.names, estimate.marginals, strict=True):
            limits = marginal.quantile([1e-3, 1 - 1e-3]) + marginal.sigma * np.array([-2, 2])
            low, high = np.clip(limits, *estimate.prior.bounds)
            parameters.add(RATIOS, name, low, marginal.median, high)
        found = [parameters.all[RATIOS, name] for name in estimate.names]
        if all(each.is_fixed or each.prior is None for each in found):
            return True
        self.say(
            f"{' '.join(estimate.names)}: the priors file replaces the {self.options.prior} prior"
        )
        return False

    def run(self, block: Block) -> None:
        ratios, log_likelihood, log_prior, chi2 = [], 0.0, 0.0, 0.0
        for estimate, with_prior in zip(self.estimates, self._with_prior, strict=True):
            row = np.array([[block.get_double(RATIOS, name) for name in estimate.names]])
            profile = estimate.likelihood.profile(row)
            log_likelihood += estimate.likelihood.from_profile(row, *profile)[0]
            log_prior += estimate.prior.log_density(row)[0] if with_prior else 0.0
            chi2 += profile[0][0]
            ratios.append(row[0])
        if not np.isfinite(log_likelihood + log_prior):
            raise RejectedError("a ratio is not finite, or lies outside its prior")
        fisher = np.concatenate(ratios), self._precision
        self.put_likelihood(block, "ratio", log_likelihood, fisher)
        if any(self._with_prior):
            self.put_likelihood(block, "ratio_prior", log_prior)
        block.put_double("data_vector", "ratio_chi2", chi2)

    def record(self) -> dict[str, Any]:
        return {
            "name": self.data.name,
            "simulated": self.data.simulated,
            "notes": list(self.data.notes),
            "ratios": [name for estimate in self.estimates for name in estimate.names],
            "checks": [estimate.likelihood.null_chi2 for estimate in self.estimates],
        }
