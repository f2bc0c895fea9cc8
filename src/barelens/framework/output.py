"""Protecting a chain at the moment when CosmoSIS opens it, which it does without asking.

CosmoSIS has no hook there, so this wraps ``cosmosis.main.setup_output``. That function, the names
of its arguments and the way it names files are all that barelens's sampling uses of CosmoSIS's
internals.
"""

import inspect
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cosmosis.main
from cosmosis.output.utils import boolean_string

from barelens.chains.protect import Plan, claim, prepare
from barelens.chains.record import Record
from barelens.chains.weights import OUR_SAMPLER
from barelens.core.processes import rank, ranks

_setup_output = cosmosis.main.setup_output


def protect_output(pipeline: Any, record: Record) -> None:
    """Have the pipeline's chains protected if it comes to be sampled. This touches no file."""
    pipeline.options.barelens_set_up = pipeline, record
    for module in cosmosis.main, sys.modules["__main__"]:
        if getattr(module, "setup_output", None) is _setup_output:
            vars(module)["setup_output"] = _protected_setup_output


def _protected_setup_output(*args: Any, **keywords: Any) -> Any:
    from barelens.framework.step import plain_errors

    given = inspect.signature(_setup_output).bind(*args, **keywords).arguments
    ini, kind = given["ini"], given["sampler_class"]
    filename = ini.get("output", "filename", fallback="")
    if given["output"] is not None or not (filename and kind.needs_output):
        return _setup_output(*args, **keywords)
    with ExitStack() as lock:
        if rank() == 0:
            with plain_errors():
                plan = _plan(ini, kind, _stem(filename, given), resume=given["resume"])
                if boolean_string(ini.get("output", "lock", fallback="T")):
                    lock.enter_context(claim(plan))
                prepare(plan)
        if kind.parallel_output and ranks() > 1:
            given["pool"].bcast(None)  # No rank opens its file before the first has checked them.
        if (output := _setup_output(*args, **keywords)) is not None:
            held = lock.pop_all()
            held.callback(output.close)
            output.close = held.close
    return output


def _stem(filename: str, given: dict[str, Any]) -> str:
    """Return the chain's name without ``.txt``. Each sampler before the last adds its own."""
    methods, number = given["sample_methods"], given["sampler_number"]
    if number < len(methods) - 1:
        repeat = f".{methods[:number].count(methods[number])}" * (
            methods.count(methods[number]) > 1
        )
        path = Path(filename)
        filename = str(path.with_suffix(f".{given['sampler_class'].name}{repeat}{path.suffix}"))
    return filename.removesuffix(".txt")


def _plan(ini: Any, kind: Any, stem: str, *, resume: bool) -> Plan:
    pipeline, record = getattr(ini, "barelens_set_up", (None, None))
    if kind.name == OUR_SAMPLER:
        options = kind.read_options(ini)
        settings = {"walkers": str(options.walkers), "explore": str(options.explore)}
    else:
        keys = "walkers", "input", "n_live", "live_points"
        settings = {k: ini.get(kind.name, k) for k in keys if ini.has_option(kind.name, k)}
    if kind.internal_resume:
        resume = ini.getboolean(kind.name, "resume", fallback=False)
    root = ini.get(kind.name, f"{kind.name}_outfile_root", fallback="")
    return Plan(
        stem=stem,
        files=ranks() if kind.parallel_output else 1,
        sampler=kind.name,
        resume=resume,
        record=record,
        columns=[name.lower() for name in pipeline.output_names()] if pipeline else [],
        settings=settings,
        own_root=str(Path(ini.get(kind.name, "base_dir", fallback=""), root)) if root else "",
    )
