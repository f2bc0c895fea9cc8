"""The data of an analysis, and how its nuisance parameters are treated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from barelens.core.arrays import random_sums, random_weights
from barelens.core.errors import InputError
from barelens.core.gaussian import Gaussian, hartlap_factor
from barelens.lensing.data_vector import SUFFIX, DataVector
from barelens.lensing.grid import Grid
from barelens.lensing.psf import integrate_psf
from barelens.lensing.two_point import TwoPointModel
from barelens.model.nuisances import BinNuisance, fixed_vectors
from barelens.model.options import DataOptions
from barelens.model.parameters import CALIBRATION, PSF, SHIFTS, Parameters
from barelens.simulation.mock import preset
from barelens.survey.load import SurveyOptions, load_survey
from barelens.survey.survey import NuisancePrior, RedshiftDistribution


def load_data(
    options: DataOptions, redshifts: Callable[[str], Sequence[RedshiftDistribution]] | None = None
) -> DataVector | None:
    """Return any shear data in `options`. `redshifts` gives the n(z) of an `nz_section`."""
    if not options.has_shear:
        return None
    if options.data_file and options.data_file.name.endswith(SUFFIX):
        for name in {*SurveyOptions.model_fields, "resolution"} - {
            "name",
            "sections",
            "data_file",
            "sellentin",
        }:
            if getattr(options, name) != getattr(DataOptions(), name):
                raise InputError(f"[survey] {name} does not apply to {options.data_file}")
        if not options.data_file.is_file():
            raise InputError(f"{options.data_file} does not exist")
        return DataVector.load(options.data_file)
    survey = load_survey(options, preset)
    if section := options.nz_section:
        if redshifts is None:
            raise InputError("[survey] nz_section needs a pipeline, with a module that writes it")
        sources, count = redshifts(section), survey.bin_count
        if len(sources) < count:
            raise InputError(f"{section} has {len(sources)} bins, but the data have {count}")
        survey = replace(survey, sources=tuple(sources[:count]))
    return DataVector.from_survey(survey, Grid(options.resolution))


class Measurement:
    """A data `vector` with its likelihood, and the model of its points.

    `slopes` are the groups of tracers whose alignment slope belongs in the covariance.
    """

    def __init__(
        self,
        vector: DataVector,
        options: DataOptions,
        parameters: Parameters,
        slopes: list[list[int]],
    ) -> None:
        self.vector, self._options, self._slopes = vector, options, slopes
        observables, treatment = vector.observables, options.nuisances
        self.shift = BinNuisance(parameters, SHIFTS, "bias_", observables.shift, treatment)
        self.calibration = BinNuisance(
            parameters, CALIBRATION, "m", observables.calibration, treatment
        )
        self.psf = BinNuisance(parameters, PSF, "u", observables.psf_prior, treatment)
        self._psf_form, self._psf_scatter = integrate_psf(observables.psf, self.psf.unsampled)
        if options.sellentin and not vector.realisations:
            raise InputError("[survey] sellentin needs covariance_realizations")

    def _model(self, *, unsampled: bool, sampled: bool = False) -> TwoPointModel:
        """Return the model that responds to the `unsampled` or `sampled` parts of the priors.

        The PSF's unsampled part is always in the covariance, since no model changes it.
        """

        def prior(each: BinNuisance, unsampled: bool) -> NuisancePrior:
            if not sampled:
                return NuisancePrior(each.mean, each.unsampled.covariance * unsampled)
            left_out = each.unsampled.covariance * (not unsampled)
            return replace(each.prior, covariance=each.prior.covariance - left_out)

        observables = replace(
            self.vector.observables,
            shift=prior(self.shift, unsampled),
            calibration=prior(self.calibration, unsampled),
            psf=self._psf_form,
            psf_prior=prior(self.psf, False),
        )
        return TwoPointModel(observables)

    @cached_property
    def model(self) -> TwoPointModel:
        """The model of a sample: it responds to the Δz and m that are integrated out in each."""
        return self._model(unsampled=self._options.nuisances != "covariance")

    @cached_property
    def marginal_model(self) -> TwoPointModel:
        """The model that responds to every prior, sampled or not, that `noise` does not hold."""
        if not (self.shift.varies or self.calibration.varies or self.psf.varies):
            return self.model
        return self._model(unsampled=self._options.nuisances != "covariance", sampled=True)

    @cached_property
    def noise(self) -> Gaussian:
        """The likelihood of the points, with the Hartlap factor or that of Sellentin & Heavens."""
        vector, sellentin = self.vector, self._options.sellentin
        factor = 1.0 if sellentin else hartlap_factor(vector.realisations, len(vector.values))
        covariance, once = vector.covariance / factor, self._options.nuisances == "covariance"
        if len(self._psf_scatter):
            covariance = covariance + self._psf_scatter.T @ self._psf_scatter
        if once or self._slopes:
            model = self._model(unsampled=once)
            vectors = fixed_vectors(model, Gaussian(vector.values, covariance), self._slopes)
            covariance = covariance + vectors.T @ vectors
        return Gaussian(
            vector.values, covariance, sellentin_realisations=vector.realisations * sellentin
        )

    def checks(self) -> dict[str, list[float]]:
        """Return a few numbers for each input to the likelihood, which change whenever it does.

        They are random sums, and not a hash, so that another machine's last digits do not matter.
        """
        vector, observables = self.vector, self.vector.observables
        sigma, ell = np.sqrt(vector.covariance.diagonal()), observables.grid.ell
        inputs = {
            "data": vector.values / sigma,
            "errors": np.log(sigma / sigma[0]),
            "correlations": vector.covariance @ (random_weights(len(sigma))[0] / sigma) / sigma,
            "bin labels": observables.bins,
            "angles or windows": observables.windows @ (1e-6 / (1 + ell)) / sigma,
            "n(z)": self.model.galaxies.shares().cumsum(axis=1),
        }
        if observables.psf is not None:
            inputs["PSF terms"] = observables.psf / sigma[:, None, None]
        if masses := [tracer.masses for tracer in observables.tracers if tracer.masses]:
            numbers = [np.ravel(np.array(part)) for each in masses for part in each.values()]
            inputs["priors on halo masses"] = np.concatenate(numbers)
        return {name: random_sums(x).tolist() for name, x in inputs.items()}
