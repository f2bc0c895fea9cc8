"""Time to a converged answer beside version 0.2.0: whole processes, one core, warm caches."""

import compileall
import io
import re
import subprocess
import tarfile
import time
from collections import deque
from contextlib import chdir
from pathlib import Path

import numpy as np

from processes import PEER, measure

EARLIER = "cbe04bd"
"""Version 0.2.0, in this repository's history."""
ROOT = Path(__file__).resolve().parents[1]
ONE_CORE = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
MOST_ROUNDS, PATIENCE = 7, 60
"""No further round of a row begins after this many seconds."""

KIDS, GRID = "survey.name=kids1000", "cells.compression=none"
STAGE4 = f"survey.name=stage4 {GRID} cells.k_cells=20 cells.z_cells=20"
STAGE4 += " autoemcee.effective_samples=1000"
PAPER = "survey.name=cfhtlens cells.distance_kind=comoving cells.distance_splits=0.4,0.6"
# Each label has its pipeline and options today, and in 0.2.0 unless they are the same.
RUNS = {
    "KiDS-1000, full grid": (f"reconstruct.ini -p {KIDS} {GRID}",),
    "`k_only = 24`": ("reconstruct.ini -p cells.k_only=24",),
    "`direct.ini`, KiDS-1000": (f"direct.ini -p {KIDS}",),
    "`taylor.ini`, CFHTLenS": ("taylor.ini -p survey.name=cfhtlens", f"reconstruct.ini -p {PAPER}"),
    "`stage4`, 20 × 20 cells": (f"reconstruct.ini -p {STAGE4}",),
    "`residuals.ini`, DECADE with TATT": ("residuals.ini -p survey.name=decade_ngc",),
}
SIX = "des_y3 kids_legacy hsc_y3 decade_ngc desi_dr2 union3"
NEW_RUNS = {
    "`des_y1_3x2pt`": ("reconstruct.ini -p survey.name=des_y1_3x2pt", "des_y1_3x2pt"),
    f"`{SIX}`": (f"reconstruct.ini -p 'survey.name={SIX}'", "des_y3"),
    "`joint.ini`": ("joint.ini -p", "des_y3"),
    "`stage4_3x2pt`": ("reconstruct.ini -p survey.name=stage4_3x2pt", "stage4_3x2pt"),
}
"""What 0.2.0 cannot do, each with the survey of which pyccl makes one prediction from nothing."""


def lay_out_earlier():
    """Unpack 0.2.0, whose checkout is also a work folder, and return its environment."""
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", EARLIER], capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall("earlier", filter="data")
    for source in "earlier/src", ROOT / "src":  # As pip does, when it installs either.
        compileall.compile_dir(source, quiet=1)
    return {"PYTHONPATH": str(Path("earlier/src").resolve())}


def sampling(words, chain, **environment):
    """Fill the cache, and return the command of a whole run."""
    measure(f"cosmosis pipelines/{words} runtime.sampler=test", **environment)
    return f"cosmosis pipelines/{words} runtime.seed=1 output.filename={chain}"


def calls_of(chain):
    """Keep only the last lines, as the peak memory of later children starts at this process's."""
    with Path(chain).open() as lines:
        return re.findall(r"#evaluations=(\d+)", "".join(deque(lines, 20)))[-1]


def row(label, line, earlier_line, environment, chain=None):
    """Run the two in turn, short ones several times, so that a drift in speed cancels."""
    rounds, start = [], time.perf_counter()
    while len(rounds) < MOST_ROUNDS and time.perf_counter() < start + PATIENCE:
        ours = measure(line, **ONE_CORE)
        with chdir("earlier"):
            then = measure(earlier_line, **ONE_CORE, **environment)[0]
        rounds.append((*ours, then, then / ours[0]))
    seconds, memory, then, ratio = np.median(rounds, axis=0)
    calls, more = (calls_of(Path(folder, chain)) if chain else "" for folder in ("", "earlier"))
    ours = f"{seconds:.1f} | {memory:.0f} | {calls}"
    print(f"| {label} | {ours} | {then:.1f} | {more} | {ratio:.1f} |", flush=True)


def run():
    print("| Work | s | MB | Calls | 0.2.0: s | Calls | Times faster |" + "\n|" + " --- |" * 7)
    earlier = lay_out_earlier()
    for number, (label, words) in enumerate(RUNS.items()):
        chain = f"{number}.txt"
        with chdir("earlier"):
            line = sampling(words[-1], chain, **earlier)
        row(label, sampling(words[0], chain), line, earlier, chain)
        if number == 0:
            measure(line := f"barelens report {chain} -o report")
            with chdir("earlier"):
                measure(line, **earlier)
            row("`barelens report` of that", line, line, earlier)


def run_new():
    print("| Work | s | MB | Calls | One pyccl process: s | Ratio |" + "\n|" + " --- |" * 6)
    for number, (label, (words, survey)) in enumerate(NEW_RUNS.items()):
        seconds, memory = measure(sampling(words, chain := f"new_{number}.txt"), **ONE_CORE)
        peer = measure(f"python {PEER} {survey}", **ONE_CORE)[0]
        ours = f"{seconds:.1f} | {memory:.0f} | {calls_of(chain)}"
        print(f"| {label} | {ours} | {peer:.1f} | {seconds / peer:.1f} |", flush=True)
