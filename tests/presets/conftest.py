import os
from functools import cache
from pathlib import Path

import pytest

import barelens
from barelens.survey.presets import PRESETS

_REFERENCE = Path(os.environ.get("BARELENS_REFERENCE", "")).resolve()


@pytest.fixture(scope="session")
def reference():
    """Return a function that gives the path of a survey's own prediction, or skips without it."""

    def find(name):
        if not (path := _REFERENCE / name).exists():
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{name} is not in BARELENS_REFERENCE")
        return path

    return find


@pytest.fixture(scope="session")
def analysis_of(public_data):
    """Return a function that gives the analysis of some presets, or skips without their files."""

    @cache
    def build(name, **options):
        for preset in name.split():
            for file in PRESETS[preset].files:
                public_data(file)
        return barelens.Analysis({"name": name, **options})

    return build
