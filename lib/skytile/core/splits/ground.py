"""Which split each piece of ground belongs to, and what of a source keeps clear of the others."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.grid import Grid
from skytile.core.recipe import SPLITS
from skytile.core.source import ZONES
from skytile.core.splits.atlas import Atlas
from skytile.core.splits.footprints import DISC, HALF_TURN, Places, project
from skytile.core.splits.shares import EVERY_SPLIT, NO_SPLIT

CELLS = 24  # along each side of a source that is withheld in part
SEVERAL = 3  # the owner of a mosaic whose zones are of several splits
_STEP = 1.08  # distances are rounded up to its powers, so that few outlines are grown


@dataclass(frozen=True, slots=True, eq=False)
class Ground:
    atlas: Atlas
    owner: Ints  # (n,) NO_SPLIT for those that claim no ground
    zones: dict[int, Grid] = field(default_factory=dict)  # of those that claim only a part

    def copy(self) -> Self:
        return replace(self, owner=self.owner.copy(), zones=dict(self.zones))

    def touching(self, rows: Ints, split: int) -> Bools:
        """Which may show this split's ground, whichever way they are turned."""
        near, outline = self._outline(rows, [split])
        reach = self.atlas.radius[near] + self.atlas.margin[near]
        return np.isin(rows, near[_within(outline, self.atlas.centre[near], reach)])

    def clear_cells(self, rows: Ints, split: int) -> tuple[Ints, Bools]:
        """Those near another split's ground, and (k, CELLS, CELLS) which of their cells are not."""
        atlas = self.atlas
        near, outline = self._outline(rows, [other for other in EVERY_SPLIT if other != split])
        near = near[_within(outline, atlas.centre[near], atlas.radius[near] + atlas.margin[near])]
        clear, divisible = np.zeros((len(near), CELLS, CELLS), bool), atlas.kind[near] < DISC
        centres, radii = cells_of(atlas, near[divisible])
        margins = atlas.margin[near[divisible], None, None]
        clear[divisible] = ~_within(outline, centres, radii + margins)
        return near, either_way(atlas, near, clear)

    def _outline(self, rows: Ints, splits: list[int]) -> tuple[Ints, Any]:
        """The rows that come near these splits' ground, and that ground with its margins."""
        atlas = self.atlas
        owners = np.flatnonzero(np.isin(self.owner, [*splits, SEVERAL]) & atlas.placed)
        near, owners = atlas.meeting(rows[atlas.placed[rows]], owners)
        return near, self._ground_of(owners, splits) if len(near) else None

    def _ground_of(self, owners: Ints, splits: list[int]) -> Any:
        """One shapely geometry for what these splits have of these sources, with margins."""
        import shapely

        atlas = self.atlas
        is_zoned = np.isin(owners, list(self.zones))
        discs = owners[atlas.kind[owners] >= DISC]
        whole = owners[(atlas.kind[owners] < DISC) & ~is_zoned]
        quads, of_row = [atlas.corners[whole]], [whole]
        for row in owners[is_zoned]:
            quads.append(_runs(atlas.corners[row], self.zones[row], splits))
            of_row.append(np.full(len(quads[-1]), row))
        row_of = np.concatenate(of_row)
        # What is left of a frame is convex, or nearly so, and one hull is cheaper than its runs.
        starts = (np.diff(row_of, prepend=NO_SPLIT) != 0) | (self.owner[row_of] == SEVERAL)
        points = np.concatenate(quads).view(np.float64).reshape(-1, 2)
        lines = shapely.linestrings(points, indices=np.repeat(starts.cumsum() - 1, 4))
        centres = shapely.points(atlas.centre[discs].real, atlas.centre[discs].imag)
        shapes = np.concatenate([shapely.convex_hull(lines), centres])
        growth = [atlas.margin[row_of[starts]], atlas.margin[discs] + atlas.radius[discs]]
        return shapely.union_all(_grown(shapes, np.concatenate(growth)))


def zone_of(split: int) -> int:
    """What stands for a split in a source's zones."""
    return ZONES[SPLITS[split]]


def cells_of(atlas: Atlas, rows: Ints) -> tuple[Places, Floats]:
    """(k, CELLS, CELLS) centres and radii."""
    steps = np.linspace(0, 1, CELLS + 1)
    mesh = project(atlas.corners[rows, None, None], steps, steps[:, None])
    falling, rising = mesh[:, 1:, 1:] - mesh[:, :-1, :-1], mesh[:, 1:, :-1] - mesh[:, :-1, 1:]
    return mesh[:, :-1, :-1] + falling / 2, np.maximum(abs(falling), abs(rising)) / 2


def either_way(atlas: Atlas, rows: Ints, clear: Bools) -> Bools:
    """Where a frame may be upside down, a cell is clear only if its opposite is too."""
    is_sure: Bools = atlas.kind[rows, None, None] != HALF_TURN
    return clear & (clear[:, ::-1, ::-1] | is_sure)


def _runs(corners: Places, zones: Grid, splits: list[int]) -> Places:
    """(k, 4) the corners of each run of cells, along a line, that one of these splits owns."""
    owned = np.pad(np.isin(zones.array, list(map(zone_of, splits))), ((0, 0), (1, 1)))
    lines, edges = np.nonzero(owned[:, 1:] != owned[:, :-1])
    u = edges.reshape(-1, 2)[:, [0, 1, 1, 0]] / zones.columns
    return project(corners, u, (lines[::2, None] + [0, 0, 1, 1]) / len(owned))


def _grown(shapes: Any, distances: Floats | float) -> Any:
    import shapely

    # The sides of a 16-gon pass 2% inside its circle.
    return shapely.buffer(shapes, distances * 1.02, quad_segs=4)


def _within(outline: Any, points: Places, distances: Floats) -> Bools:
    """Which points are no further from the outline than their distances."""
    within = np.zeros(points.shape, bool)
    if points.size:
        import shapely

        powers = np.ceil(np.log(distances) / np.log(_STEP))
        for power in np.unique(powers):
            chosen = points[powers == power]
            grown = _grown(outline, _STEP**power)
            within[powers == power] = shapely.intersects_xy(grown, chosen.real, chosen.imag)
    return within
