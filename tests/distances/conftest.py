from functools import cache

import numpy as np
import pytest

from barelens.survey.distances import DISTANCE_PRESETS
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import Cosmology
from helpers import ccl_cosmology


@cache
def _texts():
    """Noiseless BAO and supernovae of Taylor et al.'s cosmology, with pyccl's distances."""
    model, r_d = ccl_cosmology(), cached_universe(Cosmology()).drag_horizon
    bao = []
    for z in 0.3, 0.6, 0.9, 1.3, 2.3:
        d_m = model.comoving_angular_distance(1 / (1 + z))
        d_h = 2997.92458 / model["h"] / model.h_over_h0(1 / (1 + z))
        lengths = {"DV": np.cbrt(z * d_m**2 * d_h)} if z < 0.5 else {"DH": d_h, "DM": d_m}
        bao += [(z, length / r_d, f"{name}_over_rs") for name, length in lengths.items()]
    z = np.linspace(0.05, 1.4, 12)
    moduli = zip(z, model.distance_modulus(1 / (1 + z)) - 19.3, strict=True)
    covariance = np.diag([(0.01 * row[1]) ** 2 for row in bao])
    return {
        "bao.txt": "".join(f"{z} {value:.8f} {label}\n" for z, value, label in bao),
        "bao_cov.txt": "".join(" ".join(map(str, row)) + "\n" for row in covariance),
        "sn.txt": "# zcmb mb dmb\n" + "".join(f"{z:.8f} {m:.8f} 0.02\n" for z, m in moduli),
    }


@pytest.fixture
def own(work):
    """Write such files into a work folder, and return the sections that name them."""
    for name, text in _texts().items():
        (work / name).write_text(text)
    return {
        "bao.probe": "bao",
        "bao.data_file": "bao.txt",
        "bao.covariance_file": "bao_cov.txt",
        "sn.probe": "supernovae",
        "sn.data_file": "sn.txt",
    }


@pytest.fixture
def presets(public_data):
    """Skip where the public distances are absent."""
    for preset in DISTANCE_PRESETS.values():
        for file in preset.files:
            public_data(file)
