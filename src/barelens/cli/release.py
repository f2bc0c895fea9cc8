"""``barelens release``."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from barelens.core.files import refuse_overwrite


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("chain", type=Path, help="a converged chain of reconstruct.ini")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the file to write")
    parser.add_argument("--credit", default="", help="whom users of the release should credit")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")


def run(arguments: Namespace) -> None:
    """Write the release."""
    refuse_overwrite(arguments.output, overwrite=arguments.overwrite)

    from barelens.chains.chain import read_chain
    from barelens.framework.publish import make_release

    release = make_release(read_chain(arguments.chain), arguments.credit)
    release.save(arguments.output)
    size = arguments.output.stat().st_size / 1e6
    print(f"Wrote {arguments.output}: {len(release.response.data)} modes, {size:.1f} MB")
