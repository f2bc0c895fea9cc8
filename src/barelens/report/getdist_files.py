"""A chain in GetDist's own format, with its labels and ranges."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from barelens.chains.chain import Chain
from barelens.report.parameters import Parameter


def write_getdist(chain: Chain, parameters: Sequence[Parameter], root: Path) -> list[Path]:
    """Write the files that ``getdist.loadMCSamples(root)`` opens, and return them."""
    names = [re.sub(r"[^\w-]", "_", p.name) for p in parameters]
    labels = [
        p.axis_label.strip("$") if p.axis_label.startswith("$") else p.text for p in parameters
    ]
    is_markov = chain.convergence.autocorrelation is not None
    texts = {
        ".paramnames": [
            f"{n}{'*' * (not p.sampled)}\t{x}"
            for n, p, x in zip(names, parameters, labels, strict=True)
        ],
        ".ranges": [
            f"{n}\t{p.walls[0]:.17g}\t{p.walls[1]:.17g}"
            for n, p in zip(names, parameters, strict=True)
            if p.walls
        ],
        # The burn-in is already gone, and GetDist must not remove any more.
        ".properties.ini": [
            "burn_removed = T",
            f"sampler = {'mcmc' if is_markov else 'uncorrelated'}",
        ],
    }
    for suffix, lines in texts.items():
        Path(f"{root}{suffix}").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    minus_post = -chain.columns.get("post", np.zeros(len(chain.weights)))
    rows = np.column_stack(
        [chain.weights / chain.weights.max(), minus_post, *(p.values for p in parameters)]
    )
    np.savetxt(f"{root}.txt", rows, fmt="%.9g")
    return [Path(f"{root}{suffix}") for suffix in (".txt", *texts)]
