"""Keeping an existing chain safe from a new run, and checking one that is to be resumed."""

import fcntl
import filecmp
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from barelens.chains.chain import is_complete, rank_files, read_header, sampler_of
from barelens.chains.record import Record, difference, find_record
from barelens.chains.weights import OUR_SAMPLER
from barelens.core.errors import InputError
from barelens.core.files import atomic_path

JOURNAL_SUFFIX = ".calls"
_STATUS = ".sampler_status"
_CHECKPOINTS = {
    OUR_SAMPLER: _STATUS + JOURNAL_SUFFIX,
    "nautilus": _STATUS + ".hdf5",
    "metropolis": _STATUS,
    "zeus": _STATUS,
    "pocomc": _STATUS,
}
"""The endings of the files that samplers resume from, beside their chains."""
_OWN_CHECKPOINTS = {"multinest": "resume.dat", "polychord": ".resume"}
"""The same, after a root that the user names."""
_REWRITERS = {OUR_SAMPLER, "nautilus", "pocomc", *_OWN_CHECKPOINTS}
"""Samplers that resume by writing their whole chain again. The others append to it."""


@dataclass(frozen=True)
class Plan:
    """What a run is about to write."""

    stem: str
    """The chain's path, without ``.txt``."""
    files: int
    """More than one if each MPI rank writes its own."""
    sampler: str
    resume: bool
    record: Record | None
    columns: list[str]
    """The first columns: the parameters and the extra outputs."""
    settings: dict[str, str]
    """The sampler's options that cannot change on resuming."""
    own_root: str = ""
    """Where multinest or polychord keeps its own files."""

    @property
    def chains(self) -> list[Path]:
        """The files that the run opens."""
        endings = [f"_{n + 1}" for n in range(self.files)] if self.files > 1 else [""]
        return [Path(f"{self.stem}{ending}.txt") for ending in endings]

    @property
    def checkpoints(self) -> list[Path]:
        """The files that the sampler would resume from."""
        if self.sampler in _CHECKPOINTS:
            return [chain.with_suffix(_CHECKPOINTS[self.sampler]) for chain in self.chains]
        return [Path(self.own_root + _OWN_CHECKPOINTS[self.sampler])] if self.own_root else []

    def describe(self) -> dict[str, Any]:
        """Return what a run must share with this one to continue it."""
        return {name: getattr(self, name) for name in ("sampler", "record", "columns", "settings")}


@contextmanager
def claim(plan: Plan) -> Iterator[None]:
    """Hold the right to write a chain, or refuse if another process has it.

    The lock is on a file of its own, since a process loses its lock on the chain whenever it reads
    the chain. A lock ends with its process, so a killed run leaves none behind.
    """
    chain = Path(f"{plan.stem}.txt").resolve()
    try:
        chain.parent.mkdir(parents=True, exist_ok=True)
        guard = chain.with_name(f".{chain.name}.lock").open("ab")
    except OSError as error:
        raise InputError(f"[output] filename: cannot write {chain}: {error.strerror}") from None
    with guard:
        _lock(guard, plan.chains[0], fcntl.LOCK_EX)
        for path in filter(Path.is_file, plan.chains):
            with path.open("rb") as file:  # CosmoSIS locks the chain itself.
                _lock(file, path, fcntl.LOCK_SH)
        yield


def _lock(file: IO[bytes], chain: Path, kind: int) -> None:
    try:
        fcntl.lockf(file, kind | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise InputError(
            f"another run is still writing {chain}; wait for it, or change [output] filename"
        ) from None
    except OSError:
        pass  # A file system without locks.


def prepare(plan: Plan) -> None:
    """Refuse to resume what another set-up wrote; keep in ``previous/`` what would be replaced."""
    chains = [path for path in plan.chains if path.is_file() and path.stat().st_size]
    checkpoints = [path for path in plan.checkpoints if path.exists()]
    # Files of a run with another number of ranks would be read as part of this one.
    others = [Path(f"{plan.stem}.txt"), *rank_files(plan.stem)] if plan.files > 1 else []
    others = [path for path in others if path.is_file() and path not in plan.chains]
    reason = _obstacle(plan, chains, checkpoints, others) if plan.resume else ""
    # Deleting a chain gives it up, so another set-up may then start afresh.
    if reason and any(path.exists() for path in (*plan.chains, *others)):
        raise InputError(
            f"cannot resume {plan.chains[0]}: {reason}; restore the set-up, change [output] "
            "filename, or set [runtime] resume = F"
        )
    if reason or not plan.resume:
        for path in checkpoints:
            if chains and all(map(is_complete, chains)) and path.is_file():
                path.unlink()
            else:
                _keep(path, move=True)
    for path in others:
        _keep(path, move=True)
    for path in chains:
        if plan.resume and plan.sampler not in _REWRITERS:
            _drop_unfinished_step(path)
        else:
            _keep(path, move=False)
            if plan.sampler in _REWRITERS:
                path.write_bytes(b"")
    for path in plan.checkpoints:
        with atomic_path(_label(path)) as scratch:
            scratch.write_text(json.dumps(plan.describe()), encoding="utf-8")


def _label(checkpoint: Path) -> Path:
    """Return the file that says whose a checkpoint is. A chain is empty until its first row."""
    return checkpoint.with_name(f"{checkpoint.name}.json")


def _obstacle(plan: Plan, chains: list[Path], checkpoints: list[Path], others: list[Path]) -> str:
    """Return why the run cannot continue from these files, or ''."""
    chains = [path for path in chains if _row_ends(path)]
    owners = [_describe_chain(path) for path in chains]
    for path in checkpoints:
        try:
            owners.append(json.loads(_label(path).read_text(encoding="utf-8")))
        except (OSError, ValueError):
            if not chains:
                return f"nothing says which set-up wrote {path}"
    for old in owners:
        if old["sampler"] != plan.sampler:
            return f"the sampler {old['sampler']} wrote it"
        if plan.record and (reason := difference(old["record"] or {}, plan.record)):
            return reason
        # The importance sampler also copies the columns of its input.
        count = len(plan.columns) if plan.sampler == "importance" else None
        if plan.columns and old["columns"][:count] != plan.columns:
            return "it has other columns"
        for name, value in plan.settings.items():
            if (was := old["settings"].get(name, value)) != value:
                return f"it has [{plan.sampler}] {name} = {was}, not {value}"
    started = {*chains, *(path.with_suffix(".txt") for path in checkpoints)}
    if others or (plan.files > 1 and 0 < len(started) < plan.files):
        return "another number of MPI ranks wrote it"
    missing = [path for path in plan.checkpoints if not path.exists()]
    return f"its checkpoint {missing[0]} is missing" if chains and missing else ""


def _describe_chain(path: Path) -> dict[str, Any]:
    header, metadata = read_header(path)
    labels = header[0][1:].lower().split() if header else []
    columns = [label for label in labels if "--" in label]
    record = find_record(header, path)
    return {
        "sampler": sampler_of(metadata),
        "record": record,
        "columns": columns,
        "settings": metadata,
    }


def _row_ends(path: Path) -> list[int]:
    """Return the position after each complete row."""
    ends, position = [], 0
    with path.open("rb") as file:
        for line in file:
            position += len(line)
            if line.endswith(b"\n") and not line.startswith(b"#"):
                ends.append(position)
    return ends


def _drop_unfinished_step(path: Path) -> None:
    """Cut a chain back to its last whole step; a finished one loses only its closing remarks."""
    ends = _row_ends(path)
    rows = len(ends) - len(ends) % int(read_header(path)[1].get("walkers", 1))
    with path.open("rb+") as file:
        file.truncate(ends[rows - 1] if rows else 0)


def _keep(path: Path, *, move: bool) -> None:
    """Put a file, or a copy of it, in ``previous/`` beside it, where it replaces nothing."""
    stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime(path.stat().st_mtime))
    kept = path.parent / "previous" / f"{stamp}-{path.name}"
    while kept.exists() and not filecmp.cmp(path, kept, shallow=False):
        stamp += "+"
        kept = kept.with_name(f"{stamp}-{path.name}")
    if move:
        kept.parent.mkdir(exist_ok=True)
        path.replace(kept)
    else:
        with atomic_path(kept) as scratch:
            shutil.copy2(path, scratch)
    print(f"{'The' if move else 'A copy of the'} existing {path} is kept as {kept}")
