"""What the report shows, in its order: tables, figures and the words that explain them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from matplotlib.figure import Figure

from barelens.model.parameters import (
    AMPLITUDES,
    BANDS,
    CALIBRATION,
    EXPANSION,
    LENS_SHIFTS,
    PSF,
    SHIFTS,
    SMOOTHNESS,
)
from barelens.report import band_figures, map_figures, tables
from barelens.report.analysis import planck
from barelens.report.corner import corner_figure
from barelens.report.data_figure import data_figure, kinds_of
from barelens.report.findings import Findings
from barelens.report.headline_figure import bands_figure
from barelens.report.parameters import ALIGNMENT_RATIO, SIGMA_8_COMBINATION, Parameter
from barelens.report.ratio_figures import posterior_figure
from barelens.report.style import COLOURS, Labelled, mock_colour, stamp, styled
from barelens.report.survey_figures import own_bands_figure, residuals_figure
from barelens.results.reconstruction import PRIOR_DOMINATED, Reconstruction

AllFindings = Sequence[Labelled[Findings]]

MAX_CORNER = 12
"""More parameters than this are split among several corner plots."""


@dataclass(frozen=True)
class Plate:
    """A figure, the stem of its files, and its caption."""

    name: str
    figure: Figure
    caption: str


Part = str | tables.Table | Plate
"""A paragraph, a table or a figure."""


def _numbered(name: str, item: Labelled[Findings], findings: AllFindings) -> str:
    """Return the stem of one chain's figure. Labels may hold anything, so it is numbered."""
    place = [other.label for other in findings].index(item.label)
    return f"{name}_{place + 1}" if len(findings) > 1 else name


def _cells(findings: AllFindings, *, residual: bool) -> list[Labelled[Reconstruction]]:
    """Return the reconstructions; after each compressed one, its fit of a noiseless mock."""
    shown = []
    for item in findings:
        if item.value.reconstruction and item.value.is_residual == residual:
            shown.append(item.holding(item.value.reconstruction))
            if mock := item.value.mock:
                label = mock.label + f" of {item.label}" * (len(findings) > 1)
                shown.append(replace(mock, label=label, colour=mock_colour(item.colour)))
    return shown


def _bands(findings: AllFindings) -> Iterator[Part]:
    shown = [item for item in _cells(findings, residual=False) if item.value.found_bands]
    if not shown:
        return
    yield Plate(
        "bands",
        bands_figure(shown),
        "The power in bands, with 68% errors that hold the distances, alignments and nuisances. "
        "Models are on the same ruler, and are seen through the windows in the lower panel.",
    )
    yield from (table for table in map(tables.bands_table, findings) if table.rows)
    yield (
        "Lensing measures the product (Ωm H0²)² P(k, z), and has no unit of length, so one length, "
        "the ruler, is held at its fiducial value. The bands have flat priors. Their errors are "
        "correlated: to test a model, use bands_covariance.csv and bands_windows.csv."
    )


def _assumptions(findings: AllFindings) -> Iterator[Part]:
    yield from map(tables.assumptions_table, findings)


def _convergence(findings: AllFindings) -> Iterator[Part]:
    yield tables.convergence_table(findings)
    if (table := tables.evidence_table(findings)).rows:
        yield table


def _fit(findings: AllFindings) -> Iterator[Part]:
    if not (table := tables.fit_table(findings)).rows:
        return
    yield table
    yield (
        "A parameter counts as the share of its prior variance that the data remove. Power cells "
        "that were integrated out are at their conditional mean, and count as the trace of their "
        "window. A sampler's best point lies a little above the least χ²."
    )
    for item, row in zip((a for a in findings if a.value.fit), table.rows, strict=True):
        if not (item.value.fit and (data := item.value.fit.data)):
            continue
        note = f"χ² = {row['χ²']}, {row['degrees of freedom']} d.o.f., p = {row['p-value'] or '?'}"
        for kind in kinds_of(data.points):
            yield Plate(
                _numbered(kind, item, findings),
                data_figure(item.holding(data), kind=kind, note=note),
                f"{item.title}: the data after cuts, by pair of source bins. The errors are "
                "correlated, and include nuisances that were marginalised analytically.",
            )


def _surveys(findings: AllFindings) -> Iterator[Part]:
    for item in findings:
        found = item.value
        if not (found.fit and found.fit.by_survey):
            continue
        yield tables.surveys_table(item, found.fit.by_survey)
        yield Plate(
            _numbered("survey_residuals", item, findings),
            residuals_figure(item.holding(found.fit.by_survey)),
            f"{item.title}: the residuals of each survey. Neighbouring points are correlated.",
        )
        if found.reconstruction and found.own_bands:
            yield Plate(
                _numbered("survey_bands", item, findings),
                own_bands_figure(item.holding(found.reconstruction), found.own_bands),
                f"{item.title}: the bands of each shear survey, with any BAO and supernovae, to "
                "first order about the best fit of all. Each sees a band through its own window. "
                "Errors above 1 are not drawn.",
            )
        if found.agreement:
            yield tables.agreement_table(item)
    if any(item.value.agreement for item in findings):
        yield (
            "Each test gives one survey bands or distances of its own, beside those that all "
            "share, and counts the modes in which the data outweigh the prior on that difference: "
            "± 1 in a band, and for the distances their own prior. The resolution is the error of "
            "the best mode over that prior's width. Near or above 1, agreement says little."
        )


def _parameters(findings: AllFindings) -> Iterator[Part]:
    yield from map(tables.parameter_table, findings)
    yield (
        "The data share is the part of the prior's variance that the data remove. Below "
        f"{PRIOR_DOMINATED}, the interval says more about the prior than about the data. "
        "One that piles up at a limit would move if that limit did."
    )
    if any(item.value.mock for item in findings):
        yield (
            "Flat priors on compressed amplitudes move the answer. The noiseless mock is the same "
            "fit of the fiducial's own prediction: what it shows too comes from the priors."
        )


def _component_caveat(findings: AllFindings) -> Iterator[Part]:
    if any(item.value.compression == "pca" and item.value.reconstruction for item in findings):
        yield (
            "Principal components do not span the cells. Their bands and maps leave out the "
            "variance of every other component, and so understate the errors."
        )


def _distances(findings: AllFindings) -> Iterator[Part]:
    bands = "Medians with 68% and 95% ranges, muted where the prior dominates the cell."
    if any((r := item.value.reconstruction) and r.analysis.distances for item in findings):
        bands += (
            " Any points are the first chain's BAO and supernovae. D_V is drawn at the fitted H, "
            "and the supernovae at their fitted offset."
        )
    for residual in False, True:
        free = [c for c in _cells(findings, residual=residual) if c.value.geometry.distance_cells]
        if free and not residual:
            figure = band_figures.distance_figure(free, [planck()])
            yield Plate("distance", figure, f"The comoving distance. {bands}")
            yield from _component_caveat(findings)
        if rates := [c for c in free if c.value.geometry.distance_kind == "expansion"]:
            models = [] if residual else [planck()]
            figure = band_figures.expansion_figure(rates, models, residual=residual)
            name = "expansion" + "_residuals" * residual
            yield Plate(name, figure, f"The expansion rate. {bands}")


def _power(findings: AllFindings) -> Iterator[Part]:
    with_shear = [x for x in findings if (r := x.value.reconstruction) and r.analysis.has_shear]
    if not with_shear:
        return
    yield (
        "The map is (Ωm H0²)² P(k, z), cell by cell; the outermost cells are open-ended. Today's "
        "data measure only a few numbers, so neighbouring cells share their errors. A cell counts "
        "as measured if the data outweigh its prior and most of its window lies near it."
    )
    yield from _component_caveat(findings)
    for residual in False, True:
        if cells := _cells(with_shear, residual=residual):
            models = [] if residual else [planck()]
            yield Plate(
                "power" + "_residuals" * residual,
                band_figures.power_band_figure(cells, models, residual=residual),
                "Medians with 68% and 95% ranges, muted where a cell is not measured. An arrow "
                "is a 95% upper limit, where the range would reach zero.",
            )
    for item in with_shear:
        if item.value.reconstruction:
            for name, figure, caption in _maps(item, item.holding(item.value.reconstruction)):
                yield Plate(_numbered(name, item, findings), figure, f"{item.title}: {caption}")


def _maps(
    item: Labelled[Findings], cells: Labelled[Reconstruction]
) -> Iterator[tuple[str, Figure, str]]:
    residual = item.value.is_residual
    if cells.value.geometry.z_cells > 1:
        yield (
            "power_map",
            map_figures.power_map_figure(cells, residual=residual),
            "each cell's median, half the width of its 68% interval, and how well it is measured.",
        )
    if mock := item.value.mock:
        figure = map_figures.power_map_figure(mock)
        yield "power_map_mock", figure, "the same for a noiseless mock of the fiducial."
    if (
        cells.value.geometry.z_cells > 1
        and not residual
        and "the fiducial" in item.value.comparisons
    ):
        yield (
            "power_map_planck",
            map_figures.power_map_figure(cells, planck()),
            "each cell over Planck 2018's, as this survey would see that.",
        )
    if cells.value.geometry.z_cells > 1 and not residual:
        yield (
            "spectrum",
            map_figures.spectrum_figure(cells),
            "the median power spectrum if Ωm H0² has its fiducial value, beside the fiducial's.",
        )
    if cells.value.window is not None:
        yield (
            "windows",
            map_figures.window_figure(cells),
            "how the estimate of the marked cell responds to the true power in every cell.",
        )


def _tests(findings: AllFindings) -> Iterator[Part]:
    if any(item.value.comparisons for item in findings):
        yield (
            "A fixed model is tested on the same ruler, with its alignments fitted; Planck's own "
            "errors are included. Its worst place is freed, then the next, until none is "
            "significant or clearly the worst; each row is fitted with those that were freed. A "
            "fitted model is tested by the chain's own cells. “Alone” is the significance of one "
            "place; “among all” allows for the number of places looked at. k is in 1/Mpc."
        )
    for item in findings:
        for model, result in item.value.comparisons.items():
            yield tables.comparison_table(item, model, result)


def _ratios(findings: AllFindings) -> Iterator[Part]:
    for item in findings:
        if ratios := item.value.ratios:
            predicted = item.value.predicted_ratios
            figure = stamp(styled(posterior_figure)(ratios, predicted), [item])
            what = "the posterior of each ratio."
            if predicted is not None:
                what = "what the data alone say of each ratio, and its value at the best fit."
            yield Plate(_numbered("ratios", item, findings), figure, f"{item.title}: {what}")


def _family(analysis: Findings, parameter: Parameter) -> str:
    """Return a key that is the same for parameters that belong in one corner plot."""
    steps = analysis.chain.record["steps"]
    if parameter.section in (SHIFTS, LENS_SHIFTS, CALIBRATION, PSF):
        return f"nuisances of {analysis.data_name}"
    if parameter.section == SMOOTHNESS and len(analysis.chain.names) > MAX_CORNER // 2:
        return "nuisances of the prior"
    if analysis.compression and (
        parameter.section in (AMPLITUDES, SMOOTHNESS) or not analysis.is_residual
    ):
        # Amplitudes of the same name are the same thing only if they scale the same cells.
        cells = dict(steps["amplitude_cells"])
        kind = cells.pop("options")["distance_kind"]
        return "amplitudes " + json.dumps([cells, kind, analysis.is_residual])
    return "cosmology" if "cosmology" in steps else "parameters"


def _corners(findings: AllFindings) -> Iterator[Part]:
    families: dict[str, dict[int, list[Parameter]]] = {}
    for index, item in enumerate(findings):
        for p in item.value.parameters if item.value.has_spread else ():
            repeats = p.name in (ALIGNMENT_RATIO, SIGMA_8_COMBINATION) or p.section == EXPANSION
            # Beside the bands, the priors' own parameters are left to the GetDist files.
            repeats |= (
                p.section in (AMPLITUDES, SMOOTHNESS)
                and f"{BANDS}--power_0" in item.value.chain.columns
            )
            if p.sigma > 0 and not (repeats or (item.value.compression == "pca" and not p.sampled)):
                families.setdefault(_family(item.value, p), {}).setdefault(index, []).append(p)
    count = 0
    for key, members in sorted(families.items(), key=lambda pair: pair[0].startswith("nuisances")):
        names = list(dict.fromkeys(p.name for found in members.values() for p in found))
        plots = -(-len(names) // MAX_CORNER)
        for plot in range(plots):
            part = names[len(names) * plot // plots : len(names) * (plot + 1) // plots]
            shown = [
                findings[index].holding(kept)
                for index, found in members.items()
                if (kept := [p for p in found if p.name in part])
            ]
            if len(members) == 1 and (twins := findings[min(members)].value.mock_parameters):
                kept = [twins[name] for name in part if name in twins]
                shown += [
                    Labelled(
                        "noiseless mock", kept, colour=COLOURS[1 + (shown[0].colour == COLOURS[1])]
                    )
                ] * bool(kept)
            compressed = findings[min(members)].value.compression != "none"
            gaussian = key.startswith("amplitudes") and compressed and len(members) == 1
            count += 1
            yield Plate(
                "corner" + f"_{count}" * (count > 1),
                corner_figure(shown, gaussian=gaussian),
                f"{', '.join(item.title for item in shown)}: 68% and 95% regions.",
            )


def citations(findings: AllFindings) -> list[str]:
    """Return what a paper that uses these chains should cite."""
    found = []
    for item in findings:
        steps, sampler = item.value.chain.record["steps"], item.value.chain.sampler
        found += [f"Data: {step['credit']}" for step in steps.values() if step.get("credit")]
        if "amplitude_cells" in steps or "release_likelihood" in steps:
            found.append("The reconstruction: Taylor, Kitching & McEwen, arXiv:1810.10552")
        if ratio := steps.get("ratio_likelihood"):
            found.append("The ratio posterior: Sun et al., arXiv:2210.13717")
            if not ratio["simulated"]:
                found.append(f"Data: {'; '.join([ratio['name'], *ratio['notes']])}")
        elif "cosmology" in steps or "amplitude_cells" in steps:
            found.append("Power spectra: CAMB, and the non-linear model that the chain names")
        if any(p["name"] == "bias_ta" for p in item.value.chain.record["parameters"]):
            found.append("TATT alignments: Blazek et al., arXiv:1708.09247")
        if item.value.reconstruction and not item.value.is_residual:
            found.append("Planck 2018: Planck Collaboration, arXiv:1807.06209")
        found.append(f"The sampler: {sampler}")
        found.append(f"This software: barelens {item.value.chain.record['barelens']}")
    found += ["CosmoSIS: Zuntz et al., arXiv:1409.3409", "GetDist: Lewis, arXiv:1910.13970"]
    return sorted(set(found), key=lambda line: (not line.startswith("Data"), found.index(line)))


SECTIONS = {
    "Bands": _bands,
    "Assumptions": _assumptions,
    "Convergence": _convergence,
    "Fit to the data": _fit,
    "Survey by survey": _surveys,
    "Parameters": _parameters,
    "Distances": _distances,
    "Map of the power": _power,
    "Tests of models": _tests,
    "Ratios": _ratios,
    "Corner plots": _corners,
}
"""Each title, and the function that yields its parts. A section with none is left out."""
