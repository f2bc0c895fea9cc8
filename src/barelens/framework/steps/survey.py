"""The survey module."""

import numpy as np

from barelens.framework.internals import Block
from barelens.framework.step import Step
from barelens.model.options import DataOptions
from barelens.model.parameters import ALIGNMENT, CALIBRATION, SHIFTS


class SurveyStep(Step[DataOptions]):
    """Load the data, covariance and n(z), and set up the nuisance parameters."""

    name = "survey"
    section = "survey"
    schema = DataOptions
    inputs = {
        f"{SHIFTS}/bias_i": "Δz of bin i, if sampled or given; n(z) becomes n(z − Δz)",
        f"{CALIBRATION}/mi": "Shear calibration of bin i, if sampled or given",
    }
    outputs = {
        "nz_source/bin_i": "Beside another project's module: n(z) before any shift",
        "likelihoods/shift_prior_like": "The prior on sampled Δz, where it is correlated",
    }

    def prepare(self) -> None:
        if not self.context.analysis.has_shear:
            self._drop_alignments()
            return
        self._data = data = self.context.analysis.data
        bins = data.vector.observables.distributions
        kind = "SIMULATED data" if data.vector.simulated else "data"
        self.say(
            f"{data.vector.name}, {len(data.vector.values)} points of {kind} in {len(bins)} bins"
        )
        for note in data.vector.notes:
            self.say(note)
        same = all(np.array_equal(nz.z, bins[0].z) for nz in bins)
        self._z = bins[0].z if same else np.linspace(0, max(nz.z[-1] for nz in bins), 2001)
        self._densities = np.array([np.interp(self._z, nz.z, nz.density, 0, 0) for nz in bins])

    def _drop_alignments(self) -> None:
        """The values of a cosmology are shared with fits of shear, and so hold alignments."""
        parameters = self.context.parameters
        for key in [] if self.context.foreign else sorted(parameters.given):
            if key[0] == ALIGNMENT and "release_likelihood" not in self.context.steps:
                parameters.remove(key)
                self.say(f"there are no shear data, so {'/'.join(key)} is left out")

    def run(self, block: Block) -> None:
        if not self.context.analysis.has_shear:
            return
        shift, exchange = self._data.shift, self.context.exchange
        if exchange.is_open and not self.options.nz_section:
            block["nz_source", "nbin"], block["nz_source", "nz"] = self._densities.shape
            block["nz_source", "z"] = self._z
            for i, density in enumerate(self._densities, 1):
                block["nz_source", f"bin_{i}"] = density
            exchange.put(block, "copy_redshifts", self._z, self._densities)
        if (prior := shift.correlated) is not None:
            values = shift.read(block.get_double)[shift.sampled]
            fisher = (values, prior.precision()) if self.context.wants_matrices else None
            self.put_likelihood(
                block, "shift_prior", shift.ln_joint_prior(block.get_double), fisher
            )
