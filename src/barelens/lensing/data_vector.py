"""The data vector: rows of (tracer, tracer, window), their covariance and the nuisance priors."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from barelens.core.archives import read_archive, write_archive
from barelens.core.arrays import Array, BoolArray, IntArray
from barelens.core.errors import InputError
from barelens.core.gaussian import checked_cholesky
from barelens.lensing.grid import Grid
from barelens.lensing.tracers import SHEAR, Term, Tracer
from barelens.lensing.windows import b_mode_sign, multipole_matrix, survey_matrix
from barelens.survey.survey import NuisancePrior, Points, RedshiftDistribution, Survey

SUFFIX = ".datavector.npz"
_FORMAT = "barelens data vector", 1
_PRIORS = "shift", "calibration", "psf_prior"


class Rows(NamedTuple):
    """The data points that one window takes from the spectrum of two tracers."""

    first: Tracer
    second: Tracer
    window: Callable[[Grid], Array]
    """Returns the matrix (points, multipoles) that multiplies C(ℓ) at the grid's `ell`."""
    bins: tuple[int, int] = (0, 0)
    """Which bin of each tracer."""


@dataclass(frozen=True)
class Observables:
    """What each of n data points measures. Bins are counted through the tracers, from 0."""

    grid: Grid
    tracers: tuple[Tracer, ...]
    bins: IntArray
    """(n, 2), the lower one first."""
    windows: Array
    """(n, multipoles)."""
    b_sign: Array
    """(n,): how each point sees B modes, relative to E modes."""
    shift: NuisancePrior
    calibration: NuisancePrior
    psf: Array | None = None
    """As in `Survey`."""
    psf_prior: NuisancePrior = field(default_factory=lambda: NuisancePrior.zero(0))
    """On its parameters."""

    @property
    def points_of(self) -> dict[str, BoolArray]:
        """For each tracer by name, which points (n,) have both their bins in it."""
        counts = [len(tracer.distributions) for tracer in self.tracers]
        owner = np.repeat(np.arange(len(counts)), counts)[self.bins]
        return {
            tracer.name: np.asarray((owner == t).all(axis=1))
            for t, tracer in enumerate(self.tracers)
        }

    @property
    def distributions(self) -> list[RedshiftDistribution]:
        """The n(z) of every bin."""
        return [nz for tracer in self.tracers for nz in tracer.distributions]

    def with_distributions(self, distributions: Sequence[RedshiftDistribution]) -> Self:
        """Return the same with another n(z) in every bin."""
        ends = np.cumsum([len(tracer.distributions) for tracer in self.tracers])
        tracers = (
            replace(
                tracer, distributions=tuple(distributions[end - len(tracer.distributions) : end])
            )
            for tracer, end in zip(self.tracers, ends, strict=True)
        )
        return replace(self, tracers=tuple(tracers))

    def to_arrays(self) -> dict[str, Any]:
        """Return everything as arrays. The terms' functions are tabulated, so no code is kept."""
        grid, described = self.grid, []
        arrays = {name: getattr(self, name) for name in ("bins", "windows", "b_sign")}
        arrays |= {"z": grid.z, "ell": grid.ell}
        arrays |= {} if self.psf is None else {"psf": self.psf}
        for name in _PRIORS:
            arrays |= {f"{name}/{key}": value for key, value in vars(getattr(self, name)).items()}
        for t, tracer in enumerate(self.tracers):
            terms = [[term.kernel, term.field] for term in tracer.terms]
            described.append(
                vars(tracer) | {"distributions": len(tracer.distributions), "terms": terms}
            )
            arrays |= {
                f"{t}/nz/{i}": [nz.z, nz.density] for i, nz in enumerate(tracer.distributions)
            }
            arrays[f"{t}/ell_factors"] = [term.ell_factor(grid.ell) for term in tracer.terms]
            shape = len(tracer.distributions), len(grid.z)
            arrays[f"{t}/weights"] = [
                np.broadcast_to(x.weight(grid.z), shape) for x in tracer.terms
            ]
        return arrays | {"tracers": np.array(json.dumps([grid.resolution, described]))}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Undo `to_arrays`."""
        resolution, described = json.loads(str(arrays["tracers"]))
        grid, tracers = Grid(resolution), []
        for t, fields in enumerate(described):
            tables = zip(
                fields["terms"], arrays[f"{t}/ell_factors"], arrays[f"{t}/weights"], strict=True
            )
            terms = tuple(
                Term(
                    kernel,
                    partial(_read, arrays["ell"], factor),
                    field,
                    partial(_read, arrays["z"], weight),
                )
                for (kernel, field), factor, weight in tables
            )
            bins = range(fields["distributions"])
            distributions = tuple(RedshiftDistribution(*arrays[f"{t}/nz/{i}"]) for i in bins)
            tracers.append(Tracer(**fields | {"distributions": distributions, "terms": terms}))
        shift, calibration, psf_prior = (
            NuisancePrior(*(arrays[f"{name}/{key}"] for key in ("mean", "covariance", "flat")))
            for name in _PRIORS
        )
        windows = arrays["windows"] @ multipole_matrix(grid, arrays["ell"])
        described = grid, tuple(tracers), arrays["bins"], windows, arrays["b_sign"]
        return cls(*described, shift, calibration, arrays.get("psf"), psf_prior)


def _read(nodes: Array, table: Array, points: Array) -> Array:
    """Interpolate `table` (..., nodes) to `points`."""
    return np.apply_along_axis(lambda row: np.interp(points, nodes, row), -1, table)


@dataclass(frozen=True)
class DataVector:
    """Measured `values` (n,) of some `observables`, with their `covariance` (n, n)."""

    name: str
    observables: Observables
    values: Array
    covariance: Array
    realisations: int = 0
    """The number of simulations behind `covariance`; 0 if it is exact."""
    simulated: bool = False
    credit: str = ""
    notes: tuple[str, ...] = ()
    points: Points | None = None
    """The angle or multipole of each row, for figures, if it came from a survey."""

    @classmethod
    def of(cls, name: str, rows: Sequence[Rows], values: ArrayLike, covariance: ArrayLike) -> Self:
        """Return the data vector whose points are those of `rows`, one after the other."""
        grid, tracers = Grid(), tuple({id(t): t for row in rows for t in row[:2]}.values())
        if len({tracer.name for tracer in tracers}) < len(tracers):
            raise InputError(f"{name}: two tracers have the same name")
        counts = np.cumsum([0, *(len(tracer.distributions) for tracer in tracers)])
        start = {tracer.name: count for tracer, count in zip(tracers, counts, strict=False)}
        windows, bins = [np.atleast_2d(row.window(grid)) for row in rows], []
        for row, window in zip(rows, windows, strict=True):
            ends = list(zip((row.first, row.second), row.bins, strict=True))
            if not all(0 <= i < len(tracer.distributions) for tracer, i in ends):
                raise InputError(
                    f"{name}: {row.first.name} × {row.second.name} has no bins {row.bins}"
                )
            bins += [sorted(start[tracer.name] + i for tracer, i in ends)] * len(window)
        data, matrix = np.asarray(values, dtype=float), np.asarray(covariance, dtype=float)
        if data.shape != (len(bins),) or not np.isfinite(data).all():
            raise InputError(f"{name}: the windows need {len(bins)} finite values")
        checked_cholesky(matrix, len(bins), f"{name}: the covariance")
        fixed, b_sign = NuisancePrior.zero(counts[-1]), np.zeros(len(bins))
        observables = Observables(
            grid, tracers, np.array(bins), np.vstack(windows), b_sign, fixed, fixed
        )
        return cls(name, observables, data, matrix)

    @classmethod
    def from_survey(cls, survey: Survey, grid: Grid) -> Self:
        """Return a shear survey's data, with one tracer for each of its source samples."""
        tracers = tuple(
            Tracer(
                name, survey.sources[bins], SHEAR, s.alignment_slope, s.tatt, s.tatt_limit, s.masses
            )
            for s, (name, bins) in zip(survey.samples, survey.sample_bins.items(), strict=True)
        )
        points, count = survey.points, 0 if survey.psf is None else survey.psf.shape[1] - 1
        windows = survey_matrix(grid, points), b_mode_sign(points)
        psf = survey.psf, NuisancePrior(np.zeros(count), np.eye(count))
        observables = Observables(
            grid, tracers, points.bins, *windows, survey.shift, survey.calibration, *psf
        )
        details = survey.realisations, survey.simulated, survey.credit, survey.notes
        return cls(survey.name, observables, survey.values, survey.covariance, *details, points)

    def save(self, path: Path) -> None:
        """Write a file that ``[survey] data_file`` takes. Its name must end in `SUFFIX`."""
        about = {key: getattr(self, key) for key in ("name", "realisations", "simulated", "credit")}
        arrays = {"values": self.values, "covariance": self.covariance}
        write_archive(path, *_FORMAT, about, arrays | self.observables.to_arrays())

    @classmethod
    def load(cls, path: Path) -> Self:
        """Undo `save`."""
        with read_archive(path, *_FORMAT, max_bytes=10**9) as (_, about, arrays):
            numbers = {"values": arrays["values"], "covariance": arrays["covariance"]}
            return cls(observables=Observables.from_arrays(arrays), **numbers, **about)
