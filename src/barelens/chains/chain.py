"""Reading any CosmoSIS sampler's text chain as weighted samples."""

import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from barelens.chains.convergence import (
    Convergence,
    after_burn_in,
    markov_convergence,
    weighted_convergence,
)
from barelens.chains.record import Record, find_record
from barelens.core.arrays import Array, IntArray
from barelens.core.errors import InputError

_MARKOV = {"emcee", "zeus", "metropolis"}
_FISHER_DRAWS = 10_000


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
        return np.random.default_rng(0).choice(len(self.weights), count, p=self.weights)

    def require_converged(self) -> None:
        """Refuse a chain that cannot be quoted."""
        if not self.convergence.converged:
            raise InputError(f"{self.path} is not converged: {self.convergence.problem}")


def read_header(path: Path) -> tuple[list[str], dict[str, str]]:
    """Return a chain's leading comment lines, and the ``#key=value`` pairs among them."""
    with path.open(encoding="utf-8", errors="replace") as file:
        header = [line.rstrip("\n") for line in takewhile(lambda x: x.startswith("#"), file)]
    pairs = (re.fullmatch(r"#(\w+)=([^#]*).*", line) for line in header)
    return header, {pair[1]: pair[2].strip() for pair in pairs if pair}


def read_chain(path: Path) -> Chain:
    """Read a chain. For MPI metropolis, `path` is the name in the ini file or any rank's file."""
    files = _files(path)
    header, metadata = read_header(files[0])
    record = find_record(header, files[0])
    if not files[0].stat().st_size:
        raise InputError(f"{path} holds no samples")
    if record is None or "n_varied" not in metadata:
        raise InputError(f"{path} is not the text chain of a barelens pipeline")
    labels, count = header[0][1:].lower().split(), int(metadata["n_varied"])
    sampler = metadata.get("sampler", "")
    parts, endings = zip(*(_rows(file, len(labels)) for file in files), strict=True)
    rows = np.concatenate(parts)
    weights = np.ones(len(rows))

    if sampler in _MARKOV:
        walkers = int(metadata.get("walkers", 1))
        length = min(len(part) for part in parts) // walkers
        if not length:
            raise InputError(f"{path} holds no complete step yet")
        steps = [part[: length * walkers].reshape(length, walkers, -1) for part in parts]
        kept = after_burn_in(np.concatenate(steps, axis=1))
        convergence = markov_convergence(kept[..., :count])
        rows = kept.reshape(-1, len(labels))
        weights = np.ones(len(rows))
    elif sampler == "fisher":
        centre = np.array([float(metadata[f"mu_{i}"]) for i in range(count)])
        rows, problem = _fisher_draws(centre, rows)
        convergence, weights = Convergence(np.zeros(count), problem), np.ones(len(rows))
    elif (ln_weights := _ln_weights(sampler, dict(zip(labels, rows.T, strict=True)))) is not None:
        weights = np.exp(ln_weights - ln_weights.max())
        rows, weights = rows[weights > 0], weights[weights > 0]
        convergence = weighted_convergence(weights, count, finished=all(endings))
    else:
        convergence = Convergence(np.zeros(count), f"{sampler} does not sample the posterior")
    columns = dict(zip(labels, rows.T, strict=True))
    return Chain(
        path, sampler, labels[:count], columns, weights / weights.sum(), convergence, record
    )


def _files(path: Path) -> list[Path]:
    """Return the chain's file, or the file of each rank that wrote one in the same run."""
    named = path if path.is_file() else Path(f"{str(path).removesuffix('.txt')}.txt")
    stem = str(named).removesuffix(".txt")
    if named.is_file():
        stem, number = re.subn(r"_\d+$", "", stem)
        if not number or read_header(named)[1].get("sampler") != "metropolis":
            return [named]
    files: list[Path] = []
    while (file := Path(f"{stem}_{len(files) + 1}.txt")).is_file():
        files.append(file)
    if not (files or named.is_file()):
        raise InputError(f"{path}: no such chain")
    first = named if named.is_file() else files[0]
    records = {file: find_record(read_header(file)[0], file) for file in {first, *files}}
    return [file for file in files if records[file] == records[first]] or [first]


def _rows(path: Path, width: int) -> tuple[Array, bool]:
    """Return a file's complete rows, and whether its sampler finished."""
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
    return rows, "#complete=1" in lines[-20:]


def _ln_weights(sampler: str, columns: dict[str, Array]) -> Array | None:
    if "log_weight" in columns:
        return columns["log_weight"] + columns.get("old_log_weight", 0)
    if "weight" in columns:
        with np.errstate(divide="ignore"):
            return np.log(columns["weight"])
    if sampler == "apriori":
        return columns["post"] - columns["prior"]
    return columns["post"] if sampler == "grid" else None


def _fisher_draws(centre: Array, fisher: Array) -> tuple[Array, str]:
    """Return the centre and draws of the Gaussian around it, and why they are no result."""
    scale = np.sqrt(np.abs(np.diag(fisher))) + 1e-300
    if np.linalg.eigvalsh(fisher / np.outer(scale, scale))[0] < 1e-10:
        return centre[None], "a Fisher matrix is a forecast, and this one is singular"
    normal = np.random.default_rng(0).standard_normal((len(centre), _FISHER_DRAWS))
    draws = centre + np.linalg.solve(np.linalg.cholesky(fisher).T, normal).T
    return np.vstack([centre, draws]), "a Fisher matrix is a forecast, not a posterior"
