"""``barelens numbers``."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from barelens.cli.release import SOURCES, analysis_of


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("source", nargs="+", help=f"{SOURCES}; or any chain; or releases")


def run(arguments: Namespace) -> None:
    """Print A_mod, log T_AGN, the growth index and S8(z)."""
    from barelens.release.numbers import describe_numbers
    from barelens.release.release import Release

    if all(Path(word).suffix == ".npz" for word in arguments.source):
        release = Release.combine(arguments.source)
    else:
        analysis = analysis_of(arguments.source)
        analysis.require_two_point("these numbers")
        release = analysis.release()
    survey = release.about["survey"]
    print(f"{survey['name']}{', SIMULATED' * survey['simulated']}, with Planck 2018 and its errors")
    print(describe_numbers(release.numbers()))
