"""What a model can tell the sampler about its posterior: residuals, and their form."""

from collections.abc import Sequence
from itertools import chain, combinations, combinations_with_replacement, product

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from barelens.cells.grid import physical_alignment
from barelens.core.arrays import Array
from barelens.model.alignments import AlignmentModel
from barelens.model.amplitudes import CompressedCells, FullGrid
from barelens.model.analysis import Analysis
from barelens.model.compressed_form import MOST_PRODUCTS, CompressedForm
from barelens.model.cosmology import CosmologyModel
from barelens.model.parameters import (
    AMPLITUDES,
    COSMOLOGY,
    SHIFTS,
    SMOOTHNESS,
    Key,
    Parameters,
    Values,
)
from barelens.model.second_stage import SecondStage
from barelens.sampling import Guide
from barelens.sampling.target import Evaluate

_NODES = np.log1p([0.05, 0.25, 0.5, 0.85, 1.4])[:, None]
"""ln(1 + z) at which the alignments' amplitudes are taken."""
_POWER_LAWS = {(COSMOLOGY, name) for name in ("omega_m", "sigma_8", "s_8", "a_s")}
_A_IA = AMPLITUDES, "a_ia"
_FIELD = (SMOOTHNESS, "ln_strength"), (SMOOTHNESS, "ln_k_onset")
_PRECISE = 150
"""Above this signal-to-noise ratio, no polynomial follows the adaptive grid's distances."""
_SCALES, _FELT = np.array([[0.05], [0.22], [1.0]]), 0.2
"""Some k in 1/Mpc, and the strength at which the cells there begin to take up the residuals."""


def study_analysis(analysis: Analysis, values: Values) -> Array:
    """Return the whitened residuals of a sample, and then its ln L."""
    result, data = analysis.evaluate(values), analysis.data
    if analysis.marginal and result.linear and isinstance(analysis.cells, FullGrid):
        residual = result.linear.residual
        scatter = analysis.marginal.scatter(result.linear, analysis.cells.smoothness(values))
    else:
        residual = data.noise.whiten(data.noise.data - result.prediction.theory)
        scatter = data.noise.whiten(result.prediction.changes.T)
    distances = result.distances - (analysis.distances.likelihood.data if analysis.distances else 0)
    value = result.log_likelihood + data.ln_joint_prior(values)
    return np.concatenate([_whitened(residual, scatter), distances, [value]])


def study_release(stage: SecondStage, cosmology: CosmologyModel, values: Values) -> Array:
    """Return the same for the fit of a release."""
    fit = stage.fit(cosmology.compute(cosmology.read(values)), values)
    return np.append(_whitened(fit.excess, fit.changes.T), fit.log_likelihood)


def _whitened(residual: Array, scatter: Array) -> Array:
    """Return a vector whose square is rᵀ (1 + X Xᵀ)⁻¹ r, and which is smooth in r and X.

    With L Lᵀ = 1 + Xᵀ X, it is r − X (L + 1)⁻ᵀ L⁻¹ Xᵀ r.
    """
    if not len(one := np.eye(scatter.shape[1])):
        return residual
    root = dpotrf(one + scatter.T @ scatter, lower=True)[0]
    solved = dtrtrs(root, residual @ scatter, lower=True)[0]
    return np.asarray(residual - scatter @ dtrtrs(root + one, solved, lower=True, trans=1)[0])


class Form:
    """The variables in which the residuals are nearly quadratic, for the sampled `keys`.

    `models` are the tracers' alignment models, and `bins` gives the tracer of each bin. A parameter
    that belongs to no tracer is shared by all. `a_ia` is the fiducial A_I, if the cells scale that.

    Notes
    -----
    Spectra are linear in the amplitude of each field of the alignments at each redshift, and in the
    product of two at the same redshift. Those are variables, so the funnels and peaks that they
    make need not be learnt. What is left is their gentle change with the other parameters.
    """

    def __init__(
        self,
        parameters: Parameters,
        keys: Sequence[Key],
        models: Sequence[AlignmentModel | None],
        bins: Sequence[int] = (),
        a_ia: float | None = None,
    ) -> None:
        self._keys, self._fixed, self._a_ia = list(keys), parameters.values(), a_ia
        self._start = np.array([[self._fixed(*key, 0.0)] for key in keys])
        self._logs = [i for i, key in enumerate(keys) if key in _POWER_LAWS]
        self._curved = self._logs + [i for i, k in enumerate(keys) if k[0] in (SMOOTHNESS, SHIFTS)]
        self._models = [model for model in dict.fromkeys(models) if model]
        self._owners = {(SHIFTS, f"bias_{i + 1}"): models[t] for i, t in enumerate(bins)}
        self._owners |= {key: model for model in self._models for key in model.keys}
        self._owners |= {} if a_ia is None else {_A_IA: self._models[0]}

    def guide(self, study: Evaluate, size: int, *, trusted: bool) -> Guide:
        """Return the guide, given what computes `size` residuals and the ln posterior."""
        keys, count = self._keys, len(self._keys) + len(self._curved)
        squares = dict(zip(self._curved, range(len(keys), count), strict=True))

        def with_squares(indices: list[int]) -> list[int]:
            return indices + [squares[i] for i in indices if i in squares]

        shared = [i for i, key in enumerate(keys) if not self._owners.get(key)]
        pairs, groups, leaders = list(product(with_squares(shared), shared)), [], []
        for model in self._models:
            groups.append([i for i, key in enumerate(keys) if self._owners.get(key) is model])
            named = {_A_IA, *model.keys[: len(model.names)]}
            own = [i for i in groups[-1] if keys[i] not in named]
            at = count + np.arange(np.prod(self._amplitudes(model, self._start).shape))
            table, fields = at.reshape(-1, len(_NODES)), 3 if model.tatt else 1
            count += table.size
            # Two redshifts of each field, or one, suffice for how it changes with the others.
            main = [*table[:fields, [1, 3]].ravel(), *table[fields:, 2]]
            leaders.append(own + list(table[[0, fields - 1, -1], 2]))
            pairs += product(main + with_squares(own), own + shared)
            pairs += product(leaders[-1], with_squares(own + shared)[len(own + shared) :])
        freedoms = range(count, count + len(self._freedoms(self._start)))
        pairs += product(chain(shared, *leaders), freedoms)
        for first, second in combinations(leaders, 2):
            pairs += product(first, second)
        if not trusted:  # Another likelihood may be a Gaussian in any of the parameters.
            pairs += combinations_with_replacement(range(len(keys)), 2)
        products = sorted({(min(pair), max(pair)) for pair in pairs})
        groups = [group for group in (*groups, shared) if group]
        return Guide(study, size, self._variables, products, groups, trusted)

    def _variables(self, x: Array) -> Array:
        plain = x - self._start
        plain[self._logs] = np.log((x[self._logs] / self._start[self._logs]).clip(1e-3))
        amplitudes = (self._amplitudes(model, x) for model in self._models)
        return np.vstack([plain, plain[self._curved] ** 2, *amplitudes, self._freedoms(x)])

    def _freedoms(self, x: Array) -> Array:
        """Return how free cells with an onset are at each of `_SCALES`, from 0 to 1."""
        if _FIELD[1] not in self._keys:
            return x[:0]
        strength, onset = (np.exp(self._read(x, key, np.log(_FELT))) for key in _FIELD)
        return np.asarray(1 / (1 + (_FELT / strength) ** 2 * (1 + (onset / _SCALES) ** 2)))

    def _read(self, x: Array, key: Key, default: float = 0.0) -> Array:
        if key in self._keys:
            return np.asarray(x[self._keys.index(key)])
        return np.full(x.shape[1], self._fixed(*key, default))

    def _amplitudes(self, model: AlignmentModel, x: Array) -> Array:
        """Return each field's amplitude at each node, and then their products: (variables, n)."""
        a, alpha, z0, *tatt = (self._read(x, key) for key in model.keys[: len(model.names)])
        if self._a_ia is not None:
            a = np.asarray(physical_alignment(self._read(x, _A_IA, 1.0), self._a_ia))
        lever = _NODES - np.log1p(z0)
        fields = [a * np.exp(alpha * lever)]
        if tatt:
            a2, alpha2, bias = tatt
            fields += [bias * fields[0], a2 * np.exp(alpha2 * lever)]
        return np.vstack(fields + [f * g for f, g in combinations_with_replacement(fields, 2)])


def form_of(analysis: Analysis, keys: Sequence[Key]) -> Form | CompressedForm | None:
    """Return the form of an analysis in which these `keys` are sampled, if one is known."""
    if not analysis.has_two_point:
        return None
    models, alignment = analysis.alignment_models, analysis.fiducial.alignment
    if isinstance(cells := analysis.cells, CompressedCells):
        if not (cells.ridges() and analysis.on_fiducial and analysis.cells_set_alignment):
            return None
        if analysis.data.noise.chi2(0 * analysis.data.noise.data) > _PRECISE**2:
            return None
        model, fixed = next(filter(None, models)), analysis.parameters.values()
        form = CompressedForm(cells.compression.names, keys, fixed, alignment, model.keys[1])
        return None if model.tatt or len(form.products) > MOST_PRODUCTS else form
    bins = analysis.data.vector.observables.tracer_of_bin.tolist()
    a_ia = alignment if analysis.cells_set_alignment else None
    return Form(analysis.parameters, keys, models, bins, a_ia)
