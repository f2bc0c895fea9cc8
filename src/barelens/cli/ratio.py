"""``barelens ratio``: the posterior of R = d2/d1, from files."""

import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np

from barelens.core.arrays import Array
from barelens.core.errors import InputError
from barelens.core.files import atomic_path, refuse_overwrite
from barelens.core.options import Options
from barelens.ratio.files import RatioFiles
from barelens.ratio.groups import Estimate, Settings

SAMPLES = 10_000
_PLOT_FORMATS = (".png", ".pdf", ".svg")


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="one table or .npz file with d1 and d2; or the denominator, then each numerator",
    )
    _add_schema(parser, "data (each file is .npy, text or CSV)", RatioFiles, skip="data_file")
    add_shared_arguments(parser)
    parser.add_argument(
        "--samples", type=Path, metavar="FILE", help=f"write {SAMPLES} draws as text"
    )


def add_shared_arguments(parser: ArgumentParser) -> None:
    """Declare the estimator's settings and the outputs."""
    _add_schema(parser, "estimator", Settings)
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw P(R): .png, .pdf or .svg")
    parser.add_argument("--density", type=Path, metavar="FILE", help="write P(R) as text")
    parser.add_argument("--overwrite", action="store_true", help="replace existing output files")


def _add_schema(parser: ArgumentParser, title: str, schema: type[Options], skip: str = "") -> None:
    group, meanings = parser.add_argument_group(title), schema.meanings()
    for name, field in schema.model_fields.items():
        if name == skip:
            continue
        flags, meaning = [f"--{name.replace('_', '-')}"], meanings[name]
        if name in ("a1", "a2"):
            flags.append(f"--{name.upper()}")
        extra: dict[str, Any] = {"metavar": "FILE" if "Path" in str(field.annotation) else "X"}
        if field.annotation is bool:
            extra = {"action": BooleanOptionalAction}
        elif get_origin(field.annotation) is tuple:
            extra = {"nargs": "+", "metavar": "NAME" if name == "columns" else "FILE"}
        elif isinstance(field.default, str):
            extra = {"metavar": f"{{{','.join(get_args(field.annotation))}}}"}
        group.add_argument(*flags, dest=name, help=meaning, **extra)


def given(arguments: Namespace, schema: type[Options]) -> dict[str, Any]:
    """Return the options of `schema` that were typed."""
    typed = vars(arguments).items()
    return {key: value for key, value in typed if key in schema.model_fields and value is not None}


def check_outputs(arguments: Namespace, inputs: Sequence[Path]) -> None:
    """Refuse, before any work, an output that cannot or must not be written."""
    if arguments.plot and arguments.plot.suffix.lower() not in _PLOT_FORMATS:
        raise InputError(
            f"--plot {arguments.plot}: the name must end in {', '.join(_PLOT_FORMATS)}"
        )
    taken = {path.resolve() for path in inputs}
    for path in filter(None, map(vars(arguments).get, ("plot", "density", "samples"))):
        if path.resolve() in taken:
            raise InputError(f"{path} is already an input or an output of this command")
        taken.add(path.resolve())
        refuse_overwrite(path, overwrite=arguments.overwrite)


def run(arguments: Namespace) -> None:
    """Print the posterior, and write the files that were asked for."""
    options = given(arguments, RatioFiles)
    if arguments.files and options.keys() & {"d1", "d2"}:
        raise InputError("give the data either as plain arguments or with --d1 and --d2")
    if len(arguments.files) == 1:
        options["data_file"] = arguments.files[0]
    elif arguments.files:
        options |= {"d1": arguments.files[:1], "d2": arguments.files[1:]}
    files = RatioFiles.parse(options, "option")
    settings = Settings.parse(given(arguments, Settings), "option")
    check_outputs(arguments, files.paths)
    group = files.read()
    try:
        estimate = group.estimate(settings)
    except InputError as error:
        raise InputError(f"{error} (in {', '.join(map(str, files.paths))})") from None

    write_outputs(arguments, [estimate])
    if arguments.samples:
        with atomic_path(arguments.samples) as scratch:
            draws = estimate.posterior.sample(SAMPLES, seed=0)
            np.savetxt(scratch, draws, fmt="%.12g", header=" ".join(estimate.names))
    summary = estimate.summary()
    if arguments.json:
        single = summary["ratios"][0] if len(estimate.names) == 1 else {}
        print(json.dumps({**single, **summary, "settings": settings.model_dump()}, indent=2))
    else:
        print(table(summary))


def write_outputs(
    arguments: Namespace, estimates: Sequence[Estimate], predicted: Array | None = None
) -> None:
    """Write the plot and the density, if they were asked for."""
    ratios = {n: m for e in estimates for n, m in zip(e.names, e.marginals, strict=True)}
    if arguments.plot:
        from barelens.report.ratio_figures import posterior_figure

        with atomic_path(arguments.plot) as scratch:
            posterior_figure(ratios, predicted).savefig(scratch, dpi=150)
    if arguments.density:
        grids = {name: marginal.span() for name, marginal in ratios.items()}
        columns = [c for name, grid in grids.items() for c in (grid, ratios[name].pdf(grid))]
        header = " ".join(f"{name} p_{name}" for name in ratios)
        with atomic_path(arguments.density) as scratch:
            np.savetxt(scratch, np.column_stack(columns), fmt="%.12g", header=header)


def table(summary: dict[str, Any]) -> str:
    """Return an `Estimate.summary` as text, with as many digits as the errors warrant."""
    rows = [["ratio", "median", "68% interval", "95% interval", "mode"]]
    if "predicted" in summary["ratios"][0]:
        rows[0].append("predicted")
    for ratio in summary["ratios"]:
        low, high = ratio["interval_68"]
        digits = 3 + int(np.log10(1 + max(abs(low), abs(high)) / (high - low or 1)) + 0.5)
        values = [ratio[key] for key in ("median", "interval_68", "interval_95", "mode")]
        values += [ratio["predicted"]] if "predicted" in ratio else []
        cells = (" to ".join(f"{x:#.{digits}g}".rstrip(".") for x in np.ravel(v)) for v in values)
        rows.append([ratio["name"], *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(summary["ratios"]) > 1:
        lines.append("Correlations:")
        lines += ["".join(f"{x:7.2f}" for x in row) for row in summary["correlation"]]
    if summary["dof"]:
        fit = "χ² = {chi2:.2f} for {dof} degrees of freedom, p = {p_value:.2g}".format(**summary)
        lines.append(f"Proportionality: {fit}")
    if summary["widening"] > 1:
        lines.append(f"The intervals are widened by up to {summary['widening']:.2f}, to cover.")
    return "\n".join([*lines, *(f"Warning: {note}" for note in summary["notes"])])
