"""Reading any CosmoSIS sampler's text chain as weighted samples."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from barelens.chains.record import Record, find_record
from barelens.chains.weights import OUR_SAMPLER, weigh
from barelens.core.arrays import Array, IntArray
from barelens.core.errors import InputError
from barelens.sampling.convergence import Convergence
from barelens.sampling.posterior import resample

POSTPROCESS_NAME = "weighted_metropolis"
"""The name under which ``cosmosis-postprocess`` knows a chain of weighted rows such as ours."""


@dataclass(frozen=True)
class Chain:
    """A posterior sample, with the burn-in removed."""

    path: Path
    sampler: str
    names: list[str]
    """The varied parameters, as ``section--name`` in lower case."""
    columns: dict[str, Array]
    """Those, any extra outputs, and the sampler's own columns such as ``post``."""
    weights: Array
    """They sum to 1."""
    convergence: Convergence
    record: Record
    """See `barelens.chains.record`."""
    ln_evidence: tuple[float, float] | None = None
    """ln Z and its error, if the sampler measures them and has finished."""

    @property
    def samples(self) -> Array:
        """(rows, varied parameters)."""
        return np.column_stack([self.columns[name] for name in self.names])

    @property
    def best(self) -> int:
        """The row of highest posterior."""
        return int(np.argmax(self.columns["post"])) if "post" in self.columns else 0

    def values(self, section: str, name: str) -> Array | None:
        """Return a parameter in every row, varied, derived or fixed; None if there is none."""
        if (column := self.columns.get(f"{section}--{name}")) is not None:
            return column
        for parameter in self.record["parameters"]:
            if (parameter["section"], parameter["name"]) == (section, name):
                return np.full(len(self.weights), parameter["start"])
        return None

    def draw(self, count: int) -> IntArray:
        """Return `count` rows that stand for the posterior with equal weights."""
        return resample(self.weights, count)

    def require_converged(self) -> None:
        """Refuse a chain that cannot be quoted."""
        if not self.convergence.converged:
            raise InputError(f"{self.path} is not converged: {self.convergence.problem}")


def read_header(path: Path) -> tuple[list[str], dict[str, str]]:
    """Return a chain's leading comment lines, and the ``#key=value`` pairs among them."""
    with path.open(encoding="utf-8", errors="replace") as file:
        header = [line.rstrip("\n") for line in takewhile(lambda x: x.startswith("#"), file)]
    return header, _pairs(header)


def _pairs(lines: Iterable[str]) -> dict[str, str]:
    pairs = (re.fullmatch(r"#(\w+)=([^#]*).*", line) for line in lines)
    return {pair[1]: pair[2].strip() for pair in pairs if pair}


def read_chain(path: Path | str) -> Chain:
    """Read a chain. For MPI metropolis, `path` is the name in the ini file or any rank's file."""
    path = Path(path)
    files = _files(path)
    header, metadata = read_header(files[0])
    record = find_record(header, files[0])
    if not files[0].stat().st_size:
        raise InputError(f"{path} holds no samples")
    if record is None or "n_varied" not in metadata:
        raise InputError(f"{path} is not the text chain of a barelens pipeline")
    labels, count = header[0][1:].lower().split(), int(metadata["n_varied"])
    sampler = sampler_of(metadata)
    parts, footers = zip(*(_rows(file, len(labels)) for file in files), strict=True)
    metadata |= footers[0]
    finished = all(map(is_complete, files))
    try:
        rows, weights, convergence = weigh(sampler, parts, labels, metadata, finished=finished)
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    # The importance sampler repeats names: its input's extra outputs come after the new ones, and
    # its input's own columns, such as the prior, before them.
    pairs = list(zip(labels, rows.T, strict=True))
    columns = dict(pairs) | {name: column for name, column in pairs[::-1] if "--" in name}
    evidence = None
    if finished and "log_z" in metadata:
        evidence = float(metadata["log_z"]), _number(metadata.get("log_z_error", ""))
    return Chain(path, sampler, labels[:count], columns, weights, convergence, record, evidence)


def sampler_of(metadata: dict[str, str]) -> str:
    """Return the name of the sampler that wrote a chain, from its header's pairs."""
    sampler = metadata.get("sampler", "")
    return OUR_SAMPLER if sampler == POSTPROCESS_NAME else sampler


def is_complete(path: Path) -> bool:
    """Return whether a chain's sampler came to its end."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2000))
        return b"#complete=1" in file.read().splitlines()


def rank_files(stem: str) -> list[Path]:
    """Return ``stem_1.txt``, ``stem_2.txt`` and so on, as far as one set-up wrote them."""
    files: list[Path] = []
    while (file := Path(f"{stem}_{len(files) + 1}.txt")).is_file():
        files.append(file)
    records = [find_record(read_header(file)[0], file) for file in files]
    return [file for file, record in zip(files, records, strict=True) if record == records[0]]


def _files(path: Path) -> list[Path]:
    """Return the chain's file, or the file of each rank that wrote one in the same run."""
    named = path if path.is_file() else Path(f"{str(path).removesuffix('.txt')}.txt")
    stem = str(named).removesuffix(".txt")
    if not named.is_file():
        if not (files := rank_files(stem)):
            raise InputError(f"{path}: no such chain")
        return files
    stem, number = re.subn(r"_\d+$", "", stem)
    if number and read_header(named)[1].get("sampler") == "metropolis":
        return files if named in (files := rank_files(stem)) else [named]
    return [named]


def _rows(path: Path, width: int) -> tuple[Array, dict[str, str]]:
    """Return a file's complete rows, and the ``#key=value`` pairs after them."""
    lines = path.read_text(encoding="utf-8", errors="replace").split("\n")[:-1]
    data = [line for line in lines if line.strip() and not line.startswith("#")]
    if not data:
        raise InputError(f"{path} holds no samples")
    try:
        rows = np.loadtxt(data, ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}".split(";")[0]) from None
    if rows.shape[1] != width:
        raise InputError(f"{path} has {rows.shape[1]} columns but names {width}")
    return rows, _pairs(takewhile(lambda line: line.startswith("#"), reversed(lines)))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
