"""The options of ``[survey]`` that belong to the model, and not to the files."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from barelens.core.options import AnyCase
from barelens.survey.options import SurveyOptions, refuse_two_models

AlignmentChoice = Annotated[Literal["preset", "nla", "tatt"], AnyCase]


class DataOptions(SurveyOptions):
    """The survey, and how its systematics are treated."""

    nuisances: Annotated[Literal["analytic", "sampled", "fixed", "covariance"], AnyCase] = (
        "analytic"
    )
    """What to do with the priors on Δz, m and the PSF: integrate over them in each sample, sample
    them, fix the parameters at their means, or add them to the covariance once, which lowers S8 by
    about 0.1σ. A Δz with a flat prior is sampled unless it is fixed. A parameter in your values or
    priors file is always taken from there."""
    alignment_slope: Annotated[Literal["preset", "analytic", "sampled", "fixed"], AnyCase] = (
        "preset"
    )
    """The redshift dependence of intrinsic alignments; analytic adds it to the covariance. By
    default it is sampled if the survey's own analysis frees it, or the model is TATT."""
    alignment_model: AlignmentChoice = "preset"
    """nla, or tatt, which adds tidal torquing and density weighting. By default it is tatt if your
    values file has its parameters, or else the model of the survey's own analysis."""
    shared_alignments: bool = False
    """Give combined surveys one alignment model and one set of its parameters."""
    resolution: int = Field(1, ge=1, le=4)
    """Multiplies the density of every numerical grid."""

    @model_validator(mode="after")
    def _check_alignments(self) -> Self:
        refuse_two_models(self, self.alignment_model)
        for name, section in self.sections.items():
            for option in "alignment_model", "alignment_slope":
                own, common = getattr(section, option), getattr(self, option)
                if "preset" not in (own, common) and own != common:
                    raise ValueError(f"{option} = {common} contradicts [{name}] {option} = {own}")
            if self.shared_alignments and section.red_fraction:
                raise ValueError(f"shared_alignments would leave [{name}] red_fraction unused")
        return self
