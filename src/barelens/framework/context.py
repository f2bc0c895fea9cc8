"""One pipeline, as our modules see it: its options, parameters and analysis."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from cosmosis import DataBlock
from tqdm import tqdm

from barelens.chains.chain import POSTPROCESS_NAME
from barelens.chains.record import attach_record
from barelens.core.errors import InputError
from barelens.core.processes import limit_threads, rank
from barelens.framework import checks, internals
from barelens.framework.datablock import Exchange
from barelens.framework.internals import Block
from barelens.framework.output import protect_output
from barelens.framework.redshifts import StandardRedshifts, read_redshifts
from barelens.framework.spectra import SpectraOptions, StandardSpectra
from barelens.model.analysis import Analysis
from barelens.model.cosmology import CosmologyModel
from barelens.model.data import load_data
from barelens.model.distances import Distances
from barelens.model.parameters import Key, RejectedError
from barelens.universe.cosmology import Fiducial

if TYPE_CHECKING:
    from barelens.model.second_stage import SecondStage
    from barelens.ratio.groups import RatioData

GIVEN_ANALYSIS: ContextVar[Analysis | None] = ContextVar("analysis", default=None)
"""What a pipeline that Python starts is to sample, in place of its options."""

_COSMOSIS_KEYS = {"file", "setup", "function", "cleanup"}


class Context:
    """What the modules of one pipeline share: whatever no sample changes."""

    def __init__(self, pipeline: Any) -> None:
        self.pipeline, self.ini = pipeline, pipeline.options
        self._given = GIVEN_ANALYSIS.get()
        self.steps: dict[str, Any] = {}
        """Our modules, by their own names and in their order."""
        self._step_of: dict[Any, Any] = {}
        self.foreign = [module for module in pipeline.modules if not checks.is_ours(module)]
        """The modules of other projects."""
        may_skip = bool(self.ini.get("pipeline", "shortcut", fallback=""))
        may_skip |= self.ini.getboolean("pipeline", "fast_slow", fallback=False)
        self.exchange = Exchange(is_open=bool(self.foreign), may_skip=may_skip)
        self.samplers: list[str] = self.ini.get("runtime", "sampler", fallback="test").split()
        self.wants_matrices = "fisher" in self.samplers
        self.ridges: dict[Key, dict[Key, float]] = {}
        """Hints for a sampler: the data measure each key times these powers of other parameters."""
        self.columns: dict[str, None] = {}
        """The datablock entries that the chain keeps, as in ``extra_output``."""
        self.applied_elsewhere: set[Key] = set()
        """The nuisance parameters that another project's module applies."""
        self.messages: dict[str, None] = {}
        self.counts_calls: Any = None
        limit_threads()
        if seed := self.ini.get("runtime", "seed", fallback=""):
            if not seed.isdecimal():
                raise InputError(f"[runtime] seed = {seed}: it must be a whole number, 0 or more")
            np.random.seed((int(seed) + rank()) % 2**32)  # noqa: NPY002  Samplers use this state.

    @classmethod
    def current(cls, guard: Callable[[], AbstractContextManager[None]]) -> "Context":
        """Return the context of the pipeline that is being set up. It finishes under `guard`."""
        pipeline = internals.being_set_up()[0]
        if not hasattr(pipeline, "barelens"):
            context = pipeline.barelens = cls(pipeline)

            def finish() -> None:
                with guard():
                    context._finish()

            if pipeline.modules[-1] in context.foreign:
                internals.after_set_up(pipeline.modules[-1], finish)
        return cast(Context, pipeline.barelens)

    def options_for(self, kind: Any) -> Any:
        """Parse the options of the module being set up from their text; CosmoSIS guesses types."""
        own = internals.being_set_up()[1].name
        values = {k: v for k, v in self.ini.items(own, defaults=False) if k not in _COSMOSIS_KEYS}
        section = kind.section or own
        if section != own and self.ini.has_section(section):
            values.update(self.ini.items(section, defaults=False))
        if "sections" in kind.schema.model_fields:  # The user's own files, each in its section.
            names = values.get("name", "").strip("\"'").lower().replace(",", " ").split()
            for name in (each for each in self.ini.sections() if each.lower() in names):
                values |= {f"{name}.{k}": v for k, v in self.ini.items(name, defaults=False)}
        values = {key: value.strip("\"'") for key, value in values.items() if value}
        while True:
            try:
                return kind.schema.parse(values, f"[{section}]")
            except InputError as error:
                # An option of the user's may leave one of a shipped pipeline's with nothing to do.
                idle = (key for key in values if f" {key} has no effect" in str(error))
                if (
                    not (key := next(idle, ""))
                    or (section, key, values[key]) not in checks.shipped()
                ):
                    raise
                del values[key]

    def lacks_data_for(self, name: str) -> bool:
        """Return whether one of our modules serves a probe of which [survey] names no data."""
        survey, given = self.options("survey"), self._given
        if name == "distance_likelihood":
            return bool(survey) and not (given.distances if given else survey.distance_names)
        if name not in checks.SHEAR_MODULES or not survey:
            return False
        if (lacks := not (given or survey).has_two_point) and name == "export":
            raise InputError("export has no spectra to write, as [survey] names no two-point data")
        return lacks

    def add(self, step: Any) -> None:
        """Take a step that has its options."""
        module = internals.being_set_up()[1]
        if step.name in self.steps:
            raise InputError(f"[pipeline] modules: {step.name} can run only once")
        self._step_of[module] = step
        if not step.is_idle:
            self.steps[step.name] = step
        if module is self.pipeline.modules[-1]:
            self._finish()

    def options(self, name: str) -> Any:
        """Return the options of one of our modules; None if the pipeline lacks it."""
        return self.steps[name].options if name in self.steps else None

    @cached_property
    def cosmology(self) -> CosmologyModel | None:
        """The model of the cosmology module."""
        step = self.steps.get("cosmology")
        return step and CosmologyModel(step.options, self.parameters, step.derived_ranges())

    @cached_property
    def analysis(self) -> Analysis:
        """The analysis of the survey."""
        options, survey = self.options("survey"), self.steps["survey"]
        if self._given:
            return self._given
        vector = load_data(
            options, lambda section: read_redshifts(self.trial(until=survey), section)
        )
        cells = self.options("amplitude_cells")
        return self._assemble(vector, Distances.load(options, vector), cells)

    def _assemble(self, vector: Any, distances: Any, cells: Any) -> Analysis:
        return Analysis.assemble(
            self.options("survey"),
            vector,
            self.parameters,
            cells,
            self.options("fiducial") or Fiducial(),
            self.cosmology,
            distances=distances,
            aligned="intrinsic_alignment" in self.steps,
            external=not self.steps.keys() & {"fiducial", "cosmology"},
        )

    @cached_property
    def standard_redshifts(self) -> StandardRedshifts:
        """The writer and reader of n(z)."""
        analysis = self.analysis
        return StandardRedshifts(analysis.data.model, self.exchange, analysis.options.nz_section)

    @cached_property
    def standard_spectra(self) -> StandardSpectra | None:
        """The writer of ``shear_cl`` and its parts, if anything may read them."""
        later = dropwhile(
            lambda m: self._step_of.get(m) is not self.steps["limber"], self.pipeline.modules
        )
        if not ("export" in self.steps or set(later) & set(self.foreign)):
            return None
        options = self.options("export") or SpectraOptions()
        return StandardSpectra(self.analysis.data.model, self.exchange, options)

    @cached_property
    def second_stage(self) -> "SecondStage":
        """The release that is fitted."""
        from barelens.model.second_stage import SecondStage

        return SecondStage(self.options("release_likelihood"), self.parameters)

    @cached_property
    def ratio_data(self) -> "RatioData":
        """The ratios that are fitted."""
        return cast("RatioData", self.options("ratio_likelihood").load())

    def trial(self, until: Any = None, *, ours: bool = True, changes: Any = None) -> Block:
        """Run the modules before `until` at the starting values, or with `changes` to them."""
        internals.register(self.pipeline, self.parameters)
        block = DataBlock()
        for parameter in self.pipeline.parameters:
            block[parameter.section, parameter.name] = parameter.start
        for key, value in (changes or {}).items():
            block[key] = value
        for module in self.pipeline.modules:
            block.log_access(checks.MODULE_START, module.name, "")
            if (step := self._step_of.get(module)) is None:
                if ours and module.execute(block):
                    raise InputError(f"the module {module.name} fails at the starting values")
                if not ours:
                    checks.run_if_able(module, block)
            elif step is until:
                break
            elif ours and step.runs:
                try:
                    step.run(block)
                except RejectedError as error:
                    raise InputError(f"the starting values are no valid model: {error}") from None
        return block

    def _prepare(self) -> tuple[Block, checks.Accesses]:
        for step in self.steps.values():
            step.prepare()
        checks.refuse_unread_parameters(self.parameters, beside_others=bool(self.foreign))
        if "cosmology" in self.steps:
            self.steps["cosmology"].build_table()  # Slow at first, so it follows the checks.
        block = self.trial()
        return block, checks.Accesses(block, [module.name for module in self.foreign])

    def _finish(self) -> None:
        """Check the whole pipeline, run it once, and write the record."""
        self.parameters = (
            self._given.parameters if self._given else internals.users_parameters(self.pipeline)
        )
        self.exchange.is_open |= getattr(self.options("cosmology"), "standard_sections", False)
        checks.refuse_bad_order(list(self.steps))
        if survey := self.options("survey"):
            checks.refuse_unread_distances(survey, list(self.steps))
        checks.refuse_unread_options(self.ini, self.pipeline.modules, list(self.steps.values()))
        block, accesses = self._prepare()
        if self.foreign:
            if self._adapt_to(accesses):
                block, accesses = self._prepare()
            checks.refuse_lost_work(
                accesses, self.parameters, list(self.steps), self.options("amplitude_cells")
            )

        known = self.analysis.record() if "survey" in self.steps else {}
        steps = {
            name: {
                "options": step.options.model_dump(mode="json"),
                **known.get(name, {}),
                **step.record(),
            }
            for name, step in self.steps.items()
        }
        if self._given and self._given.is_custom:
            steps["survey"]["options"]["data_file"] = self.ini.get("survey", "data_file")
        likelihoods = block.keys("likelihoods") if block.has_section("likelihoods") else ()
        if self.foreign:
            self.columns |= dict.fromkeys(f"likelihoods/{name}" for _, name in likelihoods)
        if self.wants_matrices:  # The fisher sampler keeps no such columns, and fails at vectors.
            self.columns = {name: None for name in self.columns if "#" not in name}
        asked = self.ini.get("pipeline", "extra_output", fallback="").lower().split()
        self.ini.set("pipeline", "extra_output", " ".join(dict.fromkeys(asked) | self.columns))
        model = {
            "steps": steps,
            "parameters": internals.describe_parameters(self.pipeline, self.parameters),
            "foreign_modules": [module.name for module in self.foreign],
            "foreign_settings": {module.name: self._settings(module) for module in self.foreign}
            | {"likelihoods": self.ini.get("pipeline", "likelihoods", fallback="")},
            "likelihoods": {
                name: max(float(block[section, name]), -1e300) for section, name in likelihoods
            },
        }
        protect_output(self.pipeline, attach_record(self.ini, model))
        idle = [module for module, step in self._step_of.items() if not step.runs]
        internals.drop_modules(self.pipeline, idle)
        print(*self.messages, sep="\n")
        if rank() == 0 and not {"autoemcee", POSTPROCESS_NAME} & set(self.samplers):
            self.progress = tqdm(unit=" calls", delay=3, leave=False, disable=None)
            self.counts_calls = list(self.steps.values())[-1]

    def _adapt_to(self, accesses: checks.Accesses) -> bool:
        """Follow what the other modules turn out to do, and return whether that changes a thing."""
        self.applied_elsewhere = accesses.nuisances_applied() & self.parameters.all.keys()
        cells = self.options("amplitude_cells")
        bao = cells and accesses.foreign_doing(reads="distances/rs_zdrag", writes="likelihoods")
        if bao and cells.fixed_length == "distance" and self.analysis.on_fiducial:
            cells = self.steps["amplitude_cells"].options = cells.on_drag_horizon(bao)
            self.analysis = self._assemble(self.analysis.vector, self.analysis.distances, cells)
            self.messages.clear()
            for name in "standard_spectra", "standard_redshifts":
                vars(self).pop(name, None)
            return True
        return bool(self.applied_elsewhere)

    def _settings(self, module: Any) -> dict[str, str]:
        """Return another project's options, with a checksum in place of each file's name."""
        settings = dict(self.ini.items(module.name)) if self.ini.has_section(module.name) else {}
        for key, value in settings.items():
            if len(value) < 250 and Path(value).is_file():
                with Path(value).open("rb") as file:
                    settings[key] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return {f"option {key}": value for key, value in settings.items()}
