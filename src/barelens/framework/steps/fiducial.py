"""The fiducial module."""

from barelens.core.errors import InputError
from barelens.framework.internals import Block
from barelens.framework.step import Step
from barelens.framework.steps.cosmology import STANDARD_OUTPUTS, write_parameters
from barelens.model.cosmology import SECTIONS
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import Fiducial


class FiducialStep(Step[Fiducial]):
    """Run CAMB once, or read its cached result, for the cosmology that the amplitudes scale."""

    name = "fiducial"
    section = "fiducial"
    schema = Fiducial
    outputs = STANDARD_OUTPUTS

    def prepare(self) -> None:
        context, self._cosmology = self.context, self.options.cosmology
        self.runs = context.exchange.is_open and not context.cosmology
        if not self.runs:
            return
        self._universe = cached_universe(self._cosmology)
        for name, section in SECTIONS.items():
            if (section, name) in context.parameters.given:
                raise InputError(
                    f"{section}/{name} would not change the fiducial; set [fiducial] {name}"
                )

    def run(self, block: Block) -> None:
        self.context.exchange.put_universe(block, self._universe)
        write_parameters(block, self._cosmology, self._universe)
