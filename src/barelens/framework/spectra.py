"""The standard library's ``shear_cl`` sections, which hold every pair of bins."""

from collections.abc import Sequence
from functools import lru_cache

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
from barelens.lensing.limber import Kernels, LimberSum
from barelens.lensing.two_point import TwoPointModel
from barelens.lensing.windows import multipole_matrix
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
        self._model, self._exchange, self._sample = model, exchange, options.sample
        self._ell = np.geomspace(options.ell_min, options.ell_max, options.n_ell)
        self._count = count = len(model.galaxies)
        self._limber = LimberSum(
            model.observables.tracers, *np.divmod(np.arange(count**2), count), model.grid, 1
        )
        self._matrix = lru_cache(2)(
            lambda ell: multipole_matrix(model.grid, np.frombuffer(ell).clip(2)).T
        )

    def write(
        self,
        block: Block,
        cone: Lightcone,
        galaxies: Galaxies,
        shift: Array,
        aligned: tuple[Universe | None, Sequence[Alignment]] | None = None,
    ) -> None:
        """Write the lensing spectra; or, given how galaxies are `aligned`, add that."""
        limber = self._limber
        sources = galaxies.sources(shift, limber.first, limber.second, slopes=False)
        lensing = limber.kernels(cone, sources)

        def spectra(left: Kernels, right: Kernels) -> Array:
            return limber.spectra(limber.products.weights(cone, sources, left, right), cone.power)

        if aligned is None:
            parts = dict.fromkeys(("shear_cl_gg", "shear_cl"), spectra(lensing, lensing))
            self._exchange.put(block, "all_spectra", parts["shear_cl"])
        else:
            universe, alignments = aligned
            shapes = limber.add_alignments(
                Kernels(0 * lensing.total, None), cone, sources, alignments
            )
            lensing = Kernels(
                np.pad(lensing.total, [(0, len(shapes.total) - len(lensing.total)), (0, 0)]), None
            )
            parts = {
                "shear_cl_gi": spectra(lensing, shapes),
                "shear_cl_ii": spectra(shapes, shapes),
            }
            if any(each.has_loops for each in alignments):
                power = self._model.loop_power(universe, cone)
                cross, autos = (
                    limber.loop_spectra(cone, sources, (k, shapes), alignments, power)
                    for k in (lensing, shapes)
                )
                parts = {
                    "shear_cl_gi": parts["shear_cl_gi"] + cross[0],
                    "shear_cl_ii": parts["shear_cl_ii"] + autos[0],
                    "shear_cl_bb": autos[1],
                }
            transposed = parts["shear_cl_gi"][limber.second * self._count + limber.first]
            added = parts["shear_cl_gi"] + transposed + parts["shear_cl_ii"]
            self._exchange.put(
                block, "all_spectra", self._exchange.get(block, "all_spectra")[0] + added
            )
            ell, pairs = (
                get(block, "shear_cl", "ell"),
                zip(limber.first, limber.second, strict=True),
            )
            for (i, j), spectrum in zip(pairs, added @ self._matrix(ell.tobytes()), strict=True):
                if i >= j:
                    put(
                        block,
                        "shear_cl",
                        _name(i, j),
                        get(block, "shear_cl", _name(i, j)) + spectrum,
                    )
        for section, values in parts.items():
            self._write_section(block, section, values @ self._matrix(self._ell.tobytes()))

    def _write_section(self, block: Block, section: str, spectra: Array) -> None:
        auto = section != "shear_cl_gi"
        header = {
            **dict.fromkeys(("nbin", "nbin_a", "nbin_b"), self._count),
            **dict.fromkeys(("sample_a", "sample_b"), self._sample),
            "is_auto": auto,
            "auto_only": False,
            "sep_name": "ell",
            "save_name": "",
            "ell": self._ell,
        }
        for name, value in header.items():
            block[section, name] = value
        for i, j, spectrum in zip(self._limber.first, self._limber.second, spectra, strict=True):
            if i >= j or not auto:
                put(block, section, _name(i, j), spectrum)

    def edits(self, block: Block) -> Array | None:
        """Return what other modules have added to ``shear_cl``, (the model's pairs, multipoles).

        Beyond its multipoles, the change is continued in proportion to our spectrum.
        """
        (first, second), grid = self._model.pairs.T, self._model.grid
        ell = get(block, "shear_cl", "ell")
        ours = self._exchange.get(block, "all_spectra")[0][first * self._count + second]
        written = ours @ self._matrix(ell.tobytes())
        change = (
            np.array([get(block, "shear_cl", _name(j, i)) for i, j in self._model.pairs]) - written
        )
        if not np.isfinite(change).all():
            raise InputError("shear_cl holds NaN or infinite values")
        if (np.abs(change) <= 1e-12 * np.abs(written)).all():
            return None
        inside = grid.ell.clip(ell[0], ell[-1])
        values = (
            make_interp_spline(np.log(ell), change * ell**1.5, axis=1)(np.log(inside)) / inside**1.5
        )
        at_ends = ours @ multipole_matrix(grid, inside).T
        return np.asarray(
            values * np.divide(ours, at_ends, out=np.ones_like(ours), where=at_ends != 0)
        )


def _name(i: int, j: int) -> str:
    return f"bin_{i + 1}_{j + 1}"
