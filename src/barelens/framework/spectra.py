"""The standard library's spectra, such as ``shear_cl``, which hold every pair of bins."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np
from pydantic import Field
from scipy.interpolate import make_interp_spline

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.options import Options
from barelens.framework.datablock import Exchange
from barelens.framework.internals import Block, get, put
from barelens.lensing.alignment import Alignment
from barelens.lensing.galaxies import Galaxies
from barelens.lensing.lightcone import Lightcone
from barelens.lensing.limber import LimberSum
from barelens.lensing.shapes import ShapeSum, spectra_of
from barelens.lensing.two_point import TwoPointModel, lens_factors
from barelens.lensing.windows import multipole_matrix
from barelens.survey.statistics import ABOUT, SPECTRA, Kind
from barelens.universe.universe import Universe


class SpectraOptions(Options):
    """The multipoles of the standard sections, which are evenly spaced in ln ℓ."""

    ell_min: float = Field(1.0, gt=0)
    """The lowest multipole. Shear has none below 2, where spectra keep their value at 2."""
    ell_max: float = Field(5e5, le=9e6)
    """The highest multipole."""
    n_ell: int = Field(400, ge=4, le=100_000)
    """The number of multipoles."""
    sample: str = "source"
    """The name of the source sample, as in the section nz_source."""


class StandardSpectra:
    """Writes the spectra of a `model`, and finds what others change."""

    def __init__(self, model: TwoPointModel, exchange: Exchange, options: SpectraOptions) -> None:
        if options.ell_min >= options.ell_max:
            raise InputError("[export] ell_min must be below ell_max")
        self._model, self._exchange = model, exchange
        self._ell = np.geomspace(options.ell_min, options.ell_max, options.n_ell)
        self._samples = options.sample, "lens", "cmb"
        kinds, count = model.observables.kinds, len(model.galaxies)
        self._bins = [np.flatnonzero(kinds == kind).tolist() for kind in Kind]
        self._sections = {ABOUT[s].table: ABOUT[s].kinds for s in SPECTRA}
        """The kinds of the two bins in each section that has any."""
        self._sections = {n: k for n, k in self._sections.items() if np.isin(k, kinds).all()}
        first, second = np.divmod(np.arange(count**2), count)
        self._limber = LimberSum(model.observables.tracers, first, second, model.grid)
        tracers = range(len(model.observables.tracers))
        self._shapes = [ShapeSum(self._limber, tracers, [part]) for part in ("GI", "II")]
        self._transposed = second * count + first
        row_of = {i * count + j: row for row, (i, j) in enumerate(model.pairs.tolist())}
        row_of |= {int(self._transposed[pair]): row for pair, row in row_of.items()}
        self._used = {
            section: [(row_of[p], p, name) for name, p in self._entries(section) if p in row_of]
            for section in self._sections
        }
        """For each pair of the model: its row there, its row among all pairs, and its name."""
        self._matrix = lru_cache(2)(
            lambda ell: multipole_matrix(model.grid, np.frombuffer(ell).clip(2)).T
        )

    def _entries(self, section: str) -> list[tuple[str, int]]:
        """Return the name of each spectrum in a section, and its row among all pairs."""
        first, second = self._kinds(section)
        return [
            (f"bin_{a}_{b}", i * len(self._model.galaxies) + j)
            for (a, i), (b, j) in product(*(enumerate(self._bins[k], 1) for k in (first, second)))
            if a >= b or first != second or section == "shear_cl_gi"
        ]

    def _kinds(self, section: str) -> tuple[Kind, Kind]:
        return self._sections.get(section, (Kind.SOURCE, Kind.SOURCE))

    def write(
        self,
        block: Block,
        cone: Lightcone,
        galaxies: Galaxies,
        parameters: Array,
        aligned: tuple[Universe | None, Sequence[Alignment]] | None = None,
    ) -> None:
        """Write the spectra without alignments; or, given how galaxies are `aligned`, add that."""
        limber, (shift, width) = self._limber, parameters.reshape(-1, len(galaxies))[:2]
        sources = galaxies.sources(shift, width, (limber.first, limber.second), ())
        sources = sources._replace(factors=lens_factors(parameters))
        plain = limber.kernels(cone, sources)
        if aligned is None:
            weights = limber.products.weights(cone, sources, plain, plain)
            total = limber.spectra(weights, cone.power)
            parts = dict.fromkeys(("shear_cl_gg", *self._sections), total)
        else:
            needed = spectra_of(models := (tuple(aligned[1]),))
            power = self._model.shape_power(aligned[0], cone, needed)
            (cross, _), (autos, b_modes) = (
                part(cone, sources, plain, part.mixing(models, needed), power)[:, :, 0]
                for part in self._shapes
            )
            parts = {"shear_cl_gi": cross, "shear_cl_ii": autos}
            parts |= {"shear_cl_bb": b_modes} if len(power) > 1 else {}
            self._add(block, added := cross + cross[self._transposed] + autos)
            total = self._exchange.get(block, "all_spectra")[0] + added
        self._exchange.put(block, "all_spectra", total)
        for section, values in parts.items():
            self._write_section(block, section, values)

    def _add(self, block: Block, added: Array) -> None:
        for section in (name for name, kinds in self._sections.items() if Kind.SOURCE in kinds):
            matrix = self._matrix(get(block, section, "ell").tobytes())
            for name, pair in self._entries(section):
                put(block, section, name, get(block, section, name) + added[pair] @ matrix)

    def _write_section(self, block: Block, section: str, spectra: Array) -> None:
        if not (entries := self._entries(section)):
            return
        first, second = self._kinds(section)
        header = {
            "nbin_a": len(self._bins[first]),
            "nbin_b": len(self._bins[second]),
            "sample_a": self._samples[first],
            "sample_b": self._samples[second],
            "is_auto": first == second and section != "shear_cl_gi",
            "auto_only": False,
            "sep_name": "ell",
            "save_name": "",
            "ell": self._ell,
        } | ({"nbin": len(self._bins[first])} if first == second else {})
        for name, value in header.items():
            block[section, name] = value
        for name, pair in entries:
            put(block, section, name, spectra[pair] @ self._matrix(self._ell.tobytes()))

    def edits(self, block: Block) -> Array:
        """Return what other modules have added to the spectra, (the model's pairs, multipoles).

        Beyond a section's multipoles, the change is continued in proportion to our spectrum.
        """
        grid, all_spectra = self._model.grid, self._exchange.get(block, "all_spectra")[0]
        edits = np.zeros((len(self._model.pairs), len(grid.ell)))
        for section, used in ((section, used) for section, used in self._used.items() if used):
            (rows, pairs, names), ell = (
                map(list, zip(*used, strict=True)),
                get(block, section, "ell"),
            )
            ours = all_spectra[pairs]
            written = ours @ self._matrix(ell.tobytes())
            change = np.array([get(block, section, name) for name in names]) - written
            if not np.isfinite(change).all():
                raise InputError(f"{section} holds NaN or infinite values")
            if (np.abs(change) <= 1e-10 * np.abs(written).max(axis=0)).all():
                continue
            inside = grid.ell.clip(ell[0], ell[-1])
            spline = make_interp_spline(np.log(ell), change * ell**1.5, axis=1)
            at_ends = ours @ multipole_matrix(grid, inside).T
            beyond = np.divide(ours, at_ends, out=np.ones_like(ours), where=at_ends != 0)
            edits[rows] = spline(np.log(inside)) / inside**1.5 * beyond
        return edits
