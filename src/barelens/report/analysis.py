"""Everything that the report says about one chain, as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from barelens.cells.departures import Comparison
from barelens.cells.reconstruction import Reconstruction
from barelens.chains.chain import Chain, read_chain
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.framework.parameters import read
from barelens.framework.reconstruct import compare_model, reconstruct, residual_departures
from barelens.framework.replay import Replay
from barelens.framework.steps.lensing_ratio import RATIOS
from barelens.framework.steps.ratio_likelihood import RatioStep
from barelens.ratio.distribution import Distribution
from barelens.report.fit import Fit, best_fit
from barelens.report.parameters import Parameter, parameters_of
from barelens.report.style import COLOURS, Labelled, coloured
from barelens.universe.boltzmann import cached_universe
from barelens.universe.cosmology import PLANCK
from barelens.universe.universe import Universe

MAX_CHAINS = len(COLOURS)

_FEWEST_SAMPLES = 10


@dataclass
class Analysis:
    """One chain's results. What does not apply, or cannot be had, is empty."""

    chain: Chain
    parameters: list[Parameter]
    fit: Fit | None = None
    reconstruction: Reconstruction | None = None
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    """The test of each model against the cells."""
    ratios: dict[str, Distribution] = field(default_factory=dict)
    predicted_ratios: Array | None = None
    """At the best fit, if a model predicts them."""
    missing: str = ""
    """Why the report lacks some of what this pipeline would give."""

    @property
    def has_spread(self) -> bool:
        """Whether the rows outline a distribution, as those of an optimiser do not."""
        chain = self.chain
        if chain.sampler == "fisher":
            return len(chain.weights) > 1
        return bool(chain.convergence.effective_samples.min() >= _FEWEST_SAMPLES)

    @property
    def data_name(self) -> str:
        """The name of the survey, release or ratios that were fitted."""
        steps = self.chain.record["steps"].values()
        return " + ".join(step["name"] for step in steps if "name" in step)

    @property
    def compression(self) -> str | None:
        """That of the amplitude cells, if there are any."""
        step = self.chain.record["steps"].get("amplitude_cells")
        return str(step["options"]["compression"]) if step else None

    @property
    def is_residual(self) -> bool:
        """Whether the cells scale a fitted model, rather than the fiducial."""
        return self.compression is not None and "cosmology" in self.chain.record["steps"]


def planck() -> Labelled[Universe]:
    """Return the model against which reconstructions are drawn."""
    return Labelled("Planck 2018", cached_universe(PLANCK))


def labelled_chain(path: Path | str, label: str = "") -> Labelled[Chain]:
    """Read a chain, with its caveats. The label is by default the file's name."""
    chain = read_chain(Path(path))
    simulated = any(step.get("simulated") for step in chain.record["steps"].values())
    return Labelled(label or chain.path.stem, chain, simulated, chain.convergence.converged)


def labelled_reconstruction(path: Path | str, label: str = "") -> Labelled[Reconstruction]:
    """Return the cells of a chain of reconstruct.ini, ready for the figure functions."""
    chain = labelled_chain(path, label)
    return chain.holding(reconstruct(Replay(chain.value)))


def analyse_all(paths: Sequence[Path], labels: Sequence[str] = ()) -> list[Labelled[Analysis]]:
    """Analyse chains, after checking that all of them can be read."""
    if len(paths) > MAX_CHAINS:
        raise InputError(f"a report holds at most {MAX_CHAINS} chains, not {len(paths)}")
    if labels and len(labels) != len(paths):
        raise InputError(f"--labels gives {len(labels)} labels for {len(paths)} chains")
    if not labels:
        stems = [path.stem for path in paths]
        labels = stems if len(set(stems)) == len(stems) else [str(path) for path in paths]
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"two chains have the label {repeated[0]}; tell them apart with --labels")
    chains = [labelled_chain(*pair) for pair in zip(paths, labels, strict=True)]
    return [replace(c.holding(analyse(c.value)), colour=colour) for c, colour in coloured(chains)]


def analyse(chain: Chain) -> Analysis:
    """Return what the chain gives, and what its pipeline adds if that can be set up again."""
    analysis = Analysis(chain, parameters_of(chain))
    if analysis.has_spread:
        analysis.ratios = {
            name: Distribution.from_draws(p.values, p.weights, bounded=True)
            for p in analysis.parameters
            if p.section == RATIOS and (name := p.name.partition("--")[2]).startswith("r")
        }
    try:
        _add_from_pipeline(analysis, Replay(chain))
    except InputError as error:
        analysis.missing = f"Only what the chain itself holds is shown, as {error}"
    return analysis


def _add_from_pipeline(analysis: Analysis, replay: Replay) -> None:
    chain = analysis.chain
    analysis.fit = best_fit(replay, analysis.parameters)
    if step := replay.find(RatioStep):
        _add_ratios(analysis, replay, step)
    if not analysis.compression:
        return
    if not analysis.has_spread or chain.sampler == "fisher":
        analysis.missing = "The cells are not drawn, for want of samples of the posterior."
        return
    cells = analysis.reconstruction = reconstruct(replay)
    if analysis.is_residual:
        analysis.comparisons["the fitted model"] = residual_departures(cells)
    else:
        for model in Labelled("the fiducial", cells.fiducial), planck():
            analysis.comparisons[model.label] = compare_model(replay, model.value)


def _add_ratios(analysis: Analysis, replay: Replay, step: RatioStep) -> None:
    measured = {n: m for e in step.estimates for n, m in zip(e.names, e.marginals, strict=True)}
    if not analysis.ratios:
        analysis.ratios = measured
        block = replay.block(analysis.chain.best)
        analysis.predicted_ratios = np.asarray(read(block, RATIOS, list(measured)))
    # A chain's range is finite, so only the estimator knows whether the data bound a ratio.
    for name in analysis.ratios.keys() & {name for name in measured if not measured[name].bounded}:
        analysis.ratios[name] = measured[name]
