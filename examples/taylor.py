"""Reproduce Taylor et al. (arXiv:1810.10552) from start to end: python examples/taylor.py -o DIR

DIR becomes a work folder. A rerun resumes its chains.
"""

import argparse
import sys

from barelens.cli.main import main
from barelens.core.layout import enter_work_folder
from barelens.framework.launch import run_pipeline

LCDM = {
    "pipeline.values": "values/taylor_cosmology.ini",
    "pipeline.priors": "priors/taylor_cosmology.ini",
    "cosmology.nonlinear": "takahashi",
}


def barelens(*words):
    if status := main([str(word) for word in words]):
        sys.exit(status)


def sample(pipeline, name, options):
    common = {"runtime.seed": 1, "runtime.resume": "T", "autoemcee.effective_samples": 4000}
    return run_pipeline(pipeline, f"output/{name}.txt", common | options).path


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", required=True, help="the work folder")
parser.add_argument("--survey", default="cfhtlens", help="a preset (default: cfhtlens)")
arguments = parser.parse_args()
enter_work_folder(arguments.output)

survey = {"survey.name": arguments.survey}
second_stage = [sample("taylor_direct", "direct", survey)]
for compression, figures in ("adaptive", "figures_2_to_4"), ("pca", "figure_5"):
    cells = {"cells.compression": compression}
    chain, release = sample("taylor", compression, survey | cells), f"output/{compression}.npz"
    barelens("report", chain, "-o", figures)
    barelens("release", chain, "-o", release, "--overwrite")
    options = LCDM | {"release.file": release, "release.likelihood": "gaussian"}
    second_stage.append(sample("from_release", f"gaussian_{compression}", options))
second_stage.insert(
    1, sample("from_release", "response", LCDM | {"release.file": "output/adaptive.npz"})
)
labels = "Direct", "Release (default)", "Gaussian, adaptive", "Gaussian, PCA"
barelens("report", *second_stage, "-o", "figures_6_and_7", "--labels", *labels)
