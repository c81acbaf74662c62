"""All the evidence that two nodes may show the same ground, measured or not."""

from dataclasses import dataclass, replace

import numpy as np

from skytile.core.arrays import Bools, Ints
from skytile.core.groups import by_key, members
from skytile.overlap.footprints import RASTER
from skytile.overlap.graph import CENTRE, REACH, Graph, chained, mapped, pair_keys
from skytile.overlap.poses import meeting, pairs_between
from skytile.overlap.sequences import natural_order
from skytile.overlap.verification import DOUBTFUL
from skytile.splits.nodes import Nodes
from skytile.splits.shares import NO_SPLIT, SEVERAL
from skytile.splits.table import Table

# A homography's stated error held for nine points in ten on drawn surveys; the rest need room too.
_CAUTION, _LEAST_MARGIN = 1.5, 0.002
_LEAST_SEQUENCE = 3
_MANY_LOST = 0.1
_STEP_SIDES = 0.4  # from one frame of a survey to the next, at most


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
    strays, presumed = _strays(nodes, table)
    rows = np.flatnonzero(minor & (is_mixed | nodes.loose))
    near = chained(nodes.graph, rows, everything=True)
    near = near[(near.first < near.second) | ~np.isin(near.second, rows)]

    placed, near = near.keys[near.is_measured], near[near.gaps() < REACH + near.error.sum(1)]

    first, second = meeting(nodes.outlines, np.flatnonzero(minor), np.flatnonzero(nodes.active))
    exact = nodes.exact[first] & nodes.exact[second]
    rasters = (nodes.outlines.kind[first] == RASTER) & (nodes.outlines.kind[second] == RASTER)
    # Outlines that are not exact only fill in where pixels say nothing.
    rough = ~exact & ~np.isin(pair_keys(first, second), placed)
    # Within a component, pixels have placed the two apart, unless outlines that fit say otherwise.
    doubted = np.flatnonzero(rough & (groups[first] == groups[second]))
    outlined = pairs_between(nodes.outlines, first[doubted], second[doubted])
    contradicted = outlined[(outlined.error.min(1) < 1) & (outlined.share_shown() > 0)]
    rough[doubted] = False
    by_rasters, stated, guessed = (
        pairs_between(nodes.outlines, first[chosen], second[chosen])
        for chosen in (rasters, exact & ~rasters, rough)
    )
    copies = nodes.graph[~nodes.graph.is_measured]

    def useful(*parts: Graph) -> Graph:
        graph = Graph.joined(parts)
        ends = np.column_stack([graph.first, graph.second])
        ours, theirs = nodes.splits[ends].T
        graph = replace(graph, error=graph.error + nodes.slack[ends])
        apart = (graph.first != graph.second) & ((ours != theirs) | (ours == NO_SPLIT))
        return graph[nodes.active[ends].all(1) & apart]

    is_measured, near = near.is_measured, replace(near, error=near.error * _CAUTION + _LEAST_MARGIN)
    guessed = useful(guessed, contradicted, presumed, copies, near[~is_measured])
    return Links(useful(near[is_measured], by_rasters), useful(stated), guessed, strays)


def known_splits(groups: Ints, splits: Ints) -> Ints:
    """For each row, its group's one split, or NO_SPLIT, or SEVERAL."""
    known = np.full(len(groups), NO_SPLIT)
    np.maximum.at(known, groups, splits)
    known[groups[(splits != NO_SPLIT) & (splits != known[groups])]] = SEVERAL
    return known[groups]


def _strays(nodes: Nodes, table: Table) -> tuple[Bools, Graph]:
    """The frames over a lake match nothing, which does not make them separate ground.

    Where most frames of a sequence overlap another, its small components are taken to be such.
    """
    groups = nodes.graph[nodes.graph.error.sum(1) < DOUBTFUL].components(len(nodes))
    rows = np.flatnonzero(nodes.active[nodes.keyframe[: len(table)]] & table.in_use)
    order, follows = natural_order([table.paths[row] for row in rows.tolist()])
    rows, runs = rows[order], np.cumsum(~follows, dtype=np.int64)
    is_ordered = np.bincount(runs)[runs] >= _LEAST_SEQUENCE
    # Names that give no order leave only the flight to go by.
    sequence = by_key(np.where(is_ordered, runs, -1 - table.flights[rows]).tolist())
    strays, tethers = np.zeros(len(nodes), bool), [np.empty((0, 5), np.int64)]
    for at in members(sequence, np.arange(len(rows))):
        ours = np.array(list(dict.fromkeys(nodes.keyframe[rows[at]].tolist())))
        _, component, counts = np.unique(groups[ours], return_inverse=True, return_counts=True)
        if 2 * counts[counts > 1].sum() <= len(ours):
            continue
        lost = counts[component] <= (counts.max() / 2 if is_ordered[at[0]] else 1)
        # If matching fails so often, the gaps between large components prove nothing either.
        if is_ordered[at[0]] and lost.mean() > _MANY_LOST:
            lost = component != counts.argmax()
        strays[ours[lost]] |= ~nodes.exact[ours[lost]]
        if is_ordered[at[0]]:
            placed = np.flatnonzero(~lost)
            adrift = np.flatnonzero(lost & ~nodes.outlines.placed[ours])
            beside = placed[(np.searchsorted(placed, adrift) - [[1], [0]]).clip(0, len(placed) - 1)]
            tethers.append(np.column_stack([ours[adrift], *ours[beside], *abs(beside - adrift)]))
    return strays, _within_tethers(nodes.graph, np.vstack(tethers))


def _within_tethers(graph: Graph, tethers: Ints) -> Graph:
    """Each row is a stray, the placed frames before and after it, and its steps from each.

    It may show whatever lies within so many steps of both, where their chains say where that is.
    """
    anchors = np.unique(tethers[:, 1:3])
    around = Graph.joined(
        [Graph.loops(anchors), chained(graph, anchors, everything=True)]
    ).ordered()
    x, y = (each[:, 0] - 0.5 for each in mapped(around.reversed().matrix, CENTRE))
    sides = np.hypot(x, y) - around.error.sum(1)
    keys, is_within = [], []
    for anchor, steps in ((1, 3), (2, 4)):
        at, pair = around.leaving(tethers[:, anchor])
        keys.append(tethers[at, 0] << 32 | around.second[pair])
        is_within.append(sides[pair] < 1 + _STEP_SIDES * tethers[at, steps])
    every, within = np.concatenate(keys), np.concatenate(is_within)
    pairs = np.setdiff1d(every[within], every[~within])
    return Graph.anywhere(pairs >> 32, pairs & 0xFFFFFFFF)
