"""The lensing ratios of one sample of a pipeline."""

import numpy as np
from pydantic import Field

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.options import Options
from barelens.model.parameters import (
    CALIBRATION,
    LENS_SHIFTS,
    RATIOS,
    SHIFTS,
    Parameters,
    RejectedError,
    Values,
)
from barelens.ratio.geometry import Geometry
from barelens.ratio.groups import CMB, RatioData


class LensingRatioOptions(Options):
    """The model of the ratios."""

    beta: float = Field(1.0, ge=-3, le=6)
    """Within a lens bin, P(ℓ/r) is taken to go as r to this power."""


class RatioTheory:
    """Predicts the ratios of `data` from distances, shifts and shear calibrations."""

    def __init__(
        self, options: LensingRatioOptions, data: RatioData, parameters: Parameters
    ) -> None:
        if not data.pairs:
            raise InputError(
                f"lensing_ratio needs n(z), which {data.name} lacks; use a preset or a survey file"
            )
        self._geometry = Geometry(data.lenses, data.sources, data.pairs, options.beta)
        self.names = [pair.name for pair in data.pairs]
        self.uses_cmb = any(CMB in pair for pair in data.pairs)
        self._depth = self._geometry.sources.depth()
        self._bins = {
            LENS_SHIFTS: [f"bias_{i + 1}" for i in range(len(data.lenses))],
            SHIFTS: [f"bias_{i + 1}" for i in range(len(data.sources))],
            CALIBRATION: [f"m{i + 1}" for i in range(len(data.sources))],
        }
        for section, names in (self._bins | {RATIOS: ["amplitude"]}).items():
            parameters.use(section, names)

    def predict(
        self, z: Array, chi: Array, chi_star: float, curvature: float, values: Values
    ) -> Array:
        """Return the ratios, given χ at increasing `z` and at last scattering."""
        if z[-1] < self._depth:
            raise InputError(f"distances stop at z = {z[-1]:.3g}; extend them to {self._depth:.3g}")
        # χ / ln(1 + z) is nearly constant, so it interpolates well.
        x, at = np.log1p(z[z > 0]), np.log1p(self._geometry.z)
        lens_shift, source_shift, calibration = (
            np.array([values(section, name, 0.0) for name in names])
            for section, names in self._bins.items()
        )
        try:
            ratios = self._geometry.from_distances(
                at * np.interp(at, x, chi[z > 0] / x),
                chi_star,
                curvature,
                lens_shift=lens_shift,
                source_shift=source_shift,
                calibration=calibration,
            )
        except InputError as error:
            raise RejectedError(error) from None
        if not np.isfinite(ratios).all():
            raise RejectedError("a ratio's denominator has no source behind its lenses")
        return ratios * values(RATIOS, "amplitude", 1.0)
