"""An analysis in a chain's header: writing it there, and building it again."""

from typing import Any

import numpy as np

from barelens.cells.options import CellOptions
from barelens.chains.chain import Chain
from barelens.core.errors import InputError
from barelens.model.amplitudes import CompressedCells
from barelens.model.data import load_data
from barelens.model.distances import Distances
from barelens.model.options import DataOptions
from barelens.model.parameters import Parameters, row_values
from barelens.model.rebuild import check_likelihood, cosmology_of, in_folder_of
from barelens.model.stages import Stages
from barelens.survey.survey import RedshiftDistribution
from barelens.universe.cosmology import Fiducial


def record_of(analysis: Stages) -> dict[str, dict[str, Any]]:
    """Return, by module, what a chain's header must hold for `of_chain`."""
    fiducial = analysis.fiducial.model_dump(mode="json")
    if analysis.fiducial.nonlinear != "mead2020_feedback":
        del fiducial["logt_agn"]
    survey: dict[str, Any] = {
        "options": analysis.options.model_dump(mode="json"),
        "inputs": analysis.checks(),
        **analysis.described(),
    }
    for name in ("shift", "calibration") if analysis.has_two_point else ():
        prior = getattr(analysis.data, name).prior
        survey[name] = {key: value.tolist() for key, value in vars(prior).items()}
    if (vector := analysis.vector) and analysis.options.nz_section:
        survey["redshifts"] = [
            [nz.z.tolist(), nz.density.tolist()]
            for nz in vector.observables.distributions[: len(analysis.data.shift.names)]
        ]
    steps = {"survey": survey, "fiducial": {"options": fiducial}}
    if options := analysis.cell_options:
        edges = {n: getattr(options, n).tolist() for n in ("k_edges", "z_edges", "distance_edges")}
        groups = analysis.cells.groups() if isinstance(analysis.cells, CompressedCells) else {}
        described = {"fiducial": fiducial, **edges, "parameters": groups}
        if analysis.marginal:
            described["modes"] = len(analysis.marginal.noise.whitener)
        if layout := analysis.band_layout:
            described["bands"] = {"k_cuts": layout.k_cuts, "z_cuts": layout.z_cuts}
        steps["amplitude_cells"] = {"options": options.model_dump(mode="json"), **described}
    return steps


def recorded_arguments(chain: Chain) -> dict[str, Any]:
    """Return the arguments of the `Setup` in a chain's header.

    Only options and numbers are read, so no code that the header names is run.
    """
    steps, parameters = chain.record["steps"], Parameters.of_chain(chain)
    if "survey" not in steps:
        raise InputError(f"{chain.path} is no fit to a survey")
    if not steps.keys() & {"fiducial", "cosmology"}:
        raise InputError(f"{chain.path} took its model from another project's module")
    survey, cells = steps["survey"], steps.get("amplitude_cells")
    where = f"the record in {chain.path}:"
    options = DataOptions.parse(survey["options"], where)
    stored = [RedshiftDistribution(*np.array(nz)) for nz in survey.get("redshifts", ())]
    with in_folder_of(chain):
        vector = load_data(options, lambda _: stored)
        distances = Distances.load(options, vector)
    fiducial = cells["fiducial"] if cells else steps.get("fiducial", {}).get("options", {})
    return {
        "options": options,
        "vector": vector,
        "parameters": parameters,
        "cells": cells and CellOptions.parse(cells["options"], where),
        "fiducial": Fiducial.parse(fiducial, where),
        "cosmology": cosmology_of(chain, parameters),
        "distances": distances,
        "aligned": "intrinsic_alignment" in steps,
        "groups": cells and cells.get("parameters"),
    }


def confirm(analysis: Stages, chain: Chain) -> None:
    """Get ready to `evaluate` the rows of `chain`, and check that this gives its likelihood."""
    if analysis.cosmology and analysis.cosmology.options.method == "table":
        analysis.cosmology.use_table(*analysis.probes())
    values, others = row_values(chain, chain.best), 0.0
    if analysis.has_two_point and not chain.record["foreign_modules"]:
        others = analysis.data.ln_joint_prior(values)
        others -= analysis.data.shift.ln_norm * (chain.record["format"] < 3)
    if analysis.marginal and chain.record["format"] < 3 and not chain.record["foreign_modules"]:
        # Its full grid kept fewer combinations of the data, so only the data can be compared.
        white, survey = (
            analysis.data.noise.whiten(analysis.data.noise.data),
            chain.record["steps"]["survey"],
        )
        if not np.allclose(
            np.array([white @ white, white.sum()]), survey["checks"][:2], 1e-3, 1e-2
        ):
            raise InputError(f"{chain.path} had other data; have its data files changed?")
        return
    names = ["2pt"] * analysis.has_two_point + ["distances"] * bool(analysis.distances)
    # Each faint combination of the data that only one of the two keeps adds a little noise.
    modes = chain.record["steps"].get("amplitude_cells", {}).get("modes")
    is_same = not analysis.marginal or modes == len(analysis.marginal.noise.whitener)
    check_likelihood(
        chain,
        names,
        lambda: analysis.evaluate(values).log_likelihood + others,
        0.1 if is_same else 1,
    )
