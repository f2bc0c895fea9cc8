"""``barelens data``: fetch public files ahead of a run, or list them."""

import argparse

from barelens.core.errors import InputError, suggest
from barelens.survey.distances import DISTANCE_PRESETS
from barelens.survey.download import PUBLIC_FILES, local_file, public_file
from barelens.survey.presets import MOCKS, PRESETS

_FILES: dict[str, list[str]] = {
    **{name: preset.files for name, preset in PRESETS.items()},
    **{name: preset.files for name, preset in DISTANCE_PRESETS.items()},
    "decals_planck": [file for file in PUBLIC_FILES if file.startswith("decals_planck/")],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(_FILES)}; all of them by default"
    )
    parser.add_argument(
        "--list",
        action="store_true",
        help="download nothing; show where each file is or comes from",
    )
    parser.add_argument(
        "--mirror",
        metavar="URL",
        help="a web folder to ask in place of the publishers (default: $BARELENS_MIRROR)",
    )


def run(arguments: argparse.Namespace) -> None:
    """Print the path of each file, once it is here and its checksum is right."""
    names = list(dict.fromkeys(name.lower() for name in arguments.names)) or list(_FILES)
    for name in names:
        if name not in _FILES and name not in MOCKS:
            raise InputError(f"there are no data called {name}; {suggest(name, _FILES)}")
    for name in names:
        if name in MOCKS:
            print(f"{name:19} is computed, and needs no file")
        for file in _FILES.get(name, []):
            if arguments.list:
                place = local_file(file) or f"{file} is not here yet: {PUBLIC_FILES[file].url}"
            else:
                place = public_file(file, mirror=arguments.mirror)
            print(f"{name:19} {place}", flush=True)
