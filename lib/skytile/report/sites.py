"""Where each source lies on the ground, and which sources share a site."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import numpy as np

from skytile.core.arrays import Floats
from skytile.geometry.grid import Grid
from skytile.overlap.footprints import (
    DISC,
    GUESS,
    KIND,
    METRES_PER_DEGREE,
    footprints_of,
    ground_corners,
    shrinkage,
    wrapped,
)
from skytile.pipeline.plan.view import SPLIT_OF
from skytile.recipe import UNLABELLED
from skytile.report.panels import use_of
from skytile.sources.source import WITHHELD, Source

T = TypeVar("T")

_LEAST_GAP_M = 250  # between sites
_TURNS = np.linspace(0, 2 * np.pi, 20, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])


@dataclass(frozen=True, slots=True, eq=False)
class Located:
    path: str
    flight: str
    use: str  # a split, or `withheld`
    # (n, 2) longitude and latitude: four corners from the image's top left, a circle where the
    # heading is not known, or one point where the height is not known either
    outline: Floats
    centre: Floats
    zones: Grid | None

    @property
    def uses(self) -> set[str]:
        return set(map(_use_of_zone, set(self.zones.cells))) if self.zones else {self.use}


def locate(sources: Sequence[Source], width_m: float | None) -> list[Located]:
    """A footprint whose size is only a guess is drawn as the camera's position."""
    sources = [source for source in sources if source.header and source.in_use]
    rows = footprints_of([source.header for source in sources if source.header], width_m)
    for row, source in zip(rows, sources, strict=True):
        row[:] = source.footprint or row
    quads = ground_corners(rows)
    located = []
    for i in np.flatnonzero(np.isfinite(quads).all(axis=(1, 2))).tolist():
        source, outline, centre, zones = sources[i], quads[i], quads[i].mean(axis=0), None
        use = use_of(source)
        if rows[i, KIND] == GUESS:
            outline = centre[None]
        elif rows[i, KIND] == DISC:
            radius = np.hypot(*metres_from(centre, outline[0])) / METRES_PER_DEGREE
            outline = centre + _CIRCLE * radius / [shrinkage(centre[1]), 1]
        elif use not in ("withheld", UNLABELLED):
            zones = source.zones
        located.append(Located(source.path, source.flight, use, outline, centre, zones))
    return located


def zone_rectangles(zones: Grid, most_cells: int) -> Iterator[tuple[str, list[float], list[float]]]:
    """Each use with the corners of a piece of it, as shares across and down the picture."""
    cells = zones.array
    for axis, length in enumerate(cells.shape):
        count = min(length, most_cells)
        cells = cells.take((2 * np.arange(count) + 1) * length // (2 * count), axis)
    for top, bottom, row in _runs(cells.tolist()):
        for left, right, zone in _runs(row):
            yield _use_of_zone(zone), [left, right, right, left], [top, top, bottom, bottom]


def _runs(values: Sequence[T]) -> Iterator[tuple[float, float, T]]:
    """Where each run of equal values starts and stops, as shares of the whole."""
    start = 0
    for value, run in groupby(values):
        stop = start + len(list(run))
        yield start / len(values), stop / len(values), value
        start = stop


def _use_of_zone(zone: int) -> str:
    return "withheld" if zone == WITHHELD else SPLIT_OF[zone]


def metres_from(origin: Floats, points: Floats) -> Floats:
    """East and south, as a page has them."""
    per_degree: Floats = np.array([shrinkage(origin[1]), -1]) * METRES_PER_DEGREE
    return wrapped(points - origin) * per_degree


def sites_of(located: Sequence[Located]) -> list[list[Located]]:
    """Sources chain into one site, unless some hundred metres or a whole footprint part them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    some = located[:: len(located) // 500 + 1]
    radii = [np.hypot(*metres_from(each.centre, each.outline[0])) for each in some]
    gap = np.radians(max(_LEAST_GAP_M, 2 * float(np.median(radii))) / METRES_PER_DEGREE)
    longitude, latitude = np.radians([each.centre for each in located]).T
    across = np.cos(latitude)
    globe = np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], 1)
    # By cells, as a dense survey has too many pairs of neighbours.
    cells, cell_of = np.unique(np.floor(globe / gap), axis=0, return_inverse=True)
    pairs = KDTree(cells).query_pairs(1, p=np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), (len(cells), len(cells)))
    numbers = connected_components(links, directed=False)[1][cell_of.ravel()]
    sites = defaultdict(list)
    for number, each in zip(numbers.tolist(), located, strict=True):
        sites[number].append(each)
    return list(sites.values())
