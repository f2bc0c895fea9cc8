"""The cosmology module."""

from itertools import product
from typing import Any, cast

import numpy as np

from barelens.core.errors import InputError
from barelens.framework.datablock import OURS, write_distances
from barelens.framework.internals import Block
from barelens.framework.step import Step
from barelens.model.cosmology import SECTIONS, CosmologyModel, CosmologyOptions, background_table
from barelens.model.parameters import COSMOLOGY
from barelens.universe.background import HUBBLE_DISTANCE, curvature, expansion_squared
from barelens.universe.cosmology import STAND_INS, Cosmology
from barelens.universe.universe import Universe

STANDARD_OUTPUTS = {
    "distances/d_m": "Beside another project's module: the whole section, with rs_zdrag and mu",
    "matter_power_nl/p_k": "Likewise, in (Mpc/h)³ on z and k_h",
    "matter_power_lin/p_k": "Likewise: today's spectrum times the square of the growth factor",
    "growth_parameters/d_z": "Likewise, with f_z",
    f"{COSMOLOGY}/sigma_8": "σ8, S8 and the other parameters that are not there yet",
}
_MOST_INPUTS = 10
_MEANINGS = Cosmology.meanings()


class CosmologyStep(Step[CosmologyOptions]):
    """Compute r(z), P(k, z) and D(z) of a ΛCDM or w0-wa model."""

    name = "cosmology"
    section = "cosmology"
    schema = CosmologyOptions
    inputs = {
        f"{section}/{n}": f"In place of {STAND_INS[n]}" if n in STAND_INS else _MEANINGS[n]
        for n, section in SECTIONS.items()
    }
    outputs = {f"{OURS}/universe": "The model's tables", **STANDARD_OUTPUTS}

    def derived_ranges(self) -> dict[str, tuple[float, float, float]]:
        """Return the lowest, starting and highest value of what earlier modules compute."""
        context, given = self.context, self.context.parameters.all

        def computed(changes: Any = None) -> dict[str, float]:
            block = context.trial(until=self, ours=False, changes=changes)
            return {n: float(block[s, n]) for n, s in SECTIONS.items() if block.has_value(s, n)}

        start = computed() if context.foreign else {}
        limits = {key: (p.low, p.high) for key, p in given.items() if not p.is_fixed}
        # Those of a module's inputs that move anything but themselves.
        inputs = [
            key
            for key, ends in limits.items()
            if start
            and any({**computed({key: end}), key[1]: 0} != {**start, key[1]: 0} for end in ends)
        ]
        if len(inputs) > _MOST_INPUTS and self.options.method == "table":
            raise InputError(
                "[cosmology] too many parameters are derived for a table; set method = camb"
            )
        corners = product(*(limits[key] for key in inputs[:_MOST_INPUTS]))
        found = [
            start,
            *(computed(dict(zip(inputs, corner, strict=False))) for corner in corners if inputs),
        ]
        ranges = {}
        for name, value in start.items():
            values = [each[name] for each in found if name in each]
            own = given.get((SECTIONS[name], name))
            if own is None or value != own.start:
                varies = np.ptp(values) > 1e-12
                ranges[name] = (min(values), value, max(values)) if varies else (value,) * 3
        return ranges

    def prepare(self) -> None:
        self._model = cast(CosmologyModel, self.context.cosmology)
        if not self.options.distances_only and {*self._model.names} & {*STAND_INS, "a_s"}:
            for name in sorted({"omega_m", "sigma_8"} - {*self._model.names}):
                self.context.columns[f"{COSMOLOGY}/{name}"] = None

    def build_table(self) -> None:
        """Load or compute the table, and check it against the data."""
        context, options = self.context, self.options
        if options.method == "camb" or options.distances_only:
            return
        probes = context.second_stage.probes() if "release_likelihood" in context.steps else []
        if context.steps.keys() & {"limber", "distance_likelihood"}:
            probes += context.analysis.probes()
        if not probes:
            raise InputError(
                "[cosmology] method = table is checked against the data of a survey or a "
                "release, and there is none; set method = camb"
            )
        error = self._model.use_table(*probes)
        self.say(f"the table is within Δχ² = {error:.2g} of CAMB at 95% of its held-out points")

    def run(self, block: Block) -> None:
        c = self._model.read(block.get_double)
        if self.options.distances_only:
            z, chi, star = background_table(c)
            rate = np.sqrt(expansion_squared(c, z)) * (c.h0 / HUBBLE_DISTANCE)
            write_distances(block, z, chi, rate, star, curvature(c.omega_k, c.h0))
            return
        universe = self._model.compute(c)
        self.context.exchange.put_universe(block, universe)
        write_parameters(block, c if self.context.foreign else None, universe)

    def record(self) -> dict[str, Any]:
        return {"derived": self._model.derived}


def write_parameters(block: Block, cosmology: Cosmology | None, universe: Universe) -> None:
    """Write Ωm, σ8 and S8, and any `cosmology`'s parameters, unless the datablock has them."""
    numbers = {
        "omega_m": universe.omega_m,
        "sigma_8": universe.sigma_8,
        "s_8": universe.sigma_8 * (universe.omega_m / 0.3) ** 0.5,
    }
    if cosmology:
        numbers = (
            cosmology.model_dump(exclude={"nonlinear", "logt_agn"}, exclude_none=True) | numbers
        )
    for name, value in numbers.items():
        if not block.has_value(COSMOLOGY, name):
            block.put_double(COSMOLOGY, name, value)
