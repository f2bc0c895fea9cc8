"""An analysis: data, a fiducial or a cosmology, cells and options, as one value."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from barelens.cells.bands import BandLayout
from barelens.cells.grid import Amplitudes, Cells
from barelens.cells.marginal import LinearModel, MarginalLikelihood, informative_modes
from barelens.cells.options import CellOptions
from barelens.cells.prior import PowerPrior
from barelens.cells.response import AmplitudeModel
from barelens.chains.chain import Chain
from barelens.chains.record import changed_input
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.options import Options
from barelens.lensing.alignment import Alignment
from barelens.lensing.data_vector import DataVector
from barelens.lensing.grid import Grid
from barelens.lensing.lightcone import Lightcone, Sightline
from barelens.lensing.two_point import Alignments, Prediction
from barelens.model.alignments import (
    AMPLITUDE_LIMIT,
    AlignmentDefaults,
    AlignmentModel,
    alignment_models,
    users_name,
)
from barelens.model.amplitudes import CellSample, CompressedCells, DistanceCells, FullGrid
from barelens.model.cosmology import CosmologyModel
from barelens.model.data import Measurement, load_data
from barelens.model.distances import Distances
from barelens.model.forecast import band_fishers, with_enough_cells
from barelens.model.options import DataOptions
from barelens.model.parameters import ALIGNMENT, Parameters, Values, row_values
from barelens.model.rebuild import check_likelihood, cosmology_of, in_folder_of
from barelens.release.likelihood import DataLikelihood
from barelens.release.release import Release, alignments_of, describe_release
from barelens.survey.distances import DistanceSet
from barelens.survey.survey import RedshiftDistribution
from barelens.universe.boltzmann import cached_universe
from barelens.universe.convert import as_universe
from barelens.universe.cosmology import Fiducial
from barelens.universe.table import Whitened
from barelens.universe.universe import Universe

if TYPE_CHECKING:
    from barelens.results.reconstruction import Reconstruction

OptionsT = TypeVar("OptionsT", bound=Options)
Settings = Mapping[str, Any] | None
LimberParts = tuple[Lightcone, Array, Array | None]
"""A sample's lightcone, its Limber weights, and its m unless they are the prior's means."""


class Evaluation(NamedTuple):
    """One sample against the data."""

    log_likelihood: float
    chi2: float
    """Of the shear `prediction`, whose power cells are 1 if they are integrated out."""
    prediction: Prediction
    linear: LinearModel | None = None
    """The data as a function of those cells."""
    distances: Array = np.empty(0)
    """The whitened prediction of any BAO and supernovae."""


class Analysis:
    """What is measured, and how it is modelled. It predicts, and gives the likelihood.

    Parameters
    ----------
    survey, cells, fiducial
        Each a dict of that ini section's options. ``survey="kids1000"`` is short for its `name`,
        and `survey` may also be a `DataVector`.

    Examples
    --------
    >>> analysis = barelens.Analysis(survey="kids1000")
    >>> analysis.log_likelihood(barelens.Cosmology(omega_m=0.3, sigma_8=0.75), alignment=0.5)
    >>> analysis.reconstruct("chain.txt").bands.mean
    """

    def __init__(
        self,
        survey: str | Settings | DataVector = None,
        cells: Settings = None,
        fiducial: Settings = None,
    ) -> None:
        vector = survey if isinstance(survey, DataVector) else None
        given = {"name": survey} if isinstance(survey, str) else None if vector else survey
        options = _parse(DataOptions, given, "survey")
        self._set_up(
            options,
            vector or load_data(options),
            Parameters(),
            _parse(CellOptions, cells, "cells"),
            _parse(Fiducial, fiducial, "fiducial"),
            distances=Distances.load(options, Grid(options.resolution)),
        )
        self.is_custom = vector is not None

    @classmethod
    def assemble(cls, *parts: Any, **more: Any) -> Self:
        """Return the analysis of parts that are already parsed; see `_set_up`."""
        analysis = cls.__new__(cls)
        analysis._set_up(*parts, **more)
        return analysis

    def _set_up(
        self,
        options: DataOptions,
        vector: DataVector | None,
        parameters: Parameters,
        cells: CellOptions | None,
        fiducial: Fiducial,
        cosmology: CosmologyModel | None = None,
        *,
        distances: Distances | None = None,
        aligned: bool = True,
        external: bool = False,
        groups: Settings = None,
    ) -> None:
        """Without `cells` nothing is scaled. They scale any `cosmology`, or an `external` one."""
        self.on_fiducial = not (cosmology or external)
        self.options, self.parameters, self.cell_options = options, parameters, cells
        self.fiducial, self.cosmology = fiducial, cosmology
        self.vector, self.distances = vector, distances
        """The shear data, and the BAO and supernovae. Either may be None."""
        self.is_custom, self.is_simulated = False, bool(vector and vector.simulated)
        self.grid = vector.observables.grid if vector else Grid()
        self.alignment_models: list[AlignmentModel | None] = []
        """One for each tracer; None where it has no alignments."""
        self.cells_set_alignment = False
        """Whether A_I follows from the amplitude a_ia."""
        if cells and distances:
            self.cell_options = distances.adapt(cells, on_fiducial=self.on_fiducial)
        if vector:
            self._set_up_shear(vector, aligned=aligned)
        self.cells = self._cell_parameters(groups)
        """The cells' parameters."""

    def _set_up_shear(self, vector: DataVector, *, aligned: bool) -> None:
        options, parameters, cells = self.options, self.parameters, self.cell_options
        tracers = vector.observables.tracers
        own = {
            tracer.name: AlignmentDefaults.of(tracer, options.nuisances)
            for tracer in tracers
            if tracer.is_aligned and aligned
        }
        choices = options.alignment_model, options.alignment_slope
        models = (
            alignment_models(parameters, own, *choices, shared=options.shared_alignments)
            if own
            else {}
        )
        self.alignment_models = [models.get(tracer.name) for tracer in tracers]
        distinct = list(dict.fromkeys(models.values()))
        slopes = [
            [t for t, each in enumerate(self.alignment_models) if each is model]
            for model in distinct
            if model.slope == "analytic"
        ]
        self._data = Measurement(vector, options, parameters, slopes)
        if cells and self.on_fiducial:
            self.cell_options = with_enough_cells(cells, self.data.model, self.data.noise)

        missing = [
            m
            for m in distinct
            if cells and not (m.masses or users_name(parameters, m.section, "a"))
        ]
        self.cells_set_alignment = [model.section for model in missing] == [ALIGNMENT]
        for model in () if self.cells_set_alignment else missing:
            parameters.add(
                model.section, "a", -AMPLITUDE_LIMIT, self.fiducial.alignment, AMPLITUDE_LIMIT
            )

    @property
    def has_shear(self) -> bool:
        """Whether there is more than distances."""
        return self.vector is not None

    def require_shear(self, purpose: str) -> None:
        """Refuse what distances alone cannot give."""
        if self.vector is None:
            raise InputError(f"{purpose} would need shear data, and [survey] name has none")

    @property
    def data(self) -> Measurement:
        """The shear data, with their likelihood and the model of their points."""
        self.require_shear("this")
        return self._data

    @property
    def depth(self) -> float:
        """The redshift to which the data need a model."""
        shear = self.data.model.depth if self.has_shear else 0.0
        return max(shear, self.distances.depth) if self.distances else shear

    def checks(self) -> dict[str, list[float]]:
        """Return a few numbers for each input to the likelihood, which change whenever it does."""
        shear = self.data.checks() if self.has_shear else {}
        return shear | (self.distances.checks() if self.distances else {})

    @classmethod
    def of_chain(cls, chain: Chain) -> Self:
        """Return the analysis in a chain's header, if its data are still the same.

        Only options and numbers are read, so no code that the header names is run.
        """
        steps, parameters = chain.record["steps"], Parameters.of_chain(chain)
        if "survey" not in steps:
            raise InputError(f"{chain.path} is no fit to a survey")
        if not steps.keys() & {"fiducial", "cosmology"}:
            raise InputError(f"{chain.path} took its model from another project's module")
        survey, cells = steps["survey"], steps.get("amplitude_cells")
        where = f"the record in {chain.path}:"
        options = DataOptions.parse(survey["options"], where)
        stored = [RedshiftDistribution(*np.array(nz)) for nz in survey.get("redshifts", ())]
        with in_folder_of(chain):
            vector = load_data(options, lambda _: stored)
            distances = Distances.load(options, Grid(options.resolution))
        fiducial = cells["fiducial"] if cells else steps.get("fiducial", {}).get("options", {})
        analysis = cls.assemble(
            options,
            vector,
            parameters,
            cells and CellOptions.parse(cells["options"], where),
            Fiducial.parse(fiducial, where),
            cosmology_of(chain, parameters),
            distances=distances,
            aligned="intrinsic_alignment" in steps,
            groups=cells and cells.get("parameters"),
        )
        if cells and (bands := cells.get("bands")) and analysis.cell_options:
            cuts = tuple(bands["k_cuts"]), tuple(bands["z_cuts"])
            analysis.band_layout = BandLayout(analysis.cell_options, *cuts)
        if changed := changed_input(survey.get("inputs", {}), analysis.checks()):
            raise InputError(f"{chain.path} had other {changed}; have its data files changed?")
        return analysis

    def with_values(self, values: Array, distances: ArrayLike = ()) -> Self:
        """Return the same analysis of simulated data.

        The shear `values` are in the order of `predict`, and any BAO and supernova `distances` in
        that of `predict_distances`.
        """
        if (len(values) and not self.vector) or (np.size(distances) and not self.distances):
            raise InputError("a mock can hold only the probes that its analysis has")
        groups = self.cells.groups() if isinstance(self.cells, CompressedCells) else None
        vector = self.vector and replace(self.vector, values=values, simulated=True)
        parts = (
            self.options,
            vector,
            self.parameters,
            self.cell_options,
            self.fiducial,
            self.cosmology,
        )
        mock = self.assemble(
            *parts,
            distances=self.distances and self.distances.with_values(np.asarray(distances, float)),
            aligned=any(self.alignment_models),
            groups=groups,
        )
        mock.is_simulated = True
        return mock

    # What no sample changes.

    @cached_property
    def fiducial_universe(self) -> Universe:
        """The universe of `fiducial`."""
        return cached_universe(self.fiducial.cosmology)

    @cached_property
    def cell_grid(self) -> Cells:
        """The cells on the grid."""
        return Cells(self.cell_options or CellOptions(), self.grid)

    def distance_cells(self, stretch: Array) -> Array:
        """Return the mean of `stretch` (rows, intervals) in each distance cell, (rows, cells)."""
        chi = self.grid.to_knots @ self.fiducial_universe.distance
        return self.cell_grid.distance_means(stretch, chi)

    @cached_property
    def amplitude_model(self) -> AmplitudeModel:
        """The data as a function of all amplitudes on the fiducial."""
        return AmplitudeModel(
            self.cell_grid, self.data.model, self.fiducial_universe, self.fiducial.alignment
        )

    def _cell_parameters(self, groups: Settings) -> DistanceCells | CompressedCells | None:
        if (options := self.cell_options) is None:
            return None
        if not self.has_shear:
            options.refuse_power_options()
            return DistanceCells(options, self.cell_grid, self.fiducial_universe, self.parameters)
        # A cosmology's own parameters set the overall amplitude.
        absent = set() if self.on_fiducial else {"a_g"}
        absent |= set() if self.cells_set_alignment else {"a_ia"}
        parts = options, self.amplitude_model, self.parameters, absent
        if options.compression == "none":
            return FullGrid(*parts)
        return CompressedCells(*parts, self.data.noise, groups)

    @cached_property
    def marginal(self) -> MarginalLikelihood | None:
        """The likelihood with the power cells integrated out, if they are."""
        if not (options := self.cell_options) or not isinstance(self.cells, FullGrid):
            return None
        if self.options.sellentin:
            raise InputError("[cells] compression = none needs a Gaussian; remove sellentin")
        tatt = any(model and model.tatt for model in self.alignment_models)
        model = replace(self.amplitude_model, two_point=self.data.marginal_model)
        modes, prior = (
            informative_modes(model, self.data.noise, tatt=tatt),
            PowerPrior(options, options.level),
        )
        return MarginalLikelihood(self.amplitude_model, modes, prior)

    @cached_property
    def _counterweight(self) -> Callable[[Values], float]:
        wanted = self.cell_options and self.cell_options.cancel_volume
        if wanted and self.marginal and isinstance(self.cells, FullGrid):
            return self.cells.counterweight(self.marginal)
        return lambda _: 0.0

    @cached_property
    def band_layout(self) -> BandLayout | None:
        """The bands, if every cell is kept on a fiducial."""
        if (
            not (options := self.cell_options)
            or not isinstance(self.cells, FullGrid)
            or not self.on_fiducial
        ):
            return None
        fishers = band_fishers(options, self.data.marginal_model, self.data.noise)
        return BandLayout.choose(options, *fishers, options.band_k_edges, options.band_z_edges)

    def whitened(self) -> Whitened:
        """Return the shear data, and their prediction without alignments."""
        model, noise = self.data.model, self.data.noise
        none = [Alignment()] * len(self.alignment_models)
        return Whitened(
            lambda u: noise.whiten(model.predict(u, none).theory), noise.whiten(noise.data)
        )

    def probes(self) -> list[Whitened]:
        """Return all that a cosmology's table must predict."""
        shear = [self.whitened()] if self.has_shear else []
        return shear + ([self.distances.likelihood.whitened()] if self.distances else [])

    # The stages of one sample, each of which a CosmoSIS module calls.

    def cell_sample(self, values: Values) -> CellSample:
        """Return the amplitudes of a sample."""
        default = self.fiducial.alignment if self.on_fiducial else np.nan
        return self.cells.read(values) if self.cells else CellSample(Amplitudes(), default)

    def lightcone(self, universe: Universe | None, amplitudes: Amplitudes) -> Lightcone:
        """Return the lightcone of a universe, by default the fiducial, with these amplitudes."""
        base = (
            self.amplitude_model.fiducial if universe is None else Sightline.of(universe, self.grid)
        )
        if self.cell_options is None:
            return base.unmoved
        return self.amplitude_model.cells.lightcone(base, amplitudes)

    def alignments(self, values: Values, amplitude: float) -> Alignments:
        """Return each tracer's alignment model; A_I is `amplitude` unless the sample has it."""
        models = self.alignment_models
        return [model.read(values, amplitude) if model else Alignment() for model in models]

    def likelihood(
        self, values: Values, prediction: Prediction, limber: LimberParts | None
    ) -> Evaluation:
        """Compare a prediction with the data. Cells that are integrated out need `limber`."""
        if self.marginal and limber and isinstance(self.cells, FullGrid):
            linear = self.marginal.linearise(*limber, prediction)
            chi2 = linear.chi2
            value = self.marginal.log_likelihood(linear, self.cells.smoothness(values))
            value += self._counterweight(values)
        else:
            chi2, ln_det = self.data.noise.marginal_chi2(prediction.theory, prediction.changes)
            linear, value = None, self.data.noise.log_likelihood(chi2) - ln_det / 2
        if not math.isfinite(chi2):
            raise InputError("the prediction is not finite; check the ranges in the values file")
        return Evaluation(value, chi2, prediction, linear)

    def precision(self, values: Values, result: Evaluation) -> Array:
        """Return the inverse covariance of the points, with all that is integrated out."""
        if self.marginal and result.linear and isinstance(self.cells, FullGrid):
            scatter = self.marginal.scatter(result.linear, self.cells.smoothness(values))
            return self.marginal.noise.precision(scatter)
        return self.data.noise.precision(self.data.noise.whiten(result.prediction.changes.T))

    def evaluate(self, values: Values, power: Array | None = None) -> Evaluation:
        """Run every stage. With `power`, the power cells have these amplitudes."""
        universe, sample = self.universe(values), self.cell_sample(values)
        if self.has_shear:
            result = self._evaluate_shear(values, universe, sample, power)
        else:
            result = Evaluation(0.0, 0.0, Prediction(np.empty(0), np.empty((0, 0))))
        if not self.distances:
            return result
        theory = self.distances.whitened(
            universe or self.fiducial_universe, sample.amplitudes.stretch
        )
        value = result.log_likelihood - self.distances.likelihood.chi2(theory) / 2
        return result._replace(log_likelihood=value, distances=theory)

    def universe(self, values: Values) -> Universe | None:
        """Return the universe of a sample's cosmology; None on a fiducial."""
        return self.cosmology.compute(self.cosmology.read(values)) if self.cosmology else None

    def _evaluate_shear(
        self, values: Values, universe: Universe | None, sample: CellSample, power: Array | None
    ) -> Evaluation:
        data, (amplitudes, amplitude, allowed) = self.data, sample
        cone = self.lightcone(
            universe, amplitudes if power is None else amplitudes._replace(power=power)
        )
        shift, calibration, psf = (
            n.read(values) if n.varies else None for n in (data.shift, data.calibration, data.psf)
        )
        alignments = self.alignments(values, amplitude)
        spectra = data.model.spectra(universe or self.fiducial_universe, cone, alignments, shift)
        limber = (cone, spectra.weights, calibration) if power is None else None
        result = self.likelihood(values, data.model.observe(spectra, calibration, psf), limber)
        return result if allowed else result._replace(log_likelihood=-np.inf)

    def confirm(self, chain: Chain) -> None:
        """Get ready to `evaluate` the rows of `chain`, and check that this gives its likelihood."""
        if self.cosmology and self.cosmology.options.method == "table":
            self.cosmology.use_table(*self.probes())
        values, others = row_values(chain, chain.best), 0.0
        shift = self.data.shift if self.has_shear else None
        if shift and not chain.record["foreign_modules"]:
            others = shift.ln_joint_prior(values) - shift.ln_norm * (chain.record["format"] < 3)
        if self.marginal and chain.record["format"] < 3 and not chain.record["foreign_modules"]:
            # Its full grid kept fewer combinations of the data, so only the data can be compared.
            white, survey = (
                self.data.noise.whiten(self.data.noise.data),
                chain.record["steps"]["survey"],
            )
            if not np.allclose(
                np.array([white @ white, white.sum()]), survey["checks"][:2], 1e-3, 1e-2
            ):
                raise InputError(f"{chain.path} had other data; have its data files changed?")
            return
        names = ["2pt"] * self.has_shear + ["distances"] * bool(self.distances)
        check_likelihood(chain, names, lambda: self.evaluate(values).log_likelihood + others, 0.1)

    # For Python users.

    def predict(self, model: Any, alignment: Any = 0.0, **more: Any) -> Array:
        """Return the shear data vector of a model, in the order of ``2pt_theory``.

        The arguments are those of `Release.log_likelihood`. Δz and m are at their priors' means.
        """
        tracers = [tracer.name for tracer in self.data.vector.observables.tracers]
        alignments = alignments_of(tracers, alignment, **more)
        return self.data.marginal_model.predict(as_universe(model), alignments).theory

    def predict_distances(self, model: Any) -> Array:
        """Return a model's BAO and supernova points, in the order of `name` and of their files.

        The moduli are 5 log10(D_L / 10 pc), whatever the offset of the data.
        """
        sets = self.distances.points(as_universe(model), np.empty(0)) if self.distances else []
        return np.concatenate([np.empty(0), *sets])

    def log_likelihood(self, model: Any, alignment: Any = 0.0, **more: Any) -> float:
        """Return ln L of a model, up to a constant; see `Release.log_likelihood`."""
        if self.distances and not self.has_shear:
            if more or np.any(alignment):
                self.require_shear("alignments")
            distances = self.distances.likelihood
            return -distances.chi2(distances.predict(as_universe(model))) / 2
        return self._whole_release.log_likelihood(model, alignment, **more)

    @cached_property
    def _whole_release(self) -> Release:
        data = self.data
        shear = DataLikelihood(data.marginal_model, data.noise, self.fiducial_universe.ln_power)
        return Release({}, shear, distances=self.distances.likelihood if self.distances else None)

    def release(self, credit: str = "") -> Release:
        """Return what to publish so that anyone can test any model. `credit` joins the survey's."""
        self.require_shear("a release")
        model = replace(self.amplitude_model, two_point=self.data.marginal_model)
        names = [tracer.name for tracer in self.data.vector.observables.tracers]
        models = zip(names, self.alignment_models, strict=True)
        alignments = {name: vars(each.as_defaults()) for name, each in models if each}
        about = describe_release(self._described(), self.depth, credit)
        if self.distances:
            about["survey"]["distances"] = self.distances.degrees_of_freedom
        about["survey"] |= {
            "alignments": alignments,
            "shared_alignments": self.options.shared_alignments,
        }
        return Release(
            about | {"record": {"steps": self.record()}},
            DataLikelihood.compressed(model, self.data.noise),
            distances=self.distances.likelihood if self.distances else None,
        )

    def reconstruct(self, path: Path | str, options: Settings = None) -> "Reconstruction":
        """Sample through CosmoSIS in this process, write the chain, and return its result.

        `options` are those of the samplers, as for ``cosmosis -p``: ``{"runtime.seed": 1}``.
        """
        from barelens.framework.launch import run_analysis
        from barelens.results.reconstruction import Reconstruction

        return Reconstruction.load(run_analysis(self, Path(path), options))

    def _described(self) -> dict[str, Any]:
        """Return the name, credit and size of all the data, and whether any are simulated."""
        parts: list[DataVector | DistanceSet] = [self.vector] if self.vector else []
        parts += self.distances.sets if self.distances else []
        return {
            "name": "+".join(part.name for part in parts),
            "simulated": self.is_simulated,
            "credit": "; ".join(part.credit for part in parts if part.credit),
            "points": sum(len(part.values) for part in parts),
        }

    def record(self) -> dict[str, dict[str, Any]]:
        """Return, by module, what a chain's header must hold for `of_chain`."""
        fiducial = self.fiducial.model_dump(mode="json")
        if self.fiducial.nonlinear != "mead2020_feedback":
            del fiducial["logt_agn"]
        survey: dict[str, Any] = {
            "options": self.options.model_dump(mode="json"),
            "inputs": self.checks(),
            **self._described(),
        }
        for name in ("shift", "calibration") if self.has_shear else ():
            prior = getattr(self.data, name).prior
            survey[name] = {key: value.tolist() for key, value in vars(prior).items()}
        if (vector := self.vector) and self.options.nz_section:
            survey["redshifts"] = [
                [nz.z.tolist(), nz.density.tolist()] for nz in vector.observables.distributions
            ]
        steps = {"survey": survey, "fiducial": {"options": fiducial}}
        if options := self.cell_options:
            edges = {
                n: getattr(options, n).tolist() for n in ("k_edges", "z_edges", "distance_edges")
            }
            groups = self.cells.groups() if isinstance(self.cells, CompressedCells) else {}
            described = {"fiducial": fiducial, **edges, "parameters": groups}
            if layout := self.band_layout:
                described["bands"] = {"k_cuts": layout.k_cuts, "z_cuts": layout.z_cuts}
            steps["amplitude_cells"] = {"options": options.model_dump(mode="json"), **described}
        return steps


def _parse(schema: type[OptionsT], given: Any, name: str) -> OptionsT:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{name} takes a dict of the options of [{name}], not {given!r}")
    return schema.parse(given or {}, f"[{name}]")
