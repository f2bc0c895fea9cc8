"""The surveys of one analysis, side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from barelens.report.band_figures import K_LABEL, POWER, add_legend, ruler_note
from barelens.report.fit import SurveyFit
from barelens.report.style import (
    COLOURS,
    COLUMN_WIDTH,
    PAGE_WIDTH,
    Labelled,
    plain,
    plain_numbers,
    stamp,
    styled,
)
from barelens.results.agreement import OwnBands
from barelens.results.reconstruction import Reconstruction

_WIDEST = 1.0
"""A band with a larger error than this is not drawn."""


@styled
def residuals_figure(shown: Labelled[Sequence[SurveyFit]]) -> Figure:
    """Draw each survey's residuals: distances against z, and shear in the order of its points."""
    surveys = shown.value
    figure = Figure((PAGE_WIDTH, 0.2 + 1.35 * len(surveys)), layout="constrained")
    panels = figure.subplots(len(surveys), sharey=True, squeeze=False)[:, 0]
    for index, (panel, survey) in enumerate(zip(panels, surveys, strict=True)):
        x = np.arange(1.0, len(survey.pulls) + 1) if survey.z is None else survey.z
        panel.axhspan(-1, 1, color="0.9", lw=0)
        panel.axhline(0, color="k", lw=0.6)
        size = 4 if len(x) < 50 else 2
        panel.plot(x, survey.pulls, "o", ms=size, color=COLOURS[index % len(COLOURS)])
        title = f"{plain(survey.name)}: χ² = {survey.chi2:.1f} for {len(x)} points"
        panel.set_title(title, loc="left")
        panel.set_xlabel("point" if survey.z is None else "$z$", labelpad=0)
    figure.supylabel("(data − best fit) / error", size=9)
    return stamp(figure, [shown])


@styled
def own_bands_figure(shown: Labelled[Reconstruction], own: Mapping[str, OwnBands]) -> Figure:
    """Draw each survey's `own` bands beside those of all together, with a panel for each z."""
    bands = shown.value.bands
    limits, k = bands.layout.limits, bands.centres[:, 1]
    rows = np.unique(limits[:, :2], axis=0)
    figure = Figure((PAGE_WIDTH if len(rows) > 1 else COLUMN_WIDTH, 3.0), layout="constrained")
    panels = figure.subplots(1, len(rows), sharey=True, squeeze=False)[0]
    drawn = {"together": OwnBands(bands.mean, bands.sigma), **own}
    colours = ["k", *(COLOURS[i % len(COLOURS)] for i in range(len(own)))]
    for panel, (z_min, z_max) in zip(panels, rows, strict=True):
        panel.axhline(1, color="k", lw=0.6, ls="--")
        for index, ((mean, sigma), colour) in enumerate(zip(drawn.values(), colours, strict=True)):
            at = (limits[:, 0] == z_min) & (sigma < _WIDEST)
            x = k[at] * 1.1 ** (index - len(own) / 2)
            panel.errorbar(x, mean[at], sigma[at], fmt="o", ms=4, lw=1.1, color=colour)
        panel.set(xscale="log", xlabel=K_LABEL)
        plain_numbers(panel.xaxis)
        if len(rows) > 1:
            panel.set_title(f"{z_min:.2g} < $z$" + f" < {z_max:.2g}" * bool(z_max < rows.max()))
    panels[0].set_ylabel(f"{POWER} / fiducial")
    labels = zip(drawn, colours, strict=True)
    add_legend(
        figure, [Line2D([], [], c=c, marker="o", ms=4, ls="", label=plain(n)) for n, c in labels]
    )
    ruler_note(panels[0], [shown])
    return stamp(figure, [shown])
