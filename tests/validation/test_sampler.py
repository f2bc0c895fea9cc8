"""autoemcee on the shipped pipelines, against long nautilus runs."""

import numpy as np
import pytest

from barelens import Reconstruction
from barelens.framework.launch import run_pipeline
from helpers import ROOT, barelens

pytestmark = pytest.mark.validation

KIDS, CFHTLENS = {"survey.name": "kids1000"}, {"survey.name": "cfhtlens"}
OPTIONS = {
    "reconstruct": KIDS,
    "direct": KIDS,
    "from_release": {},
    "residuals": {"survey.name": "decade_ngc"},
    "taylor": CFHTLENS,
    "taylor_direct": CFHTLENS,
}
PIPELINES = sorted({path.stem for path in (ROOT / "pipelines").glob("*.ini")} - {"common", "joint"})
NAUTILUS = {
    "runtime.sampler": "nautilus",
    "nautilus.n_live": 2000,
    "nautilus.n_eff": 10_000,
    "nautilus.seed": 1,
}


ALIGNMENT = "intrinsic_alignment_parameters"
CORNERS = {"alpha2": (-4.0, -1.0), "a2": (0.0, 4.0)}
"""Each holds under 1% of DECADE's posterior, and can differ by half between runs of nautilus."""


def differences(ours, reference, inside=lambda chain: 1):
    """Return the largest shift of a mean in σ, of a width as a share of it, and that of ln Z."""

    def moments(chain):
        weights = chain.weights * inside(chain)
        means = np.average(chain.samples, 0, weights)
        return means, np.average((chain.samples - means) ** 2, 0, weights) ** 0.5

    (means, sigmas), (true_means, true_sigmas) = moments(ours), moments(reference)
    return (
        np.abs((means - true_means) / true_sigmas).max(),
        np.abs(sigmas / true_sigmas - 1).max(),
        abs(ours.ln_evidence[0] - reference.ln_evidence[0]),
    )


def in_corner(chain, name):
    return np.digitize(chain.values(ALIGNMENT, name), CORNERS[name]) == 1


def in_bulk(chain):
    """Leave out the thin tail in alpha2, of which this run of nautilus finds only a part."""
    return ~in_corner(chain, "alpha2")


@pytest.mark.parametrize("name", CORNERS)
def test_the_light_corners_of_decade_have_the_weight_that_nautilus_gives_them_alone(work, name):
    options, (low, high) = OPTIONS["residuals"] | {"runtime.seed": 1}, CORNERS[name]
    ours = run_pipeline("residuals", "ours.txt", options | {"autoemcee.effective_samples": 6000})
    values = {f"{ALIGNMENT}.{name}": f"{low} {(low + high) / 2} {high}", f"{ALIGNMENT}.z0": 0.62}
    settings = {"nautilus.n_live": 600, "nautilus.n_networks": 2, "nautilus.n_eff": 400}
    alone = run_pipeline("residuals", "alone.txt", options | NAUTILUS | settings, values)
    share = (high - low) / 8 * np.exp(alone.ln_evidence[0] - ours.ln_evidence[0])
    found = np.average(in_corner(ours, name), weights=ours.weights)
    print(f"RESULT {low} < {name} < {high}: {found:.2%} of the weight; alone, {share:.2%}")
    assert found == pytest.approx(share, rel=0.35)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_every_pipeline_agrees_with_nautilus(work, pipeline):
    """At 1500 effective samples, noise alone would often take one of many widths 5% off."""
    options = OPTIONS.get(pipeline, {}) | {"runtime.seed": 1}
    if pipeline == "from_release":
        barelens("release kids1000 -o output/release.npz")
    ours = run_pipeline(pipeline, "ours.txt", options | {"autoemcee.effective_samples": 6000})
    reference = run_pipeline(pipeline, "nautilus.txt", options | NAUTILUS)
    assert ours.convergence.converged
    assert reference.convergence.converged
    mean, width, evidence = differences(ours, reference, *[in_bulk] * (pipeline == "residuals"))
    print(f"RESULT {pipeline}: means {mean:.3f}σ, widths {width:.1%}, ln Z {evidence:.3f}")
    assert mean < 0.1
    assert width < 0.05
    assert evidence < 0.3


def test_the_joint_bands_agree_with_nautilus(work):
    """With 35 parameters its last shells are slow to fill, so it stops exploring early."""
    settings = {"n_live": 1000, "n_networks": 2, "f_live": 0.3, "n_eff": 2000}
    options = NAUTILUS | {f"nautilus.{name}": value for name, value in settings.items()}
    ours = run_pipeline("joint", "ours.txt", {"runtime.seed": 1})
    reference = run_pipeline("joint", "nautilus.txt", options)
    found, bands = (Reconstruction.load(chain.path).bands for chain in (ours, reference))
    shifts = (found.mean - bands.mean) / np.sqrt(bands.covariance.diagonal())
    print("RESULT joint: the bands differ by", shifts.round(3), "σ")
    assert np.abs(shifts).max() < 0.2


@pytest.mark.parametrize("survey", ["des_y3", "hsc_y3", "decade_ngc"])
def test_tatt_comes_out_the_same_without_the_surrogate(work, survey):
    options = {"survey.name": survey, "runtime.seed": 1, "autoemcee.effective_samples": 6000}
    guided = run_pipeline("reconstruct", "guided.txt", options)
    plain = run_pipeline("reconstruct", "plain.txt", options | {"autoemcee.surrogate": "F"})
    assert guided.convergence.converged
    assert plain.convergence.converged
    assert (np.array(differences(guided, plain)) < [0.1, 0.05, 0.3]).all()


def test_the_second_peak_of_decade_is_found_with_its_weight(work):
    """With NLA and Taylor's ΛCDM settings, 14% of the posterior has A below −1."""
    options, shares = {"survey.name": "decade_ngc", "survey.alignment_model": "nla"}, []
    for seed in range(20):
        chain = run_pipeline("taylor_direct", f"{seed}.txt", options | {"runtime.seed": seed})
        assert chain.convergence.converged
        shares.append(chain.weights @ (chain.values("intrinsic_alignment_parameters", "a") < -1))
    print("RESULT the second peak's share", np.round(shares, 3))
    assert np.isclose(shares, 0.14, atol=0.04).sum() >= 19
