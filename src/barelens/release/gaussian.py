"""The paper's second stage: a Gaussian fitted to the amplitude chain (Taylor et al., Eq. 21-29)."""

from dataclasses import dataclass
from functools import cached_property

from barelens.cells.theory import FiducialSamples
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.gaussian import Gaussian
from barelens.lensing.alignment import Alignment
from barelens.universe.universe import Universe


@dataclass(frozen=True)
class ChainGaussian(FiducialSamples):
    """The mean and covariance of the sampled amplitudes, and how a model predicts them."""

    averages: Array
    """See `AmplitudeTheory.averages`."""
    mean: Array
    covariance: Array

    @cached_property
    def noise(self) -> Gaussian:
        """The likelihood of the predicted amplitudes."""
        return Gaussian(self.mean, self.covariance)

    def predict(self, universe: Universe, alignment: Alignment) -> Array:
        """Return the model's amplitudes."""
        if not universe.sigma_8 > 0:
            raise InputError("the gaussian likelihood needs cosmological_parameters/sigma_8")
        return 1 + self.averages @ (self.ratios(universe, alignment.amplitude) - 1)
