"""Setting up or running a pipeline from Python, as the ``cosmosis`` command would."""

import io
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from cosmosis import Inifile, LikelihoodPipeline, logs, run_cosmosis

from barelens.chains.chain import Chain, read_chain

Settings = Mapping[str, object] | None
"""Overrides by ``section.name``, as for ``cosmosis -p`` or ``-v``."""


def _overrides(settings: Settings) -> dict[tuple[str, ...], str]:
    return {tuple(key.split(".", 1)): str(value) for key, value in (settings or {}).items()}


def load_pipeline(name: str, options: Settings = None, values: Settings = None) -> Any:
    """Set up ``pipelines/NAME.ini`` of the working folder, quietly, as a LikelihoodPipeline."""
    logs.set_verbosity("muted")
    with redirect_stdout(io.StringIO()):
        overrides = _overrides({"output.filename": "", **(options or {})})
        ini = Inifile(f"pipelines/{name}.ini", override=overrides)
        return LikelihoodPipeline(ini, override=_overrides(values))


def run_pipeline(
    name: str, output: Path | str, options: Settings = None, values: Settings = None
) -> Chain:
    """Sample ``pipelines/NAME.ini`` of the working folder into `output`, and read the chain."""
    overrides = _overrides({**(options or {}), "output.filename": output})
    run_cosmosis(f"pipelines/{name}.ini", override=overrides, variables=_overrides(values))
    return read_chain(Path(output))
