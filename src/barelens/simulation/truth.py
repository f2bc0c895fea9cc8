"""The model behind a mock: a cosmology, cell amplitudes on it, and a step in its power."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import filter as matching
from typing import Any

import numpy as np

from barelens.cells.grid import Cells
from barelens.cells.options import CellOptions
from barelens.cells.response import AmplitudeModel
from barelens.core.arrays import Array, overlap
from barelens.core.errors import InputError, suggest
from barelens.core.gaussian import Gaussian
from barelens.lensing.alignment import PARAMETERS, SLOPE_PIVOT, Alignment
from barelens.lensing.halo_masses import MassModel
from barelens.lensing.observables import Observables
from barelens.lensing.two_point import TwoPointModel
from barelens.simulation.designs import DESIGNS
from barelens.simulation.mock import forecast
from barelens.survey.load import SurveyOptions, load_survey
from barelens.survey.survey import Survey
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import Fiducial


def template(options: SurveyOptions, area: float | None = None) -> Survey:
    """Return the survey that a mock imitates, after its cuts. `area` resizes a design."""
    designs = [] if options.data_file else [name for name in options.name if name in DESIGNS]
    if area is not None and not designs:
        raise InputError(f"an area can be set only for {', '.join(DESIGNS)}")
    if area is not None and not 0 < area <= 41_253:
        raise InputError(f"an area of {area} square degrees does not fit on the sky")

    def design(name: str) -> Survey:
        return forecast(replace(DESIGNS[name], area=area or DESIGNS[name].area), name)

    survey = load_survey(options, design)
    return survey if survey.name in designs else replace(survey, name=f"mock of {survey.name}")


@dataclass(frozen=True)
class Truth:
    """What is injected into a mock."""

    fiducial: Fiducial = field(default_factory=Fiducial)
    cells: CellOptions = field(default_factory=CellOptions)
    amplitudes: Mapping[str, float | str] = field(default_factory=dict)
    """By the name of a compressed parameter, or a shell pattern of fine cells."""
    power_step: tuple[float, float] | None = None
    """A factor on P, and the k in 1/Mpc above which it applies."""
    alignment: Mapping[str, float | str] = field(default_factory=dict)
    """The alignment parameters beside the amplitude."""
    bias: Sequence[float] = ()
    """Of each lens bin; by default the centres of their priors."""

    def observe(self, survey: Survey, resolution: int = 1) -> Survey:
        """Return `survey` with this model as its data, at the means of its nuisance priors."""
        observables = Observables.of_survey(survey, resolution)
        grid, universe = observables.grid, cached_universe(self.fiducial.cosmology)
        two_point = TwoPointModel(observables.with_lenses({"bias": self.bias or None}))
        model = AmplitudeModel(
            Cells(self.cells, grid), two_point, universe, self.fiducial.alignment
        )
        amplitudes = self._fine_amplitudes(model, survey)
        cone = model.cells.lightcone(model.fiducial, model.cells.amplitudes(amplitudes))
        if self.power_step is not None:
            factor, k = self.power_step
            if not (0 <= factor < math.inf and 0 < k < math.inf):
                raise InputError(
                    "a step in the power needs a factor of 0 or more, and a positive k"
                )
            edges = np.append(0, np.cumsum(cone.thickness))
            above = overlap(edges, (grid.ell + 0.5) / k).cumsum(axis=1)[:, :-1]
            cone.power = cone.power * (1 + (factor - 1) * above)
        known = PARAMETERS[1:]
        for name in self.alignment.keys() - known:
            raise InputError(f"there is no alignment parameter {name}; {suggest(name, known)}")
        more: dict[str, Any] = {"z0": SLOPE_PIVOT} | {
            name: _number(name, x) for name, x in self.alignment.items()
        }
        alignments = [each._replace(**more) for each in model.alignments(amplitudes[1])]
        for t, sample in enumerate(survey.samples):
            if sample.masses:  # Its prior would rule out any other alignments.
                alignments[t] = Alignment(1.0, by_bin=tuple(MassModel(sample.masses).amplitudes()))
        values = two_point.predict(universe, alignments, cone).theory
        return replace(survey, values=values, simulated=True, realisations=0, notes=())

    def _fine_amplitudes(self, model: AmplitudeModel, survey: Survey) -> Array:
        names = self.cells.names
        fine, compressed = np.ones(len(names)), {}
        for pattern, text in self.amplitudes.items():
            value = _number(pattern, text)
            if cells := matching(names, pattern):
                fine[np.isin(names, cells)] = value
            else:
                compressed[pattern] = value
        if compressed:
            compression = self.cells.compress(
                model.fisher(Gaussian(survey.values, survey.covariance))
            )
            for name in compressed.keys() - compression.names:
                hint = suggest(name, [*compression.names, names[2], names[-1]])
                raise InputError(f"there is no amplitude {name}; {hint}")
            fine *= compression.expand(np.array([compressed.get(n, 1) for n in compression.names]))
        if (fine[self.cells.distance] <= 0).any():
            raise InputError("distance amplitudes must be positive")
        return fine

    def describe(self) -> str:
        """Return the model, as JSON."""
        changed = {
            "cosmology": self.fiducial.model_dump(exclude_unset=True),
            "alignment": dict(self.alignment),
            "cells": self.cells.model_dump(exclude_defaults=True),
            "amplitudes": dict(self.amplitudes),
            "power_step": self.power_step,
            "bias": list(self.bias),
        }
        return json.dumps({key: value for key, value in changed.items() if value})


def _number(name: str, text: float | str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise InputError(f"{name} = {text} is not a finite number")
