"""``autoemcee``: the sampler of `barelens.sampling`, as a CosmoSIS sampler."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.output import TextColumnOutput
from cosmosis.samplers import ParallelSampler
from tqdm import tqdm

from barelens.chains.chain import POSTPROCESS_NAME
from barelens.chains.protect import JOURNAL_SUFFIX
from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.framework.step import plain_errors
from barelens.model.compressed_form import CompressedForm
from barelens.model.guide import Form, form_of, study_analysis, study_release
from barelens.model.parameters import Key, RejectedError
from barelens.sampling import Guide, Prior
from barelens.sampling.journal import Journal
from barelens.sampling.run import Run, Sample, SamplerOptions
from barelens.sampling.target import Evaluate

__all__ = ["AutoEmceeSampler", "SamplerOptions"]

_pipeline: Any = None


def _evaluate(vector: Array) -> list[float]:
    """Return a point's extra outputs, ln prior and ln posterior. MPI finds this by its name."""
    result = _pipeline.run_results(vector)
    return [*result.extra, result.prior, result.post]


def _keys() -> list[Key]:
    return [(p.section.lower(), p.name.lower()) for p in _pipeline.varied_params]


def _is_all_ours() -> bool:
    """Return whether the posterior is the priors times one analysis or release, and no more."""
    context = _pipeline.barelens
    fits = context.steps.keys() & {"two_point_likelihood", "release_likelihood", "ratio_likelihood"}
    chosen = context.ini.get("pipeline", "likelihoods", fallback="")
    return len(fits) == 1 and not (context.foreign or chosen)


def _study(vector: Array) -> Array | None:
    """Return a point's residuals and ln posterior; None if it is no valid model.

    No chain holds these calls, so they go round CosmoSIS where they can.
    """
    context, result = _pipeline.barelens, None
    values = context.parameters.values(dict(zip(_keys(), vector.tolist(), strict=True)))
    if not _is_all_ours():
        if not np.isfinite((result := _pipeline.run_results(vector)).post):
            return None
        values = result.block.get_double
    try:
        if "release_likelihood" in context.steps:
            row = study_release(context.second_stage, context.cosmology, values)
        else:
            row = study_analysis(context.analysis, values)
    except RejectedError:
        return None
    row[-1] = result.post if result else row[-1] + _pipeline.prior(vector)
    return row


class AutoEmceeSampler(ParallelSampler):  # type: ignore[misc]
    """Explores the posterior, fits a proposal, and draws from it until convergence."""

    parallel_output = False
    internal_resume = True
    sampler_outputs = (("log_weight", float), ("prior", float), ("post", float))

    @classmethod
    def read_options(cls, ini: Any) -> SamplerOptions:
        """Return the checked ``[autoemcee]`` section."""
        if ini.has_section(POSTPROCESS_NAME):
            raise InputError(f"the options in [{POSTPROCESS_NAME}] belong in [{cls.name}]")
        resume = ini.getboolean(cls.name, "resume", fallback=False)
        if resume and ini.get("output", "format", fallback="text") not in ("text", "txt"):
            raise InputError(f"[runtime] resume: {cls.name} resumes only [output] format = text")
        given = ini.items(cls.name, defaults=False) if ini.has_section(cls.name) else []
        return SamplerOptions.parse(
            {k: v for k, v in given if v and k != "resume"}, f"[{cls.name}]"
        )

    def config(self) -> None:
        global _pipeline
        _pipeline, self.finished = self.pipeline, False
        if self.is_master():
            with plain_errors():
                self.options = self.read_options(self.ini)
                if not self.pipeline.nvaried:
                    raise InputError("no parameter is varied; use the test sampler")
            self.output.metadata("sampler", POSTPROCESS_NAME)
            self.output.metadata("walkers", self.options.walkers)

    def is_converged(self) -> bool:
        return self.finished

    def execute(self) -> None:
        """Make the whole run. A text chain gets its rows as they come, any other at the end."""
        size, goal = self.pipeline.nvaried, self.options.effective_samples
        self.progress = tqdm(
            total=goal,
            bar_format="sampling {percentage:3.0f}%|{bar:20}| {elapsed} {desc}",
            mininterval=0.2 if sys.stderr.isatty() else 10,
            miniters=0,
            delay=1,
        )
        with self.progress, plain_errors():
            self.run, self.attempt, self.written = self._new_run(), -1, 0
            for sample in self.run:
                if isinstance(self.output, TextColumnOutput):
                    self._write(sample)
                effective = sample.convergence.effective_samples.min()
                self.progress.update(min(effective, goal) - self.progress.n)
        self._write(sample)
        self._report(sample)
        self.distribution_hints.set_peak_from_sample(sample.rows[:, :size], sample.rows[:, -1])
        weights = np.exp(sample.ln_weights - sample.ln_weights.max())
        self.distribution_hints.set_cov(np.cov(sample.rows[:, :size].T, aweights=weights, ddof=0))
        self.finished = True

    def _write(self, sample: Sample) -> None:
        if sample.attempt != self.attempt:
            self.output.reset_to_chain_start()
            self.attempt, self.written = sample.attempt, 0
        for row in np.insert(sample.rows, -2, sample.ln_weights, axis=1)[self.written :].tolist():
            self.output.parameters(row)
        self.output.flush()
        self.written = len(sample.rows)

    def _new_run(self) -> Run:
        varied, start = self.pipeline.varied_params, self.start_estimate("", "", quiet=True)
        priors = [_prior(parameter, value) for parameter, value in zip(varied, start, strict=True)]
        index = {key: i for i, key in enumerate(_keys())}
        hints = getattr(getattr(self.pipeline, "barelens", None), "ridges", {})
        ridges = {
            index[key]: {index[other]: power for other, power in powers.items() if other in index}
            for key, powers in hints.items()
            if key in index
        }
        columns, seed = self.pipeline.number_extra + 2, np.random.randint(2**31)  # noqa: NPY002
        evaluate: Evaluate = partial(self._rows, _evaluate, columns)
        guide = self._guide(np.array([prior.start for prior in priors]))
        if isinstance(self.output, TextColumnOutput):
            path = Path(self.output.name_for_sampler_resume_info() + JOURNAL_SUFFIX)
            if not self.ini.getboolean(self.name, "resume", fallback=False):
                path.unlink(missing_ok=True)
            chunk = 200 * (self.pool.size if self.pool else 1)
            journal = Journal(path, len(varied) + columns, seed, chunk)
            evaluate, seed = partial(journal.call, evaluate, columns), journal.seed
            if guide:
                guide = replace(guide, study=partial(journal.call, guide.study, guide.size + 1))
        return Run(evaluate, columns, priors, ridges, self.options, seed, guide)

    def _guide(self, start: Array) -> Guide | None:
        """Return the guide to our own likelihood, if the pipeline has one."""
        if not (context := getattr(self.pipeline, "barelens", None)):
            return None
        form: Form | CompressedForm | None = None
        steps = context.steps.keys()
        if {"cosmology", "release_likelihood"} <= steps:
            form = Form(context.parameters, _keys(), context.second_stage.alignment_models)
        elif "two_point_likelihood" in steps and steps & {"cosmology", "fiducial"}:
            form = form_of(context.analysis, _keys())
        if not form or (row := _study(start)) is None:
            return None
        # A tabulated prior can have peaks of its own.
        tabulated = any("Tabulated" in type(p.prior).__name__ for p in self.pipeline.varied_params)
        trusted = _is_all_ours() and not tabulated
        return form.guide(partial(self._rows, _study, len(row)), len(row) - 1, trusted=trusted)

    def _rows(self, function: Callable[[Array], Any], columns: int, vectors: Array) -> Array:
        self.progress.set_description_str(f"{self.run.target.calls} calls", refresh=False)
        self.progress.update(0)
        rows = (self.pool.map if self.pool else map)(function, vectors)
        return np.array([[-np.inf] * columns if row is None else row for row in rows])

    def _report(self, sample: Sample) -> None:
        state, (ln_z, error) = sample.convergence, sample.ln_evidence
        self.output.final("log_z", ln_z)
        self.output.final("log_z_error", error)
        if state.problem:
            self.output.final("problem", state.problem)
        outcome = "Converged" if state.converged else f"NOT CONVERGED, as {state.problem}"
        print(
            f"{outcome}: {state.effective_samples.min():.0f} effective samples of the slowest "
            f"parameter, from {self.run.target.calls} calls."
            + f" ln Z = {ln_z:.2f} ± {error:.2f}."
            * state.converged
        )


def _prior(parameter: Any, start: float) -> Prior:
    """Return a parameter's range, and its Gaussian if any. The pipeline applies the true prior."""
    prior = parameter.prior
    low = max(parameter.limits[0], getattr(prior, "lower", -np.inf))
    high = min(parameter.limits[1], getattr(prior, "upper", np.inf))
    if type(prior).__name__ == "UniformPrior":
        low, high = max(low, prior.a), min(high, prior.b)
    mean, sigma = getattr(prior, "mu", None), getattr(prior, "sigma", None)
    return Prior(low, high, float(np.clip(start, low, high)), mean, sigma)


# cosmosis-postprocess loads no plug-in. It knows this name, which no sampler of CosmoSIS has.
AutoEmceeSampler.registry[POSTPROCESS_NAME] = AutoEmceeSampler
