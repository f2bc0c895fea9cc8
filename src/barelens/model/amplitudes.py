"""The sampled parameters of the cells, and the amplitudes that they stand for."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from barelens.cells.compression import Compression, information_kept
from barelens.cells.distances import DistancePrior
from barelens.cells.grid import Amplitudes, Cells, alignment_amplitude, physical_alignment
from barelens.cells.marginal import MarginalLikelihood
from barelens.cells.options import CellOptions
from barelens.cells.prior import Smoothness
from barelens.cells.response import AmplitudeModel
from barelens.core.arrays import Array
from barelens.core.gaussian import Gaussian
from barelens.lensing.alignment_priors import AMPLITUDE_LIMIT
from barelens.lensing.observables import Observables
from barelens.model.parameters import (
    AMPLITUDES,
    BIASES,
    SMOOTHNESS,
    Key,
    Parameters,
    Prior,
    Values,
    values_of,
)
from barelens.universe.universe import Universe

LARGEST = 3.0
"""Every amplitude but a_ia has a flat prior up to this."""
SMALLEST_DISTANCE = 0.1
EXPANSION_REDSHIFTS = 0.25, 0.5, 1.0, 1.5
"""Where a chain keeps H(z)."""
HYPERPRIORS = {
    "strength": (0.2, 0.3, 1.0),
    "k_length": (0.7, 1.2, 2.0),
    "z_length": (0.3, 0.7, 1.5),
}
"""The lowest, starting and highest value of each hyperparameter, which is uniform in its log.
Today's data cannot rule out a weaker or smoother field, under which a step is not covered."""
RESIDUAL_HYPERPRIORS = {
    "strength": (0.01, 0.2, 1.0),
    "k_length": (0.7, 2.0, 10.0),
    "z_length": (0.3, 1.0, 5.0),
}
"""Those for cells on a fitted cosmology, where the question is whether they depart at all."""


class CellSample(NamedTuple):
    """The cells of one sample."""

    amplitudes: Amplitudes
    alignment: float
    """The physical A_I, if the cells set it."""
    allowed: bool = True
    """False if principal components would take a cell out of its range."""


class DistanceCells:
    """The distances under their Gaussian prior. Without two-point data, these are all the cells."""

    def __init__(
        self, options: CellOptions, cells: Cells, fiducial: Universe, parameters: Parameters
    ) -> None:
        self.distances = DistancePrior(options, cells, fiducial)
        for name in self.distances.names:
            if options.is_smooth:
                parameters.add(AMPLITUDES, name, -5.0, 0.0, 5.0, Prior(0.0, 1.0))
            else:
                prior = Prior(1.0, options.distance_sigma)
                parameters.add(AMPLITUDES, name, SMALLEST_DISTANCE, 1.0, LARGEST, prior)

    def _distances(self, values: Values) -> Array:
        return np.array([values(AMPLITUDES, name, np.nan) for name in self.distances.names])

    def read(self, values: Values) -> CellSample:
        """Return the cells of a sample."""
        stretch = self.distances.stretch(self._distances(values))
        return CellSample(Amplitudes(stretch=stretch), np.nan)


class FullGrid(DistanceCells):
    """Every cell is kept. The power cells are integrated out, so they are no parameters."""

    def __init__(
        self, options: CellOptions, model: AmplitudeModel, parameters: Parameters, absent: set[str]
    ) -> None:
        self._options, self._parameters = options, parameters
        self._fiducial_alignment = model.fiducial_alignment
        if "a_ia" not in absent:
            low, high = _limits(options, model.fiducial_alignment)
            parameters.add(AMPLITUDES, "a_ia", low[1], 1.0, high[1])
        super().__init__(options, model.cells, model.universe, parameters)

        ranges = dict(RESIDUAL_HYPERPRIORS if "a_g" in absent else HYPERPRIORS)
        idle = {"k_length": options.k_cells == 1, "z_length": options.z_cells == 1}
        self._fixed = {name: getattr(options, name) or 1.0 for name in ranges}
        self._inferred = [n for n in ranges if getattr(options, n) is None and not idle.get(n)]
        for name in self._inferred:
            parameters.add(SMOOTHNESS, f"ln_{name}", *np.log(ranges[name]))
        if options.onset:
            low, high = np.log(options.k_edges[[0, -2]])
            parameters.add(SMOOTHNESS, "ln_k_onset", low - 1, (low + high) / 2, max(high, low + 1))
            self._inferred.append("k_onset")

    def counterweight(
        self, marginal: MarginalLikelihood, observables: Observables
    ) -> Callable[[Values], float]:
        """Return the term of ln L that keeps the cells' prior volume from pulling on the distances.

        Notes
        -----
        The integral over the cells has a factor det S^(−1/2). It favours distances at which the
        data respond weakly, whatever the data are. Only a truth as rough as the prior balances
        that; a smooth one comes out too high, by up to 0.8σ for a Stage IV survey. The term cancels
        the factor's slope at the fiducial, under the smoothest field that the prior allows. It is
        the same as moving the mean of each distance parameter's Gaussian prior.

        The factor also favours low biases, so its slope in each ln b is cancelled likewise.
        """
        centre, width = (
            (0.0, 1.0) if self._options.is_smooth else (1.0, self._options.distance_sigma)
        )
        ranges = {name: self._parameters.all[SMOOTHNESS, f"ln_{name}"] for name in self._inferred}
        ends = {
            (SMOOTHNESS, f"ln_{n}"): p.high if "length" in n else p.low for n, p in ranges.items()
        }
        smoothest, size = self.smoothness(values_of(ends)), 0.1 * width

        def volume(step: Array) -> float:
            return marginal.volume(self.distances.stretch(centre + step), smoothest)

        steps = size * np.eye(len(self.distances.names))
        slope = np.array([volume(step) - volume(-step) for step in steps]) / (4 * size)
        constant = centre * slope.sum() + width**2 * (slope @ slope) / 2
        powers = {}
        bias = observables.lens_priors["bias"].mean if observables.lens_priors else np.empty(0)
        for i, step in enumerate(0.05 * np.eye(len(bias))):
            if (own := self._parameters.all[BIASES, f"b{i + 1}"]).is_fixed or own.low <= 0:
                continue
            sides = (observables.parameters({"bias": bias * np.exp(x)}) for x in (step, -step))
            up, down = (marginal.volume(np.empty(0), smoothest, each) for each in sides)
            powers[f"b{i + 1}"] = power = (up - down) / 0.2
            constant += math.log(np.mean(np.linspace(own.low, own.high, 100) ** power))

        def term(values: Values) -> float:
            of_biases = sum(x * math.log(values(BIASES, name, 1.0)) for name, x in powers.items())
            return float(slope.dot(self._distances(values)) + of_biases - constant)

        return term

    def read(self, values: Values) -> CellSample:
        """Return the cells of a sample."""
        alignment = physical_alignment(values(AMPLITUDES, "a_ia", 1.0), self._fiducial_alignment)
        return CellSample(super().read(values).amplitudes, float(alignment))

    def smoothness(self, values: Values) -> Smoothness:
        """Return the hyperparameters of a sample."""
        inferred = {n: math.exp(values(SMOOTHNESS, f"ln_{n}", np.nan)) for n in self._inferred}
        return Smoothness(**self._fixed | inferred)


class CompressedCells:
    """A few parameters with flat priors stand for all amplitudes, less those that are `absent`.

    A chain's record gives the `groups`, the amplitudes that each parameter moves. Otherwise they
    follow from the Fisher matrix.
    """

    def __init__(
        self,
        options: CellOptions,
        model: AmplitudeModel,
        parameters: Parameters,
        absent: set[str],
        noise: Gaussian,
        groups: Mapping[str, Mapping[str, float]] | None = None,
    ) -> None:
        self._options, self._model = options, model
        self._low, self._high = _limits(options, model.fiducial_alignment)
        present = ~np.isin(options.names, list(absent))
        self._fisher = model.fisher(noise) * np.outer(present, present)
        if groups:
            matrix = [[moved.get(name, 0.0) for moved in groups.values()] for name in options.names]
            compression = Compression(list(groups), np.array(matrix))
        else:
            compression = options.compress(self._fisher)
        self.compression = compression.keep([n for n in compression.names if n not in absent])
        for name, column in zip(self.compression.names, self.compression.matrix.T, strict=True):
            if options.compression == "pca":
                # Wide enough that the cells' own limits, applied in `read`, always come first.
                ends = np.sort([column * (self._low - 1), column * (self._high - 1)], axis=0)
                low, high = 1 + ends.sum(axis=1)
            else:
                low, high = self._low[column > 0][0], self._high[column > 0][0]
            parameters.add(AMPLITUDES, name, low, 1.0, high)

    def read(self, values: Values) -> CellSample:
        """Return the cells of a sample."""
        sampled = np.array([values(AMPLITUDES, name, np.nan) for name in self.compression.names])
        vector, allowed = self.compression.expand(sampled), True
        if self._options.compression == "pca":
            inside = np.minimum(np.maximum(vector, self._low), self._high)
            vector, allowed = inside, bool((inside == vector).all())
        alignment = physical_alignment(vector[1], self._model.fiducial_alignment)
        return CellSample(self._model.cells.amplitudes(vector), float(alignment), allowed)

    def describe(self) -> str:
        """Return how much information the parameters keep."""
        share = information_kept(self.compression, self._fisher)
        return (
            f"{len(self.compression.names)} parameters for {len(self._fisher)} amplitudes keep "
            f"{share:.1%} of the trace of the Fisher matrix"
        )

    def groups(self) -> dict[str, dict[str, float]]:
        """Return the amplitudes that each parameter moves, and by how much."""
        names, columns = self._options.names, self.compression.matrix.T.round(7)
        return {
            name: {names[i]: column[i] for i in np.flatnonzero(column)}
            for name, column in zip(self.compression.names, columns, strict=True)
        }

    def ridges(self) -> dict[Key, dict[Key, float]]:
        """Return a sampler's hints: the data measure each key times these powers of others.

        For the adaptive grid that is A_G² P, times the distances that mimic an amplitude.
        """
        if self._options.compression != "adaptive":
            return {}
        level = self._fisher[self._options.power].sum(axis=0)
        slopes = level @ self.compression.matrix / level[self._options.power].sum()
        named = dict(zip(self.compression.names, slopes, strict=True))
        anchors = {(AMPLITUDES, n): s for n, s in named.items() if n.startswith("distance")}
        powers = [(AMPLITUDES, name) for name in named if name.startswith("power")]
        ridges = {key: {**anchors, (AMPLITUDES, "a_g"): 2.0} for key in powers}
        if self._model.fiducial_alignment:
            ridges[AMPLITUDES, "a_ia"] = {(AMPLITUDES, "a_g"): -1.0}
        return ridges


def _limits(options: CellOptions, fiducial_alignment: float) -> tuple[Array, Array]:
    """Return the lowest and the highest value of every amplitude."""
    low, high = np.zeros(len(options.names)), np.full(len(options.names), LARGEST)
    low[options.distance] = SMALLEST_DISTANCE
    ends = (alignment_amplitude(sign * AMPLITUDE_LIMIT, fiducial_alignment) for sign in (-1, 1))
    low[1], high[1] = sorted(ends)
    return low, high
