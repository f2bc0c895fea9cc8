"""Following a posterior's tails beyond the draws, to where a proposal has lost them.

A proposal can leave a thin, curved ridge so abruptly that no draw lands on the rest of it. The
weights then look healthy, and the posterior comes out too narrow.
"""

from functools import partial

import numpy as np

from barelens.core.arrays import Array, IntArray
from barelens.sampling.climb import Density, Peak, climb, measure
from barelens.sampling.proposal import Proposal

_PROBES = 8
_EDGE = 0.004
"""A probe starts where this share of the weight lies beyond it."""
_AHEAD, _SLACK = 1.5, 0.5
"""It is pulled this many σ further, by a Gaussian of this many σ."""
_LN_MISSED = 2.5
"""A place is missed if its ln weight is this far above the mean weight's."""
_STEPS = 10


def find_missed_tails(
    density: Density, proposal: Proposal, points: Array, ln_weights: Array, negligible: float
) -> list[Peak]:
    """Return Gaussians on those tails that `proposal`, which drew `points` (n, d), hardly reaches.

    Each probe climbs the posterior while one coordinate is pulled outward, so it ends on the ridge.
    A tail counts if it adds more than the share `negligible` to a coordinate's variance.
    """
    weights = np.exp(ln_weights - ln_weights.max())
    ln_evidence = ln_weights.max() + np.log(weights.mean())
    weights /= weights.sum()
    mean = weights @ points
    offsets = points - mean
    sigmas = np.sqrt(weights @ offsets**2)
    sides = np.hstack([offsets / sigmas, -offsets / sigmas])
    # The sides that make the widths least certain.
    chosen = np.argsort(-(weights**2) @ sides.clip(min=0) ** 4)[:_PROBES]
    order = np.argsort(-sides[:, chosen], axis=0)
    edges = points[
        order[(np.cumsum(weights[order], axis=0) < _EDGE).sum(axis=0), range(len(chosen))]
    ]
    size = points.shape[1]
    pulls = np.vstack([np.eye(size), -np.eye(size)])[chosen] / (_SLACK * sigmas)

    def pull(places: Array, owners: IntArray) -> Array:
        ahead = np.vecdot(places - edges[owners], pulls[owners])
        return np.asarray(-((ahead - _AHEAD / _SLACK) ** 2) / 2)

    def pulled(places: Array, owners: IntArray) -> Array:
        return density(places) + pull(places, owners)

    everyone = np.arange(len(chosen))
    heights = pulled(edges, everyone)
    if not np.isfinite(heights).all():  # The run has used up its calls.
        return []
    starts = [Peak(e, h, proposal.local_root(e)) for e, h in zip(edges, heights, strict=True)]
    missed: list[Peak] = []
    for index, end in enumerate(climb(pulled, starts, _STEPS)):
        place, owner = end.centre[None], everyone[[index]]
        height = end.height - pull(place, owner)[0]
        if height - proposal.ln_density(place)[0] - ln_evidence < _LN_MISSED:
            continue
        ln_lever = 2 * np.log(np.abs((end.centre - mean) / sigmas).max()) - ln_evidence
        if Peak(end.centre, height, end.root).ln_mass + ln_lever > np.log(negligible / 3):
            tail = Peak(end.centre, height, measure(partial(pulled, owners=owner), end).root)
            missed += [tail] if tail.ln_mass + ln_lever > np.log(negligible) else []
    return missed
