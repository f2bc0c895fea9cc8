"""What the amplitude_cells module does when a run ends."""

from pathlib import Path

from barelens.core.errors import InputError
from barelens.core.processes import rank
from barelens.framework.steps.amplitude_cells import CellsStep


def report_residuals(step: CellsStep) -> None:
    """After a run of a cosmology with cells, print which cells depart from 1."""
    context = step.context
    filename = context.ini.get("output", "filename", fallback="")
    sampled = context.pipeline.run_count > 1 and context.samplers[-1] != "test"
    if rank() or not (filename and sampled and context.cosmology):
        return
    from barelens.results.reconstruction import Reconstruction

    try:
        print(Reconstruction.load(Path(filename)).departures().describe())
    except InputError as error:
        print(f"The cells are not summarised: {error}")
