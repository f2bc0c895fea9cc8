"""Where, and how significantly, the data depart from a model."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import gammaincc, log_ndtr, ndtri_exp

from barelens.cells.grid import CellGeometry
from barelens.cells.options import CellOptions
from barelens.cells.places import Places, above_edges, regions, single_cells
from barelens.cells.prior import PowerPrior, Smoothness
from barelens.core.arrays import Array, BoolArray

ALARM = 3.0
"""A departure of this many σ, after allowing for the number of places, is worth a look."""
CLEAR_PREFERENCE = 6.0
"""A place is named as the cause if it fits better than any other by this Δχ²: odds of 20 to 1."""

_TEST_PRIOR = Smoothness(strength=0.2, k_length=2.0, z_length=1.0)


@dataclass(frozen=True)
class Departure:
    """The mean amplitude, less 1, of one cell or region; or the size of a step."""

    place: str
    value: float
    error: float
    places: int
    """How many were looked at."""

    @property
    def local_sigma(self) -> float:
        """The significance if no other place had been looked at."""
        return abs(self.value) / self.error

    @property
    def sigma(self) -> float:
        """The significance after Bonferroni's correction, which holds for any correlations."""
        return _sigma(np.log(2 * self.places) + log_ndtr(-self.local_sigma))


@dataclass(frozen=True)
class Comparison:
    """A model against the data, in the directions that the cells can take."""

    regions: list[Departure]
    cells: list[Departure]
    """Both with the most significant first."""
    chi2: float | None = None
    modes: int = 0
    """The overall test, where the model was fixed: χ² and its degrees of freedom."""
    onset: Array | None = None
    """Draws of the k in 1/Mpc above which the power cells were free, if that was inferred."""
    rivals: tuple[str, ...] = ()
    """Places that explain a departure equally well, so that none of them is named as its cause."""

    @property
    def sigma(self) -> float:
        """The overall significance."""
        if self.chi2 is None:
            return max(self.regions[0].sigma, self.cells[0].sigma)
        return chi2_sigma(self.chi2, self.modes)

    @property
    def highlights(self) -> dict[str, list[Departure]]:
        """The regions and the cells that reach the `ALARM`, and in any case the first few."""
        kinds = {"region": self.regions, "cell": self.cells}
        return {
            kind: rows[: 4 if self.rivals else max(_alarms(rows), 4)]
            for kind, rows in kinds.items()
        }

    @property
    def verdict(self) -> str:
        """How many places reach the `ALARM`; or those between which the data cannot choose."""
        if self.rivals:
            more = f"; and {len(self.rivals) - 6} more" * (len(self.rivals) > 6)
            listed = "; ".join(self.rivals[:6])
            return f"No one place is preferred. These fit equally well: {listed}{more}."
        counts = _alarms(self.regions), _alarms(self.cells)
        return f"Departures of {ALARM:.0f}σ or more: {counts[0]} by region, {counts[1]} by cell."

    def describe(self, title: str = "Overall") -> str:
        """Return a table for the terminal."""
        lines = []
        if self.chi2 is not None:
            lines.append(f"{title}: χ² = {self.chi2:.1f} for {self.modes} modes, {self.sigma:.1f}σ")
        if self.onset is not None:
            low, middle, high = np.quantile(self.onset, [0.16, 0.5, 0.84])
            lines.append(f"P is free above k = {middle:.2g}/Mpc (68%: {low:.2g} to {high:.2g}).")
        for kind, rows in self.highlights.items():
            lines.append(f"\n{kind:<44}{'amplitude − 1':>16}   alone   of {rows[0].places}")
            lines += [
                f"{d.place:<44}{d.value:+8.3f} ± {d.error:.3f}{d.local_sigma:7.1f}σ{d.sigma:7.1f}σ"
                for d in rows
            ]
        return "\n".join([*lines, "", self.verdict])


def _alarms(found: list[Departure]) -> int:
    return sum(departure.sigma >= ALARM for departure in found)


def _sigma(ln_p: float) -> float:
    """Return the two-sided Gaussian equivalent of a p-value."""
    return float(abs(ndtri_exp(min(ln_p, 0.0) - np.log(2))))


def chi2_sigma(chi2: float, modes: int) -> float:
    """Return the significance of a χ², as the two-sided Gaussian equivalent."""
    if (p := gammaincc(modes / 2, chi2 / 2)) > 0:
        return _sigma(np.log(p))
    return float(np.sqrt(chi2 - modes))  # Past 37σ, where p underflows.


def strongest_modes(response: Array) -> tuple[Array, float]:
    """Return the directions (data, modes) in which the data outweigh a prior, and at least one.

    `response` is that of the whitened data to parameters that are N(0, 1). Its largest singular
    value is returned too.
    """
    modes, strength, _ = np.linalg.svd(response, full_matrices=False)
    return modes[:, : max(int((strength > 1).sum()), 1)], float(strength[0])


def departures(geometry: CellGeometry, draws: Array, free: BoolArray) -> Comparison:
    """Summarise posterior `draws` of the power and then the distance amplitudes, each less 1.

    A region's `free` cells are averaged with inverse-variance weights. So are the steps in P across
    each edge in k, which count as regions: a fitted cosmology blurs a cell's level, but not a step.
    """

    def average(name: str, parts: Array, places: int) -> Departure:
        values = np.average(parts, axis=1, weights=1 / parts.var(axis=0))
        return Departure(name, float(values.mean()), float(values.std()), places)

    def summarise(places: Places, count: int) -> list[Departure]:
        found = {}
        for name, inside in places.items():
            if (used := inside & free).any() and used.tobytes() not in found:
                found[used.tobytes()] = average(name, draws[:, used], count)
        return list(found.values())

    free = free & (draws.var(axis=0) > 0)
    broad, single, edges = regions(geometry), single_cells(geometry), above_edges(geometry)
    count = len(broad) + len(edges)
    steps = [
        average(name, draws[:, above] - draws[:, above - 1], count)
        for name, inside in edges.items()
        if len(above := np.flatnonzero(inside & free))
    ]
    return Comparison(
        _ranked([*summarise(broad, count), *steps]), _ranked(summarise(single, len(single)))
    )


def _ranked(found: Iterable[Departure]) -> list[Departure]:
    return sorted(found, key=lambda departure: -departure.local_sigma)


def _search(
    places: Places, templates: Array, widths: Array, residual: Array
) -> tuple[list[Departure], list[str]]:
    """Free the most significant place, again and again, until no other reaches the `ALARM`.

    Each place is fitted together with those that were freed, under a prior of ± its width. Freeing
    all at once would test nothing, as power and distance can cancel to any precision. The search
    also stops where several places would serve equally well, and returns their names.
    """
    precision, pull = templates.T @ templates + np.diag(widths**-2.0), residual @ templates
    free: list[int] = []
    while True:
        inverse = np.linalg.inv(precision[np.ix_(free, free)])
        shared = precision[:, free] @ inverse
        variance = 1 / (precision.diagonal() - np.vecdot(shared, precision[:, free])).clip(
            widths**-2.0
        )
        value = (pull - shared @ pull[free]) * variance
        gain = value**2 / variance
        best, order = int(np.argmax(gain)), np.argsort(-gain)
        value[free], variance[free] = inverse @ pull[free], inverse.diagonal()
        rows = zip(places, value.tolist(), np.sqrt(variance).tolist(), strict=True)
        found = [Departure(*row, len(places)) for row in rows]
        if best in free or found[best].sigma < ALARM:
            return _ranked(found), []
        if (
            len(
                rivals := [found[i].place for i in order if gain[i] > gain[best] - CLEAR_PREFERENCE]
            )
            > 1
        ):
            return _ranked(found), rivals
        free.append(best)


def find_departures(options: CellOptions, response: Array, residual: Array) -> Comparison:
    """Test a fixed model, given the whitened `residual` and its `response` to the cells.

    Its columns are the power and then the distance cells. The prior is centred on the model and
    does not adapt, so the overall χ², over the modes in which the data outweigh the prior, has its
    textbook distribution if the model is true.
    """
    cells = np.eye(options.k_cells * options.z_cells)
    factor = block_diag(
        PowerPrior(options, options.level).times_root(cells, _TEST_PRIOR),
        options.distance_sigma * np.eye(options.distance_cells),
    )
    seen = residual @ strongest_modes(response @ factor)[0]

    broad = regions(options)
    distinct = {inside.tobytes(): name for name, inside in (single_cells(options) | broad).items()}
    places = {name: np.frombuffer(inside, dtype=bool) for inside, name in distinct.items()}
    if not response[:, : len(cells)].any():  # Distances alone say nothing of the power.
        places = {name: inside for name, inside in places.items() if not inside[: len(cells)].any()}
    members = np.transpose(list(places.values()))
    widths = np.where(members[: len(cells)].any(axis=0), 1.0, options.distance_sigma)
    found, rivals = _search(places, response @ members, widths, residual)
    single = single_cells(options)
    return Comparison(
        regions=[each for each in found if each.place in broad and each.place not in single]
        or found,
        cells=[each for each in found if each.place in single] or found,
        chi2=float(seen @ seen),
        modes=len(seen),
        rivals=tuple(rivals),
    )
