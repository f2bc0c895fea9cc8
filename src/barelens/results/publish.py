"""Making a release from a reconstruction's chain."""

from dataclasses import asdict, replace

import numpy as np

from barelens.cells.theory import AmplitudeTheory
from barelens.chains.chain import Chain
from barelens.core.errors import InputError
from barelens.model.amplitudes import CompressedCells
from barelens.model.analysis import Analysis
from barelens.model.parameters import AMPLITUDES
from barelens.release.gaussian import ChainGaussian
from barelens.release.release import Release


def release_of_chain(chain: Chain, credit: str = "") -> Release:
    """Return the release of a converged chain: its analysis's, with a summary of its samples."""
    steps = chain.record["steps"]
    if "amplitude_cells" not in steps or "cosmology" in steps:
        raise InputError(f"{chain.path} is not the chain of a reconstruction")
    chain.require_converged()
    analysis = Analysis.of_chain(chain)
    analysis.confirm(chain)
    release, mean = analysis.release(credit), chain.weights @ chain.samples
    scatter = np.atleast_2d(np.cov(chain.samples.T, aweights=chain.weights))
    summary = {
        "sampler": chain.sampler,
        "names": chain.names,
        "mean": mean.tolist(),
        "covariance": scatter.tolist(),
        "effective_samples": chain.convergence.effective_samples.tolist(),
    }
    record = {
        key: value
        for key, value in chain.record.items()
        if key not in ("folder", "foreign_settings")
    }
    gaussian = None
    columns = [i for i, name in enumerate(chain.names) if name.startswith(f"{AMPLITUDES}--")]
    if isinstance(analysis.cells, CompressedCells) and columns:
        theory = AmplitudeTheory.of(analysis.amplitude_model, analysis.data.noise)
        sampled = analysis.cells.compression.keep([chain.names[i].split("--")[1] for i in columns])
        gaussian = ChainGaussian(
            **asdict(theory.samples),
            averages=theory.averages(sampled).astype(np.float32),
            mean=mean[columns],
            covariance=scatter[np.ix_(columns, columns)],
        )
    return replace(
        release, about=release.about | {"chain": summary, "record": record}, gaussian=gaussian
    )
