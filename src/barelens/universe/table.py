"""A table in place of CAMB: a polynomial fit to CAMB runs over a box of parameters."""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.linalg import lstsq
from tqdm import tqdm

from barelens.core.arrays import Array, IntArray
from barelens.core.cache import cache_path, cached
from barelens.core.errors import InputError
from barelens.core.processes import rank, ranks
from barelens.universe.boltzmann import FAST, Camb, provenance
from barelens.universe.cosmology import STAND_INS, Cosmology
from barelens.universe.universe import LN_K, Universe, Z

TOLERANCE = 0.2
"""The largest Δχ² from CAMB that is accepted at 95% of the held-out points."""

_FORMAT = 1
_LEVELS = 3
_BEST_GAIN = 6
"""Twice the runs lower a table's error by less than this factor."""
_SPECTRA_PER_TRANSFER = 16
_HELD_OUT_TRANSFERS = 12
_COMPONENTS = 128
_HEAD = 1 + 2 * len(Z)
"""The numbers of a universe that come before its spectra."""
_DROPPED = 1e-5
"""The shapes in k that are left out change ln P by this much, summed in squares over a table."""
# The change in each parameter (in its logarithm, for the first group) that reshapes P(k, z).
_LOG_SCALES = {"omega_m": 2.2, "sigma_8": 1.6, "s_8": 1.6, "a_s": 3.2, "h0": 1.6, "omega_b": 4.0}
_LOG_SCALES |= {"omch2": 2.2, "ombh2": 4.0}
_LINEAR_SCALES = {"log1e10as": 3.2} | {
    "n_s": 1.0,
    "w": 2.0,
    "wa": 4.0,
    "mnu": 2.0,
    "omega_k": 1.0,
    "logt_agn": 2.0,
}
# The components favour what lensing sees. The linear spectrum, last, follows from the same ones.
_IMPORTANCE = np.concatenate(
    [
        np.full(_HEAD, 10.0),
        np.outer((1 + Z) ** -2, 1 / (1 + (LN_K / 3) ** 4)).ravel(),
        np.zeros(len(LN_K)),
    ]
)


@dataclass(frozen=True)
class Box:
    """The `ranges` of the free parameters, and the values of the `fixed` ones."""

    ranges: Mapping[str, tuple[float, float]]
    fixed: Mapping[str, Any]

    @cached_property
    def names(self) -> list[str]:
        """The free parameters, those that need a new transfer function first."""
        return sorted(self.ranges, key=lambda name: (name in FAST, name))

    @cached_property
    def slow(self) -> int:
        """How many free parameters need a new transfer function."""
        return sum(name not in FAST for name in self.names)

    @cached_property
    def _stand_ins(self) -> list[str]:
        return [name for name in STAND_INS if name in (*self.ranges, *self.fixed)]

    @cached_property
    def _limits(self) -> Array:
        for name in _LOG_SCALES.keys() & self.ranges.keys():
            if self.ranges[name][0] <= 0:
                raise InputError(f"the range of {name} must stay above zero")
        return np.reshape([[_warp(n, x) for x in self.ranges[n]] for n in self.names], (-1, 2)).T

    def to_unit(self, cosmology: Cosmology) -> Array:
        """Return the position of `cosmology` in the cube [−1, 1], or refuse to extrapolate."""
        low, high = self._limits
        # A stand-in comes back from the parameter that it sets only to within rounding.
        values = cosmology.__dict__ | {n: round(getattr(cosmology, n), 12) for n in self._stand_ins}
        outside = [n for n, (a, b) in self.ranges.items() if not a <= values[n] <= b]
        if outside := outside or [n for n, value in self.fixed.items() if values[n] != value]:
            raise InputError(
                f"{outside[0]} = {values[outside[0]]} lies outside the table, which covers the "
                "ranges in the values file; set [cosmology] method = camb"
            )
        warped = np.array([_warp(name, values[name]) for name in self.names])
        return np.asarray(2 * (warped - low) / (high - low) - 1)

    def from_unit(self, unit: Array) -> Cosmology:
        """Return the cosmology at a position in the cube."""
        low, high = self._limits
        warped = zip(self.names, low + (high - low) * (unit + 1) / 2, strict=True)
        free = {name: math.exp(x) if name in _LOG_SCALES else x for name, x in warped}
        return Cosmology.parse({**self.fixed, **free}, "the cosmology")

    def degree_costs(self) -> Array:
        """Return, for each parameter, −ln of the factor by which one more degree shrinks a term."""
        scales = [(_LOG_SCALES | _LINEAR_SCALES)[name] for name in self.names]
        return np.asarray(
            -np.log(np.clip(np.diff(self._limits, axis=0)[0] / 2 / scales, 0.01, 0.6))
        )

    def settings(self) -> list[Any]:
        """Return what a cached result depends on."""
        return [_FORMAT, dict(self.ranges), dict(self.fixed), provenance()]


def _warp(name: str, value: float) -> float:
    return math.log(value) if name in _LOG_SCALES else value


class Table:
    """Gives the universe at any point of its box."""

    def __init__(self, box: Box, arrays: Mapping[str, Array]) -> None:
        self.box = box
        self._degrees = arrays["degrees"].astype(np.intp)
        self._coefficients = arrays["coefficients"]
        self._mean = arrays["mean"]
        # A few shapes in k hold all the spectra, and those fit the processor's cache.
        components = arrays["components"]
        self._head, spectra = components[:, :_HEAD].copy(), components[:, _HEAD:]
        spectra = spectra.reshape(-1, len(LN_K)).astype(float)
        values, vectors = np.linalg.eigh(spectra.T @ spectra)
        shapes = vectors[:, np.cumsum(values) >= min(_DROPPED, values.sum())]
        self._shapes = np.ascontiguousarray(shapes.T, dtype=np.float32)
        self._spectra = (spectra @ shapes).reshape(len(components), -1).astype(np.float32)

    def __call__(self, cosmology: Cosmology) -> Universe:
        weights = _chebyshev(self.box.to_unit(cosmology), self._degrees) @ self._coefficients
        weights = weights.astype(np.float32)
        spectra = (weights @ self._spectra).reshape(-1, len(self._shapes)) @ self._shapes
        return _decode(self._mean + np.append(weights @ self._head, spectra), cosmology)


class Whitened(NamedTuple):
    """A function that predicts some data, and those data, in a basis of unit noise."""

    predict: Callable[[Universe], Array]
    data: Array


def checked_table(box: Box, *probes: Whitened) -> tuple[Table, float]:
    """Return the coarsest table that is good enough for all `probes`, and its error as a Δχ²."""
    checks = [_table_check(box, *probe) for probe in probes]
    for level in range(_LEVELS):
        table = build_table(box, level)
        if (error := max(check(table) for check in checks)) <= TOLERANCE:
            return table, error
        if error > TOLERANCE * _BEST_GAIN ** (_LEVELS - 1 - level):
            break
    raise InputError(
        f"[cosmology] method = table is off by Δχ² = {error:.2g} for these data, above "
        f"{TOLERANCE}; narrow the ranges in the values file, as values/surveys/stage4.ini does, "
        "or set method = camb"
    )


def _table_check(
    box: Box, predict: Callable[[Universe], Array], data: Array
) -> Callable[[Table], float]:
    """Return a function that gives a table's error for one probe.

    That is the 95th percentile of Δχ² over the held-out CAMB runs that are most like the data, each
    scaled to their amplitude: of the half that fit best, the half that fit best in shape.
    """
    units, exact = _runs(box, range(-_HELD_OUT_TRANSFERS, 0))
    models = [box.from_unit(unit) for unit in units]
    truth = np.array([predict(_decode(v, model)) for v, model in zip(exact, models, strict=True)])
    scale = truth @ data / np.vecdot(truth, truth)
    closest = np.arange(len(truth))
    for fitted in truth, truth * scale[:, None]:
        misfit = ((fitted[closest] - data) ** 2).sum(axis=1)
        closest = closest[np.argsort(misfit)[: (len(closest) + 1) // 2]]
    truth, scale = truth[closest], scale[closest]

    def error(table: Table) -> float:
        misses = np.array([predict(table(models[i])) for i in closest]) - truth
        return float(np.quantile(np.vecdot(misses, misses) * scale**2, 0.95))

    return error


def build_table(box: Box, level: int) -> Table:
    """Return the table from the cache, or run CAMB for it. Each level has twice the runs."""
    settings = [box.settings(), level]
    transfers = max(8, 20 * box.slow) * 2**level

    def runs() -> tuple[Array, Array]:
        return _runs(box, range(transfers))

    # Ranks share the CAMB runs, so they must make them before one of them locks the table.
    ready = None if cache_path("table", settings).exists() else runs()
    return Table(box, cached("table", settings, lambda: _fit(box, *(ready or runs()), transfers)))


def _runs(box: Box, numbers: range) -> tuple[Array, Array]:
    """Return the positions and results of the numbered transfer functions; negative is held out.

    Each is cached, so that ranks share the work and an interrupted or refined table resumes.
    """
    settings = {number: [box.settings(), number] for number in numbers}
    order = [
        *numbers[rank() :: ranks()],
        *(n for n in numbers if (n - numbers[0]) % ranks() != rank()),
    ]
    waiting = not all(cache_path("camb", value).exists() for value in settings.values())
    camb, results = Camb(), {}
    label = "CAMB runs for the table" + (" (held out)" if numbers[0] < 0 else "")
    for number in tqdm(order, label, disable=bool(rank()) or not waiting, mininterval=2):
        results[number] = cached("camb", settings[number], partial(_run, box, number, camb))
    units, vectors = (
        np.concatenate([results[n][key] for n in numbers]) for key in ("unit", "vector")
    )
    if not len(units):
        raise InputError("the ranges in the values file hold no cosmology that CAMB can compute")
    return units, vectors


def _run(box: Box, number: int, camb: Camb) -> dict[str, Array]:
    """Compute one transfer function, and spectra for several values of the fast parameters."""
    fast = len(box.names) - box.slow
    count = _SPECTRA_PER_TRANSFER if fast else 1
    index, seed = (number, 1) if number >= 0 else (-1 - number, 2)
    slow = np.repeat(_sobol(box.slow, seed, index, 1), count, axis=0)
    units = np.hstack([slow, _sobol(fast, seed + 2, index * count, count)])
    if number >= 0:
        # Polynomials need more support toward the edges.
        units = (units + np.sin(units * np.pi / 2)) / 2
    kept, vectors = [], []
    for unit in units:
        try:
            vectors.append(_encode(camb(box.from_unit(unit))))
        except InputError:  # A corner of the box that is no cosmology; samples there are rejected.
            continue
        kept.append(unit)
    vector = np.reshape(vectors, (len(kept), len(_IMPORTANCE))).astype(np.float32)
    return {"unit": np.reshape(kept, (len(kept), len(box.names))), "vector": cast(Array, vector)}


def _sobol(dimensions: int, seed: int, start: int, count: int) -> Array:
    from scipy.stats import qmc  # Slow to import, and needed only to build a table.

    if not dimensions:
        return np.empty((count, 0))
    points = qmc.Sobol(dimensions, seed=seed).random_base2((start + count).bit_length())
    return np.asarray(2 * points[start : start + count] - 1)


def _fit(box: Box, units: Array, vectors: Array, transfers: int) -> dict[str, Array]:
    """Fit a polynomial, most closely where S8 is near that of the real universe."""
    terms = min(max(len(units) // 3, 1), 1500)
    degrees = np.array(list(islice(_degrees(box, 2 * transfers // 3), terms)), dtype=np.intp)
    omega_m = np.array([box.from_unit(unit).omega_m for unit in units])
    s_8 = np.exp(vectors[:, 0]) * np.sqrt(omega_m / 0.3)
    weight = 1 / (1 + (np.log(s_8 / 0.78) / 0.2) ** 2)[:, None]
    mean = vectors.mean(axis=0, dtype=float)
    design = _chebyshev(units, degrees) * weight
    fitted = lstsq(design, (vectors - mean) * weight, cond=1e-6)[0]
    seen = fitted * _IMPORTANCE
    left = np.linalg.eigh(seen @ seen.T)[1][:, -_COMPONENTS:]
    components = (left.T @ fitted).astype(np.float32)
    return {
        "degrees": degrees.astype(float),
        "coefficients": left,
        "components": cast(Array, components),
        "mean": mean,
    }


def _degrees(box: Box, slow_terms: int) -> Iterator[tuple[int, ...]]:
    """Yield each term's degrees, largest terms first, using at most `slow_terms` slow factors."""
    costs, start = box.degree_costs(), (0,) * len(box.names)
    queue, seen, slow = [(0.0, start)], {start}, set[tuple[int, ...]]()
    while queue:
        cost, term = heapq.heappop(queue)
        if (term[: box.slow] not in slow and len(slow) == slow_terms) or cost > 16:
            continue
        slow.add(term[: box.slow])
        yield term
        for i, step in enumerate(costs):
            if (higher := (*term[:i], term[i] + 1, *term[i + 1 :])) not in seen:
                seen.add(higher)
                heapq.heappush(queue, (cost + step, higher))


def _chebyshev(units: Array, degrees: IntArray) -> Array:
    """Return the products of Chebyshev polynomials, (..., terms), at `units` (..., parameters)."""
    values = np.cos(np.arccos(units.clip(-1, 1))[..., None] * np.arange(degrees.max(initial=0) + 1))
    return np.asarray(values[..., np.arange(degrees.shape[1])[:, None], degrees.T].prod(axis=-2))


def _encode(u: Universe) -> Array:
    ln_distance, spectra = np.log(u.distance[1:] * u.h0), u.pack()[-(len(Z) + 1) * len(LN_K) :]
    return np.concatenate(
        [np.log([u.sigma_8, u.drag_horizon]), ln_distance, np.log(u.growth), spectra]
    )


def _decode(vector: Array, c: Cosmology) -> Universe:
    n = len(Z)
    head = np.exp(vector[:_HEAD], dtype=float)
    drag_horizon, head[1] = head[1], 0.0
    spectra = vector[_HEAD:].reshape(n + 1, -1)
    return Universe(
        distance=head[1 : n + 1] / c.h0,
        growth=head[n + 1 :],
        ln_power=spectra[:n],
        omega_m=c.omega_m,
        h0=c.h0,
        sigma_8=c.target_sigma_8 or head[0],
        omega_k=c.omega_k,
        ln_linear=spectra[n],
        drag_horizon=drag_horizon,
    )
