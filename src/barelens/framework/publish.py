"""Making a release from a reconstruction's chain."""

from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from barelens.cells.theory import AmplitudeTheory
from barelens.chains.chain import Chain
from barelens.core.errors import InputError
from barelens.framework.replay import Replay
from barelens.framework.steps.amplitude_cells import AMPLITUDES, CellsStep
from barelens.framework.steps.survey import SurveyStep
from barelens.release.gaussian import ChainGaussian
from barelens.release.release import Release
from barelens.release.response import Response


def make_release(chain: Chain, credit: str = "") -> Release:
    """Return the release of a converged chain. `credit` is added to the survey's own."""
    steps = chain.record["steps"]
    if CellsStep.name not in steps or "cosmology" in steps:
        raise InputError(f"{chain.path} is not a chain of reconstruct.ini")
    chain.require_converged()
    context = Replay(chain).context
    survey, cells = context.require(SurveyStep), context.require(CellsStep)

    sources, noise = survey.marginalised()
    model = survey.model
    mean = chain.weights @ chain.samples
    scatter = np.atleast_2d(np.cov(chain.samples.T, aweights=chain.weights))
    about = {
        "survey": {
            "name": survey.survey.name,
            "simulated": survey.survey.simulated,
            "credit": "; ".join(filter(None, [survey.survey.credit, credit])),
            "points": len(noise.data),
            "depth": model.depth(sources),
            "alignment_slope": survey.slope == "sampled",
            "tatt": survey.uses_tatt(follow_preset=True),
        },
        "chain": {
            "sampler": chain.sampler,
            "names": chain.names,
            "mean": mean.tolist(),
            "covariance": scatter.tolist(),
            "effective_samples": chain.convergence.effective_samples.tolist(),
        },
        "record": {key: value for key, value in chain.record.items() if key != "folder"},
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {name: version(name) for name in ("barelens", "camb", "cosmosis")},
    }
    gaussian = None
    columns = [i for i, name in enumerate(chain.names) if name.startswith(f"{AMPLITUDES}--")]
    if cells.options.compression != "none" and columns:
        theory = AmplitudeTheory.of(cells.model, survey.likelihood, cells.universe)
        sampled = cells.compression.keep([chain.names[i].split("--")[1] for i in columns])
        gaussian = ChainGaussian(
            **asdict(theory.probe),
            averages=theory.averages(sampled).astype(np.float32),
            mean=mean[columns],
            covariance=scatter[np.ix_(columns, columns)],
        )
    return Release(about, Response.of(model, sources, noise, cells.universe), gaussian)
