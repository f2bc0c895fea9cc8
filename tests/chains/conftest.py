from pathlib import Path

import pytest

TOY = """
import os, time
import numpy as np

def setup(options):
    return options.get_double("toy", "centre", 0.0), [0]

def execute(block, config):
    centre, calls = config
    calls[0] += 1
    if calls[0] == int(os.environ.get("TOY_WAITS_AT", 0)):
        open("waiting", "w").close()
        while os.path.exists("waiting"):
            time.sleep(0.02)
    x = np.array([block["toy", "a"], block["toy", "b"]])
    block["toy", "offset"], block["toy", "noise"] = x[0] - centre, np.random.normal()
    block["likelihoods", "toy_like"] = -((x - centre) ** 2).sum() / 2 / 0.5**2
    return 0
"""
PIPELINE = """%include pipelines/common.ini
[runtime]
seed = 1
[pipeline]
modules = survey toy
values = toy_values.ini
extra_output = toy/offset toy/noise
[output]
filename = chain.txt
[toy]
file = toy_gaussian.py
[emcee]
walkers = 8
samples = 40
nsteps = 10
[zeus]
walkers = 8
samples = 10
nsteps = 5
[metropolis]
samples = 600
nsteps = 100
tuning_frequency = -1
[apriori]
nsample = 200
[nautilus]
n_live = 100
n_networks = 0
n_eff = 600
n_shell = 1
seed = 1
"""


@pytest.fixture
def toy(work):
    """The pipeline ``toy``: a Gaussian of width 0.5 in two parameters, into ``chain.txt``."""
    Path("toy_gaussian.py").write_text(TOY)
    Path("toy_values.ini").write_text("[toy]\na = -5.0 3.0 5.0\nb = -5.0 3.0 5.0\n")
    Path("pipelines/toy.ini").write_text(PIPELINE)
    return Path("chain.txt")
