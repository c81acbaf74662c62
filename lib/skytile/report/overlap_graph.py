"""The overlap graph as a drawing: a dot for each source, and a line for each matched pair."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.core.groups import members
from skytile.dataset.overlap import read_graph
from skytile.dataset.reader import Reader
from skytile.overlap.graph import Graph
from skytile.recipe import UNLABELLED
from skytile.report.drawing import dots_path, lines_path, sample
from skytile.report.graph_layout import centres
from skytile.report.panels import (
    DENSE,
    HEIGHT,
    MARGIN,
    MOST_DRAWN,
    MOST_NAMED,
    USES,
    WIDTH,
    legend_of,
    most_telling,
    use_of,
)
from skytile.sources.source import WITHHELD, Source

_MOST_LINES = 30_000


@dataclass(frozen=True, slots=True)
class Component:
    lines: str  # a path, for the pairs within a split
    crossing: str  # and for those between two
    rings: str  # around the sources that are withheld in part
    dots: dict[str, list[tuple[str, str]]]  # by use: paths, with the source's name or ""
    sources: dict[str, int]  # by use
    flights: list[str]
    is_dense: bool


@dataclass(frozen=True, slots=True)
class GraphDrawing:
    panels: list[Component]
    components: int  # of two sources or more
    pairs: int
    alone: int  # sources with no pair
    is_sampled: bool
    uses: list[str]


def overlap_graph(data: Reader, sources: Sequence[Source]) -> GraphDrawing | None:
    """None where no pair was found, or none was sought."""
    sources = [source for source in sources if source.in_use and source.header]
    paths, versions = [each.path for each in sources], [each.version for each in sources]
    graph = read_graph(data.store, data.snapshot, paths, versions)
    return draw_graph(graph, sources) if len(graph) else None


def draw_graph(graph: Graph, sources: Sequence[Source]) -> GraphDrawing:
    uses = np.array([use_of(source) for source in sources])
    paired = np.union1d(graph.first, graph.second)
    groups = members(graph.components(len(sources)), paired)
    chosen = [groups[at] for at in most_telling([uses[rows].tolist() for rows in groups])]
    total = sum(map(len, chosen))
    pairs = int(np.isin(graph.first, np.concatenate(chosen)).sum())
    share = min(1, MOST_DRAWN / total, _MOST_LINES / pairs)
    panels = []
    for rows in chosen:
        positions = np.full(len(sources), -1)
        positions[rows] = np.arange(len(rows))
        part, ours = graph.renumbered(positions), [sources[row] for row in rows]
        panels.append(_panel(part, ours, share, named=total <= MOST_NAMED))
    return GraphDrawing(
        panels=panels,
        components=len(groups),
        pairs=len(graph),
        alone=int(np.count_nonzero(np.delete(uses, paired) != UNLABELLED)),
        is_sampled=share < 1,
        uses=legend_of({use for panel in panels for use in panel.sources}),
    )


def _panel(graph: Graph, sources: Sequence[Source], share: float, named: bool) -> Component:
    sizes = np.array([source.header.size for source in sources if source.header], np.float64)
    points = _fitted(centres(graph, sizes))
    uses = np.array([use_of(source) for source in sources])
    splits = np.array([str(source.split) for source in sources])
    graph, shown = graph[_some(len(graph), share)], _some(len(sources), share)
    ends = np.hstack([points[graph.first], points[graph.second]])
    crosses = splits[graph.first] != splits[graph.second]
    dots = {}
    for use in USES:
        if len(rows := shown[uses[shown] == use]):
            each = [(dots_path(points[row]), sources[row].path) for row in rows if named]
            dots[use] = each or [(dots_path(points[rows]), "")]
    in_part = [row for row in shown if _is_withheld_in_part(sources[row])]
    return Component(
        lines=lines_path(ends[~crosses]),
        crossing=lines_path(ends[crosses]),
        rings=dots_path(points[in_part]),
        dots=dots,
        sources=dict(Counter(uses.tolist()).most_common()),
        flights=sorted({source.flight for source in sources}),
        is_dense=len(sources) > DENSE,
    )


def _some(count: int, share: float) -> Ints:
    return sample(count, max(1, round(count * share)))


def _fitted(points: Floats) -> Floats:
    """A panel is at least one picture wide, so that near copies look as close as they are."""
    spans = np.maximum(np.ptp(points, axis=0), 1)
    middle = (points.min(0) + points.max(0)) / 2
    scale = ((WIDTH, HEIGHT) / spans).min() * (1 - MARGIN)
    return np.asarray((points - middle) * scale + (WIDTH / 2, HEIGHT / 2))


def _is_withheld_in_part(source: Source) -> bool:
    return source.status != "buffer" and source.zones is not None and WITHHELD in source.zones.cells
