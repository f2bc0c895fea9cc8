"""From the options of ``[survey]`` to a `Survey`: presets or a file, then cuts and priors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.linalg import block_diag

from barelens.core.arrays import ARCMIN, Array, BoolArray
from barelens.core.errors import InputError
from barelens.core.gaussian import checked_cholesky, hartlap_factor
from barelens.core.tables import read_matrix
from barelens.survey.cuts import Cuts
from barelens.survey.download import public_file, public_name
from barelens.survey.formats.contents import DataSet, Found, Request, check_size, choose
from barelens.survey.options import SurveyOptions
from barelens.survey.presets import MOCKS, PRESETS
from barelens.survey.read import check_data, read_contents, read_redshifts
from barelens.survey.survey import MAX_BINS, NuisancePrior, Points, Statistic, Survey

__all__ = ["SurveyOptions", "load_survey"]

_MOCK_DATA_SETS = (
    DataSet("xip", Statistic.XI_PLUS, ARCMIN),
    DataSet("xim", Statistic.XI_MINUS, ARCMIN),
    DataSet("cl", Statistic.BAND_POWER, 1.0),
)


@dataclass(frozen=True)
class _Part:
    """One survey before any cut."""

    survey: Survey
    origin: str
    keep: BoolArray
    """The points that its own analysis uses."""
    data_sets: tuple[DataSet, ...]
    left_out: Found
    tracers: tuple[str, ...] = ()


def load_survey(options: SurveyOptions, mock: Callable[[str], Survey] | None = None) -> Survey:
    """Return the checked survey that `options` describe. `mock` builds those in `MOCKS` by name.

    The user's cuts add to a preset's, and the user's priors replace its priors. Several presets
    are numbered through in the order given, and their Hartlap factors are folded into the
    covariance. A single survey keeps its raw covariance and its number of `realisations`.
    """
    if options.data_file is not None:
        parts = [_from_own_file(options.data_file, options)]
    else:
        parts = [
            _from_mock(name, options, mock) if name in MOCKS else _from_preset(name, options)
            for name in options.name
        ]
    points = _joined_points([part.survey for part in parts])
    check_size(len(points), " + ".join(part.origin for part in parts))
    cuts = Cuts(
        points,
        [data_set for part in parts for data_set in part.data_sets],
        {name: statistic for part in parts for name, statistic in part.left_out.items()},
        {
            name: sum(earlier.survey.bin_count for earlier in parts[:index]) + i
            for index, part in enumerate(parts)
            for i, name in enumerate(part.tracers)
        },
    )
    keep = np.concatenate([part.keep for part in parts])
    keep &= cuts.within(options.angle_ranges, options.angle_range)
    keep &= cuts.outside_pairs(options.cuts)

    masks = np.split(keep, np.cumsum([len(part.keep) for part in parts])[:-1])
    surveys = [_finish(part, mask, options) for part, mask in zip(parts, masks, strict=True)]
    survey = surveys[0] if len(surveys) == 1 else _combine(surveys)
    if options.sellentin and not survey.realisations:
        raise InputError("[survey] sellentin needs covariance_realizations")
    shift_covariance = None
    if options.shift_covariance is not None:
        shift_covariance = _prior_covariance(options.shift_covariance, survey.bin_count)
    survey = replace(
        survey,
        sources=() if options.nz_section else survey.sources,
        shift=_prior(
            "shift", survey.shift, options.shift_mean, options.shift_sigma, shift_covariance
        ),
        calibration=_prior(
            "calibration", survey.calibration, options.calibration_mean, options.calibration_sigma
        ),
    )
    assumed = _assumptions(survey, options) if options.data_file else []
    return replace(survey, notes=tuple(dict.fromkeys((*survey.notes, *cuts.notes, *assumed))))


def _assumptions(survey: Survey, options: SurveyOptions) -> list[str]:
    """Return a note for each thing that neither the user's file nor the options settle."""
    points, notes = survey.points, []
    windowed = np.array([window is not None for window in points.windows])
    if (np.isnan(points.edges).all(axis=1) & ~windowed).any():
        notes.append("no bin edges or windows are known, so the theory is taken at the bin centres")
    for symbol, prior, option in (
        ("Δz", survey.shift, "shift_sigma"),
        ("m", survey.calibration, "calibration_sigma"),
    ):
        if not (prior.covariance.any() or getattr(options, option)):
            notes.append(f"there is no prior on {symbol}; {option} gives one")
    if not (survey.realisations or survey.simulated) and options.covariance_realizations is None:
        notes.append(
            "the covariance is taken as exact, with no Hartlap factor; "
            "if it comes from simulations, set covariance_realizations"
        )
    return notes


def _from_own_file(path: Path, options: SurveyOptions) -> _Part:
    """Read a `data_file`. If it is a preset's, it keeps the facts of its measurement."""
    file = public_name(path) if options.recognise_file else None
    name = next((name for name, preset in PRESETS.items() if preset.file == file), None)
    part = _from_file(path, options, published=name is not None)
    if name is None:
        return part
    survey = PRESETS[name].as_measured(part.survey)
    note = (
        f"this is the file of {name}, so what is known of its bin edges and simulations is used, "
        "but not that preset's cuts or priors"
    )
    return replace(part, survey=replace(survey, notes=(*survey.notes, note)))


def _from_file(path: Path, options: SurveyOptions, *, published: bool) -> _Part:
    """Read a file. A `published` n(z) ends at its outer centres, as in the standard library."""
    outer_cells = options.nz_outer_cells
    if outer_cells is None:
        outer_cells = not published or options.nz_file is not None
    request = Request(
        path,
        with_redshifts=not (options.nz_section or options.nz_file),
        data_sets=options.data_sets,
        nz_extension=None if options.nz_file else options.nz_extension,
        covmat_name=options.covmat_name,
        covariance_file=options.covariance_file,
        angle_unit=options.angle_unit,
        nz_outer_cells=outer_cells,
    )
    contents = read_contents(request)
    points = replace(contents.points, bins=np.sort(contents.points.bins, axis=1))
    if not len(points):
        raise InputError(f"{path} has no data points")
    sources = contents.sources
    if options.nz_file:
        request = replace(request, path=options.nz_file, nz_extension=options.nz_extension)
        sources = read_redshifts(request)
    used = int(points.bins.max()) + 1
    if not (sources or options.nz_section):
        raise InputError(f"{path} has no n(z); give nz_file or nz_section")
    # A spare column in a text table is more likely an index, an edge or a total than a bin.
    if (sources and used > len(sources)) or (options.nz_file and used != len(sources)):
        raise InputError(
            f"{path} has data for {used} bins, but {options.nz_file or 'its n(z)'} "
            f"has {len(sources)}"
        )
    count = len(sources) or used
    if count > MAX_BINS:
        raise InputError(f"{path} has {count} source bins; the limit is {MAX_BINS}")
    notes = contents.notes
    if any((source.density < 0).any() for source in sources):
        notes += ("n(z) has small negative values, which are kept",)
    for name in contents.unmodelled:
        if not (options.shift_sigma or options.shift_covariance):
            raise InputError(
                f"{path} has the n(z) uncertainty {name}, but only shifts are modelled; "
                "give shift_sigma or shift_covariance in its place"
            )
        notes += (f"your prior on Δz takes the place of the file's {name}",)
    fixed = NuisancePrior.zero(count)
    survey = Survey(
        path.stem, points, contents.values, contents.covariance, sources, fixed, fixed, notes=notes
    )
    survey = replace(survey, **contents.details)
    if sources and survey.bin_count != count:
        raise InputError(f"{path} has priors for {survey.bin_count} bins, but n(z) for {count}")
    keep = np.ones(len(points), dtype=bool)
    return _Part(survey, str(path), keep, contents.data_sets, contents.left_out, contents.tracers)


def _from_preset(name: str, options: SurveyOptions) -> _Part:
    preset = PRESETS[name]
    part = _from_file(public_file(preset.file), options, published=True)
    cuts = Cuts(part.survey.points, part.data_sets, part.left_out, {})
    keep = cuts.within(preset.angle_ranges if options.preset_cuts else {})
    survey = replace(preset.as_analysed(preset.as_measured(part.survey)), name=name)
    return replace(part, survey=survey, origin=name, keep=keep)


def _from_mock(name: str, options: SurveyOptions, mock: Callable[[str], Survey] | None) -> _Part:
    if mock is None:
        raise TypeError(f"the preset {name} is computed, so load_survey needs `mock`")
    survey = mock(name)
    statistic = survey.points.statistic
    found = {each.name: each.statistic for each in _MOCK_DATA_SETS if each.statistic in statistic}
    chosen, left_out = choose(found, Request(Path(name), data_sets=options.data_sets))
    survey = survey.select(np.isin(statistic, [found[each] for each in chosen]))
    keep = np.ones(len(survey.points), dtype=bool)
    data_sets = tuple(each for each in _MOCK_DATA_SETS if each.name in chosen)
    return _Part(survey, name, keep, data_sets, left_out)


def _finish(part: _Part, keep: BoolArray, options: SurveyOptions) -> Survey:
    """Cut one survey, and check what is left of it."""
    if not keep.any():
        raise InputError(f"[survey] the cuts remove all {len(keep)} points of {part.origin}")
    survey = part.survey.select(keep)
    if options.covariance_realizations is not None:
        survey = replace(survey, realisations=max(options.covariance_realizations, 0))
    hartlap_factor(survey.realisations, len(survey.points), f"{part.origin}: the covariance")
    check_data(
        survey.points, survey.values, survey.covariance, part.origin, options.covariance_file
    )
    return survey


def _joined_points(surveys: list[Survey]) -> Points:
    offsets = np.cumsum([0, *(survey.bin_count for survey in surveys)])
    return Points.join(
        [
            replace(survey.points, bins=survey.points.bins + offset)
            for survey, offset in zip(surveys, offsets, strict=False)
        ]
    )


def _combine(surveys: list[Survey]) -> Survey:
    def joined(priors: list[NuisancePrior]) -> NuisancePrior:
        mean = np.concatenate([prior.mean for prior in priors])
        return NuisancePrior(mean, block_diag(*(prior.covariance for prior in priors)))

    notes, first = [], 1
    for survey in surveys:
        notes.append(f"{survey.name} has bins {first} to {first + survey.bin_count - 1}")
        notes.extend(f"{survey.name}: {note}" for note in survey.notes)
        first += survey.bin_count
    return Survey(
        name="+".join(survey.name for survey in surveys),
        points=_joined_points(surveys),
        values=np.concatenate([survey.values for survey in surveys]),
        covariance=block_diag(
            *(s.covariance / hartlap_factor(s.realisations, len(s.points)) for s in surveys)
        ),
        sources=tuple(source for survey in surveys for source in survey.sources),
        shift=joined([survey.shift for survey in surveys]),
        calibration=joined([survey.calibration for survey in surveys]),
        alignment_slope=any(survey.alignment_slope for survey in surveys),
        tatt=any(survey.tatt for survey in surveys),
        simulated=any(survey.simulated for survey in surveys),
        credit="; ".join(survey.credit for survey in surveys if survey.credit),
        notes=tuple(notes),
        parts=tuple(surveys),
    )


def _prior(
    name: str,
    own: NuisancePrior,
    mean: tuple[float, ...],
    sigma: tuple[float, ...],
    covariance: Array | None = None,
) -> NuisancePrior:
    """Replace those parts of a survey's `own` prior that the user has given."""
    count = len(own.mean)

    def per_bin(option: str, values: tuple[float, ...]) -> Array:
        if len(values) not in (1, count):
            raise InputError(
                f"[survey] {name}_{option} has {len(values)} values, but there are {count} bins"
            )
        return np.full(count, values, dtype=float)

    if covariance is None:
        covariance = np.diag(per_bin("sigma", sigma) ** 2) if sigma else own.covariance
    return NuisancePrior(per_bin("mean", mean) if mean else own.mean, covariance)


def _prior_covariance(path: Path, count: int) -> Array:
    matrix = read_matrix(path)
    if len(matrix) != count:
        raise InputError(f"{path} has {len(matrix)} rows, but there are {count} bins")
    free = matrix.any(axis=0) | matrix.any(axis=1)
    checked_cholesky(matrix[np.ix_(free, free)], int(free.sum()), str(path))
    variance = np.diag(matrix)[free]
    if free.any() and (np.allclose(variance, 1) or variance.min() > 25):
        raise InputError(
            f"{path} gives Δz errors of {variance.min() ** 0.5:.2g} or more; "
            "it looks like an inverse covariance or a correlation matrix"
        )
    return (matrix + matrix.T) / 2
