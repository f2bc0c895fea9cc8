"""The record in a chain's header: the set-up that gives its columns a meaning."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from barelens import __version__
from barelens.core.cache import digest
from barelens.core.errors import InputError

FORMAT_VERSION = 2
SECTION, KEY = "barelens", "barelens_record"

Record = dict[str, Any]


def attach_record(
    ini: Any, steps: dict[str, Any], parameters: list[dict[str, Any]], foreign: list[str]
) -> Record:
    """Put the record in `ini`, which CosmoSIS copies to the chain, and return it."""
    model = {"steps": steps, "parameters": parameters, "foreign_modules": foreign}
    fingerprint = _fingerprint(model)
    record = {
        "format": FORMAT_VERSION,
        "barelens": __version__,
        "fingerprint": fingerprint,
        "folder": str(Path.cwd()),
        **model,
    }
    # These characters mean something in an ini file, and in JSON occur only inside strings.
    text = re.sub("[%#;$]", lambda m: f"\\u{ord(m[0]):04x}", json.dumps(record))
    if not ini.has_section(SECTION):
        ini.add_section(SECTION)
    ini.set(SECTION, KEY, text)
    return record


def difference(old: Record, new: Record) -> str:
    """Return why a run with the `new` record cannot continue the `old` one's chain, or ''."""
    same = old.get("fingerprint") == new["fingerprint"]
    return "" if same else "it has other data, options or parameters"


def _fingerprint(model: Record) -> str:
    """Hash what a chain must share with a run that resumes it."""
    # Rounded, so that another machine's last digits do not make another model.
    rounded = json.loads(json.dumps(model), parse_float=lambda x: f"{float(x):.4g}")
    for step in rounded["steps"].values():
        # The parameters show which model this option came to, however it was written.
        step["options"].pop("alignment_model", None)
    return digest(rounded)


def find_record(header: Iterable[str], path: Path) -> Record | None:
    """Return the record among a chain's header lines, if it has one."""
    prefix = f"## {KEY} = "
    text = next((line.removeprefix(prefix) for line in header if line.startswith(prefix)), None)
    if text is None:
        return None
    try:
        record: Record = json.loads(text)
    except json.JSONDecodeError:
        raise InputError(f"{path}: the record in its header is damaged") from None
    if record["format"] > FORMAT_VERSION:
        raise InputError(f"{path} is from barelens {record['barelens']}; upgrade to read it")
    if record["format"] == 1:
        for name in record["steps"].keys() & {"survey", "release_likelihood"}:
            record["steps"][name]["options"]["alignment_model"] = "nla"
    return record
