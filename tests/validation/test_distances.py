"""Today's shear, BAO and supernovae, on a noiseless mock with evolving dark energy."""

import numpy as np
import pytest

from barelens import Analysis
from barelens.cells.distances import on_ruler
from barelens.results.mock_fit import fit
from barelens.survey.distances import DISTANCE_PRESETS
from barelens.survey.presets import PRESETS
from barelens.universe.boltzmann import cached_universe
from barelens.universe.planck import PLANCK_PRIMARY
from barelens.universe.universe import redshift_matrix

pytestmark = pytest.mark.validation

NAMES = "des_y3", "kids1000", "desi_dr2", "union3"


def test_evolving_dark_energy_returns_its_expansion_and_its_bands(public_data):
    for name in NAMES:
        for file in (PRESETS | DISTANCE_PRESETS)[name].files:
            public_data(file)
    analysis = Analysis(" ".join(NAMES))
    truth = cached_universe(PLANCK_PRIMARY.changed({"w": -0.75, "wa": -0.9}))
    mock = analysis.with_values(analysis.predict(truth, 0.5), analysis.predict_distances(truth))
    found = fit(mock, effective_samples=1000, draws=400)
    assert found.converged
    result, z = found.reconstruction(), np.linspace(0.1, 2.3, 23)

    slopes, draws = redshift_matrix(z, slope=True), result.expansion(z)
    scaled = on_ruler(truth, result.geometry, result.fiducial)
    expected = slopes @ result.fiducial.distance / (slopes @ scaled.distance)
    mean, sigma = draws.mean(axis=0), draws.std(axis=0)
    pulls = (result.bands.mean - result.predicted_bands(truth)) / result.bands.sigma
    print("H(z):", ((mean - expected) / sigma).round(2), "bands:", pulls.round(2))
    assert np.abs((mean - expected) / sigma).max() < 0.5
    assert np.abs((mean - 1) / sigma).max() > 2  # The fiducial would not have passed.
    assert (sigma / mean)[(z > 0.45) & (z < 1.35)].max() < 0.025
    assert np.abs(pulls).max() < 0.5
