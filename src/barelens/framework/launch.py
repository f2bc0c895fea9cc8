"""Setting up or running a pipeline from Python, as the ``cosmosis`` command would."""

import io
from collections.abc import Mapping
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from cosmosis import Inifile, LikelihoodPipeline, logs, run_cosmosis

from barelens.chains.chain import Chain, read_chain
from barelens.core.cache import digest
from barelens.core.errors import InputError
from barelens.core.layout import shipped_folder
from barelens.framework.context import GIVEN_ANALYSIS
from barelens.lensing.data_vector import SUFFIX
from barelens.model.analysis import Analysis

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


def analysis_of_ini(path: Path) -> Analysis:
    """Return the analysis of a pipeline, with its values and priors."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    ini = Inifile(str(path), print_include_messages=False)
    names = ini.get("pipeline", "modules", fallback="").split()
    if "survey" not in names:
        raise InputError(f"{path} is no pipeline with the survey module")
    if foreign := [n for n in names if "barelens_" not in ini.get(n, "file", fallback="")]:
        raise InputError(f"{path} has {foreign[0]}, whose work a release would leave out")
    # The cosmology's table is slow to build, and no release depends on it.
    if "cosmology" in names:
        ini = Inifile(ini, override={("cosmology", "method"): "camb"})
    logs.set_verbosity("muted")
    with redirect_stdout(io.StringIO()):
        return cast(Analysis, LikelihoodPipeline(ini).barelens.analysis)


def run_pipeline(
    name: str, output: Path | str, options: Settings = None, values: Settings = None
) -> Chain:
    """Sample ``pipelines/NAME.ini`` of the working folder into `output`, and read the chain."""
    overrides = _overrides({**(options or {}), "output.filename": output})
    run_cosmosis(f"pipelines/{name}.ini", override=overrides, variables=_overrides(values))
    return read_chain(Path(output))


def run_analysis(analysis: Analysis, output: Path, options: Settings = None) -> Chain:
    """Sample the reconstruction of `analysis` into `output`, from any working folder."""
    folder, overrides = shipped_folder(), _overrides(options)
    for key in overrides:
        if len(key) < 2 or key[0] in ("survey", "cells", "fiducial", "pipeline"):
            raise InputError(f"{'.'.join(key)} is no option of a sampler, such as runtime.seed")
    ini = Inifile(str(folder / "pipelines/common.ini"))
    for section in (name for name in ini.sections() if ini.has_option(name, "file")):
        ini.set(section, "file", str(folder / ini.get(section, "file")).replace("%", "%%"))
    modules = "survey fiducial amplitude_cells distance_likelihood limber intrinsic_alignment"
    modules += " correlation two_point_likelihood"
    overrides |= {
        ("pipeline", "modules"): modules,
        ("output", "filename"): str(output).replace("%", "%%"),
    }
    if analysis.is_custom:
        # The header cannot hold a whole data vector. Its name keeps another chain's from harm.
        stored = output.with_name(f"{output.stem}-{digest(analysis.data.checks())[:8]}{SUFFIX}")
        analysis.data.vector.save(stored)
        overrides["survey", "data_file"] = str(stored)
    import_module("barelens.framework.sampler")
    ini.remove_option("runtime", "import_samplers")
    token = GIVEN_ANALYSIS.set(analysis)
    try:
        run_cosmosis(ini, override=overrides, values=Inifile({}))
    finally:
        GIVEN_ANALYSIS.reset(token)
    return read_chain(output)
