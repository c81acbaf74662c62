"""What a draw gives out: sources, blocks of mosaics, and keyframes that stand for near copies."""

from dataclasses import dataclass, replace

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import by_key
from skytile.geometry.grid import Grid
from skytile.overlap.footprints import KIND, RASTER, Outlines, project
from skytile.overlap.graph import Graph
from skytile.overlap.keyframes import MOST_SHIFT, contracted, keyframes_of, regrouped, shift_of
from skytile.overlap.poses import checked
from skytile.overlap.sequences import augmented_copies
from skytile.recipe import Recipe
from skytile.sources.source import ALL_WITHHELD
from skytile.splits import mosaics
from skytile.splits.shares import NO_SPLIT
from skytile.splits.table import Table, loads_of


@dataclass(frozen=True, slots=True, eq=False)
class Nodes:
    """The table's rows, and then the blocks. Only `active` ones take part."""

    source: Ints  # each one's row of the table
    keyframe: Ints  # the node whose fate it shares
    active: Bools
    slack: Floats  # how far its near copies reach beyond it, as a share of its side
    sizes: Ints
    outlines: Outlines
    exact: Bools  # its outline is as stated, and no pixels contradict it
    graph: Graph
    splits: Ints
    zones: dict[int, Grid]
    loads: Floats
    blocks: dict[int, tuple[Ints, Ints]]  # of each mosaic that is cut up: its nodes, and their xywh

    def __len__(self) -> int:
        return len(self.source)

    @property
    def loose(self) -> Bools:
        return np.asarray(self.active & (self.splits == NO_SPLIT))

    @property
    def weights(self) -> Floats:
        """How many sources in use each stands for."""
        return self.loads[:, 0]


def nodes_of(table: Table, graph: Graph, recipe: Recipe) -> Nodes:
    outlines, exact = checked(Outlines.of(table.footprints), graph, table.sizes, table.flights)
    rows = np.arange(len(table))
    active = np.ones(len(table), bool)
    active[[row for row, zones in table.zones.items() if zones == ALL_WITHHELD]] = False
    nodes = Nodes(
        source=rows,
        keyframe=rows,
        active=active,
        slack=np.zeros(len(table)),
        sizes=table.sizes,
        outlines=outlines,
        exact=exact,
        graph=graph,
        splits=table.splits,
        zones=dict(table.zones),
        loads=loads_of(table.in_use.astype(np.float64), table.object_rows, table.object_classes),
        blocks={},
    )
    return _with_keyframes(_with_blocks(nodes, table, recipe), table)


def _with_blocks(nodes: Nodes, table: Table, recipe: Recipe) -> Nodes:
    rasters = np.flatnonzero((table.footprints[:, KIND] == RASTER) & nodes.active).tolist()
    cut_up = {row: some for row in rasters if (some := mosaics.cut_up(table, row, recipe))}
    if not cut_up:
        return nodes
    parts = [(row, block) for row, some in cut_up.items() for block in some]
    parent, xywh = np.array([row for row, _ in parts]), np.array([b.xywh for _, b in parts])
    rows, source = len(table) + np.arange(len(parts)), np.append(nodes.source, parent)
    blocks = {row: (rows[parent == row], xywh[parent == row]) for row in cut_up}

    corner, extent = xywh[:, :2] / table.sizes[parent], xywh[:, 2:] / table.sizes[parent]
    u, v = (corner[:, None] + extent[:, None] * [[0, 0], [1, 0], [1, 1], [0, 1]]).transpose(2, 0, 1)
    old = nodes.outlines
    corners = np.vstack([old.corners, project(old.corners[parent, None], u, v)])
    # A mosaic's matches reach its blocks by chains through it.
    inside = replace(Graph.loops(rows), second=parent)
    inside.matrix[:, [0, 1], [0, 1]], inside.matrix[:, :2, 2] = extent, corner
    is_matched = np.isin(parent, [nodes.graph.first, nodes.graph.second])

    object_rows, weights = table.object_rows.copy(), nodes.weights[source]
    for row, (ours, places) in blocks.items():
        objects = np.flatnonzero(table.object_rows == row)
        object_rows[objects] = ours[mosaics.block_of(table.object_boxes[objects], places)]
        weights[ours] /= len(ours)
    active = nodes.active[source]
    active[parent] = False
    return Nodes(
        source=source,
        keyframe=np.arange(len(source)),
        active=active,
        slack=nodes.slack[source],
        sizes=np.vstack([table.sizes, xywh[:, 2:]]),
        outlines=Outlines(old.kind[source], corners, old.margin[source]),
        exact=nodes.exact[source],
        graph=Graph.joined([nodes.graph, inside[is_matched]]),
        splits=np.append(table.splits, [block.split for _, block in parts]),
        zones=nodes.zones | {r: b.zones for r, (_, b) in enumerate(parts, len(table)) if b.zones},
        loads=loads_of(weights, object_rows, table.object_classes),
        blocks=blocks,
    )


def _with_keyframes(nodes: Nodes, table: Table) -> Nodes:
    """Near copies that are alike in all else become one node."""
    graph = Graph.joined([nodes.graph, _presumed_copies(nodes, table)]).best()
    keyframes = keyframes_of(graph, len(nodes))
    groups = np.arange(len(nodes))
    crowded = np.bincount(keyframes.second)[keyframes.second] > 1
    rows = np.flatnonzero(crowded & nodes.active)
    columns = [keyframes.second, nodes.splits, nodes.outlines.placed, *nodes.sizes.T]
    columns += [each[nodes.source] for each in (table.given, table.in_use, table.unseen)]
    states = np.column_stack([each[rows] for each in columns]).tolist()
    keys = (
        (*state, nodes.zones.get(row)) for row, state in zip(rows.tolist(), states, strict=True)
    )
    groups[rows] = rows[by_key(keys)]

    ways, slack, loads = (
        regrouped(keyframes, groups),
        nodes.slack.copy(),
        np.zeros(nodes.loads.shape),
    )
    np.maximum.at(slack, groups, np.minimum(shift_of(ways.matrix) + ways.error.sum(1), 1))
    np.add.at(loads, groups, nodes.loads)
    active, graph = nodes.active & (groups == nodes.keyframe), contracted(graph, ways)
    return replace(nodes, keyframe=groups, active=active, slack=slack, graph=graph, loads=loads)


def _presumed_copies(nodes: Nodes, table: Table) -> Graph:
    """Augmented copies by their names, and frames with no match that state the same footprint."""
    frames = nodes.outlines.kind > RASTER
    frames[nodes.graph.first] = frames[nodes.graph.second] = False
    rows = np.flatnonzero(frames)
    step = 2 ** np.floor(np.log2(MOST_SHIFT * nodes.outlines.radius[rows]))
    cells = np.round(nodes.outlines.corners[rows] / step[:, None])
    same_place = rows[by_key(map(tuple, cells.tolist()))]
    first = np.append(np.arange(len(table)), rows)
    second = np.append(augmented_copies(table.paths), same_place)
    return Graph.anywhere(first[first != second], second[first != second])
