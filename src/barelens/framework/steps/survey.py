"""The survey module."""

import numpy as np
from scipy.linalg import block_diag

from barelens.framework.internals import Block
from barelens.framework.step import Step
from barelens.model.alignments import drop_alignments
from barelens.model.options import DataOptions
from barelens.model.parameters import BIASES, CALIBRATION, LENS_SHIFTS, MAGNIFICATION, SHIFTS


class SurveyStep(Step[DataOptions]):
    """Load the data, covariance and n(z), and set up the nuisance parameters."""

    name = "survey"
    section = "survey"
    schema = DataOptions
    inputs = {
        f"{SHIFTS}/bias_i": "Δz of bin i, if sampled or given; n(z) becomes n(z − Δz)",
        f"{CALIBRATION}/mi": "Shear calibration of bin i, if sampled or given",
        f"{BIASES}/bi": "The linear bias of lens bin i",
        f"{LENS_SHIFTS}/bias_i": "Δz of lens bin i, if sampled or given",
        f"{LENS_SHIFTS}/width_i": "Likewise, the factor that first stretches it about its mean",
        f"{MAGNIFICATION}/alpha_i": "Its α, if given; the density gains 2 (α − 1) κ",
    }
    outputs = {
        "nz_source/bin_i": "Beside another project's module: n(z) before any shift",
        "nz_lens/bin_i": "Likewise, for any lenses",
        "likelihoods/shift_prior_like": "The prior on sampled Δz, where it is correlated",
    }

    def prepare(self) -> None:
        context, vector = self.context, self.context.analysis.vector
        others = context.foreign or "release_likelihood" in context.steps
        if not (others or (vector and vector.observables.aligned)):
            for message in drop_alignments(context.parameters):
                self.say(message)
        if not vector:
            self.runs = False
            return
        self._data = data = self.context.analysis.data
        self._joint = [(each, each.correlated) for each in data.of_bins if each.correlated]
        self.runs = bool(self._joint or context.exchange.is_open)
        bins = data.vector.observables.distributions
        kind = "SIMULATED data" if data.vector.simulated else "data"
        self.say(
            f"{data.vector.name}, {len(data.vector.values)} points of {kind} in {len(bins)} bins"
        )
        for note in data.vector.notes:
            self.say(note)

    def run(self, block: Block) -> None:
        if self.context.exchange.is_open:
            self.context.standard_redshifts.write(block)
        if joint := self._joint:
            fisher = None
            if self.context.wants_matrices:
                values = [each.read(block.get_double)[each.sampled] for each, _ in joint]
                fisher = np.concatenate(values), block_diag(*(p.precision() for _, p in joint))
            value = self._data.ln_joint_prior(block.get_double)
            self.put_likelihood(block, "shift_prior", value, fisher)
