"""The CosmoSIS module distance_likelihood. Its options are in module.yaml."""

from barelens.framework.step import execute
from barelens.framework.steps.distance_likelihood import DistanceStep

setup = DistanceStep.setup

__all__ = ["execute", "setup"]
