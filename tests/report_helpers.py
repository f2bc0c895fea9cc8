import csv
from contextlib import chdir

from helpers import cosmosis


def run(work, pipeline, *words):
    with chdir(work):
        result = cosmosis(f"pipelines/{pipeline}.ini", "-p", "runtime.seed=1", *words)
    assert result.returncode == 0, result.stderr
    return work / "output" / f"{pipeline}.txt"


def table(folder, name):
    with (folder / "tables" / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
