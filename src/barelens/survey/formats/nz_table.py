"""Tables of n(z): a column of z, or of the edges of its cells, and one column for each bin."""

import re
from functools import partial

import numpy as np

from barelens.core.errors import InputError
from barelens.core.tables import Table, role_of
from barelens.core.text import has_numbers
from barelens.survey.redshifts import from_cells, from_grid
from barelens.survey.survey import RedshiftDistribution

_Z = "(z|redshift|z?bin|z?edge)"
_LOW, _HIGH = "(l|lo|low|lower|min|left|start|from)", "(h|hi|high|up|upper|max|right|end|stop|to)"
ROLES = {
    "z_low": f"{_Z}(edge)?{_LOW}(edges?)?|{_LOW}({_Z}|z?edges?)|lower|left",
    "z_high": f"{_Z}(edge)?{_HIGH}(edges?)?|{_HIGH}({_Z}|z?edges?)|upper|right",
    "z_mid": f"zc|{_Z}(mid|middle|midpoint|cen|cent(er|re)s?)",
    "z": "(z|redshift)(s|true|spec|grid|mean)?",
}
_NOT_BINS = {"spare": "(.*(err|error|sigma|std)|(total|sum|all)|(err|sigma|std).*)\\d*"}


def read(table: Table, *, outer_cells: bool) -> tuple[RedshiftDistribution, ...]:
    """Return the bins in the order of their columns. `outer_cells` is that of `from_cells`."""
    path, found = table.path, table.find(ROLES) if table.names else _unnamed(table)
    rest = [i for i, c in enumerate(table.columns) if i not in found.values() and has_numbers(c)]
    if not (found and rest) or len(table.columns[0]) < 2:
        raise table.lacks("z (or z_low and z_high) and one for each bin, in two or more rows")
    names = [table.names[i] for i in rest] if table.names else []
    if spare := [name for name in names if role_of(name, _NOT_BINS)]:
        raise InputError(f"{path}: the column {spare[0]} does not look like a bin; remove it")
    counted = [re.fullmatch(r"(\D*)(\d+)(\D*)", name.lower()) for name in names]
    numbers = [int(match[2]) for match in counted if match]
    if all(counted) and len({m[1] for m in counted if m}) == 1 and numbers != sorted(numbers):
        raise InputError(f"{path} has its bins in the order {' '.join(names)}; sort the columns")

    at = found.get("z_mid", found.get("z")), found.get("z_low"), found.get("z_high")
    z, low, high = (None if i is None else table.numbers(i) for i in at)
    if z is not None and at[0] and np.ptp(np.sign(np.diff(z).round(6))) == 2:
        raise InputError(f"{table.label(at[0])} is neither the first column nor in order")
    if z is None:
        z = np.mean([edge for edge in (low, high) if edge is not None], axis=0)
        if len(found) == 1:
            if not np.allclose(steps := np.diff(np.sort(z)), steps.mean(), rtol=0.02):
                raise InputError(f"{path} has uneven cells, so it needs both z_low and z_high")
            z = z + steps.mean() / (2 if high is None else -2)
    make = from_grid if found.keys() == {"z"} else partial(from_cells, low=low, high=high)
    return tuple(make(z, table.numbers(i), table.label(i), outer_cells=outer_cells) for i in rest)


def _unnamed(table: Table) -> dict[str, int]:
    """Recognise edges with no header: each row's upper one is the next row's lower one."""
    order = np.argsort(first := table.numbers(0))
    for roles in (("z_low", "z_high"), ("z_low", "z_mid", "z_high")):
        if len(table.columns) > len(roles) and np.allclose(
            table.numbers(len(roles) - 1)[order[:-1]], first[order[1:]], atol=1e-4
        ):
            return {role: i for i, role in enumerate(roles)}
    for word in re.split(r"[\s,;:=]+", table.preamble):
        if role_of(word, ROLES) in ("z_low", "z_high"):
            raise InputError(f"{table.path} mentions {word}, but has no header; add one")
    return {"z": 0}
