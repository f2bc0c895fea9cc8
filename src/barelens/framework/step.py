"""The base of every CosmoSIS module, and what the modules of one pipeline share."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from types import TracebackType
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from cosmosis import DataBlock, LikelihoodPipeline, option_section
from tqdm import tqdm

from barelens.chains.record import attach_record
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.options import Options
from barelens.core.processes import abort_other_ranks, limit_threads, rank
from barelens.framework.datablock import Block
from barelens.framework.output import protect_output
from barelens.framework.parameters import Key, Parameters

OptionsT = TypeVar("OptionsT", bound=Options)
StepT = TypeVar("StepT", bound="Step[Any]")

_COSMOSIS_KEYS = {"file", "setup", "function", "cleanup"}


class RejectedError(Exception):
    """This sample is no valid model, and has zero likelihood."""


class NoOptions(Options):
    """For a module that takes none."""


class Step(Generic[OptionsT]):
    """A CosmoSIS module: ``__init__`` is its set-up and `run` its work for one sample.

    The docstring and the class attributes become its module.yaml and its entry in the manual.
    """

    name: ClassVar[str]
    schema: ClassVar[type[Options]] = NoOptions
    section: ClassVar[str] = ""
    """An ini section that is read as well as the module's own."""
    inputs: ClassVar[dict[str, str]] = {}
    outputs: ClassVar[dict[str, str]] = {}
    """Datablock entries, as ``section/name``, and their meanings."""

    def __init__(self, options: OptionsT, context: "Context") -> None:
        self.options = options
        self.context = context

    def finish(self) -> None:
        """Do any set-up that needs later modules."""

    def run(self, block: Block) -> None:
        """Compute one sample."""

    def record(self) -> dict[str, Any]:
        """Return what the chain must hold, beside the options, to give its columns a meaning."""
        return {}

    def say(self, message: str) -> None:
        """Tell the user something during set-up."""
        print(f"{self.name}: {message}")

    def put_likelihood(
        self, block: Block, name: str, value: float, fisher: tuple[Array, Array] | None = None
    ) -> None:
        """Store ln L, and if a sampler needs them the `fisher` theory and inverse covariance."""
        block.put_double("likelihoods", f"{name}_like", value)
        if self.context.wants_matrices:
            theory, precision = fisher or (np.zeros(1), np.zeros((1, 1)))
            block["data_vector", f"{name}_theory"] = theory
            block["data_vector", f"{name}_inverse_covariance"] = precision

    @classmethod
    def setup(cls, config: Block) -> Self:
        """CosmoSIS's ``setup``."""
        with plain_errors():
            context = Context.current()
            for _, key in config.keys(option_section):
                config.get(option_section, key)  # Or CosmoSIS would report it as unused.
            options: Any = cls.schema.parse(*context.raw_options(cls))
            step = cls(options, context)
            context.add(step)
        return step


def execute(block: Block, step: Step[Any]) -> int:
    """CosmoSIS's ``execute``. It would take any exception for a rejected sample, and go on."""
    try:
        step.run(block)
    except RejectedError:
        return 1
    except Exception as error:
        _stop_plainly(type(error), error, error.__traceback__)
        raise SystemExit(1) from error
    if step is step.context.last:
        step.context.progress.update()
    return 0


@contextmanager
def plain_errors() -> Iterator[None]:
    """If an `InputError` from this block ends the program, show its message and no traceback."""
    try:
        yield
    except Exception:
        sys.excepthook = _stop_plainly
        raise


def _stop_plainly(
    kind: type[BaseException], error: BaseException, at: TracebackType | None
) -> None:
    if isinstance(error, InputError):
        print(f"barelens: {error}", file=sys.stderr)
    else:
        traceback.print_exception(kind, error, at)
    abort_other_ranks()


class Context:
    """One pipeline, as our modules see it. They share here whatever no sample changes."""

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline
        self.ini = pipeline.options
        self.parameters = Parameters(pipeline)
        self.steps: list[Step[Any]] = []
        self.last: Step[Any] | None = None
        self.samplers: list[str] = self.ini.get("runtime", "sampler", fallback="test").split()
        self.wants_matrices = "fisher" in self.samplers
        self.ridges: dict[Key, dict[Key, float]] = {}
        """Hints for a sampler: the data measure each key times these powers of other parameters."""
        self._ours = [m for m in pipeline.modules if getattr(m.library, "execute", 0) is execute]
        limit_threads()
        if seed := self.ini.get("runtime", "seed", fallback=""):
            if not seed.isdecimal():
                raise InputError(f"[runtime] seed = {seed}: it must be a whole number, 0 or more")
            np.random.seed((int(seed) + rank()) % 2**32)  # noqa: NPY002  Samplers use this state.

    @classmethod
    def current(cls) -> "Context":
        """Return the context of the pipeline that is being set up."""
        if not LikelihoodPipeline.pipeline_being_set_up:
            raise InputError("barelens modules run only as part of a CosmoSIS pipeline")
        pipeline = LikelihoodPipeline.pipeline_being_set_up[-1]
        if not hasattr(pipeline, "barelens"):
            pipeline.barelens = cls(pipeline)
        return cast(Context, pipeline.barelens)

    def raw_options(self, kind: type[Step[Any]]) -> tuple[dict[str, Any], str]:
        """Return a module's options as text, since CosmoSIS guesses types, and their section."""
        own = LikelihoodPipeline.module_being_set_up[-1]
        if recorded := getattr(self.ini, "recorded_options", None):
            return recorded[own], f"the chain's record of {own}:"
        values = {k: v for k, v in self.ini.items(own, defaults=False) if k not in _COSMOSIS_KEYS}
        section = kind.section or own
        if section != own and self.ini.has_section(section):
            values.update(self.ini.items(section, defaults=False))
        for other in set(self.ini.sections()) - {section, own}:
            near = get_close_matches(other.lower(), [section], cutoff=0.85)
            if near and not self.ini.has_option(other, "file"):
                raise InputError(
                    f"no module reads the section [{other}]; did you mean [{section}]?"
                )
        return {k: v.strip("\"'") for k, v in values.items() if v}, f"[{section}]"

    def find(self, kind: type[StepT]) -> StepT | None:
        """Return the latest step of this kind so far, if any."""
        return next((step for step in reversed(self.steps) if isinstance(step, kind)), None)

    def require(self, kind: type[StepT]) -> StepT:
        """Return an earlier step that the current one cannot do without."""
        if (step := self.find(kind)) is None:
            current = LikelihoodPipeline.module_being_set_up[-1]
            raise InputError(f"[pipeline] modules: {current} needs {kind.name} before it")
        return step

    @property
    def has_foreign_modules(self) -> bool:
        """Whether the pipeline holds modules of other projects."""
        return len(self._ours) < len(self.pipeline.modules)

    def starting_block(self) -> Block:
        """Return a datablock with every parameter so far at its starting value."""
        block = DataBlock()
        for parameter in self.pipeline.parameters:
            block[parameter.section, parameter.name] = parameter.start
        return block

    def trial(self) -> Block:
        """Run the modules that are set up so far at the starting point, to see faults early."""
        block, steps = self.starting_block(), iter(self.steps)
        for module in self.pipeline.modules:
            if module not in self._ours:
                if not hasattr(module, "data"):
                    break
                if module.execute(block):
                    raise InputError(f"the module {module.name} fails at the starting values")
            elif (step := next(steps, None)) is None:
                break
            else:
                try:
                    step.run(block)
                except RejectedError as error:
                    raise InputError(f"the starting values are no valid model: {error}") from None
        return block

    def add(self, step: Step[Any]) -> None:
        """Take a step that is set up. After the last one, check the whole and write the record."""
        self.steps.append(step)
        if len(self.steps) < len(self._ours):
            return
        self.parameters.refuse_unread(foreign_modules=self.has_foreign_modules)
        for each in self.steps:
            each.finish()
        self.trial()
        steps = {
            s.name: {"options": s.options.model_dump(mode="json"), **s.record()} for s in self.steps
        }
        foreign = [m.name for m in self.pipeline.modules if m not in self._ours]
        record = attach_record(self.ini, steps, self.parameters.describe(), foreign)
        protect_output(self.pipeline, record)
        self.last = step
        shown = rank() == 0 and "autoemcee" not in self.samplers
        self.progress = tqdm(unit=" calls", delay=3, leave=False, disable=None if shown else True)
