"""The same fit of a noiseless mock, which shows what flat priors do to compressed amplitudes."""

from dataclasses import dataclass

import numpy as np

from barelens.core.arrays import Array
from barelens.core.cache import cached
from barelens.model.amplitudes import CompressedCells
from barelens.model.analysis import Analysis
from barelens.model.guide import form_of, study_analysis
from barelens.model.parameters import Key, Values
from barelens.results.draws import DRAWS_PER_ROW, ROWS
from barelens.results.reconstruction import Reconstruction
from barelens.sampling import Prior, sample_posterior


@dataclass(frozen=True)
class MockFit:
    """Equally weighted samples of a mock's posterior."""

    analysis: Analysis
    keys: list[Key]
    points: Array
    converged: bool

    @property
    def samples(self) -> list[Values]:
        """One for each point."""
        values = self.analysis.parameters.values
        return [values(dict(zip(self.keys, row, strict=True))) for row in self.points.tolist()]

    def reconstruction(self) -> Reconstruction:
        """Return their cells."""
        return Reconstruction.of_samples(self.analysis, self.samples)


def fit(analysis: Analysis, effective_samples: int, draws: int, seed: int = 0) -> MockFit:
    """Sample an analysis in this process, and return that many `draws`."""
    ridges = analysis.cells.ridges() if isinstance(analysis.cells, CompressedCells) else {}
    free = {key: p for key, p in analysis.parameters.all.items() if not p.is_fixed}
    keys = list(free)

    def samples(points: Array) -> list[Values]:
        values = analysis.parameters.values
        return [values(dict(zip(keys, row, strict=True))) for row in points.tolist()]

    def log_likelihood(values: Values) -> float:
        prior = analysis.data.ln_joint_prior(values) if analysis.has_two_point else 0.0
        return analysis.evaluate(values).log_likelihood + prior

    def study(points: Array) -> Array:
        return np.array([study_analysis(analysis, values) for values in samples(points)])

    guide = None
    if form := form_of(analysis, keys):
        size = len(study_analysis(analysis, analysis.parameters.values())) - 1
        guide = form.guide(study, size, trusted=True)
    posterior = sample_posterior(
        lambda points: np.array([log_likelihood(values) for values in samples(points)]),
        [Prior(p.low, p.high, p.start, *(p.moments if p.prior else ())) for p in free.values()],
        effective_samples=effective_samples,
        seed=seed,
        guide=guide,
        ridges={
            keys.index(key): {keys.index(other): x for other, x in powers.items() if other in free}
            for key, powers in ridges.items()
            if key in free
        },
    )
    return MockFit(analysis, keys, posterior.points[posterior.draw(draws)], posterior.converged)


def fit_noiseless_mock(analysis: Analysis) -> MockFit:
    """Return the fit of the fiducial's own prediction, with the same errors, cells and priors."""
    models = zip(analysis.data.vector.observables.tracers, analysis.alignment_models, strict=True)
    alignment = {
        tracer.name: model.masses.amplitudes()
        if model and model.masses
        else analysis.fiducial.alignment
        for tracer, model in models
        if tracer.is_aligned
    }
    fiducial = analysis.fiducial_universe
    mock = analysis.with_values(
        analysis.predict(fiducial, alignment), analysis.predict_distances(fiducial)
    )
    steps, free = (
        mock.record(),
        {key: p for key, p in mock.parameters.all.items() if not p.is_fixed},
    )
    settings = [steps, [(key, p.low, p.high, p.moments) for key, p in mock.parameters.all.items()]]

    def sample() -> dict[str, Array]:
        found = fit(mock, 500, ROWS * DRAWS_PER_ROW)
        return {"points": found.points, "converged": np.array(float(found.converged))}

    stored = cached("mock", settings, sample)
    return MockFit(mock, list(free), stored["points"], bool(stored["converged"]))
