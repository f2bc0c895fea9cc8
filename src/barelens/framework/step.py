"""The base of every CosmoSIS module."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from cosmosis import option_section

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.options import Options
from barelens.core.processes import abort_other_ranks
from barelens.framework.context import Context
from barelens.framework.internals import Block, explain_twin_sections
from barelens.model.parameters import RejectedError

OptionsT = TypeVar("OptionsT", bound=Options)


class NoOptions(Options):
    """For a module that takes none."""


class Step(Generic[OptionsT]):
    """A CosmoSIS module. It reads its inputs from the datablock, calls one stage and writes.

    The docstring and the class attributes become its module.yaml and its entry in the manual.
    """

    name: ClassVar[str]
    schema: ClassVar[type[Options]] = NoOptions
    section: ClassVar[str] = ""
    """An ini section that is read as well as the module's own."""
    inputs: ClassVar[dict[str, str]] = {}
    outputs: ClassVar[dict[str, str]] = {}
    """Datablock entries, as ``section/name``, and their meanings."""

    def __init__(self, options: OptionsT, context: Context) -> None:
        self.options, self.context = options, context
        self.is_idle = context.lacks_data_for(self.name)
        """Such a module is left out, so that one pipeline serves any mix of probes."""
        self.runs = not self.is_idle
        """Whether it has work to do for each sample. If not, CosmoSIS is spared the call."""

    def prepare(self) -> None:
        """Do what no sample changes. By now every module has its options."""

    def run(self, block: Block) -> None:
        """Compute one sample."""

    def record(self) -> dict[str, Any]:
        """Return what the chain must hold, beside the options, to give its columns a meaning."""
        return {}

    def say(self, message: str) -> None:
        """Tell the user something once the set-up has succeeded."""
        self.context.messages[f"{self.name}: {message}"] = None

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
        for _, key in config.keys(option_section):
            config.get(option_section, key)  # Or CosmoSIS would report it as unused.
        with plain_errors():
            context = Context.current(plain_errors)
            options: Any = context.options_for(cls)
            step = cls(options, context)
            context.add(step)
        return step


def execute(block: Block, step: Step[Any]) -> int:
    """CosmoSIS's ``execute``. It would take any exception for a rejected sample, and go on."""
    if not step.runs:
        return 0
    try:
        step.run(block)
    except RejectedError:
        return 1
    except Exception as error:
        _stop_plainly(type(error), error, error.__traceback__)
        raise SystemExit(1) from error
    if step is step.context.counts_calls:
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


explain_twin_sections(plain_errors)
