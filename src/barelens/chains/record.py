"""The record in a chain's header: the set-up that gives its columns a meaning."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from barelens import __version__
from barelens.core.errors import InputError

FORMAT_VERSION = 3
SECTION, KEY = "barelens", "barelens_record"

Record = dict[str, Any]

_WHERE_FILES_ARE = {
    "data_file",
    "covariance_file",
    "nz_file",
    "shift_covariance",
    "file",
    "pair_count_file",
    "psf_file",
    "psf_prior_file",
    "halo_mass_covariance",
}
"""Options that may change when a folder moves. The record holds checks on their contents."""


def attach_record(ini: Any, model: Record) -> Record:
    """Put the record of a `model` in `ini`, which CosmoSIS copies to the chain, and return it."""
    record = {"format": FORMAT_VERSION, "barelens": __version__, "folder": str(Path.cwd()), **model}
    # These characters mean something in an ini file, and in JSON occur only inside strings.
    text = re.sub("[%#;$]", lambda m: f"\\u{ord(m[0]):04x}", json.dumps(record))
    if not ini.has_section(SECTION):
        ini.add_section(SECTION)
    ini.set(SECTION, KEY, text)
    return dict(json.loads(text))


def difference(old: Record, new: Record) -> str:
    """Return why a run with the `new` record cannot continue the `old` one's chain, or ''."""
    if old.get("format") != FORMAT_VERSION:
        return f"it is from barelens {old['barelens']}" if old else "it has no record"
    inputs = (record["steps"].get("survey", {}).get("inputs", {}) for record in (old, new))
    if changed := changed_input(*inputs):
        return f"it has other {changed}"
    for key, what, tolerance in (
        ("steps", "data or options", 1e-6),
        ("parameters", "parameters", 1e-13),
        ("foreign_settings", "modules, or other settings of them", 0),
        ("likelihoods", "likelihoods at the starting values", 0.01),
    ):
        if not _agree(old.get(key), new.get(key), tolerance):
            return f"it has other {what}"
    return ""


def changed_input(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Return the name of an input whose checks differ, or ''."""
    return next((name for name in old if not _agree(old[name], new.get(name))), "")


def _agree(old: Any, new: Any, tolerance: float = 1e-6) -> bool:
    """Compare two JSON values, allowing for the last digits of another machine's arithmetic."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = (old.keys() | new.keys()) - _WHERE_FILES_ARE
        return all(_agree(old.get(key), new.get(key), tolerance) for key in keys)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(
            _agree(*pair, tolerance) for pair in zip(old, new, strict=True)
        )
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=1e-5, abs_tol=tolerance)
    return bool(old == new)


def find_record(header: Iterable[str], path: Path) -> Record | None:
    """Return the record among a chain's header lines, if it has one, in today's terms."""
    prefix = f"## {KEY} = "
    text = next((line.removeprefix(prefix) for line in header if line.startswith(prefix)), None)
    if text is None:
        return None
    try:
        record: Record = json.loads(text)
        if record["format"] < 3:
            _upgrade(record)
    except (json.JSONDecodeError, KeyError):
        raise InputError(f"{path}: the record in its header is damaged") from None
    if record["format"] > FORMAT_VERSION:
        raise InputError(f"{path} is from barelens {record['barelens']}; upgrade to read it")
    return record


def _upgrade(record: Record) -> None:
    """Spell out what formats 1 and 2 left to defaults that have changed since."""
    steps = record["steps"]
    options = {name: step["options"] for name, step in steps.items()}
    tatt = any(parameter["name"] == "bias_ta" for parameter in record["parameters"])
    for name in options.keys() & {"survey", "release_likelihood"}:
        options[name]["alignment_model"] = "tatt" if tatt else "nla"
    if survey := options.get("survey"):
        survey["shared_alignments"] = True
        if survey["data_file"]:  # It inherited nothing, and its priors were never read from SACC.
            survey |= {"name": ["simulated"], "recognise_file": False, "nz_outer_cells": False}
            shift = steps["survey"]["shift"]
            if not (survey["shift_mean"] or any(shift["mean"])):
                survey["shift_mean"] = [0.0]
            if not (survey["shift_sigma"] or any(map(any, shift["covariance"]))):
                survey["shift_sigma"] = [] if survey["shift_covariance"] else [0.0]
    for fiducial in options.get("fiducial"), steps.get("amplitude_cells", {}).get("fiducial"):
        if fiducial:
            fiducial["base"] = "taylor"
            if fiducial["nonlinear"] != "mead2020_feedback":
                del fiducial["logt_agn"]
    if cells := options.get("amplitude_cells"):
        idle = {
            "none": ("strength", "k_length", "z_length", "onset"),
            "adaptive": ("power_groups", "distance_groups", "distance_splits"),
            "pca": ("components",),
        }
        for name in (
            n for kind, names in idle.items() if kind != cells["compression"] for n in names
        ):
            cells.pop(name, None)
        if cells["compression"] == "none":
            cells |= {"distance_prior": "independent", "ruler": "none", "cancel_volume": False}
            if options["survey"]["nuisances"] == "analytic":
                options["survey"]["nuisances"] = "covariance"
