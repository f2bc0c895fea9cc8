"""Text tables of ξ±, with their covariance."""

import re

import numpy as np

from barelens.core.errors import InputError
from barelens.core.tables import Table, read_matrix, read_table, role_of, unit_of
from barelens.survey.formats import contents
from barelens.survey.formats.contents import Contents, DataSet, Request, unit_named
from barelens.survey.survey import Points, Statistic

_UNIT = "(arc_?(?:sec|min)[a-z]*|deg(?:rees?)?|rad(?:ians?)?)"
_ANGLE = "(?:theta|θ|ang|angle|sep|separation)"
_ROLES = {
    "bin1": "(z?bin|tomo|z)[1ia]|i",
    "bin2": "(z?bin|tomo|z)[2jb]|j",
    "theta_min": f"{_ANGLE}(min|low?|lower|left){_UNIT}?",
    "theta_max": f"{_ANGLE}(max|hi|high|upper|right){_UNIT}?",
    "theta": f"({_ANGLE}(mid|mean|cent(er|re))?|meanr|meantheta){_UNIT}?",
    "r_nom": "rnom",
    "xi_plus": r"(xi|ξ)(p|plus|\+)",
    "xi_minus": "(xi|ξ)(m|minus|-|−)",
    "statistic": "statistic|type|sign",
    "value": "value|xi|ξ",
}
_SPARE = {"skipped": ".*(err|sig|std|var).*|xi.*im(ag)?|angbin", "unclear": "(theta|θ|xi|ξ|bin).*"}
_REMARK = (
    rf"(?m)(?:\b{_ANGLE}s?|angular|^\W*)(?:[\W_]*(?:is|are|in|units?|of))*[\W_]*{_UNIT}(?![\w^*])"
)
_WIDE = ("bin1", "bin2", "theta", "xi_plus", "xi_minus")
_SIGNS = {"xip": r"(xi|ξ)?(p|plus|\+)", "xim": "(xi|ξ)?(m|minus|-|−)"}
_DATA_SETS = {"xip": Statistic.XI_PLUS, "xim": Statistic.XI_MINUS}


def read(request: Request) -> Contents:
    """Read ξ±. With both in each row, the order is all ξ+ and then all ξ−."""
    path, notes = request.path, list[str]()
    table = read_table(path, _ROLES)
    found = _layout(table, notes)
    theta = table.numbers(found["theta"])
    if wide := [s for s in _DATA_SETS.values() if s.name.lower() in found]:
        row, statistic = np.tile(np.arange(len(theta)), len(wide)), np.repeat(wide, len(theta))
        values = np.concatenate([table.numbers(found[s.name.lower()]) for s in wide])
    else:
        row, values = np.arange(len(theta)), table.numbers(found["value"])
        statistic = np.array([_sign(table, cell) for cell in table.columns[found["statistic"]]])
    contents.check_size(len(row), path)
    if request.covariance_file is None:
        raise InputError(f"{path} is a text table, so it needs a covariance_file")
    if len(covariance := read_matrix(request.covariance_file)) != len(row):
        sizes = f"{len(covariance)} rows for the {len(row)} points of {path}"
        raise InputError(f"{request.covariance_file} has the wrong size: {sizes}")

    stated = _unit(table, found["theta"]) or next(iter(re.findall(_REMARK, table.preamble)), "")
    unit = contents.angle_unit(stated, theta, request, notes)
    edges = np.full((len(theta), 2), np.nan)
    for side, i in enumerate(map(found.get, ("theta_min", "theta_max"))):
        if i is not None:
            edges[:, side] = table.numbers(i) * (unit_named(_unit(table, i)) or unit)
    pair = [table.numbers(found[n]) if n in found else np.ones(len(theta)) for n in _WIDE[:2]]
    if from_zero := bool(np.min(pair) == 0):
        notes.append("the file counts bins from 0; cuts and priors count them from 1")
    bins = contents.bin_indices(np.transpose(pair), str(path), first=0 if from_zero else 1)

    present = {name: code for name, code in _DATA_SETS.items() if code in statistic}
    chosen, left_out = contents.choose(present, request)
    keep = np.isin(statistic, [present[name] for name in chosen])
    points = Points(statistic, bins[row], theta[row] * unit, edges[row], (None,) * len(row))
    data_sets = tuple(DataSet(name, present[name], unit) for name in chosen)
    kept = points.select(keep), values[keep], covariance[np.ix_(keep, keep)], data_sets
    return Contents(*kept, left_out=left_out, notes=tuple(notes))


def _layout(table: Table, notes: list[str]) -> dict[str, int]:
    """Return the position of each column that is read."""
    found, width = table.find(_ROLES), len(table.columns)
    if not table.names and width in (3, 5):
        mentioned = [role_of(word, _ROLES) for word in re.split(r"[\s,;:=]+", table.preamble)]
        if next((role for role in mentioned if role in _WIDE[3:]), "") == "xi_minus":
            raise InputError(f"{table.path} mentions xi_minus first, but has no header; add one")
        found = {role: i for i, role in enumerate(_WIDE[-width:])}
        notes.append(f"the columns are taken as {' '.join(found)}")
    if "r_nom" in found:  # TreeCorr's nominal centre gives way to the mean separation.
        found.setdefault("theta", found.pop("r_nom"))
    for i, name in enumerate(table.names):
        scaled = i in found.values() and re.search(r"[\d%]", unit_of(name))
        if scaled or (i not in found.values() and role_of(name, _SPARE) == "unclear"):
            raise InputError(f"{table.label(i)} is not understood; rename or remove it")
    has_values = found.keys() & set(_WIDE[3:]) or {"statistic", "value"} <= found.keys()
    if not ("theta" in found and has_values and ("bin1" in found) == ("bin2" in found)):
        raise table.lacks(f"{' '.join(_WIDE)}, or bin1 bin2 theta statistic value")
    if spare := [name for i, name in enumerate(table.names) if i not in found.values()]:
        notes.append(f"the columns {', '.join(spare)} of {table.path.name} are not used")
    return found


def _unit(table: Table, i: int) -> str:
    name = table.names[i].lower() if table.names else ""
    return match[1] if (match := re.search(_UNIT, name)) else unit_of(name)


def _sign(table: Table, cell: object) -> Statistic:
    word = re.sub(r"1([.,]0*)?(e\+0+)?$", "", str(cell).lower()) or ("+" if cell else "")
    if (name := role_of(word, _SIGNS)) is None:
        raise InputError(f"{table.path}: the statistic '{cell}' must be xip or xim, or +1 or -1")
    return _DATA_SETS[name]
