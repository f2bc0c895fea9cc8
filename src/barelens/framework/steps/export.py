"""The export module."""

from barelens.core.errors import InputError
from barelens.framework.spectra import SpectraOptions
from barelens.framework.step import Step


class ExportStep(Step[SpectraOptions]):
    """Choose the multipoles of the standard library's spectra, and have them written in any case.

    They hold the redshift shifts but not the shear calibration, which is its shear_m_bias module's
    job. Analytic marginalisation lives in our likelihood, so without that, sample the nuisances.
    """

    name = "export"
    schema = SpectraOptions

    def prepare(self) -> None:
        if self.context.analysis.marginal:
            raise InputError(
                "export has no spectra to write with [cells] compression = none, which integrates "
                "the cells out; choose adaptive"
            )
        if any(model and model.tatt for model in self.context.analysis.alignment_models):
            self.say("TATT has B modes, so a transform to ξ± must read shear_cl_bb too")
