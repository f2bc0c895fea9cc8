"""What is common to setting any model up again from the record in a chain's header."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, chdir
from pathlib import Path

from barelens.chains.chain import Chain
from barelens.core.errors import InputError
from barelens.model.cosmology import CosmologyModel, CosmologyOptions
from barelens.model.parameters import Parameters


def in_folder_of(chain: Chain) -> AbstractContextManager[None]:
    """Enter the folder in which a chain was run, from where its options name their files."""
    folder = Path(chain.record["folder"])
    return chdir(folder if folder.is_dir() else ".")


def cosmology_of(chain: Chain, parameters: Parameters) -> CosmologyModel | None:
    """Return the model of a chain's cosmology module, if it had one."""
    if not (step := chain.record["steps"].get("cosmology")):
        return None
    options = CosmologyOptions.parse(step["options"], f"the record in {chain.path}:")
    return CosmologyModel(options, parameters, step.get("derived"))


def check_likelihood(
    chain: Chain, names: Sequence[str], now: Callable[[], float], tolerance: float
) -> None:
    """Refuse a model that does not give the chain's sum of these likelihoods at its best row."""
    columns, row, foreign = chain.columns, chain.best, ", ".join(chain.record["foreign_modules"])
    if columns.keys() >= (keys := {f"likelihoods--{name}_like" for name in names}):
        then = sum(columns[key][row] for key in keys)
    elif foreign:
        raise InputError(f"{chain.path} used {foreign}, which barelens does not rerun")
    elif {"post", "prior"} <= columns.keys():
        then = columns["post"][row] - columns["prior"][row]
    else:
        return
    if not abs((value := now()) - then) < tolerance:
        cause = "have its data files changed?"
        if foreign:
            cause = f"barelens does not rerun {foreign}, which must have changed the prediction"
        raise InputError(
            f"{chain.path} has ln L = {then:.2f} at its best point, but its set-up now gives "
            f"{value:.2f}; {cause}"
        )
