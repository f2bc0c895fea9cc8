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
    parser.add_argument(
        "--planck",
        action="store_true",
        help="start from Planck 2018 instead, with its errors, with and without feedback",
    )


def run(arguments: Namespace) -> None:
    """Print the significance of the disagreement: overall, by region and by cell."""
    from barelens.chains.chain import read_chain
    from barelens.model.analysis import Analysis
    from barelens.results.compare import compare_model, compare_planck
    from barelens.results.reconstruction import Reconstruction

    chain, changes = read_chain(arguments.chain), dict(arguments.cosmology)
    if "amplitude_cells" not in chain.record["steps"]:
        raise InputError(f"{chain.path} has no amplitude cells")
    if "cosmology" in chain.record["steps"] and not (changes or arguments.planck):
        chain.require_converged()
        print(Reconstruction.load(chain).departures().describe())
        return
    analysis = Analysis.of_chain(chain)
    analysis.confirm(chain)
    if not arguments.planck:
        print(
            compare_model(
                analysis, analysis.fiducial.cosmology.changed(changes, "--cosmology")
            ).describe()
        )
        return
    tests = compare_planck(analysis, changes).items()
    print(*(result.describe(f"Overall, for {name}") for name, result in tests), sep="\n\n")
