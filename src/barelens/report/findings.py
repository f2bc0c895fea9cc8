"""Everything that the report says about one chain, as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from barelens.cells.departures import Comparison
from barelens.chains.chain import Chain
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.lensing.observables import Observables
from barelens.model.analysis import Analysis
from barelens.model.parameters import RATIOS, row_values
from barelens.ratio.distribution import Distribution
from barelens.release.numbers import Number
from barelens.report.analysis import labelled_chain
from barelens.report.fit import Fit, ratio_fit, release_fit, survey_fit
from barelens.report.parameters import Parameter, cmb_combination, mock_parameters, parameters_of
from barelens.report.probes import correlates
from barelens.report.style import COLOURS, Labelled, coloured
from barelens.report.units import PER_MPC, KUnit
from barelens.results.agreement import Agreement, OwnBands, Tangent
from barelens.results.compare import compare_model, compare_planck
from barelens.results.mock_fit import fit_noiseless_mock
from barelens.results.reconstruction import Reconstruction
from barelens.survey.statistics import Kind
from barelens.universe.cosmology import Fiducial
from barelens.universe.planck import PLANCK_PRIMARY

MAX_CHAINS = len(COLOURS)

_FEWEST_SAMPLES = 10


@dataclass
class Findings:
    """One chain's results. What does not apply, or cannot be had, is empty."""

    chain: Chain
    parameters: list[Parameter]
    analysis: Analysis | None = None
    fit: Fit | None = None
    reconstruction: Reconstruction | None = None
    mock: Labelled[Reconstruction] | None = None
    """With compression, the same fit of a noiseless mock of the fiducial."""
    mock_parameters: dict[str, Parameter] = field(default_factory=dict)
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    """The test of each model against the cells."""
    own_bands: dict[str, OwnBands] = field(default_factory=dict)
    """Those of each survey of two-point data in a combination."""
    agreement: list[Agreement] = field(default_factory=list)
    ratios: dict[str, Distribution] = field(default_factory=dict)
    predicted_ratios: Array | None = None
    """At the best fit, if a model predicts them."""
    missing: str = ""
    """Why the report lacks some of what this pipeline would give."""
    numbers: Sequence[Number] = ()
    """A_mod, log T_AGN, γ and S8(z), from the data of a reconstruction."""
    k_unit: KUnit = PER_MPC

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

    @property
    def observables(self) -> Sequence[Observables]:
        """Those of any two-point data, in one or more independent parts."""
        return self.fit.observables if self.fit else ()

    def correlates(self, first: Kind, second: Kind) -> bool:
        """Return whether any data correlate these two kinds of bin, the lower `Kind` first."""
        return any(correlates(each, first, second).any() for each in self.observables)


def find_all(
    paths: Sequence[Path], labels: Sequence[str] = (), *, h_units: bool = False
) -> list[Labelled[Findings]]:
    """Analyse chains, after checking that all of them can be read.

    With `h_units`, k is to be shown in h/Mpc, with the h of the first fiducial.
    """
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
    unit = _h_unit([item.value for item in chains]) if h_units else PER_MPC
    return [
        replace(item.holding(replace(find(item.value), k_unit=unit)), colour=colour)
        for item, colour in coloured(chains)
    ]


def _h_unit(chains: Sequence[Chain]) -> KUnit:
    for chain in chains:
        steps = chain.record["steps"]
        if "amplitude_cells" in steps and "two_point_likelihood" in steps:
            recorded = steps["amplitude_cells"]["fiducial"]
            return KUnit(Fiducial.parse(recorded, f"the record in {chain.path}:").h0)
    raise InputError("--k-unit has no effect, as none of these chains has cells in k")


def find(chain: Chain) -> Findings:
    """Return what the chain gives, and what its model adds if that can be set up again."""
    found, steps = Findings(chain, parameters_of(chain)), chain.record["steps"]
    if found.has_spread:
        found.ratios = {
            name: Distribution.from_draws(p.values, p.weights, bounded=True)
            for p in found.parameters
            if p.section == RATIOS and (name := p.name.partition("--")[2]).startswith("r")
        }
    try:
        if steps.keys() & {"two_point_likelihood", "distance_likelihood"}:
            _add_survey(found)
        elif "release_likelihood" in steps:
            found.fit = release_fit(chain, found.parameters)
        elif "ratio_likelihood" in steps:
            _add_ratios(found)
    except InputError as error:
        found.missing = f"Only what the chain itself holds is shown, as {error}"
    if found.correlates(Kind.CMB, Kind.CMB):
        found.parameters += cmb_combination(found.parameters, chain)
    return found


def _add_survey(found: Findings) -> None:
    chain, analysis = found.chain, Analysis.of_chain(found.chain)
    analysis.confirm(chain)
    found.analysis, found.fit = analysis, survey_fit(analysis, chain, found.parameters)
    if not found.compression:
        return
    if not found.has_spread or chain.sampler == "fisher":
        found.missing = "The cells are not drawn, for want of samples of the posterior."
        return
    cells = found.reconstruction = Reconstruction.of_chain(analysis, chain)
    if found.is_residual:
        found.comparisons["the fitted model"] = cells.departures()
        return
    found.comparisons |= compare_planck(analysis)
    if analysis.fiducial.cosmology != PLANCK_PRIMARY:
        found.comparisons["the fiducial"] = compare_model(analysis, cells.fiducial)
    if found.compression == "none" and len(found.fit.surveys) > 1:
        tangent = Tangent(analysis, row_values(chain, chain.best))
        found.own_bands, found.agreement = tangent.own_bands(), tangent.tests()
    if found.compression != "none":
        mock = fit_noiseless_mock(analysis)
        found.mock = Labelled("noiseless mock", mock.reconstruction(), converged=mock.converged)
        found.mock_parameters = mock_parameters(chain, mock)
    if analysis.has_two_point:
        try:
            found.numbers = analysis.release().numbers()
        except InputError as error:
            found.missing = f"A_mod, log T_AGN, γ and S8(z) are left out, as {error}"


def _add_ratios(found: Findings) -> None:
    found.fit, measured, best = ratio_fit(found.chain, found.parameters)
    if not found.ratios:
        found.ratios, found.predicted_ratios = measured, best
    # A chain's range is finite, so only the estimator knows whether the data bound a ratio.
    for name in found.ratios.keys() & {name for name in measured if not measured[name].bounded}:
        found.ratios[name] = measured[name]
