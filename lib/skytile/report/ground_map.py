"""The map: a panel for each site, and one that shows where the sites are."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import floor, isqrt, log10
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Floats
from skytile.overlap.footprints import project, wrapped
from skytile.report.drawing import dots_path, rings_path, sample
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
)
from skytile.report.sites import Located, locate, metres_from, sites_of, zone_rectangles
from skytile.sources.source import Source

_MOST_ZONE_CELLS = 40_000


class Mark(NamedTuple):
    use: str
    kind: str  # area, dot, or a zone and the edge around its source
    path: str
    name: str = ""


@dataclass(frozen=True, slots=True)
class Panel:
    layers: dict[str, list[Mark]]  # by use
    is_dense: bool
    sources: dict[str, int]  # by use
    centre: list[float]  # longitude and latitude
    bar_m: float
    bar: float  # its length in the panel
    numbers: list[list[float]]  # where to print 1, 2, ...
    flights: list[str]


@dataclass(frozen=True, slots=True)
class GroundMap:
    panels: list[Panel]
    overview: Panel | None
    sites: int
    placed: int  # sources
    drawn: int
    in_panels: int
    uses: list[str]
    has_dots: bool
    has_circles: bool


@dataclass(frozen=True, slots=True, eq=False)
class _Frame:
    origin: Floats  # longitude and latitude of the middle of a panel
    per_metre: float

    @classmethod
    def around(cls, points: Floats) -> "_Frame":
        offsets = wrapped(points - points[0])
        origin = wrapped(points[0] + (offsets.min(0) + offsets.max(0)) / 2)
        spans = np.maximum(np.ptp(metres_from(origin, points), axis=0), 20)
        return cls(origin, float(((WIDTH, HEIGHT) / spans).min() * (1 - MARGIN)))

    def place(self, points: Floats) -> Floats:
        return metres_from(self.origin, points) * self.per_metre + (WIDTH / 2, HEIGHT / 2)

    def panel(self, marks: list[Mark], site: Sequence[Located], numbered: Floats) -> Panel:
        most = WIDTH / 4 / self.per_metre
        power = 10.0 ** floor(log10(most))
        bar_m = max(step * power for step in (1, 2, 5) if step * power <= most)
        uses = Counter(each.use for each in site)
        return Panel(
            layers={use: [mark for mark in marks if mark.use == use] for use in USES},
            is_dense=len(site) > DENSE,
            sources=dict(uses.most_common()),
            centre=self.origin.tolist(),
            bar_m=bar_m,
            bar=round(bar_m * self.per_metre, 1),
            numbers=self.place(numbered).round().tolist(),
            flights=sorted({each.flight for each in site}),
        )


def ground_map(sources: Sequence[Source], width_m: float | None) -> GroundMap | None:
    located = locate(sources, width_m)
    if not located:
        return None
    every_site = sites_of(located)
    chosen = most_telling([[each.use for each in site] for site in every_site])
    sites = [every_site[at] for at in chosen]
    total = sum(map(len, sites))
    share = min(1, MOST_DRAWN / total)
    drawn = [
        [site[i] for i in sample(len(site), max(1, round(len(site) * share)))] for site in sites
    ]
    zoned = sum(each.zones is not None for site in drawn for each in site)
    most_cells = min(64, max(1, isqrt(_MOST_ZONE_CELLS // max(zoned, 1))))
    panels = [
        _site_panel(site, some, most_cells, named=total <= MOST_NAMED)
        for site, some in zip(sites, drawn, strict=True)
    ]
    uses = set().union(*(each.uses for each in located))
    vertices = {len(each.outline) for site in drawn for each in site}
    return GroundMap(
        panels=panels,
        overview=_overview(every_site, panels) if len(every_site) > 1 else None,
        sites=len(every_site),
        placed=len(located),
        drawn=sum(map(len, drawn)),
        in_panels=total,
        uses=legend_of(uses),
        has_dots=min(vertices) == 1,
        has_circles=max(vertices) > 4,
    )


def _site_panel(
    site: Sequence[Located], drawn: Sequence[Located], most_cells: int, named: bool
) -> Panel:
    frame = _Frame.around(np.concatenate([each.outline for each in drawn]))
    marks = [
        Mark(use, kind, path, each.path if named else "")
        for each in drawn
        for use, kind, path in _shapes(each, frame.place(each.outline), most_cells)
    ]
    return frame.panel(marks, site, np.empty((0, 2)))


def _shapes(source: Located, points: Floats, most_cells: int) -> Iterator[tuple[str, str, str]]:
    if len(points) == 1:
        yield source.use, "dot", dots_path(points)
    elif source.zones is None:
        yield source.use, "area", rings_path([points])
    else:
        rectangles = zone_rectangles(source.zones, most_cells)
        uses, across, down = map(np.array, zip(*rectangles, strict=True))
        # `project` takes and gives points as complex numbers.
        rings = project(points.view(np.complex128).ravel(), across, down).view(np.float64)
        for use in np.unique(uses).tolist():
            yield use, "zone", rings_path(rings[uses == use])
        yield source.use, "edge", rings_path([points])


def _overview(sites: Sequence[Sequence[Located]], panels: Sequence[Panel]) -> Panel:
    centres = defaultdict(list)
    for site in sites:
        use = Counter(each.use for each in site).most_common(1)[0][0]
        centres[use].append(site[len(site) // 2].centre)
    frame = _Frame.around(np.concatenate(list(centres.values())))
    marks = []
    for use, some in centres.items():
        # Rounded, so that thousands of sites cost no more than the dots that can be told apart.
        points = np.unique((frame.place(np.array(some)) / 4).round(), axis=0) * 4
        marks.append(Mark(use, "dot", dots_path(points)))
    return frame.panel(marks, [], np.array([panel.centre for panel in panels]))
