"""Parse the command line and turn bad input into one line and a non-zero status.

Each command is a module here with ``add_arguments(parser)`` and ``run(arguments)``. Only the one
that was asked for is imported, so ``barelens --help`` answers at once.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from barelens import __version__
from barelens.core.errors import InputError
from barelens.core.processes import freeze_imports

COMMANDS = {
    "init": "lay out a work folder in which the pipelines run",
    "data": "download public survey files",
    "simulate": "write a mock survey, or mock catalogues",
    "measure": "measure correlation functions from catalogues and a map of CMB lensing",
    "report": "turn chains into an HTML page, figures and tables",
    "release": "write the file against which any model can be tested",
    "compare": "test a cosmology against a reconstruction",
    "numbers": "A_mod, log T_AGN, the growth index and S8(z), with Planck's errors",
    "ratio": "the posterior of the ratio of two noisy data sets",
    "shear-ratio": "shear ratios from a survey file, beside the geometric prediction",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(prog="barelens", description="Weak lensing without assuming a cosmology.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:
            module = import_module(f"barelens.cli.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `barelens` command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = _parser(words[0] if words else "").parse_args(words)
    freeze_imports("barelens")
    try:
        arguments.run(arguments)
    except (InputError, OSError) as error:
        print(f"barelens {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
