"""The multi-survey results of docs/results.md: python examples/surveys.py -o DIR

DIR becomes a work folder. A rerun resumes its chains.
"""

import argparse
from pathlib import Path

import numpy as np

from barelens.core.layout import enter_work_folder
from barelens.framework.launch import run_pipeline
from barelens.report.analysis import labelled_reconstruction, planck
from barelens.report.band_figures import distance_figure
from barelens.report.headline_figure import bands_figure
from barelens.report.map_figures import power_map_figure
from barelens.report.style import save
from barelens.results.compare import compare_planck
from barelens.results.mock_fit import fit_noiseless_mock
from barelens.survey.presets import PRESETS

CURRENT = {
    "KiDS-1000": "kids1000",
    "DES Y3": "des_y3",
    "HSC Y3": "hsc_y3",
    "KiDS-Legacy": "kids_legacy",
    "DECADE": "decade_ngc",
    "DES Y3 + KiDS-1000": "des_y3 kids1000",
}
EARLIER = {"CFHTLenS": "cfhtlens", "DES Y1": "des_y1"}
NINE_AMPLITUDES = {**EARLIER, "KiDS-1000": "kids1000", "DECADE": "decade_ngc", "Stage IV": "stage4"}


def sample(pipeline, survey, more=None):
    options = {"survey.name": survey, "runtime.seed": 1, "runtime.resume": "T"} | (more or {})
    return run_pipeline(pipeline, f"output/{pipeline}_{survey.replace(' ', '_')}.txt", options)


def spread(draws):
    low, median, high = np.quantile(draws, [0.16, 0.5, 0.84])
    digits = 2 if high - low > 0.1 else 3
    return f"{median:.{digits}f} +{high - median:.{digits}f} −{median - low:.{digits}f}"


def tabulate(name, head, rows):
    text = "".join(f"| {' | '.join(line)} |\n" for line in [head, ["---"] * len(head), *rows])
    Path(f"{name}.md").write_text(text)
    print(text)


def bands():
    """The default reconstruction of each survey, and the test of Planck."""
    shown, rows = {}, []
    for label, survey in (EARLIER | CURRENT).items():
        shown[label] = labelled_reconstruction(sample("reconstruct", survey).path, label)
        result = shown[label].value
        found, model = result.bands, result.predicted_bands(planck().value)
        points = zip(found.centres, found.mean / model, found.sigma / model, strict=True)
        listed = "; ".join(f"{x:.2f} ± {error:.2f} at {k:.2g}" for (_, k), x, error in points)
        tests = [f"{test.sigma:.1f}σ" for test in compare_planck(result.analysis).values()]
        rows.append([label, listed, *tests])
        print(label, found.layout.describe(), "at z =", found.centres[:, 0].round(2))
    tabulate("bands", ["", "Bands over Planck's, at k in 1/Mpc", "Planck", "With feedback"], rows)

    *alone, combined = (shown[label] for label in CURRENT)
    save(bands_figure(alone), "bands_surveys")
    save(bands_figure([combined]), "bands")
    save(power_map_figure(combined, over=planck()), "power_map")


def distances():
    """Is r(z) high below z = 0.4? The paper's nine amplitudes, on data and on a noiseless mock."""
    shown, rows = [], []
    for label, survey in NINE_AMPLITUDES.items():
        # The paper has no TATT.
        more = {"survey.alignment_model": "nla"} if survey == "decade_ngc" else {}
        chain = sample("taylor", survey, more | {"autoemcee.effective_samples": 600})
        shown.append(labelled_reconstruction(chain.path, label))
        fits = {label: shown[-1].value}
        if survey != "stage4":  # That one is a noiseless mock already.
            fits["its mock"] = fit_noiseless_mock(fits[label].analysis).reconstruction()
        for name, result in fits.items():
            ratios = result.distance([0.2, 0.5, 1.0]).T
            rows.append([name, *map(spread, [*ratios, ratios[0] / ratios[-1]])])
    head = ["r over the fiducial's, at", "z = 0.2", "z = 0.5", "z = 1", "First over last"]
    tabulate("low_redshift_distance", head, rows)
    save(distance_figure(shown[:-1], [planck()]), "low_redshift_distance")


def s_8():
    """S8 of every public preset, with the shipped values."""
    rows = []
    for survey in PRESETS:
        chain = sample("direct", survey)
        omega_m, sigma_8 = (
            chain.values("cosmological_parameters", name) for name in ("omega_m", "sigma_8")
        )
        values = sigma_8 * np.sqrt(omega_m / 0.3)
        mean = np.average(values, weights=chain.weights)
        error = np.sqrt(np.average((values - mean) ** 2, weights=chain.weights))
        rows.append([f"`{survey}`", f"{mean:.3f} ± {error:.3f}"])
    tabulate("s_8", ["Preset", "S8"], rows)


PARTS = {"bands": bands, "distances": distances, "s_8": s_8}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", required=True, help="the work folder")
parser.add_argument("--only", choices=PARTS, help="run one part")
arguments = parser.parse_args()
enter_work_folder(arguments.output)
for name, part in PARTS.items():
    if arguments.only in (None, name):
        part()
