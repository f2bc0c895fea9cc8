"""Published surveys, each with the cuts and priors of its own cosmic shear analysis."""

from dataclasses import dataclass, field, replace

import numpy as np

from barelens.core.arrays import ARCMIN, Array
from barelens.survey.survey import NuisancePrior, Survey

MOCKS = ("simulated", "stage4")
"""The presets that are computed, and need no file."""


@dataclass(frozen=True)
class Preset:
    """A public file, and what its analysis knew that the file does not hold."""

    file: str
    """A key of `PUBLIC_FILES`."""
    credit: str
    angle_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Scale cuts in arcmin, as in `SurveyOptions.angle_ranges`."""
    edges: Array | None = None
    """The edges of the angular bins in arcmin, where the file has only their centres."""
    shift: NuisancePrior | None = None
    calibration: NuisancePrior | None = None
    realisations: int = 0
    alignment_slope: bool = False
    tatt: bool = False

    def as_measured(self, survey: Survey) -> Survey:
        """Add the facts of its measurement to the `survey` that was read from `file`."""
        points = survey.points
        if self.edges is not None:
            edges = self.edges * ARCMIN
            upper = np.searchsorted(edges, points.scale).clip(1, len(edges) - 1)
            points = replace(points, edges=np.column_stack([edges[upper - 1], edges[upper]]))
        return replace(survey, points=points, realisations=self.realisations, credit=self.credit)

    def as_analysed(self, survey: Survey) -> Survey:
        """Add the priors and the model of alignments of its published analysis."""
        return replace(
            survey,
            shift=self.shift or survey.shift,
            calibration=self.calibration or survey.calibration,
            alignment_slope=self.alignment_slope,
            tatt=self.tatt,
        )


# From KiDS-WL/Cat_to_Obs_K1000_P1, data/kids/nofz: deltaz.asc, which is the true redshift minus
# the estimate and so has our sign, and SOM_cov_multiplied.asc.
_KIDS_SHIFT = NuisancePrior(
    mean=np.array([0.0, -0.002, -0.013, -0.011, 0.006]),
    covariance=np.array(
        [
            [1.1201e-04, 2.5999e-05, 1.5616e-05, 5.5821e-07, 6.2218e-06],
            [2.5999e-05, 1.2780e-04, 4.0808e-05, -1.6917e-05, -2.1404e-06],
            [1.5616e-05, 4.0808e-05, 1.3808e-04, -1.1392e-05, 5.2503e-06],
            [5.5821e-07, -1.6917e-05, -1.1392e-05, 7.5510e-05, 3.0536e-05],
            [6.2218e-06, -2.1404e-06, 5.2503e-06, 3.0536e-05, 9.4960e-05],
        ]
    ),
)

PRESETS = {
    "cfhtlens": Preset(
        file="cfhtlens_heymans13.fits",
        credit="CFHTLenS (Heymans et al. 2013, arXiv:1303.1808)",
        realisations=1656,
    ),
    # The cut and the edges are those of the same repository's ξ± pipeline.ini.
    # The covariance includes the error of the shear calibration, so m stays at zero.
    "kids1000": Preset(
        file="kids1000_xipm.fits",
        credit="KiDS-1000 (Asgari et al. 2021, arXiv:2007.15633)",
        angle_ranges={"xim": (4, 300)},
        edges=np.geomspace(0.5, 300, 10),
        shift=_KIDS_SHIFT,
    ),
    # The file is already cut. The priors are the standard library's examples/des-y1-priors.ini.
    "des_y1": Preset(
        file="des_y1_3x2pt.sacc.fits",
        credit="DES Year 1 (Troxel et al. 2018, arXiv:1708.01538)",
        edges=np.geomspace(2.5, 250, 21),
        shift=NuisancePrior.independent(
            [-0.001, -0.019, 0.009, -0.018], [0.016, 0.013, 0.011, 0.022]
        ),
        calibration=NuisancePrior.independent([0.012] * 4, [0.023] * 4),
        alignment_slope=True,
    ),
    # From the standard library's examples/decam-13k.ini. The limits are bin centres to three
    # decimals, and are applied as written: those that were rounded up exclude their own bin.
    "decade_ngc": Preset(
        file="2pt_decade_ngc_20241128.fits",
        credit="DECADE NGC (Anbajagane et al. 2025, arXiv:2502.17677)",
        angle_ranges={
            "xip": (7.124, 250),
            "xip_1_1": (5.659, 250),
            "xip_4_4": (5.659, 250),
            "xim": (56.586, 250),
            "xim_3_4": (71.238, 250),
        },
        shift=NuisancePrior.independent([0] * 4, [0.0163, 0.0139, 0.0101, 0.0117]),
        calibration=NuisancePrior.independent(
            [-0.00923, -0.01895, -0.04004, -0.03733], [0.00296, 0.00421, 0.00428, 0.00462]
        ),
        alignment_slope=True,
        tatt=True,
    ),
}
