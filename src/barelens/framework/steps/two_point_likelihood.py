"""The two_point_likelihood module."""

import numpy as np

from barelens.core.errors import InputError
from barelens.framework.internals import Block, get, put
from barelens.framework.step import NoOptions, Step
from barelens.lensing.lightcone import Lightcone
from barelens.lensing.two_point import Prediction
from barelens.model.parameters import BANDS


class TwoPointStep(Step[NoOptions]):
    """Compare the prediction with the data. With no compression, integrate the power cells out."""

    name = "two_point_likelihood"
    inputs = {"data_vector/2pt_theory": "The prediction"}
    outputs = {
        "likelihoods/2pt_like": "ln L, without its constant",
        f"{BANDS}/power": "A draw of the bands, given this sample; kept in the chain",
        "data_vector/2pt_chi2": "χ² of 2pt_theory, with the Hartlap factor and analytic nuisances",
        "data_vector/2pt_inverse_covariance": "For the fisher sampler only",
    }

    def prepare(self) -> None:
        self._analysis = self.context.analysis
        layout = self._analysis.band_layout
        self._members = layout.members if layout else None
        if layout:
            self.context.columns[f"{BANDS}/power#{len(layout.names)}"] = None
            self.say(layout.describe())
            self._normal = np.random.default_rng(0).standard_normal((2**15 - 19, len(layout.names)))

    def run(self, block: Block) -> None:
        analysis, exchange, limber = self._analysis, self.context.exchange, None
        theory, changes, loops, calibration = exchange.get(block, "prediction")
        if analysis.marginal:
            limber = (
                Lightcone(*exchange.get(block, "lightcone")),
                exchange.get(block, "spectra")[0],
                calibration,
            )
        elif (
            theory := get(block, "data_vector", "2pt_theory")
        ).shape != analysis.data.noise.data.shape:
            raise InputError(
                f"2pt_theory has {len(theory)} points, and the data have another number"
            )
        result = analysis.likelihood(block.get_double, Prediction(theory, changes, loops), limber)
        block.put_double("likelihoods", "2pt_like", result.log_likelihood)
        block.put_double("data_vector", "2pt_chi2", result.chi2)
        if result.linear and self._members is not None:
            # The sample itself picks the random numbers, so they repeat on any number of ranks.
            normal = self._normal[hash(result.log_likelihood) % len(self._normal)]
            put(block, BANDS, "power", result.linear.draw_bands(self._members, normal))
        if self.context.wants_matrices:
            block["data_vector", "2pt_inverse_covariance"] = analysis.precision(
                block.get_double, result
            )
