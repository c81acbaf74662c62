"""Which train panes show the ground of held-out ones.

`tile` wants a connected graph and fills in the rest by chains. The audit verifies each pair that it
counts, and spends its matches on pairs that cross from a held-out split to train.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from skytile.audit.panes import Pane
from skytile.audit.views import View
from skytile.core.arrays import Bools, Ints
from skytile.core.groups import least_of_each, members
from skytile.core.threads import map_ahead, usable_cores
from skytile.overlap.candidates import by_appearance, by_position
from skytile.overlap.footprints import Outlines
from skytile.overlap.graph import Graph, chained, mapped, pair_keys
from skytile.overlap.verification import verify_pairs

_EACH = 3  # pairs of each kind, for one pane in one round
_ROUNDS = 2  # of neighbours of neighbours
_SPARE_PAIRS = 200  # with no more than this, every pair is tried
_MOST_ERROR = 0.08  # of a side. Matches between unrelated rows of crops are less exact.
_FAR_M = 3000  # on Mercator's map; more than a stale fix or an unstated tilt accounts for
_WHOLE = 0.995
_PAIRS_A_TASK = 8


def within_reach(train: Sequence[Pane], held_out: Sequence[Pane]) -> list[Pane]:
    """All but the train panes whose position is far from that of every held-out one."""
    outlines = Outlines.of(np.array([pane.footprint for pane in (*held_out, *train)]))
    count, radius = len(held_out), outlines.radius
    if not outlines.placed[:count].all():
        return list(train)
    reach = _FAR_M + radius[count:] + radius[:count].max()
    theirs = outlines.centre[:count]
    far = (
        abs(theirs - at).min() > most
        for at, most in zip(outlines.centre[count:], reach, strict=True)
    )
    return [pane for pane, is_far in zip(train, far, strict=True) if not is_far]


def leaking_pairs(panes: Sequence[Pane], views: Sequence[View]) -> Graph:
    """From a held-out pane to a train pane."""
    rows, held_out = np.arange(len(panes)), np.array([pane.split != "train" for pane in panes])
    verify = partial(verify_pairs, dict(enumerate(view.description for view in views)))
    graph, tried = Graph.joined([]), rows[:0]
    whole = np.zeros(len(rows), bool)  # held-out panes of which train is known to show all

    def try_pairs(*kinds: Ints) -> None:
        nonlocal graph, tried
        keys = np.setdiff1d(pair_keys(*np.vstack(kinds).T), tried)
        pairs = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
        tasks = np.split(pairs, range(_PAIRS_A_TASK, len(pairs), _PAIRS_A_TASK))
        graph = Graph.joined([graph, *map_ahead(verify, tasks, usable_cores())])
        graph, tried = graph[graph.error.sum(1) < _MOST_ERROR], np.append(tried, keys)
        for at, _, shared in sightings(_outward(graph, held_out), views):
            whole[at] = shared.any(0).mean() > _WHOLE

    def crossing(pairs: Ints) -> Ints:
        untried = ~np.isin(pair_keys(*pairs.T), tried)
        return _first_few(pairs[untried & (held_out[pairs].sum(1) == 1) & ~whole[pairs].any(1)])

    signatures = [view.description.signatures() for view in views]
    alike, _, still = by_appearance(signatures, rows, held_out)
    outlines = Outlines.of(np.array([pane.footprint for pane in panes]))
    close = by_position(outlines, rows, np.ones(len(rows), bool))
    for side in (held_out, ~held_out):
        kinds = alike[still], alike[~still], close
        try_pairs(*(crossing(pairs[side[pairs[:, 0]]]) for pairs in kinds))
    # A held-out pane that finds no train pane by itself may be led to one by its like.
    try_pairs(_first_few(alike[held_out[alike].all(1) & ~whole[alike[:, 0]]]))
    if held_out.sum() * (~held_out).sum() <= _SPARE_PAIRS:
        try_pairs(np.argwhere(held_out[:, None] & ~held_out))
    for _ in range(_ROUNDS):
        near = chained(graph, rows[held_out & ~whole])
        shared = near.share_shown()
        near = near[np.argsort(-shared, kind="stable")[: np.count_nonzero(shared)]]
        try_pairs(crossing(np.column_stack([near.first, near.second])))
    return _outward(graph, held_out)


def sightings(pairs: Graph, views: Sequence[View]) -> Iterator[tuple[int, Ints, Bools]]:
    """Each first pane, its second panes, and for each of those the first's probes that it shows."""
    for edges in members(pairs.first, np.arange(len(pairs))):
        at, others = int(pairs.first[edges[0]]), pairs.second[edges]
        points = zip(others, *mapped(pairs.matrix[edges], views[at].probes), strict=True)
        yield at, others, np.array([views[other].shows(x, y) for other, x, y in points])


def _outward(graph: Graph, held_out: Bools) -> Graph:
    graph = graph.both_ways()
    return graph[held_out[graph.first] & ~held_out[graph.second]]


def _first_few(pairs: Ints) -> Ints:
    return pairs[least_of_each(pairs[:, 0], np.zeros(len(pairs)), _EACH)]
