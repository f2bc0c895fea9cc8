"""The release file, and testing a model against it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from barelens.core.archives import read_archive, write_archive
from barelens.core.errors import InputError, suggest
from barelens.core.options import AnyCase, Options
from barelens.lensing.alignment import PARAMETERS, Alignment
from barelens.lensing.two_point import Alignments
from barelens.release.gaussian import ChainGaussian
from barelens.release.likelihood import DataLikelihood, Fit
from barelens.release.polynomial import STEEPEST, TOO_STEEP, PolynomialLikelihood
from barelens.universe.convert import as_universe
from barelens.universe.distance_likelihood import DistanceLikelihood
from barelens.universe.universe import Universe

FORMAT_NAME, FORMAT_VERSION = "barelens release", 3
MAX_BYTES = 200_000_000

PerSurvey = float | Mapping[str, float]
"""One number for all surveys, or one for each by its name."""
Amplitude = float | Sequence[float] | Mapping[str, float | Sequence[float]]
"""The same, where each number may also be one for each of a survey's bins."""


class LikelihoodOptions(Options):
    """Which of a release's likelihoods to use."""

    likelihood: Annotated[Literal["response", "gaussian"], AnyCase] = "response"
    """The data's own likelihood, or the paper's Gaussian fit to the chain,
    which counts the first stage's priors as data."""
    k_max: PositiveFloat | None = None
    """Marginalise the power cells above this k, in 1/Mpc."""

    @model_validator(mode="after")
    def _is_offered(self) -> Self:
        if self.k_max and self.likelihood != "response":
            raise ValueError("k_max needs the fine grid of likelihood = response")
        return self


@dataclass(frozen=True)
class Release:
    """What a survey publishes so that anyone can test any model, with no survey file.

    Examples
    --------
    >>> release = barelens.Release.load("release.npz")
    >>> release.log_likelihood(barelens.Cosmology(omega_m=0.3, sigma_8=0.75), alignment=0.5)
    """

    about: dict[str, Any]
    """The survey, its credit, its options and the provenance."""
    response: DataLikelihood | PolynomialLikelihood
    gaussian: ChainGaussian | None = None
    """Only in the release of a chain whose power cells were sampled."""
    distances: DistanceLikelihood | None = None
    """Any BAO and supernovae, whose ln L is added to that of the shear."""

    @property
    def format(self) -> int:
        """The version of its file."""
        if isinstance(self.response, DataLikelihood):
            return FORMAT_VERSION
        return 1 if self.response.b_response is None else 2

    def log_likelihood(
        self,
        model: Any,
        alignment: Amplitude = 0.0,
        *,
        likelihood: str = "response",
        k_max: float | None = None,
        **more: PerSurvey,
    ) -> float:
        """Return ln L of a model, up to a constant, with Δz and m integrated out.

        Parameters
        ----------
        model
            A barelens `Cosmology`, which is run through CAMB, a pyccl one, or a `Universe`.
        alignment, alpha, z0
            The intrinsic alignment amplitude is A_I ((1 + z)/(1 + z0))^alpha. Each is one number,
            or a dict of one for each survey by its name. A_I may also be a list, by bin.
        a2, alpha2, bias_ta
            Likewise, TATT's torquing amplitude, its slope about the same z0, and the density bias.
        likelihood, k_max
            See `LikelihoodOptions`.
        """
        options = LikelihoodOptions.parse({"likelihood": likelihood, "k_max": k_max}, "release:")
        alignments = alignments_of(self.response.surveys, alignment, **more)
        if self.format == 1 and alignments[0].alpha > STEEPEST:
            raise InputError(TOO_STEEP)
        return self.fit(as_universe(model), alignments, options).log_likelihood

    def fit(self, universe: Universe, alignments: Alignments, options: LikelihoodOptions) -> Fit:
        """Compare a universe with the release, given each survey's alignment model."""
        exact = options.likelihood == "response" and isinstance(self.response, DataLikelihood)
        if not exact and any(each.by_bin for each in alignments):
            raise InputError("alignments by bin need likelihood = response, and format 3")
        if options.likelihood == "response":
            fit = self.response.fit(universe, alignments, options.k_max)
            return fit.with_distances(self.distances, universe) if self.distances else fit
        if any(each.has_loops for each in alignments):
            raise InputError("TATT alignments need likelihood = response")
        if self.gaussian is None:
            raise InputError(
                "this release is not of a chain with compression, so it has no gaussian"
            )
        noise = self.gaussian.noise
        excess = noise.whiten(self.gaussian.predict(universe, alignments[0]) - noise.data)
        return Fit(
            -float(excess @ excess) / 2, float(excess @ excess), excess, np.empty((0, len(excess)))
        )

    def save(self, path: Path | str) -> None:
        """Write the file, atomically."""
        if isinstance(self.response, DataLikelihood):
            arrays = self.response.to_arrays()
        else:
            arrays = _group("response", self.response)
        arrays |= _group("gaussian", self.gaussian) if self.gaussian else {}
        arrays |= self.distances.to_arrays() if self.distances else {}
        write_archive(Path(path), FORMAT_NAME, self.format, self.about, arrays)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a file of this or any earlier version."""
        if not Path(path).is_file():
            raise InputError(f"{path}: no such release; `barelens release` writes one")
        with read_archive(Path(path), FORMAT_NAME, FORMAT_VERSION, MAX_BYTES) as stored:
            number, about, arrays = stored
            gaussian = None
            if any(key.startswith("gaussian/") for key in arrays):
                gaussian = ChainGaussian(
                    *(arrays[f"gaussian/{f.name}"] for f in fields(ChainGaussian))
                )
            if number == FORMAT_VERSION:
                distances = DistanceLikelihood.from_arrays(arrays)
                return cls(about, DataLikelihood.from_arrays(arrays), gaussian, distances)
            return cls(_upgraded(about), PolynomialLikelihood.from_arrays(arrays, number), gaussian)


def _group(prefix: str, part: Any) -> dict[str, Any]:
    arrays = {f"{prefix}/{field.name}": getattr(part, field.name) for field in fields(part)}
    return {key: array for key, array in arrays.items() if array is not None}


def _upgraded(about: dict[str, Any]) -> dict[str, Any]:
    """Describe the alignments as format 3 does. The record says which the author had fixed."""
    survey, standard = about.get("survey", {}), {"alpha1": "alpha", "z_piv": "z0"}
    fixed = {
        standard.get(p["name"], p["name"]): p["start"]
        for p in about.get("record", {}).get("parameters", ())
        if p["section"] == "intrinsic_alignment_parameters"
        and p["from_user"]
        and len(set(p["limits"])) == 1
    }
    fixed = {name: value for name, value in fixed.items() if name not in ("a", "a1")}
    if "alpha" in fixed:
        fixed.setdefault("z0", 0.0)
    own = {
        "free_slope": survey.get("alignment_slope"),
        "tatt": survey.get("tatt", False),
        "fixed": fixed,
        "steepest": STEEPEST,
    }
    return about | {"survey": {"alignments": {"": own}, "shared_alignments": True} | survey}


def describe_release(survey: dict[str, Any], depth: float, credit: str) -> dict[str, Any]:
    """Return the start of a new release's `about`, given the name and credit of its `survey`."""
    return {
        "survey": survey
        | {"credit": "; ".join(filter(None, [survey["credit"], credit])), "depth": depth},
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {name: version(name) for name in ("barelens", "camb", "cosmosis")},
    }


def alignments_of(surveys: Sequence[str], amplitude: Amplitude, **more: PerSurvey) -> Alignments:
    """Return each survey's alignment model, from the keywords of `Release.log_likelihood`."""
    names = list(PARAMETERS)
    for name in more.keys() - names[1:]:
        raise InputError(f"there is no keyword {name}; {suggest(name, names[1:])}")
    found: list[dict[str, Any]] = [{} for _ in surveys]
    for name, value in {"amplitude": amplitude, **more}.items():
        if isinstance(value, Mapping) and value.keys() != set(surveys):
            raise InputError(f"{name} needs one number, or one for each of: {', '.join(surveys)}")
        for survey, own in zip(surveys, found, strict=True):
            number = np.asarray(value[survey] if isinstance(value, Mapping) else value, dtype=float)
            if not np.isfinite(number).all():
                raise InputError("the alignment parameters must be finite")
            if not number.ndim:
                own[name] = float(number)
            elif name == "amplitude" and number.ndim == 1 and number.size:
                own |= {name: 1.0, "by_bin": tuple(number.tolist())}
            else:
                raise InputError(f"{name} needs one number for each survey")
    return [Alignment(**own) for own in found]
