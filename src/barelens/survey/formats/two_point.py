"""The 2pt FITS format of the CosmoSIS standard library, DES and KiDS."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from astropy.io import fits

from barelens.core.arrays import Array
from barelens.core.errors import InputError, suggest
from barelens.survey.formats.contents import (
    TANGENTIAL_SHEAR,
    Contents,
    DataSet,
    Request,
    angle_unit,
    bin_indices,
    check_size,
    choose,
    tabulated,
    top_hat,
)
from barelens.survey.redshifts import from_cells
from barelens.survey.survey import NuisancePrior, Points, RedshiftDistribution, Statistic, Window

QUANTITIES: dict[tuple[str, str], int] = {
    ("G+R", "G+R"): Statistic.XI_PLUS,
    ("G-R", "G-R"): Statistic.XI_MINUS,
    ("GEF", "GEF"): Statistic.BAND_POWER,
    ("GPR", "G+R"): TANGENTIAL_SHEAR,
    ("G+R", "GPR"): TANGENTIAL_SHEAR,
}

DETAIL_CARDS: dict[str, tuple[str, type]] = {
    "name": ("SURVEY", str),
    "credit": ("CREDIT", str),
    "simulated": ("SIMULATE", bool),
    "realisations": ("NREALISE", int),
    "alignment_slope": ("IASLOPE", bool),
    "tatt": ("IATATT", bool),
}
"""Fields of `Survey`, with their cards in a primary header that has the card BARELENS."""

PRIOR_TABLES = {"shift": "prior_shift", "calibration": "prior_calibration"}
"""Fields of `Survey`, with the tables that hold them."""

# KiDS labels its COSEBIs, and its band powers of ℓ²C(ℓ), as E-mode spectra.
_NOT_SPECTRA = re.compile(r"(en|bn|peee|peeb|psi)(_.*)?|.*cosebi.*")


def read(hdus: fits.HDUList, request: Request) -> Contents:
    """Read the requested tables in HDU order, with the covariance permuted to match."""
    tables = _having(hdus, request, "2PTDATA")
    found = {name: _statistic(name, table) for name, table in tables.items()}
    chosen, left_out = choose(found, request)
    check_size(sum(tables[name].header["NAXIS2"] for name in chosen), request.path)
    notes: list[str] = []
    parts = [_points(hdus, tables[name], request, notes) for name in chosen]
    sources: tuple[RedshiftDistribution, ...] = ()
    lenses: tuple[RedshiftDistribution, ...] = ()
    kernels = [_kernels(tables[name]) for name in chosen]
    if TANGENTIAL_SHEAR in request.statistics:
        lenses = redshifts(hdus, kernels[0][0], request)
    elif len(samples := {kernel for pair in kernels for kernel in pair}) > 1:
        raise InputError(
            f"{request.path} mixes the source samples {' and '.join(sorted(samples))}; "
            "choose the data of one with data_sets"
        )
    if request.with_redshifts:
        sources = redshifts(hdus, request.nz_extension or kernels[0][1], request)
    return Contents(
        points=Points.join([points for points, _ in parts]),
        values=np.concatenate([_column(tables[name], "VALUE", request) for name in chosen]),
        covariance=_covariance(hdus, tables, chosen, request),
        data_sets=tuple(data_set for _, data_set in parts),
        sources=sources,
        lenses=lenses,
        left_out=left_out,
        notes=tuple(notes),
        details=_details(hdus, request),
    )


def _having(hdus: fits.HDUList, request: Request, *cards: str) -> dict[str, Any]:
    """Return, by lower-case name, the extensions that set one of `cards`."""
    flagged = [hdu for hdu in hdus if any(hdu.header.get(card) for card in cards)]
    named = {hdu.name.lower(): hdu for hdu in flagged}
    if len(named) < len(flagged):
        raise InputError(f"{request.path} has two {cards[0]} extensions of the same name")
    return named


def _names(table: fits.BinTableHDU) -> list[str]:
    return [name.upper() for name in table.columns.names]


def _column(table: fits.BinTableHDU, name: str, request: Request) -> Array:
    if name not in _names(table):
        raise InputError(f"{request.path}: {table.name} has no column {name}")
    return np.array(table.data[name], dtype=float)


def _pair(table: fits.BinTableHDU, card: str) -> tuple[str, str]:
    first, second = (str(table.header.get(f"{card}{i}", "")).strip().upper() for i in (1, 2))
    return first, second


def _source_first(table: fits.BinTableHDU) -> bool:
    return _pair(table, "QUANT") == ("G+R", "GPR")


def _kernels(table: fits.BinTableHDU) -> tuple[str, ...]:
    return _pair(table, "KERNEL_")[:: -1 if _source_first(table) else 1]


def _statistic(name: str, table: fits.BinTableHDU) -> int | None:
    statistic = QUANTITIES.get(_pair(table, "QUANT"))
    if _NOT_SPECTRA.fullmatch(name):
        return None
    if statistic == Statistic.BAND_POWER and "ANG" in _names(table):
        # Under any name, a few modes counted from 1 are not multipoles.
        modes = table.data["ANG"]
        return None if modes.ndim == 1 and 1 in modes and modes.max() <= 100 else statistic
    return statistic


def _points(
    hdus: fits.HDUList, table: fits.BinTableHDU, request: Request, notes: list[str]
) -> tuple[Points, DataSet]:
    where = f"{request.path}: {table.name}"
    statistic = QUANTITIES[_pair(table, "QUANT")]
    kind = str(table.header.get("WINDOWS", "SAMPLE")).strip().upper()
    if kind not in ("SAMPLE", "CLBP", "LOG_MID"):
        raise InputError(f"{where} has WINDOWS = {kind}, which the 2pt format does not define")
    labels = np.column_stack([_column(table, name, request) for name in ("BIN1", "BIN2")])
    bins = bin_indices(labels[:, ::-1] if _source_first(table) else labels, where)
    scale = _column(table, "ANG", request)
    edges = np.full((len(scale), 2), np.nan)
    limits = [name for name in ("ANGLEMIN", "ANGLEMAX") if name in _names(table)]
    if scale.ndim == 2:
        scale, edges = scale.mean(axis=1), scale
    elif len(limits) == 2:
        edges = np.column_stack([_column(table, name, request) for name in limits])

    windows: tuple[Window | None, ...] = (None,) * len(scale)
    if statistic == Statistic.BAND_POWER:
        unit = 1.0
        if "WINTABLE" in table.header:
            windows = _windows(hdus[table.header["WINTABLE"]], len(scale), request)
        else:
            windows = tuple(None if np.isnan(low) else top_hat(low, high) for low, high in edges)
        edges = np.full_like(edges, np.nan)
    else:
        unit = angle_unit(table.columns["ANG"].unit, scale, request, notes)
        edges *= [
            angle_unit(stated, scale, request, notes) if stated else unit
            for stated in (table.columns[name].unit for name in limits)
        ] or unit
    points = Points(np.full(len(scale), statistic, np.intp), bins, scale * unit, edges, windows)
    return points, DataSet(table.name.lower(), statistic, unit)


def _windows(table: fits.BinTableHDU, count: int, request: Request) -> tuple[Window | None, ...]:
    """Read the table in which `write_two_point` keeps windows, since the format has none."""
    row, ell, weight = (_column(table, name, request) for name in ("ROW", "ELL", "WEIGHT"))
    starts = np.searchsorted(row, np.arange(count + 1))
    return tuple(tabulated(ell[a:b], weight[a:b]) if b > a else None for a, b in pairwise(starts))


def _covariance(
    hdus: fits.HDUList, tables: Mapping[str, Any], chosen: list[str], request: Request
) -> Array:
    # Published files often omit the flag, but never the list of blocks.
    matrices = _having(hdus, request, "COVDATA", "NAME_0")
    if not matrices:
        raise InputError(
            f"{request.path} has no covariance (a COVMAT extension that lists its blocks)"
        )
    default = next(iter(matrices)) if len(matrices) == 1 else "covmat"
    name = (request.covmat_name or default).lower()
    if name not in matrices:
        raise InputError(
            f"{request.path} has no covariance {name}; set covmat_name to {' or '.join(matrices)}"
        )
    header, matrix = matrices[name].header, matrices[name].data
    where = f"{request.path}: the covariance"
    if matrix is None or matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{where} is not a square matrix")
    starts = {
        str(header[card]).strip().lower(): int(header[card.replace("NAME", "STRT")])
        for card in header
        if re.fullmatch(r"NAME_\d+", card)
    }
    if not request.data_sets and (lost := [block for block in starts if block not in tables]):
        raise InputError(
            f"{where} lists {lost[0]}, which the file lacks: it may be truncated; "
            "if it is not, set data_sets"
        )
    rows: list[int] = []
    for block in chosen:
        if block not in starts:
            raise InputError(f"{where} has no block for {block}; leave it out with data_sets")
        start, count = starts[block], tables[block].header["NAXIS2"]
        stop = min(edge for edge in (*starts.values(), np.inf) if edge > start)
        size = min(stop, len(matrix)) - start
        if size != count or start < 0 or list(starts.values()).count(start) > 1:
            raise InputError(
                f"{where} has the wrong size: {size} rows from row {start} for the {count} "
                f"points of {block}"
            )
        rows.extend(range(start, start + count))
    return np.asarray(matrix[np.ix_(rows, rows)]).astype(np.float64)


def redshifts(hdus: fits.HDUList, name: str, request: Request) -> tuple[RedshiftDistribution, ...]:
    """Return the bins of the n(z) table `name`, or of the only one; none if the file has none."""
    tables = _having(hdus, request, "NZDATA") | {
        hdu.name.lower(): hdu for hdu in hdus if "Z_MID" in hdu.header.values()
    }
    if not tables:
        return ()
    if not name and len(tables) == 1:
        name = next(iter(tables))
    table = tables.get(name.lower(), tables.get(f"nz_{name.lower()}"))
    if table is None and name == request.nz_extension:
        raise InputError(f"nz_extension: {request.path} has no {name}; {suggest(name, tables)}")
    if table is None:
        cause = f"names the n(z) {name}, which it lacks" if name else "does not say which n(z)"
        raise InputError(f"{request.path} {cause}; set nz_extension to {' or '.join(tables)}")
    names = _names(table)
    low, high = (_column(table, n, request) if n in names else None for n in ("Z_LOW", "Z_HIGH"))
    if "Z_MID" in names or low is None or high is None:
        z = _column(table, "Z_MID", request)
    else:
        z = (low + high) / 2
    # What we write are samples, which end where the table does.
    outer_cells = request.nz_outer_cells and "BARELENS" not in hdus[0].header
    count = sum(bool(re.fullmatch(r"BIN\d+", column)) for column in names)
    return tuple(
        from_cells(
            z,
            _column(table, f"BIN{i}", request),
            f"{request.path}: {table.name} BIN{i}",
            outer_cells=outer_cells,
            low=low,
            high=high,
        )
        for i in range(1, count + 1)
    )


def _details(hdus: fits.HDUList, request: Request) -> dict[str, Any]:
    header = hdus[0].header
    if "BARELENS" not in header:
        return {}
    details = {
        field: header[card].encode().decode("unicode_escape") if kind is str else kind(header[card])
        for field, (card, kind) in DETAIL_CARDS.items()
        if card in header
    }
    for field, name in PRIOR_TABLES.items():
        if name in hdus:
            mean, rows = (_column(hdus[name], key, request) for key in ("MEAN", "COVARIANCE"))
            details[field] = NuisancePrior(mean, rows.reshape(len(mean), len(mean)))
    return details
