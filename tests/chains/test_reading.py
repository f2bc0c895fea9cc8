"""Each sampler's chain reads as the posterior that it sampled."""

from pathlib import Path

import numpy as np
import pytest
from cosmosis import run_cosmosis
from cosmosis.postprocess import main as postprocess

from barelens.chains.chain import read_chain
from barelens.framework.launch import run_pipeline
from barelens.sampling import run
from helpers import cosmosis, moments

LN_EVIDENCE = np.log(2 * np.pi * 0.5**2 / 100)


def check(chain, centre=0.0):
    assert chain.convergence.converged, chain.convergence.problem
    error = 4 * 0.5 / np.sqrt(chain.convergence.effective_samples.min())
    for column in chain.samples.T:
        assert moments(chain, column) == pytest.approx((centre, 0.5), abs=error)
    assert chain.values("toy", "offset") == pytest.approx(chain.samples[:, 0] - centre)


@pytest.mark.parametrize("sampler", ["autoemcee", "nautilus"])
def test_a_finished_chain_has_its_evidence(toy, sampler):
    chain = run_pipeline("toy", toy, {"runtime.sampler": sampler})
    check(chain)
    assert chain.sampler == sampler
    assert chain.ln_evidence[0] == pytest.approx(LN_EVIDENCE, abs=4 * chain.ln_evidence[1])
    assert (chain.convergence.pareto_k is None) == (sampler == "nautilus")
    toy.write_text(toy.read_text().replace("#complete=1", ""))
    assert read_chain(toy).ln_evidence is None
    assert "did not finish" in read_chain(toy).convergence.problem


def test_our_markov_chains_are_read_as_such(toy, monkeypatch):
    monkeypatch.setattr(run, "_MOST_FITTING", 0)
    monkeypatch.setattr(run, "_PATIENCE", -np.inf)
    monkeypatch.setattr(run, "_MARKOV_ROWS", 100)
    chain = run_pipeline("toy", toy, {"autoemcee.effective_samples": 700, "autoemcee.walkers": 6})
    check(chain)
    assert chain.convergence.r_hat.max() < 1.02
    assert len(chain.weights) == len(np.loadtxt(toy))
    assert chain.ln_evidence[0] == pytest.approx(LN_EVIDENCE, abs=4 * chain.ln_evidence[1])
    check(reweigh(toy, 0.1), 0.1)


@pytest.mark.parametrize("prior", ["gaussian 1.0 0.5", "exponential 0.5", "uniform 0.5 2.0"])
def test_the_pipeline_s_own_priors_apply(toy, prior):
    Path("toy_priors.ini").write_text(f"[toy]\na = {prior}\n")
    chain = run_pipeline("toy", toy, {"pipeline.priors": "toy_priors.ini"}, {"toy.a": "-5. 1. 5."})
    a = np.linspace(-5, 5, 10_001)
    density = {
        "gaussian": np.exp(-2 * (a - 1) ** 2),
        "exponential": np.exp(-2 * a) * (a > 0),
        "uniform": (a > 0.5) & (a < 2),
    }[prior.split()[0]]
    weights = density / density.sum() * np.exp(-2 * a**2)
    assert moments(chain, chain.samples[:, 0])[0] == pytest.approx(
        np.average(a, 0, weights), abs=0.03
    )
    evidence = weights.sum() * np.sqrt(2 * np.pi) * 0.5 / 10
    assert chain.ln_evidence[0] == pytest.approx(np.log(evidence), abs=0.08)


def reweigh(source, centre):
    options = {"runtime.sampler": "importance", "importance.input": source, "toy.centre": centre}
    return run_pipeline("toy", f"after_{source}", options)


@pytest.mark.parametrize("column", ["log_weight", "weight"])
def test_the_importance_sampler_keeps_the_old_weights(toy, column):
    run_pipeline("toy", toy)
    if column == "weight":  # As multinest and polychord write.
        rows, lines = np.loadtxt(toy), toy.read_text().replace("log_weight", "weight").splitlines()
        rows[:, -3] = np.exp(rows[:, -3])
        np.savetxt(toy, rows, header="\n".join(x for x in lines if x[0] == "#"), comments="")
    once = reweigh(toy, 0.2)
    check(once, 0.2)
    old = read_chain(toy)
    expected = old.weights * np.exp(once.columns["post"] - old.columns["post"])
    assert once.weights == pytest.approx(expected / expected.sum())


def test_the_importance_sampler_drops_the_burn_in_and_counts_correlated_rows(toy):
    old = run_pipeline("toy", toy, {"runtime.sampler": "emcee", "emcee.samples": 400})
    assert old.ln_evidence is None
    new = reweigh(toy, 0.1)
    assert new.convergence.autocorrelation == pytest.approx(old.convergence.autocorrelation)
    assert (new.samples == old.samples).all()
    assert (new.convergence.effective_samples < old.convergence.effective_samples).all()


@pytest.mark.parametrize("sampler", ["metropolis", "apriori"])
def test_reweighting_never_makes_a_poor_chain_converged(toy, sampler):
    options = {"metropolis.samples": 1200, "apriori.nsample": 1200}
    assert not run_pipeline(
        "toy", toy, {"runtime.sampler": sampler, **options}
    ).convergence.converged
    assert not reweigh(toy, 0.0).convergence.converged


@pytest.mark.parametrize("target", ["chain.txt", "pipelines/toy.ini"])
def test_cosmosis_postprocess_reads_the_chain_and_the_ini(toy, target):
    chain = run_pipeline("toy", toy)
    postprocess([target, "--no-plots", "--fatal-errors", "-o", "post"])
    line = next(x for x in Path("post/means.txt").read_text().splitlines() if "toy--a" in x)
    found = [float(word) for word in line.split()[1:3]]
    assert found == pytest.approx(moments(chain, chain.samples[:, 0]), abs=1e-3)


def test_an_output_in_memory_gets_the_same_rows(toy):
    chain = run_pipeline("toy", toy)
    output = run_cosmosis("pipelines/toy.ini", output="in_memory")[1]
    assert (output["toy--a"] == chain.samples[:, 0]).all()


def test_mpi_gives_the_serial_chain(toy):
    serial = run_pipeline("toy", "serial.txt")
    result = cosmosis("pipelines/toy.ini", ranks=2)
    assert result.returncode == 0, result.stderr
    assert (read_chain(toy).samples == serial.samples).all()
    noise = read_chain(toy).values("toy", "noise")
    assert len(set(noise)) == len(noise)
