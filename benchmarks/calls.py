"""One posterior call through the real CosmoSIS pipeline, beside pyccl, on one thread."""

import time
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
from cosmosis import LikelihoodPipeline
from threadpoolctl import threadpool_limits

import pyccl_peer
from barelens import Analysis
from barelens.framework.launch import analysis_of_ini, load_pipeline
from barelens.simulation.mock import preset
from barelens.survey.load import SurveyOptions, load_survey
from barelens.survey.presets import PRESETS
from barelens.universe.extensions import planck_at

ROUNDS = 5
FEW = "cfhtlens", "kids1000", "des_y1_3x2pt", "stage4"


def seconds(function, arguments):
    start = time.process_time()
    for argument in arguments:
        function(argument)
    return (time.process_time() - start) / len(arguments)


def row(label, ours, arguments, peer):
    """Time the two in turn, so that a drift in the machine's speed cancels."""
    times = np.array([(seconds(ours, arguments), seconds(peer, [0.26])) for _ in range(ROUNDS)])
    (our_time, peer_time), ratio = np.median(times, axis=0), np.median(times[:, 1] / times[:, 0])
    print(f"| {label} | {1e3 * our_time:.2f} | {1e3 * peer_time:.0f} | {ratio:.0f} |", flush=True)


def pipeline_row(label, pipeline, peer):
    """Every parameter changes at every call."""
    width = pipeline.max_vector() - pipeline.min_vector()
    steps = np.random.default_rng(0).uniform(-0.02, 0.02, (100, len(width)))
    row(label, pipeline.posterior, pipeline.start_vector() + steps * width, peer)


def given_power(survey):
    model = pyccl_peer.cosmology(lenses=bool(survey.lenses))
    return lambda _: pyccl_peer.predict(model, survey)


def given_loops(survey):
    model = pyccl_peer.cosmology()
    loops = pyccl_peer.loop_spectra(model)
    return lambda _: pyccl_peer.predict_tatt(model, loops, survey)


def with_camb_and_fast_pt(survey):
    def predict(omega_m):
        model = pyccl_peer.cosmology(omega_m)
        return pyccl_peer.predict_tatt(model, pyccl_peer.loop_spectra(model), survey)

    return predict


def with_camb(survey):
    model = partial(pyccl_peer.cosmology, lenses=bool(survey.lenses))
    return lambda omega_m: pyccl_peer.predict(model(omega_m), survey)


@threadpool_limits.wrap(limits=1)
def run():
    print("| Call | ms | Peer, ms | Ratio |\n| --- | --- | --- | --- |")
    names = [*PRESETS, "stage4", "stage4_3x2pt"]
    surveys = {name: load_survey(SurveyOptions(name=(name,)), preset) for name in names}
    peers = {
        name: (given_loops if any(each.tatt for each in s.samples) else given_power)(s)
        for name, s in surveys.items()
    }
    with redirect_stdout(StringIO()):
        empty = LikelihoodPipeline.from_likelihood_function(lambda p: 0.0, [(0.0, 1.0, 3.0)] * 9)
    pipeline_row("CosmoSIS alone: one empty module", empty, peers["cfhtlens"])
    for pipeline in "reconstruct", "taylor":
        for name in names if pipeline == "reconstruct" else FEW:
            pipeline_row(
                f"{pipeline}, {name}", load_pipeline(pipeline, {"survey.name": name}), peers[name]
            )
    options = {"survey.name": "stage4", "cells.k_cells": 20, "cells.z_cells": 20}
    pipeline_row(
        "reconstruct, stage4, 20 × 20", load_pipeline("reconstruct", options), peers["stage4"]
    )

    survey, peer = {"survey.name": "cfhtlens"}, with_camb(surveys["cfhtlens"])
    release = Analysis("cfhtlens").release()
    release.save("calls.npz")
    for pipeline, options in (
        ("direct", survey),
        ("residuals", survey),
        ("from_release", {"release.file": "calls.npz"}),
    ):
        pipeline_row(
            f"{pipeline}, cfhtlens (peer with CAMB)", load_pipeline(pipeline, options), peer
        )
    pipeline_row(
        "direct with TATT, decade_ngc (peer with CAMB and FAST-PT)",
        load_pipeline("direct", {"survey.name": "decade_ngc"}),
        with_camb_and_fast_pt(surveys["decade_ngc"]),
    )
    pipeline_row(
        "direct, des_y1_3x2pt (peer with CAMB)",
        load_pipeline("direct", {"survey.name": "des_y1_3x2pt"}),
        with_camb(surveys["des_y1_3x2pt"]),
    )
    models = [pyccl_peer.cosmology()] * 20
    row(
        "`Release.log_likelihood` of a pyccl model",
        release.log_likelihood,
        models,
        peers["cfhtlens"],
    )
    joint = analysis_of_ini(Path("pipelines/joint.ini"))
    names, release = joint.options.two_point_names, joint.release()
    universes = list(map(planck_at, np.random.default_rng(0).standard_normal((20, 5))))
    given = dict.fromkeys(("alignment", "alpha", "a2", "alpha2", "bias_ta"), 0)

    def all_peers(omega_m):
        return [peers[name](omega_m) for name in names]

    pipeline_row("`joint.ini`", load_pipeline("joint"), all_peers)
    for label, keywords in {"alignments integrated out": {}, "without alignments": given}.items():
        call = partial(release.log_likelihood, **keywords)
        call(universes[0])
        row(f"Its release, {label}", call, universes, all_peers)


if __name__ == "__main__":
    run()
