"""A fit to combined releases, against sampling every parameter on the surveys' own data."""

from pathlib import Path

import numpy as np
import pytest

import barelens
from barelens.framework.launch import run_pipeline
from barelens.sampling import Prior, sample_posterior
from barelens.universe.extensions import planck_at
from helpers import moments

pytestmark = pytest.mark.validation

A_MOD = """import numpy as np

def execute(block):
    linear, power = (block[f"matter_power_{kind}", "p_k"] for kind in ("lin", "nl"))
    block["matter_power_nl", "p_k"] = linear + block["mine", "a_mod"] * (power - linear)
    return 0
"""
MODULES = "survey fiducial a_mod limber intrinsic_alignment correlation two_point_likelihood"


def test_a_mod_from_two_releases_is_that_of_the_direct_fit(work, analysis_of):
    names = "kids1000", "des_y3"
    both = barelens.Release.combine([analysis_of(name).release() for name in names])
    p, a = barelens.as_universe(barelens.PLANCK_PRIMARY), np.linspace(0.3, 1.2, 46)
    ln_like = np.array(
        [
            both.log_likelihood(
                p.times(lambda k, z, x=x: x + (1 - x) * p.linear_power(k, z) / p.power(k, z))
            )
            for x in a
        ]
    )
    weights = np.exp(ln_like - ln_like.max())
    mean, sigma = np.average(a, weights=weights), np.cov(a, aweights=weights, ddof=0) ** 0.5

    Path("a_mod.py").write_text(A_MOD)
    Path("mine.ini").write_text(
        "[mine]\na_mod = 0.3 0.8 1.2\n[intrinsic_alignment_parameters]\nA = -6 0.5 6\n"
    )
    options = {"pipeline.modules": MODULES, "a_mod.file": "a_mod.py", "pipeline.values": "mine.ini"}
    options |= {"survey.name": " ".join(names), "runtime.seed": 1}
    chain = run_pipeline("reconstruct", "direct.txt", options)
    direct = moments(chain, chain.values("mine", "a_mod"))
    print("RESULT", mean, sigma, direct)
    assert chain.convergence.converged
    assert abs(mean - direct[0]) < 0.1 * direct[1]
    assert sigma == pytest.approx(direct[1], rel=0.1)


@pytest.mark.parametrize("survey", ["des_y3", "hsc_y3", "decade_ngc"])
def test_the_integral_over_tatt_is_that_of_a_whole_fit_at_every_point(analysis_of, survey):
    analysis = analysis_of(survey)
    ranges = analysis.alignment_models[0].as_defaults().ranges()
    pivot = ranges.pop("z0").start
    names, priors = (
        list(ranges),
        [Prior(each.low, each.high, each.start) for each in ranges.values()],
    )
    for level in 0.8, 1.1:
        universe = planck_at(np.zeros(5)).times(lambda k, z, level=level: level)

        def exact(point, universe=universe):
            given = dict(zip(names, point, strict=True))
            return analysis.log_likelihood(universe, given.pop("a"), z0=pivot, **given)

        whole = sample_posterior(lambda x: np.array([*map(exact, x)]), priors, seed=0)
        error = analysis.log_likelihood(universe) - whole.ln_evidence[0]
        print(f"RESULT {survey} at {level} of Planck's power: ln L is off by {error:.2f}")
        assert abs(error) < 0.4
