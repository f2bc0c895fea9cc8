"""Many alignment models summed at once, against the prediction of each by itself."""

import numpy as np
import pytest

from barelens.lensing.alignment import Alignment
from barelens.lensing.lightcone import Sightline
from barelens.release.shape_response import ShapeResponse


def random_model(rng, tracer):
    a, alpha, a2, alpha2, bias = rng.uniform(-2, 2, 5).tolist()
    by_bin = rng.uniform(0, 2, len(tracer.distributions)).tolist() * rng.integers(2)
    return Alignment(a, alpha, 0.62, a2 * rng.integers(2), alpha2, bias, tuple(by_bin))


@pytest.mark.parametrize("name", ["hsc_y3", "des_y1_3x2pt", "act_des_y3", "des_y3 kids_legacy"])
def test_it_gives_what_each_model_adds(analysis_of, name):
    analysis, rng = analysis_of(name), np.random.default_rng(0)
    model, noise, universe = analysis.data.model, analysis.data.noise, analysis.fiducial_universe
    observables, cone = model.observables, Sightline.of(universe, model.grid).lightcone()
    aligned = [tracer for tracer in observables.tracers if tracer.is_aligned]
    models = tuple(tuple(random_model(rng, tracer) for tracer in aligned) for _ in range(6))
    models += ((Alignment(1, 9, 0.62),) * len(aligned),)
    none, *each = (
        noise.whiten(model.predict(universe, observables.by_tracer(own)).theory)
        for own in ([Alignment()] * len(aligned), *models)
    )
    found = ShapeResponse(model, noise.whitener)(universe, cone, model.bin_prior.mean, models)
    sizes = np.linalg.norm(each - none, axis=1)
    assert sizes.min() > 0.3
    assert (np.linalg.norm(found - (each - none), axis=1) < 1e-3 * sizes).all()
