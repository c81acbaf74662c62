"""All the evidence that two nodes may show the same ground, measured or not."""

from dataclasses import dataclass, replace

import numpy as np

from skytile.core.arrays import Bools, Ints
from skytile.core.groups import by_key, members
from skytile.overlap.footprints import RASTER
from skytile.overlap.graph import Graph, chained, pair_keys
from skytile.overlap.poses import meeting, pairs_between
from skytile.overlap.sequences import natural_order
from skytile.splits.nodes import Nodes
from skytile.splits.shares import NO_SPLIT, SEVERAL
from skytile.splits.table import Table

# A homography's stated error held for nine points in ten on drawn surveys; the rest need room too.
_CAUTION, _LEAST_MARGIN = 1.5, 0.002
_LEAST_SEQUENCE = 3


@dataclass(frozen=True, slots=True, eq=False)
class Links:
    """Each pair once. Pairs that are settled in one split are left out."""

    measured: Graph  # by pixels, or by georeferences
    stated: Graph  # by footprints that can be trusted
    guessed: Graph
    strays: Bools  # nodes that are part of a survey, but that nothing places in it


def links_of(nodes: Nodes, table: Table, main: int) -> Links:
    groups = nodes.graph.components(len(nodes))
    minor = nodes.active & (nodes.splits != main)
    is_mixed = known_splits(groups, np.where(nodes.active, nodes.splits, NO_SPLIT)) != nodes.splits
    strays, presumed = _strays(nodes, table, groups)
    rows = np.union1d(np.flatnonzero(minor & (is_mixed | nodes.loose)), presumed.second)
    near = chained(nodes.graph, rows)
    near = near[(near.first < near.second) | ~np.isin(near.second, rows)]

    first, second = meeting(nodes.outlines, np.flatnonzero(minor), np.flatnonzero(nodes.active))
    exact = nodes.exact[first] & nodes.exact[second]
    rasters = (nodes.outlines.kind[first] == RASTER) & (nodes.outlines.kind[second] == RASTER)
    # Outlines that are not exact only fill in where pixels say nothing.
    rough = ~exact & ~np.isin(pair_keys(first, second), near.keys)
    # Within a component, pixels have placed the two apart, unless outlines that fit say otherwise.
    doubted = np.flatnonzero(rough & (groups[first] == groups[second]))
    outlined = pairs_between(nodes.outlines, first[doubted], second[doubted])
    contradicted = outlined[(outlined.error.min(1) < 1) & (outlined.share_shown() > 0)]
    rough[doubted] = False
    by_rasters, stated, guessed = (
        pairs_between(nodes.outlines, first[chosen], second[chosen])
        for chosen in (rasters, exact & ~rasters, rough)
    )
    # A stray may show whatever the frames before and after it in the survey come near.
    around = near.both_ways().ordered()
    at, step = around.leaving(presumed.second)
    further = Graph.anywhere(presumed.first[at], around.second[step])
    copies = nodes.graph[~nodes.graph.is_measured]

    def useful(*parts: Graph) -> Graph:
        graph = Graph.joined(parts)
        ends = np.column_stack([graph.first, graph.second])
        ours, theirs = nodes.splits[ends].T
        graph = replace(graph, error=graph.error + nodes.slack[ends])
        apart = (graph.first != graph.second) & ((ours != theirs) | (ours == NO_SPLIT))
        return graph[nodes.active[ends].all(1) & apart]

    near = replace(near, error=near.error * _CAUTION + _LEAST_MARGIN)
    guessed = useful(guessed, contradicted, presumed, further, copies)
    return Links(useful(near, by_rasters), useful(stated), guessed, strays)


def known_splits(groups: Ints, splits: Ints) -> Ints:
    """For each row, its group's one split, or NO_SPLIT, or SEVERAL."""
    known = np.full(len(groups), NO_SPLIT)
    np.maximum.at(known, groups, splits)
    known[groups[(splits != NO_SPLIT) & (splits != known[groups])]] = SEVERAL
    return known[groups]


def _strays(nodes: Nodes, table: Table, groups: Ints) -> tuple[Bools, Graph]:
    """The frames over a lake match nothing, which does not make them separate ground.

    Where most frames of a sequence overlap another, any small component is taken to be such.
    Those with no position are paired with the last frame before and the first after that is placed.
    """
    is_live = nodes.active[: len(table)] & table.in_use
    rows = np.flatnonzero(is_live)
    order, follows = natural_order([table.paths[row] for row in rows.tolist()])
    rows, runs = rows[order], np.cumsum(~follows, dtype=np.int64)
    is_ordered = np.bincount(runs)[runs] >= _LEAST_SEQUENCE
    # Names that give no order leave only the flight to go by.
    sequence = by_key(np.where(is_ordered, runs, -1 - table.flights[rows]).tolist())
    strays, pairs = np.zeros(len(nodes), bool), []
    for at in members(sequence, np.arange(len(rows))):
        ours = rows[at]
        _, component, counts = np.unique(groups[ours], return_inverse=True, return_counts=True)
        if 2 * counts[counts > 1].sum() <= len(ours):
            continue
        lost = counts[component] <= counts.max() / 2 if is_ordered[at[0]] else counts[component] < 2
        strays[ours[lost]] = ~nodes.exact[ours[lost]]
        if is_ordered[at[0]]:
            placed, adrift = (
                np.flatnonzero(~lost),
                np.flatnonzero(lost & ~nodes.outlines.placed[ours]),
            )
            for beside in np.searchsorted(placed, adrift) - [[1], [0]]:
                anchors = placed[beside.clip(0, len(placed) - 1)]
                pairs.append(Graph.anywhere(ours[adrift], ours[anchors]))
    return strays, Graph.joined(pairs)
