"""`--split-by auto`: no piece of ground shows in two splits."""

from dataclasses import dataclass, replace

import numpy as np

from skytile.core.arrays import Bools, Ints
from skytile.geometry.grid import Grid
from skytile.overlap.graph import Graph
from skytile.recipe import SPLITS, Recipe
from skytile.sources.source import ALL_WITHHELD, WITHHELD
from skytile.splits import mosaics
from skytile.splits.assignment import Draw, assign
from skytile.splits.ground import CELLS, Ground
from skytile.splits.links import Links, links_of
from skytile.splits.nodes import Nodes, nodes_of
from skytile.splits.shares import EVERY_SPLIT, NO_SPLIT, SEVERAL, shares_of
from skytile.splits.table import ZONE_OF, Table, ranks_of


@dataclass(frozen=True, slots=True, eq=False)
class Result:
    table: Table  # with every split filled in
    leaked: dict[str, float]  # the share of each held-out split's pixels that train shows too
    unchecked: Bools  # neither pixels nor a footprint say what ground these show
    yielded: Ints  # rows that had a split, and have given up ground


def split_by_ground(table: Table, graph: Graph, recipe: Recipe) -> Result:
    nodes, shares = nodes_of(table, graph, recipe), shares_of(recipe)
    links = links_of(nodes, table, int(shares.argmax()))
    ground = _empty_ground(nodes, links, table, recipe)
    yielded = _claim_known_ground(ground, nodes, table)

    matched = np.isin(np.arange(len(nodes)), [nodes.graph.first, nodes.graph.second])
    unchecked = links.strays | (table.plain[nodes.source] & ~nodes.exact & ~matched)
    splits, loose = nodes.splits, nodes.loose
    if loose.any():
        ranks = np.zeros(len(nodes))
        ranks[loose] = ranks_of([table.paths[row] for row in nodes.source[loose]], recipe)
        # What could not be checked is not held out, unless there is little else.
        is_few = np.average(unchecked[loose], weights=nodes.weights[loose]) <= shares.max()
        start = Draw(
            ground,
            splits.copy(),
            loose,
            strays=unchecked if is_few else links.strays,
            loads=nodes.loads * loose[:, None],
            ranks=ranks,
            sites=ground.links.components(len(nodes)),
            held=_settled(table, nodes, ground, splits, yielded).totals(),
        )
        draw = assign(start)
        ground, splits = draw.ground, draw.splits
    return Result(
        _settled(table, nodes, ground, splits, yielded | loose),
        _leaked(ground, nodes, links.measured.both_ways()),
        unchecked[nodes.keyframe][: len(table)] & table.in_use,
        np.unique(nodes.source[yielded[nodes.keyframe]]),
    )


def _empty_ground(nodes: Nodes, links: Links, table: Table, recipe: Recipe) -> Ground:
    # A guess takes no ground from sources that an earlier draw has placed side by side.
    ends = np.column_stack([links.guessed.first, links.guessed.second])
    is_news = nodes.loose[ends].any(1) | (table.unseen[nodes.source[ends]].sum(1) == 1)
    return Ground(
        links=Graph.joined([links.measured, links.stated, links.guessed[is_news]])
        .both_ways()
        .ordered(),
        sizes=np.rint(nodes.sizes * max(recipe.scales)).clip(1).astype(np.int64),
        is_whole=nodes.loose & (np.arange(len(nodes)) >= len(table)),
        recipe=recipe,
        owner=np.full(len(nodes), NO_SPLIT),
        kept=np.zeros(len(nodes)),
    )


def _claim_known_ground(ground: Ground, nodes: Nodes, table: Table) -> Bools:
    """Where two splits show the same ground, the later in this order gives it up.

    Given splits come first and give up nothing. Then come drawn ones, with train before val and
    test; then sources that have left, and last those whose pixels are new under an old split.
    """
    given, in_use, unseen = (
        each[nodes.source] for each in (table.given, table.in_use, table.unseen)
    )
    ranks = np.select([~in_use, given, unseen], [2, 0, 3], 1)
    linked = np.isin(np.arange(len(nodes)), ground.links.first)
    yielded = np.zeros(len(nodes), bool)
    for rank, split in np.ndindex(4, len(SPLITS)):
        rows = np.flatnonzero(nodes.active & (ranks == rank) & (nodes.splits == split))
        ground.owner[rows], ground.kept[rows] = split, 1
        for row in nodes.zones.keys() & rows[linked[rows] | (split > 0)].tolist():
            ground.cells[row] = ~nodes.zones[row].all_in_cells(WITHHELD, (CELLS, CELLS))
        if rank in (1, 3):
            # The margins are not held against it, or each run would nibble at the border.
            near, shown = ground.showing(ground.rivals(rows, split), room=0)
            rows = near[(shown & ground.cells_of(near)).any((1, 2))]
            near, clear = ground.clear(rows, split)
            ground.claim(rows, split, near, clear & ground.cells_of(near))
            yielded[rows] = True
    return yielded


def _settled(table: Table, nodes: Nodes, ground: Ground, splits: Ints, changed: Bools) -> Table:
    """The table, with what has become of these nodes."""
    owner, zones = ground.owner[nodes.keyframe], dict(table.zones)
    changed, splits = changed[nodes.keyframe], splits[nodes.keyframe][: len(table)]

    def zones_of(node: int) -> Grid | None:
        cells = ground.cells.get(nodes.keyframe[node])
        if owner[node] == NO_SPLIT:
            return ALL_WITHHELD
        return None if cells is None else Grid.of(cells * ZONE_OF[owner[node]])

    for row in np.flatnonzero(changed[: len(table)]).tolist():
        if kept := zones_of(row):
            zones[row] = kept
    for row, (blocks, xywh) in nodes.blocks.items():
        if table.splits[row] != NO_SPLIT:
            for block, place in zip(blocks[changed[blocks]], xywh[changed[blocks]], strict=True):
                kept, split = zones_of(block) or ALL_WITHHELD, nodes.splits[block]
                zones[row] = mosaics.trimmed(zones[row], table.sizes[row], place, split, kept)
        elif changed[blocks].any():
            used = sorted(set(owner[blocks].tolist()) - {NO_SPLIT})
            splits[row] = SEVERAL if len(used) > 1 else sum(used)
            if len(used) > 1 or NO_SPLIT in owner[blocks]:
                zones[row] = mosaics.zones_of(table.sizes[row], xywh, owner[blocks])
                zones[row] = zones[row] if used else ALL_WITHHELD
    return replace(table, splits=splits, zones=zones)


def _leaked(ground: Ground, nodes: Nodes, measured: Graph) -> dict[str, float]:
    owner = np.where(nodes.weights > 0, ground.owner, NO_SPLIT)
    pixels = nodes.sizes.prod(1) * np.ceil(nodes.weights - 1e-9)
    leaked = {}
    for split in EVERY_SPLIT[1:]:
        if len(rows := np.flatnonzero(owner == split)):
            links = measured[(owner[measured.first] == split) & (owner[measured.second] == 0)]
            near, shown = ground.showing(links, room=0)
            shared = pixels[near] @ (shown & ground.cells_of(near)).mean((1, 2))
            total = pixels[rows] @ ground.cells_of(rows).mean((1, 2))
            leaked[SPLITS[split]] = round(float(shared / total), 4)
    return leaked
