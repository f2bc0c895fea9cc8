"""``barelens compare``."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from barelens.cli.settings import add_settings
from barelens.core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("chain", type=Path, help="a chain of reconstruct.ini or residuals.ini")
    add_settings(
        parser,
        "--cosmology",
        "the model, as changes to the chain's fiducial, such as omega_m=0.3 w=-0.9; without it, a "
        "chain of residuals.ini is compared with the model that it fitted",
    )
    parser.add_argument("--planck", action="store_true", help="start from Planck 2018 instead")


def run(arguments: Namespace) -> None:
    """Print the significance of the disagreement: overall, by region and by cell."""
    from barelens.chains.chain import read_chain
    from barelens.framework.reconstruct import compare_model, reconstruct, residual_departures
    from barelens.framework.replay import Replay
    from barelens.universe.boltzmann import cached_universe
    from barelens.universe.cosmology import AMPLITUDES, PLANCK, Cosmology

    chain, changes = read_chain(arguments.chain), dict(arguments.cosmology)
    steps = chain.record["steps"]
    if "amplitude_cells" not in steps:
        raise InputError(f"{chain.path} has no amplitude cells")
    if "cosmology" in steps and not (changes or arguments.planck):
        chain.require_converged()
        print(residual_departures(reconstruct(Replay(chain))).describe())
        return
    base = PLANCK.model_dump() if arguments.planck else steps["amplitude_cells"]["fiducial"]
    dropped = {"alignment", *(AMPLITUDES if changes.keys() & AMPLITUDES else ())}
    kept = {name: value for name, value in base.items() if name not in dropped}
    model = Cosmology.parse(kept | changes, "--cosmology")
    print(compare_model(Replay(chain), cached_universe(model)).describe())
