"""Arguments of the form NAME=VALUE, shared by the commands that take a model."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path


def _pair(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{word!r} is not of the form NAME=VALUE")
    return name.strip().lower(), value.strip()


def add_settings(parser: ArgumentParser, flag: str, meaning: str) -> None:
    """Add an option that collects (name, value) pairs."""
    parser.add_argument(
        flag, type=_pair, nargs="+", action="extend", default=[], metavar="NAME=VALUE", help=meaning
    )


def survey_settings(words: Sequence[str]) -> dict[str, str]:
    """Return the options of ``[survey]`` in words that are presets, a data file or NAME=VALUE."""
    settings, presets = {}, []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and not Path(word).exists():
            settings[name.strip().lower()] = value.strip()
        elif Path(word).suffix or Path(word).is_file():
            settings["data_file"] = word
        else:
            presets.append(word)
    return settings | ({"name": " ".join(presets)} if presets else {})
