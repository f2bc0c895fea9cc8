"""Whole processes, start-up included: with an empty cache and a full one, small and large."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BIN = Path(sys.executable).parent
PEER = shlex.quote(str(Path(__file__).with_name("pyccl_peer.py").resolve()))
SIZES = "simulated", "stage4"
"""210 and 2200 data points."""
RANGES = "pipeline.values=values/cosmology.ini", "pipeline.values=values/surveys/stage4.ini"
PLANCK = "b.as_universe(b.PLANCK_PRIMARY)"
PYTHON = {
    "`Analysis.reconstruct`": "b.Analysis('{size}').reconstruct('python_{size}.txt')",
    "`Reconstruction.compare`": f"b.Reconstruction.load('{{size}}.txt').compare({PLANCK})",
    "`Analysis.predict`": f"b.Analysis('{{size}}').predict({PLANCK})",
    "`Analysis.release`": "b.Analysis('{size}').release().save('python.npz')",
    "a release's first call": f"b.Release.load('r.npz').log_likelihood({PLANCK})",
    "the same, of plain functions": f"u = {PLANCK}; b.Release.load('r.npz').log_likelihood("
    "b.tabulate(u.power, lambda z: 67 * (0.7 + 0.3 * (1 + z) ** 3) ** 0.5, omega_m=0.3, "
    "k_unit='1/Mpc'))",
    "`Release.numbers`": "b.Release.load('r.npz').numbers()",
    "`ratio_posterior`": "import numpy as n; x = n.ones({points}); "
    "b.ratio_posterior(3 * x, 6 * x, err1=x, err2=x).interval()",
}


def usage_of(line, **environment):
    """Run a command, and return the resources that it used."""
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", **environment}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(shlex.split(line), stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(f"{line} failed:\n{log.read().decode()[-2000:]}")
    return usage


def measure(line, **environment):
    """Return a command's wall time in seconds, and its largest process's memory in MB."""
    start = time.perf_counter()
    usage = usage_of(line, **environment)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def row(label, line, peer=None, cache=None, repeats=3):
    """With `cache`, a first run fills that folder, which serves from then on."""
    cold = ""
    if cache:
        os.environ["BARELENS_CACHE"] = cache
        cold = f"{measure(line)[0]:.1f}"
    warm, memory = np.median([measure(line) for _ in range(repeats)], axis=0)
    ratio = f"{warm / peer:.2f}" if peer else ""
    print(f"| {label} | {cold} | {warm:.2f} | {memory:.0f} | {ratio} |", flush=True)
    return warm


def start_up(pipeline, *options):
    return f"cosmosis pipelines/{pipeline}.ini -p runtime.sampler=test {' '.join(options)}"


def run():
    print("| Process | Cold, s | Warm, s | MB | Warm over peer |\n| --- | --- | --- | --- | --- |")
    row("`barelens --help` (peer: bare Python)", "barelens --help", measure("python -c pass")[0])
    row("`barelens init`", "barelens init elsewhere")
    row("`barelens data --list`", "barelens data --list")
    for pipeline in "ratio", "ratio_cosmology":
        row(f"{pipeline}: start-up", start_up(pipeline), cache=f"cache_{pipeline}")
    for size, ranges, points in zip(SIZES, RANGES, (100, 1000), strict=True):
        survey, cache, chain = f"survey.name={size}", f"cache_{size}", f"{size}.txt"
        peer = row(f"**{size}**: the peer, one pyccl prediction", f"python {PEER} {size}")
        row("reconstruct: start-up", start_up("reconstruct", survey), peer, cache)
        row("direct: start-up", start_up("direct", survey, ranges), peer, cache)
        row("residuals: start-up", start_up("residuals", survey, ranges), peer)
        sample = f"-p {survey} runtime.seed=1 output.filename={chain}"
        row(
            "reconstruct: converged",
            f"cosmosis pipelines/reconstruct.ini {sample}",
            peer,
            repeats=1,
        )
        row("`barelens simulate`", f"barelens simulate --survey {size} -o m.fits --overwrite", peer)
        row("`barelens release`", f"barelens release {size} -o r.npz --overwrite", peer)
        row("from_release: start-up", start_up("from_release", "release.file=r.npz", ranges), peer)
        row("`barelens compare`", f"barelens compare {chain} --planck", peer, cache, repeats=1)
        row("`barelens report`", f"barelens report {chain} -o report", peer, cache, repeats=1)
        row("`barelens numbers`", "barelens numbers r.npz", peer, repeats=1)
        for label, code in PYTHON.items():
            script = f"import barelens as b; {code.format(size=size, points=points)}"
            row(f"Python: {label}", f"python -c {shlex.quote(script)}", peer, repeats=1)
        data = np.random.default_rng(0).normal([3, 1, 6, 1], [1, 0, 1, 0], (points, 4))
        np.savetxt("ratio.csv", data, delimiter=",", header="d1,err1,d2,err2", comments="")
        row(f"`barelens ratio`, {points} points", "barelens ratio ratio.csv")


def run_mpi():
    """Whole runs of about a minute."""
    print("| Pipeline | One rank, s | Two ranks, s | Ratio |\n| --- | --- | --- | --- |")
    cases = {
        "reconstruct, KiDS-1000, 70,000 effective samples": (
            "reconstruct.ini -p survey.name=kids1000 autoemcee.effective_samples=70000"
        ),
        "direct, `method = camb`, 64 calls of emcee": (
            "direct.ini -p cosmology.method=camb runtime.sampler=emcee "
            "emcee.samples=1 emcee.nsteps=1"
        ),
    }
    for label, words in cases.items():
        line = f"pipelines/{words} runtime.seed=1 output.filename=mpi.txt"
        measure(f"cosmosis {line} runtime.sampler=test")
        one, two = (
            measure(f"{launcher} {line}", OMP_NUM_THREADS="1")[0]
            for launcher in ("cosmosis", "mpiexec -n 2 cosmosis --mpi")
        )
        print(f"| {label} | {one:.0f} | {two:.0f} | {one / two:.2f} |", flush=True)
