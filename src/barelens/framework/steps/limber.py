"""The limber module."""

from typing import Any

import numpy as np

from barelens.cells.grid import Amplitudes
from barelens.core.errors import InputError
from barelens.framework.datablock import OURS, read_redshift_table
from barelens.framework.internals import Block
from barelens.framework.step import NoOptions, Step
from barelens.framework.upstream import Upstream, galaxies_of
from barelens.model.parameters import SHIFTS


class LimberStep(Step[NoOptions]):
    """Project P(k, z) to the spectra of all terms but the alignments, by Limber's approximation."""

    name = "limber"
    inputs = {
        f"{OURS}/universe": "From cosmology; the fiducial's needs no entry",
        f"{OURS}/amplitudes": "From amplitude_cells, if it is in the pipeline",
        "distances/d_m": "If another project's module has written or changed it; Mpc",
        "matter_power_nl/p_k": "Likewise; (Mpc/h)³ on z and k_h",
        "growth_parameters/d_z": "Likewise; in any normalisation",
        "nz_source/bin_i": "Likewise; or the section that [survey] nz_section names",
    }
    outputs = {
        f"{OURS}/lightcone": "Lens planes, source distances and P(ℓ/r)",
        f"{OURS}/kernels": "The radial kernels, and the galaxies that gave them",
        f"{OURS}/spectra": "C(ℓ) of each pair of bins, unless intrinsic_alignment follows",
        "shear_cl/bin_i_j": "Beside another project's module: GG, for i ≥ j; also shear_cl_gg",
    }

    def prepare(self) -> None:
        context = self.context
        analysis = self._analysis = context.analysis
        self._upstream = Upstream.of_survey(context)
        self._section = analysis.options.nz_section or "nz_source"
        self._shifts = analysis.data.shift.varies or bool(context.foreign)

    def run(self, block: Block) -> None:
        context, analysis, model = self.context, self._analysis, self._analysis.data.model
        exchange, amplitudes, shift = context.exchange, Amplitudes(), analysis.data.shift
        if analysis.cell_options:
            a_g, stretch, power = exchange.get(block, "amplitudes")
            amplitudes = Amplitudes(float(a_g), stretch, power)
        cone = analysis.lightcone(self._upstream.universe(block), amplitudes)
        exchange.put(block, "lightcone", *(getattr(cone, name) for name in cone.__slots__))

        shifts = shift.read(block.get_double) if self._shifts else shift.mean
        if SHIFTS in context.applied_elsewhere:
            shifts = np.where(
                [(SHIFTS, n) in context.parameters.all for n in shift.names], 0, shifts
            )
        z, densities = self._other_redshifts(block)
        galaxies = (
            None
            if z is None
            else galaxies_of(z.tobytes(), densities.tobytes(), self._section, model.grid)
        )
        sources = model.sources(shifts, galaxies)
        kernels = model.limber.kernels(cone, sources)
        exchange.put(block, "kernels", *kernels, shifts, z, densities)
        if "intrinsic_alignment" not in context.steps:  # Or else that sums all terms at once.
            exchange.put(block, "spectra", *model.project(cone, sources, kernels))
        if spectra := context.standard_spectra:
            spectra.write(block, cone, galaxies or model.galaxies, shifts)

    def _other_redshifts(self, block: Block) -> list[Any]:
        """Return z and the densities, if another module has written or changed n(z)."""
        count, section = len(self._analysis.data.shift.names), self._section
        if not self.context.foreign:
            return [None, None]
        z, densities = table = read_redshift_table(block, section)
        if len(densities) < count:
            raise InputError(f"{section} has {len(densities)} bins, but the data have {count}")
        theirs = self._analysis.options.nz_section or self.context.exchange.changed(
            block, "redshifts", table
        )
        return [z, densities[:count]] if theirs else [None, None]
