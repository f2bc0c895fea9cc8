"""The SACC format of the LSST Dark Energy Science Collaboration, as FITS or HDF5."""

from typing import Any

import numpy as np
import sacc

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.survey.formats.contents import (
    TANGENTIAL_SHEAR,
    Contents,
    DataSet,
    Request,
    angle_unit,
    check_size,
    choose,
    natural_order,
    tabulated,
    top_hat,
)
from barelens.survey.redshifts import from_grid
from barelens.survey.survey import (
    AngularWindow,
    AnyWindow,
    NuisancePrior,
    Points,
    RedshiftDistribution,
    Statistic,
    Window,
)

_TYPES: dict[str, int] = {
    "galaxy_shear_xi_plus": Statistic.XI_PLUS,
    "galaxy_shear_xi_minus": Statistic.XI_MINUS,
    "galaxy_shear_cl_ee": Statistic.BAND_POWER,
    "galaxy_sheardensity_xi_t": TANGENTIAL_SHEAR,
}
_GENERIC_TYPES: dict[str, int] = {
    "cl_ee": Statistic.BAND_POWER,
    "xi_plus_re": Statistic.XI_PLUS,
    "xi_minus_re": Statistic.XI_MINUS,
    "xi_0e": TANGENTIAL_SHEAR,
    "xi_e0": TANGENTIAL_SHEAR,
}
_TYPES |= _GENERIC_TYPES
_UNIT_TAGS = ("theta_unit", "theta_units", "angle_unit", "sep_units", "unit", "units")


def read(request: Request, *, hdf5: bool) -> Contents:
    """Read the requested points in the file's order. Bins follow the tracers' names."""
    try:
        file = (sacc.Sacc.load_hdf5 if hdf5 else sacc.Sacc.load_fits)(str(request.path))
    except ModuleNotFoundError as error:
        if error.name not in ("qp", "tables_io"):
            raise
        raise InputError(
            f"{request.path} holds n(z) as qp ensembles; to read it, pip install qp-prob"
        ) from None
    names = [_data_set(point, file) for point in file.data]
    chosen, left_out = choose({name: _TYPES.get(name) for name in names}, request)
    rows = [row for row, name in enumerate(names) if name in chosen]
    check_size(len(rows), request.path)
    data = [file.data[row] for row in rows]
    if file.covariance is None:
        raise InputError(f"{request.path} has no covariance")

    notes: list[str] = []
    statistic = np.array([_TYPES[names[row]] for row in rows], dtype=np.intp)
    harmonic = statistic == Statistic.BAND_POWER
    scale, edges = np.empty(len(data)), np.full((len(data), 2), np.nan)
    windows: list[AnyWindow | None] = [None] * len(data)
    for i, point in enumerate(data):
        where = f"{request.path}: {point.data_type}"
        tag = "ell" if harmonic[i] else "theta"
        if point.tags.get(tag) is None:
            raise InputError(f"{where} has a point with no {tag}")
        scale[i] = point.tags[tag]
        if harmonic[i]:
            windows[i] = _window(point.tags)
        else:
            edges[i] = _edges(point.tags)
    unit = 1.0
    if not harmonic.all():
        angular = [point.tags for point in data if "theta" in point.tags]
        stated = {_unit(tags) or _unit(file.metadata) for tags in angular}
        if len(stated) > 1:
            raise InputError(f"{request.path} does not give all its angles the same unit")
        # The format's convention is arcmin, so that needs no note.
        unit = angle_unit(stated.pop(), scale[~harmonic], request, [])
        for i in np.flatnonzero(~harmonic).tolist():
            windows[i] = _angular_window(data[i].tags, unit)
    sums = [
        w.weight.sum() for w in windows if isinstance(w, Window | AngularWindow) and len(w.weight)
    ]
    if any(abs(total - 1) > 0.5 for total in sums):
        notes.append("some windows sum to far from 1; they are used as they are")
    if TANGENTIAL_SHEAR in request.statistics and any(windows):
        raise InputError(f"{request.path}: γt has tabulated windows in angle; it needs top hats")

    if TANGENTIAL_SHEAR in request.statistics:
        pairs = _lens_first(file, data)
        lenses, sources = (
            sorted(set(side), key=natural_order) for side in zip(*pairs, strict=True)
        )
    else:
        pairs = [point.tracers for point in data]
        lenses, sources = [], sorted({name for pair in pairs for name in pair}, key=natural_order)
    notes.append(f"source bins 1 to {len(sources)} are the tracers {', '.join(sources)}")
    bins = np.array([((lenses or sources).index(a), sources.index(b)) for a, b in pairs], np.intp)
    shift, unmodelled = _shift_prior(file, sources)
    if shift:
        notes.append("the file holds a prior on Δz")
    return Contents(
        points=Points(
            statistic, bins, np.where(harmonic, scale, scale * unit), edges * unit, tuple(windows)
        ),
        # astropy reads NaN as a masked value.
        values=np.array([np.nan if p.value is np.ma.masked else float(p.value) for p in data]),
        covariance=np.array(file.covariance.keeping_indices(np.array(rows)).dense, dtype=float),
        data_sets=tuple(
            DataSet(name, _TYPES[name], 1.0 if _TYPES[name] == Statistic.BAND_POWER else unit)
            for name in chosen
        ),
        sources=_redshifts(file, sources, request) if request.with_redshifts else (),
        lenses=_redshifts(file, lenses, request),
        left_out=left_out,
        notes=tuple(notes),
        details={"shift": shift} if shift else {},
        tracers=tuple(str(name).lower() for name in sources),
        unmodelled=unmodelled,
    )


def _unit(tags: dict[str, Any]) -> str:
    return next((str(tags[key]) for key in _UNIT_TAGS if tags.get(key)), "")


def _shift_prior(file: Any, sources: list[str]) -> tuple[NuisancePrior | None, tuple[str, ...]]:
    """Return the file's prior on the shifts of `sources`, and their other uncertainties' names."""
    mean, covariance = np.zeros(len(sources)), np.zeros((len(sources),) * 2)
    found, others = False, []
    for each in file.tracer_uncertainties.values():
        # (sources, the uncertainty's tracers), which picks our tracers and puts them in order.
        pick = np.array([[a == b for b in each.tracer_names] for a in sources], dtype=float)
        if pick.any() and isinstance(each, sacc.NZShiftUncertainty):
            root = pick @ np.asarray(each.linear_transformation, dtype=float)
            mean, covariance, found = mean + pick @ each.mean, covariance + root @ root.T, True
        elif pick.any():
            others.append(f"{each.name} ({type(each).__name__})")
    if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
        raise ValueError("its prior on the shifts holds NaN or infinite values")
    return NuisancePrior(mean, covariance) if found else None, tuple(others)


def _data_set(point: Any, file: Any) -> str:
    """Name a point's data set. The generic types also serve maps, such as the CMB's."""
    name = str(point.data_type).lower()
    if name in _GENERIC_TYPES and not all(
        hasattr(file.tracers.get(t), "nz") for t in point.tracers
    ):
        return f"{name} of maps"
    return name


def _lens_first(file: Any, data: list[Any]) -> list[tuple[str, str]]:
    """Order the tracers of γt, which the type's name puts as (source, lens) and files may not."""
    if (kind := data[0].data_type) in _GENERIC_TYPES:
        return [point.tracers[:: 1 if kind == "xi_0e" else -1] for point in data]
    sheared, clustered = set(), set()
    for point in file.data:
        if point.data_type.startswith("galaxy_shear_"):
            sheared.update(point.tracers)
        elif point.data_type.startswith("galaxy_density_"):
            clustered.update(point.tracers)

    def shear_evidence(name: str) -> tuple[int, int, int]:
        quantity = getattr(file.tracers.get(name), "quantity", "")
        return (
            (quantity == "galaxy_shear") - (quantity == "galaxy_density"),
            (name in sheared) - (name in clustered),
            name.lower().startswith(("src", "source")) - name.lower().startswith("lens"),
        )

    pairs = (point.tracers for point in data)
    return [(a, b) if shear_evidence(a) < shear_evidence(b) else (b, a) for a, b in pairs]


def _edges(tags: dict[str, Any]) -> tuple[float, float]:
    window = tags.get("window")
    if isinstance(window, sacc.TopHatWindow):
        return window.min, window.max
    low, high = tags.get("theta_min"), tags.get("theta_max")
    return (np.nan, np.nan) if low is None or high is None else (low, high)


def _window(tags: dict[str, Any]) -> Window | None:
    window = tags.get("window")
    if window is None:
        return None
    if isinstance(window, sacc.TopHatWindow):
        logarithmic = isinstance(window, sacc.LogTopHatWindow)
        return top_hat(float(window.min), float(window.max), logarithmic=logarithmic)
    return tabulated(*_weights(tags))


def _angular_window(tags: dict[str, Any], unit: float) -> AngularWindow | None:
    if tags.get("window") is None or isinstance(tags["window"], sacc.TopHatWindow):
        return None
    theta, weight = _weights(tags)
    return AngularWindow(theta[weight != 0] * unit, weight[weight != 0])


def _weights(tags: dict[str, Any]) -> tuple[Array, Array]:
    """Return the multipoles or angles of a point's tabulated window, and the weight of each."""
    window = tags["window"]
    at, weight = np.asarray(window.values, dtype=float), np.asarray(window.weight)
    if isinstance(window, sacc.BandpowerWindow):
        return at, weight[:, int(tags["window_ind"])].astype(float)
    # A plain window is the shape of a weight, on any grid and of any height.
    weight = weight * (np.gradient(at) if len(at) > 1 else 1.0)
    return at, weight / (weight.sum() or 1.0)


def _redshifts(file: Any, names: list[str], request: Request) -> tuple[RedshiftDistribution, ...]:
    tracers = [file.tracers.get(name) for name in names]
    if any(getattr(tracer, "nz", None) is None for tracer in tracers):
        return ()
    return tuple(
        from_grid(
            tracer.z,
            tracer.nz,
            f"{request.path}: the n(z) of {tracer.name}",
            outer_cells=request.nz_outer_cells,
        )
        for tracer in tracers
    )
