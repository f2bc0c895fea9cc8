"""Tables and matrices, from text, ECSV and ``.npy`` files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.text import NUMBER, parse_text

MAX_BYTES = 2**30
"""Room for a matrix of 6000 × 6000 in full precision."""

Roles = Mapping[str, str]  # What a column may hold, with a pattern for its name.


@dataclass(frozen=True)
class Table:
    """Columns of numbers or text, their names if there is a header, and the text above them."""

    path: Path
    columns: Sequence[Any]
    names: Sequence[str] = ()
    preamble: str = ""

    def label(self, i: int) -> str:
        """Return how messages refer to column `i`."""
        return f"{self.path}, column {(self.names[i] if self.names else '') or i + 1}"

    def lacks(self, needed: str) -> InputError:
        """Return the error for a table whose columns are not those that are `needed`."""
        names = " ".join(self.names)[:200] or f"{len(self.columns)} with no names"
        return InputError(f"{self.path} needs the columns {needed}; it has {names}")

    def find(self, roles: Roles) -> dict[str, int]:
        """Return the position of each column whose name has one of `roles`."""
        found = [role_of(name, roles) for name in self.names]
        for role in filter(None, found):
            if (count := found.count(role)) > 1:
                raise InputError(f"{self.path} has {count} columns that stand for {role}")
        return {role: i for i, role in enumerate(found) if role}

    def numbers(self, i: int) -> Array:
        """Return column `i` (rows,). NaN and infinity are passed on, for the caller to judge."""
        if (cells := self.columns[i]).dtype.kind == "U":
            for row, cell in enumerate(cells.tolist(), 1):
                if not NUMBER.fullmatch(cell):
                    cause = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
                    raise InputError(f"{self.label(i)}, row {row}: {cause}")
            cells = [cell.translate(str.maketrans(",dD−", ".ee-")) for cell in cells.tolist()]
        return np.array(cells, dtype=float)


def role_of(name: str, roles: Roles) -> str | None:
    """Return the role that `name` matches without its case, punctuation and, if need be, unit."""
    forms = (name, re.sub(r"[(\[].*", "", name))
    bare = [re.sub(r"[\s_()\[\]{}/.$\\]|-(?=\w)", "", form.lower()) for form in forms]
    return next((r for word in bare for r in roles if re.fullmatch(roles[r], word)), None)


def unit_of(name: str) -> str:
    """Return what a column's name has in brackets."""
    return match[1].strip() if (match := re.search(r"[(\[]([^(\[]*)[)\]]$", name)) else ""


def read_table(path: Path | str, roles: Roles | None = None, *, spare: str = "") -> Table:
    """Read a text, ECSV or ``.npy`` table. `roles` help to tell its header from other lines.

    A text's header may end in the name `spare` and have no column for it.
    """
    check_file(path := Path(path), MAX_BYTES)
    if path.suffix.lower() == ".npy":
        if (values := read_array(path)).ndim > 2 or not values.size:
            raise InputError(f"{path} has shape {values.shape}, but should be a vector or a table")
        return Table(path, list(np.atleast_2d(values.T)))
    return Table(path, *parse_text(path, lambda name: bool(role_of(name, roles or {})), spare))


def read_array(path: Path | str) -> Array:
    """Read a ``.npy`` file, in its own shape, or a text table as (rows, columns)."""
    if (path := Path(path)).suffix.lower() != ".npy":
        table = read_table(path)
        return np.column_stack([table.numbers(i) for i in range(len(table.columns))])
    check_file(path, MAX_BYTES)
    try:
        return np.array(np.lib.format.open_memmap(path, mode="r").astype(float, casting="safe"))
    except (ValueError, TypeError, EOFError) as error:
        raise InputError(f"{path} is not a whole NumPy array of real numbers: {error}") from None


def read_matrix(path: Path | str) -> Array:
    """Read a square matrix (n, n)."""
    if (values := read_array(path)).ndim != 2 or values.shape[0] != values.shape[1]:
        raise InputError(f"{path} has shape {values.shape}, but should be a square matrix")
    return values


def check_file(path: Path, max_bytes: int) -> None:
    """Refuse a path that is missing, a folder, empty or too large."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    if (size := path.stat().st_size) == 0:
        raise InputError(f"{path} is empty")
    if size > max_bytes:
        raise InputError(f"{path} has {size / 2**30:.1f} GiB; the limit is {max_bytes / 2**30:g}")
