"""Keeping an existing chain safe from a new run. CosmoSIS overwrites or appends unasked."""

import fcntl
import shutil
import time
from pathlib import Path
from typing import Any

from barelens.chains.chain import read_header
from barelens.chains.record import Record, difference, find_record
from barelens.core.errors import InputError
from barelens.core.files import atomic_path
from barelens.core.processes import rank

_ENSEMBLES = {"emcee", "autoemcee", "zeus"}
_RESUMABLE = {*_ENSEMBLES, "metropolis", "nautilus", "multinest", "polychord"}


def protect_output(pipeline: Any, record: Record) -> None:
    """Check a chain that is to be resumed; copy one that is to be replaced to ``previous/``."""
    ini = pipeline.options
    filename = ini.get("output", "filename", fallback="")
    sampler = ini.get("runtime", "sampler", fallback="test").split()[-1]
    resume = ini.getboolean("runtime", "resume", fallback=False)
    if sampler == "test" or not filename:
        return
    stem = str(filename).removesuffix(".txt")
    own = [Path(f"{stem}_{rank() + 1}.txt")] if sampler == "metropolis" else []
    for path in [Path(f"{stem}.txt"), *own] if rank() == 0 else own:
        if not (path.is_file() and path.stat().st_size):
            continue
        if resume and sampler in _RESUMABLE:
            _prepare_to_resume(path, sampler, record)
        else:
            _keep_copy(path)


def _keep_copy(path: Path) -> None:
    stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(path.stat().st_mtime))
    copy = path.parent / "previous" / f"{stamp}-{path.name}"
    if not (copy.exists() and copy.stat().st_size == path.stat().st_size):
        with atomic_path(copy) as scratch:
            shutil.copy2(path, scratch)
    print(f"A copy of the existing {path} is kept as {copy}")


def _prepare_to_resume(path: Path, sampler: str, record: Record) -> None:
    """Refuse another model's chain, and drop the unfinished step that a killed run leaves."""
    header, metadata = read_header(path)
    with path.open("rb+") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is still writing {path}") from None
        except OSError:
            pass  # A file system without locks.
        ends, position = [], 0
        for line in file:
            position += len(line)
            if line.endswith(b"\n") and not line.startswith(b"#"):
                ends.append(position)
        if ends:
            old = find_record(header, path) or {}
            family = "emcee" if sampler == "autoemcee" else sampler
            if difference(old, record) or metadata.get("sampler") != family:
                raise InputError(
                    f"cannot resume {path}: it has other data, options, parameters or sampler; "
                    "restore them, or change [output] filename"
                )
        walkers = int(metadata.get("walkers", 1)) if sampler in _ENSEMBLES else 1
        rows = len(ends) - len(ends) % walkers
        file.truncate(ends[rows - 1] if rows else 0)
