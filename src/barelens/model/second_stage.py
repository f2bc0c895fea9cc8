"""The fit of a model to a release."""

from pathlib import Path
from typing import Any

import numpy as np

from barelens.lensing.alignment import Alignment
from barelens.model.alignments import AlignmentDefaults, alignment_models
from barelens.model.options import AlignmentChoice
from barelens.model.parameters import Parameters, Values
from barelens.release.likelihood import Fit
from barelens.release.release import LikelihoodOptions, Release
from barelens.universe.table import Whitened
from barelens.universe.universe import Universe


class ReleaseOptions(LikelihoodOptions):
    """The release, and which of its likelihoods to use."""

    file: Path
    """A file from `barelens release`."""
    alignment_model: AlignmentChoice = "preset"
    """nla or tatt, as in [survey]. By default it is tatt if your values file has its parameters, or
    if the release's author used it."""
    shared_alignments: bool | None = None
    """As in [survey]; by default as the release's author had it."""


class SecondStage:
    """A release, with each of its surveys' alignment parameters."""

    def __init__(self, options: ReleaseOptions, parameters: Parameters) -> None:
        self.options, self.release = options, Release.load(options.file)
        self.survey = self.release.about["survey"]
        exact = options.likelihood == "response"
        own = {
            name: AlignmentDefaults(**described) if exact else AlignmentDefaults()
            for name, described in self.survey["alignments"].items()
        }
        shared = (
            self.survey["shared_alignments"]
            if options.shared_alignments is None
            else options.shared_alignments
        )
        models = (
            alignment_models(parameters, own, options.alignment_model, shared=shared or not exact)
            if own
            else {}
        )
        self.alignment_models = [models.get(name) for name in self.release.response.surveys]

    @property
    def size(self) -> int:
        """The number of terms in χ²."""
        gaussian = self.release.gaussian if self.options.likelihood == "gaussian" else None
        distances: int = self.survey.get("distances", 0)
        return len(gaussian.mean) if gaussian else self.release.response.size + distances

    def fit(self, universe: Universe, values: Values) -> Fit:
        """Compare a sample, and its `universe`, with the release."""
        alignments = [each.read(values) if each else Alignment() for each in self.alignment_models]
        return self.release.fit(universe, alignments, self.options)

    def whitened(self) -> Whitened:
        """Return the shear data, and their prediction without alignments."""
        response, none = self.release.response, [Alignment()] * len(self.alignment_models)
        data = response.data
        return Whitened(lambda universe: data + response.fit(universe, none).excess, data)

    def probes(self) -> list[Whitened]:
        """Return all that a cosmology's table must predict."""
        distances = self.release.distances
        return [self.whitened(), *([distances.whitened()] if distances else [])]

    def record(self) -> dict[str, Any]:
        """Return what a chain's header says of the release."""
        data = np.concatenate([probe.data for probe in self.probes()])
        described = {key: self.survey[key] for key in ("name", "simulated", "credit")}
        return {**described, "checks": [data @ data, data.sum()]}
