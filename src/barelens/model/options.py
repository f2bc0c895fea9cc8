"""The options of ``[survey]`` that belong to the model, and not to the files."""

from typing import Annotated, Literal

from pydantic import Field

from barelens.core.options import AnyCase
from barelens.survey.load import SurveyOptions

AlignmentChoice = Annotated[Literal["preset", "nla", "tatt"], AnyCase]


class DataOptions(SurveyOptions):
    """The survey, and how its systematics are treated."""

    nuisances: Annotated[Literal["analytic", "sampled", "fixed", "covariance"], AnyCase] = (
        "analytic"
    )
    """What to do with the priors on Δz and m: integrate over them in each sample, sample them, fix
    the parameters at their means, or add them to the covariance once, which lowers S8 by about
    0.1σ. A parameter in your values or priors file is always taken from there."""
    alignment_slope: Annotated[Literal["preset", "analytic", "sampled", "fixed"], AnyCase] = (
        "preset"
    )
    """The redshift dependence of intrinsic alignments; analytic adds it to the covariance. By
    default it is sampled if the survey's own analysis frees it, or the model is TATT."""
    alignment_model: AlignmentChoice = "preset"
    """nla, or tatt, which adds tidal torquing and density weighting. By default it is tatt if your
    values file has its parameters, or the survey's own analysis uses it."""
    shared_alignments: bool = False
    """Give combined surveys one alignment model and one set of its parameters."""
    resolution: int = Field(1, ge=1, le=4)
    """Multiplies the density of every numerical grid."""
