"""Where to draw a straight line across a site, so that the ground beyond it fills a split.

These are estimates from each source's extent across the line. The caller checks the best exactly.
"""

from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.splits.atlas import Atlas
from skytile.core.splits.footprints import DISC, HALF_TURN
from skytile.core.splits.ground import CELLS

_DIRECTIONS = 24
# Missing a share by one source is as bad as withholding this many.
_MISS_COST, _OBJECTS_MISS_COST = 8, 3
# Bounds on the estimated share withheld. An estimate may be too high or too low, so try each.
_BOUNDS = (0.35, 0.45, 0.5, 0.6)
_SAMPLE = 4000


class Cut(NamedTuple):
    cost: float
    direction: complex
    line: float  # along the direction
    rows: Ints  # beyond the line, the nearest last


class Site(NamedTuple):
    rows: Ints
    free: Bools  # may be taken
    tile: Floats  # a tile's side as a share of the source's, 1 where there is only one tile
    loads: Floats  # as weighted shares of the dataset's whole


def best_cuts(atlas: Atlas, site: Site, need: Floats, relief: float, turn: float) -> list[Cut]:
    """Cheapest first; `turn` breaks ties by the seed.

    `need` is like a row of the loads, and falls by `relief` for each source that is withheld.
    """
    # Along a survey's own lines, a cut crosses the fewest frames.
    top_edges = atlas.corners[site.rows, 1] - atlas.corners[site.rows, 0]
    angle = np.angle(np.exp(4j * np.angle(top_edges)).sum()) / 4  # a mean, up to quarter turns
    steps = (np.arange(_DIRECTIONS) + int(turn * _DIRECTIONS)) / _DIRECTIONS
    directions = np.exp(1j * (angle + 2 * np.pi * steps)).tolist()
    if len(site.rows) > _SAMPLE:
        # A sample shows which directions are good.
        some = np.random.default_rng(0).choice(len(site.rows), _SAMPLE, replace=False)
        loads = site.loads[some] * len(site.rows) / _SAMPLE
        sample = Site(site.rows[some], site.free[some], site.tile[some], loads)
        directions = [cut.direction for cut in best_cuts(atlas, sample, need, relief, turn)[:3]]
    cuts = (cut for each in directions for cut in _cuts_across(atlas, site, need, relief, each))
    return sorted(cuts, key=lambda cut: round(cut.cost, 9))


def _cuts_across(
    atlas: Atlas, site: Site, need: Floats, relief: float, direction: complex
) -> list[Cut]:
    """The best line in one direction, for each bound on what is withheld."""
    low, high = atlas.extent(site.rows, direction)
    kind, sources = atlas.kind[site.rows], site.loads[:, 0]
    # How much of its extent a source needs on its own side to give a tile
    part = np.where(kind >= DISC, 1, np.minimum(site.tile * 1.5 + 2 / CELLS, 1))
    part = np.where(kind == HALF_TURN, (1 + part) / 2, part)
    # A line short of `taken_at` takes a source. One that it leaves has some tiles with the line
    # past `lost_at`, and all of them with the line past `whole_at`.
    taken_at = np.where(site.free, high - np.maximum(part, 0.5) * (high - low), -np.inf)
    gap = 2 * atlas.margin[site.rows]
    lost_at, whole_at = low + part * (high - low) + gap, high + gap

    order = np.argsort(-taken_at, kind="stable")[: np.count_nonzero(site.free)]
    lines, taken = taken_at[order], np.cumsum(sources[order])
    lost = _beyond(lost_at, sources, lines)
    withheld = (lost + _beyond(whole_at, sources, lines)) / 2 - taken
    miss = abs(taken - need[0] + relief * (lost - taken))
    # A line must leave the main split something, and cannot part sources that are level.
    possible = (lost < sources.sum() * (1 - 1e-9)) & (np.diff(lines, append=-np.inf) < 0)
    allowed = (possible & (withheld <= (bound + 1e-9) * sources.sum()) for bound in _BOUNDS)
    best = {np.where(each, miss, np.inf).argmin() for each in allowed if each.any()}
    cuts = []
    for last in sorted(best):
        chosen, line = order[: last + 1], lines[last]
        # How much of each source's extent is on its own side, and so what share of its tiles
        own = np.where(taken_at >= line, high - line, line - gap - low) / (high - low) + 1e-9
        kept = np.where(own < part, 0, np.minimum((own - part / 2) / (1 - part / 2), 1))
        sources_lost, objects_lost = (1 - kept) @ site.loads[:, [0, -1]]
        if sources_lost <= _BOUNDS[-1] * sources.sum():
            objects_missed = np.linalg.norm(site.loads[chosen, 1:].sum(0) - need[1:])
            cost = _MISS_COST * miss[last] + _OBJECTS_MISS_COST * objects_missed
            cuts.append(Cut(cost + sources_lost + objects_lost, direction, line, site.rows[chosen]))
    return cuts


def _beyond(places: Floats, weights: Floats, lines: Floats) -> Floats:
    """The weight past each line."""
    order = np.argsort(-places)
    return np.append(0, np.cumsum(weights[order]))[np.searchsorted(-places[order], -lines)]
