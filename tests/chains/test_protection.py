"""No run loses another's chain, or mixes two set-ups in one."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from barelens.chains.chain import read_chain
from barelens.core.errors import InputError
from barelens.framework.launch import load_pipeline, run_pipeline
from helpers import BIN, cosmosis

RESUME = {"runtime.resume": "T"}


def files():
    found = (path for path in Path().rglob("*chain*") if path.is_file())
    return {path: path.read_bytes() for path in found}


def refused(chain, options, message):
    before = files()
    with pytest.raises(InputError, match=message):
        run_pipeline("toy", chain, options)
    assert files() == before


@contextmanager
def waiting_run(call, *words):
    """Start the toy pipeline in another process, which stops at its `call`-th call."""
    command = [BIN / "cosmosis", "pipelines/toy.ini", "-p", *words]
    environment = {**os.environ, "TOY_WAITS_AT": str(call)}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        try:
            while not Path("waiting").exists():
                assert process.poll() is None
                time.sleep(0.02)
            yield process
        finally:
            process.kill()
            Path("waiting").unlink(missing_ok=True)


@pytest.mark.parametrize(("sampler", "call"), [("autoemcee", 1500), ("emcee", 200)])
def test_a_second_run_is_refused_and_touches_nothing(toy, sampler, call):
    if sampler == "emcee":  # On resuming, CosmoSIS loses its own lock.
        run_pipeline("toy", toy, {"runtime.sampler": sampler, "emcee.samples": 10})
    with waiting_run(call, f"runtime.sampler={sampler}", "runtime.resume=T") as first:
        for options in {}, RESUME, {"runtime.sampler": "nautilus"}:
            refused(toy, {"runtime.sampler": sampler} | options, "another run is still writing")
        Path("waiting").unlink()
        assert first.wait() == 0
    assert np.isfinite(read_chain(toy).samples).all()


@pytest.mark.parametrize("call", [100, 1500])
def test_a_killed_run_resumes_to_the_chain_it_would_have_written(toy, call):
    whole = run_pipeline("toy", "whole.txt")
    with waiting_run(call, "runtime.resume=T"):
        pass
    toy.write_bytes(toy.read_bytes()[:-100])
    refused(toy, RESUME | {"toy.centre": 1.0}, "cannot resume")
    resumed = run_pipeline("toy", toy, RESUME | {"runtime.seed": 2})
    assert (resumed.samples == whole.samples).all()
    assert resumed.ln_evidence == whole.ln_evidence
    made, needed = (
        int(c.path.read_text().split("#evaluations=")[1].split()[0]) for c in (resumed, whole)
    )
    assert made < needed - call + 250


def test_a_finished_run_is_lengthened_with_its_rows_unchanged(toy):
    run_pipeline("toy", toy, {"autoemcee.effective_samples": 500})
    before = np.loadtxt(toy)
    assert run_pipeline("toy", toy, RESUME).convergence.effective_samples.min() >= 1500
    assert (np.loadtxt(toy)[: len(before)] == before).all()


def test_a_killed_emcee_run_drops_its_unfinished_step(toy):
    options = {"runtime.sampler": "emcee"}
    run_pipeline("toy", toy, options)
    before = np.loadtxt(toy)
    toy.write_bytes(toy.read_bytes()[:-500])
    run_pipeline("toy", toy, options | RESUME | {"emcee.samples": 59})
    after = np.loadtxt(toy)
    assert len(after) == 59 * 8
    assert (after[: 39 * 8] == before[: 39 * 8]).all()


@pytest.mark.parametrize(
    "sampler", ["autoemcee", "emcee", "zeus", "metropolis", "apriori", "nautilus"]
)
def test_every_sampler_resumes_only_its_own_set_up(toy, sampler):
    options = RESUME | {"runtime.sampler": sampler}
    first = run_pipeline("toy", toy, options)
    refused(toy, options | {"toy.centre": 1.0}, "cannot resume")
    refused(toy, options | {"pipeline.extra_output": "toy/noise"}, "other columns")
    other = "apriori" if sampler == "emcee" else "emcee"
    refused(toy, options | {"runtime.sampler": other}, f"the sampler {sampler} wrote it")
    if sampler in ("autoemcee", "emcee", "zeus"):
        refused(toy, options | {f"{sampler}.walkers": 16}, r"walkers = \d+, not 16")
    assert (run_pipeline("toy", toy, options).samples == first.samples).all()
    for checkpoint in Path().glob("chain.sampler_status*"):
        checkpoint.unlink()
    if sampler not in ("emcee", "apriori"):
        refused(toy, options, "checkpoint .* is missing")


def test_the_checkpoint_of_a_killed_nautilus_run_keeps_to_its_set_up(toy):
    nautilus = {"runtime.sampler": "nautilus"}
    with waiting_run(500, "runtime.sampler=nautilus"):
        pass
    assert not toy.read_text()
    for resume in RESUME, {"nautilus.resume": "T"}:
        refused(toy, nautilus | resume | {"toy.centre": 1.0}, "cannot resume")
    Path("chain.sampler_status.hdf5.json").unlink()
    refused(toy, nautilus | RESUME, "nothing says which set-up wrote")
    run_pipeline("toy", toy, nautilus | {"toy.centre": 1.0})
    assert [path.suffix for path in Path("previous").iterdir()] == [".hdf5"]


def test_after_a_chain_is_deleted_another_set_up_starts_afresh(toy):
    options = RESUME | {"autoemcee.effective_samples": 1}
    run_pipeline("toy", toy, options).path.unlink()
    chain = run_pipeline("toy", toy, options | {"toy.centre": 1.0})
    assert chain.weights @ chain.samples == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("resume", "TF")
def test_constructing_a_pipeline_changes_no_chain(toy, resume):
    run_pipeline("toy", toy, {"runtime.sampler": "emcee"})
    before = files()
    load_pipeline(
        "toy", {"runtime.sampler": "emcee", "runtime.resume": resume, "output.filename": toy}
    )
    assert files() == before


def test_a_bad_option_of_the_sampler_leaves_the_chain_alone(toy):
    run_pipeline("toy", toy, {"runtime.sampler": "emcee"})
    refused(toy, {"autoemcee.walker": 8}, "did you mean walkers")
    refused(toy, RESUME | {"output.format": "fits"}, "resumes only")
    refused(toy, {"weighted_metropolis.walkers": 8}, r"belong in \[autoemcee\]")


def test_a_rerun_repeats_with_a_seed_and_keeps_every_old_chain(toy):
    options = {"runtime.sampler": "apriori autoemcee", "autoemcee.effective_samples": 1}
    run_pipeline("toy", toy, options)
    rows, texts = np.loadtxt(toy), {path.read_text() for path in Path().glob("chain*.txt")}
    run_pipeline("toy", toy, options)
    assert (np.loadtxt(toy) == rows).all()
    assert len(texts) == 2
    assert {path.read_text() for path in Path("previous").iterdir()} == texts


def test_chains_of_another_number_of_ranks_are_never_mixed(toy):
    options = {"runtime.sampler": "metropolis"}
    run_pipeline("toy", toy, options)
    words, before = ["pipelines/toy.ini", "-p", "runtime.sampler=metropolis"], files()
    result = cosmosis(*words, "runtime.resume=T", ranks=2)
    assert "another number of MPI ranks" in result.stderr
    assert files() == before
    assert cosmosis(*words, ranks=2).returncode == 0
    first, second = (np.loadtxt(f"chain_{rank}.txt") for rank in (1, 2))
    assert (first[-1, :2] != second[-1, :2]).all()
    assert len(read_chain(toy).weights) == 2 * 420
