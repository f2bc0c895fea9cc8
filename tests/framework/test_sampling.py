import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from barelens.chains.convergence import markov_convergence
from barelens.framework.replay import Replay

from barelens.chains.chain import read_chain
from barelens.core.errors import InputError
from barelens.framework.launch import load_pipeline, run_pipeline
from helpers import BIN, barelens, cosmosis, moments

SMALL = {"cells.power_groups": 1, "cells.distance_groups": 1, "runtime.seed": 1}
FIXED = {"amplitudes.a_ia": 1, "amplitudes.distance_1": 1}
SHORT = {
    "emcee.samples": 100,
    "metropolis.samples": 2000,
    "metropolis.tuning_end": 500,
    "nautilus.n_live": 100,
    "nautilus.n_like_max": 1000,
    "nautilus.discard_exploration": "F",
    "nautilus.n_networks": 0,
    "nautilus.f_live": 0.9,
    "nautilus.n_eff": 10,
    "maxlike.maxiter": 300,
}
CHAIN = Path("output/reconstruct.txt")


def words(options):
    return [
        "pipelines/reconstruct.ini",
        "-p",
        *(f"{key}={value}" for key, value in options.items()),
    ]


@pytest.mark.parametrize("sampler", ["emcee", "metropolis", "nautilus", "maxlike", "fisher"])
def test_every_sampler_runs_and_its_chain_is_read(work, sampler):
    chain = run_pipeline(
        "reconstruct", CHAIN, {**SHORT, "runtime.sampler": sampler, "runtime.seed": 1}
    )
    assert (chain.sampler, len(chain.names)) == (sampler, 9)
    assert chain.weights.sum() == pytest.approx(1)
    assert not chain.convergence.converged
    assert chain.record["steps"]["amplitude_cells"]["fiducial"]["omega_m"] == 0.255
    assert Replay(chain).block(chain.best)["data_vector", "2pt_chi2"] < 260


def test_autoemcee_samples_a_curved_ridge_correctly(work):
    chain = run_pipeline("reconstruct", CHAIN, SMALL, FIXED)
    assert chain.convergence.converged
    assert chain.convergence.effective_samples.min() >= 1500

    # Only A_G² P matters without alignments, and with them nearly so; integrate on a grid.
    pipeline = load_pipeline("reconstruct", SMALL, FIXED)
    power, signal = np.meshgrid(np.geomspace(0.05, 3, 60), np.linspace(0.6, 1.4, 41))
    a_g = np.sqrt(signal / power)
    ln_posterior = np.array(
        [pipeline.posterior(x)[0] for x in zip(a_g.flat, power.flat, strict=True)]
    )
    weights = np.exp(ln_posterior - ln_posterior.max()) * (power * a_g / signal).ravel()
    weights[power.ravel() == power.max()] /= 2
    for ours, exact in zip(chain.samples.T, (a_g.ravel(), power.ravel()), strict=True):
        mean = np.average(exact, weights=weights)
        sigma = np.sqrt(np.average((exact - mean) ** 2, weights=weights))
        assert moments(chain, ours) == pytest.approx((mean, sigma), abs=0.1 * sigma)


TWO_PEAKS = """
import numpy as np

def setup(options):
    return {}

def execute(block, config):
    x = np.array([block["toy", name] for name in "abc"])
    near, far = np.sum((x - 2) ** 2) / 0.2**2, np.sum((x + 2) ** 2) / 0.4**2
    block["likelihoods", "toy_like"] = np.logaddexp(np.log(8 / 3) - near / 2, -far / 2)
    return 0
"""


@pytest.mark.parametrize(("explore", "share"), [("T", 0.75), ("F", 0.0)])
def test_autoemcee_finds_and_weighs_a_peak_far_from_the_start(work, explore, share):
    Path("two_peaks.py").write_text(TWO_PEAKS)
    options = {"pipeline.modules": "fiducial toy", "toy.file": "two_peaks.py", "runtime.seed": 1}
    values = {f"toy.{name}": "-4 2 4" for name in "abc"}
    chain = run_pipeline("reconstruct", CHAIN, {**options, "autoemcee.explore": explore}, values)
    assert chain.weights @ (chain.samples[:, 0] < 0) == pytest.approx(share, abs=0.04)


def test_a_seed_repeats_a_run_and_a_rerun_keeps_the_old_chain(work):
    options = {**SMALL, "autoemcee.max_calls": 1000}
    first = run_pipeline("reconstruct", CHAIN, options)
    text = CHAIN.read_text()
    assert (run_pipeline("reconstruct", CHAIN, options).samples == first.samples).all()
    assert [path.read_text() for path in Path("output/previous").iterdir()] == [text]


@pytest.mark.parametrize("sampler", ["emcee", "autoemcee"])
def test_a_killed_run_resumes_and_another_model_does_not(work, sampler):
    options = {"runtime.sampler": sampler, "runtime.resume": "T", "emcee.nsteps": 10}
    with subprocess.Popen(
        [BIN / "cosmosis", *words(options)], stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not (CHAIN.exists() and CHAIN.stat().st_size > 300_000):
            time.sleep(0.05)
        process.kill()
    CHAIN.write_bytes(CHAIN.read_bytes()[:-1000])  # As if it had died in the middle of a row.
    before = np.genfromtxt(CHAIN, invalid_raise=False, skip_footer=60)

    with pytest.raises(InputError, match="cannot resume"):
        run_pipeline("reconstruct", CHAIN, {**options, "fiducial.alignment": 1})
    limits = {"emcee.samples": len(before) // 32 + 20, "autoemcee.max_calls": len(before) + 500}
    run_pipeline("reconstruct", CHAIN, {**options, **limits})
    after = np.loadtxt(CHAIN)
    assert len(after) > len(before) + 400
    assert (after[: len(before)] == before).all()


@pytest.mark.parametrize("sampler", ["autoemcee", "emcee", "metropolis"])
def test_mpi_runs_from_a_cold_cache(work, monkeypatch, sampler):
    monkeypatch.setenv("BARELENS_CACHE", str(work / "cache"))
    options = {**SHORT, "runtime.sampler": sampler, "autoemcee.max_calls": 2000, "runtime.seed": 3}
    result = cosmosis(*words(options), ranks=2)
    assert result.returncode == 0, result.stderr
    assert len(read_chain(CHAIN).weights) > 1000
    assert len(list((work / "cache").glob("*.npz"))) == 1
    if sampler == "metropolis":
        first, second = (np.loadtxt(f"output/reconstruct_{rank}.txt") for rank in (1, 2))
        assert (first[-1, :9] != second[-1, :9]).all()


def test_the_command_gives_one_line_for_bad_input_and_runs_the_test_sampler(work):
    bad = cosmosis(*words({"survey.data_file": "absent.fits"}))
    assert bad.returncode == 1
    assert len(bad.stderr.splitlines()) == 1
    assert "absent.fits" in bad.stderr
    good = cosmosis(*words({"runtime.sampler": "test"}))
    assert good.returncode == 0
    assert "never used" not in good.stdout


def test_a_replay_notices_changed_data(work):
    barelens("simulate -o m.fits")
    chain = run_pipeline(
        "reconstruct", CHAIN, {"survey.data_file": "m.fits", "autoemcee.max_calls": 1}
    )
    barelens("simulate -o m.fits --seed 1 --overwrite")
    with pytest.raises(InputError, match="have its data files changed"):
        Replay(chain)


def test_convergence_follows_the_autocorrelation_time():
    rng, chain = np.random.default_rng(0), np.zeros((4000, 8, 1))
    for step in range(1, len(chain)):
        chain[step] = 0.9 * chain[step - 1] + rng.standard_normal((8, 1))
    state = markov_convergence(chain)
    assert state.converged
    assert state.autocorrelation == pytest.approx(19, rel=0.2)
    assert "autocorrelation times" in markov_convergence(chain[:200]).problem
    chain[:, 0] += 10
    assert "disagree" in markov_convergence(chain).problem
