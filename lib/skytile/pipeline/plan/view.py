"""A source at one scale: its windows, the split of each, and which are kept."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Ints
from skytile.geometry.clipping import Pieces, clip, resized
from skytile.geometry.objects import Objects
from skytile.geometry.reviewed import reviewed_windows
from skytile.geometry.windows import grid, rescue_windows
from skytile.recipe import UNLABELLED, Recipe
from skytile.sources.header import Header, scaled_size
from skytile.sources.source import WITHHELD, ZONES, Source

ZONE_OF = {**ZONES, UNLABELLED: max(ZONES.values()) + 1}
SPLIT_OF = {zone: split for split, zone in ZONE_OF.items()}


@dataclass(frozen=True, slots=True, eq=False)
class View:
    scale: float
    objects: Objects  # at this scale
    windows: Ints
    pieces: Pieces  # what the windows show of the objects
    listed: Bools  # of each piece
    zone: NDArray[np.uint8]  # of each window
    keep: Bools  # of each window; background is added to it later
    empty: Bools  # whether each window may become background
    withheld: int  # windows that hold data, and show another split's ground

    @property
    def labelled_train_tiles(self) -> int:
        return int(np.count_nonzero(self.keep & (self.zone == ZONES["train"])))


def view_of(source: Source, header: Header, objects: Objects, scale: float, recipe: Recipe) -> View:
    size = scaled_size(header.size, scale)
    objects = resized(objects, header.size, size)
    windows = grid(size, recipe)
    regular = len(windows)
    zone = _zones(source, windows, size)
    pieces = clip(objects, windows)
    if recipe.rescue and len(objects) and ZONES["train"] in zone:
        cut = ~objects.ignored
        used = (zone != WITHHELD) & reviewed_windows(source.labels, windows, size, header.size)
        cut[pieces.row[pieces.listed(1) & used[pieces.window]]] = False
        if cut.any():
            extra = rescue_windows(objects.xyxy[cut], size, recipe.tile)
            extra = extra[reviewed_windows(source.labels, extra, size, header.size)]
            extra = extra[_zones(source, extra, size) == ZONES["train"]]
            pieces = pieces.followed_by(clip(objects, extra), regular)
            windows = np.vstack([windows, extra])
            zone = np.concatenate([zone, np.full(len(extra), ZONES["train"], np.uint8)])

    least = np.array([recipe.min_visible.get(SPLIT_OF.get(z, "train"), 0) for z in range(5)])
    listed = pieces.listed(least[zone[pieces.window]])
    labelled = np.bincount(pieces.window[listed], minlength=len(windows)) > 0
    has_data = np.ones(len(windows), bool)
    if header.blank is not None:
        has_data = labelled | ~header.blank.within(1, windows, size)
    has_data &= reviewed_windows(source.labels, windows, size, header.size)
    usable = has_data & (zone != WITHHELD)

    every = zone == ZONE_OF[UNLABELLED]
    if recipe.background == "all":
        every = usable
    elif recipe.held_out_windows == "all":
        every = zone != ZONES["train"]
    keep = usable & (labelled | every)

    empty = usable & ~keep & (zone == ZONES["train"])
    empty[pieces.window] = empty[regular:] = False
    if recipe.background_grid == "abutting":
        empty &= (windows[:, :2] % recipe.tile == 0).all(axis=1)
    withheld = int(np.count_nonzero(has_data & ~usable))
    return View(scale, objects, windows, pieces, listed, zone, keep, empty, withheld)


def _zones(source: Source, windows: Ints, size: tuple[int, int]) -> NDArray[np.uint8]:
    if source.labels is None or source.zones is None:
        split = UNLABELLED if source.labels is None else str(source.split)
        return np.full(len(windows), ZONE_OF[split], np.uint8)
    zone = np.full(len(windows), WITHHELD, np.uint8)
    for value in set(source.zones.cells) - {WITHHELD}:
        zone[source.zones.within(value, windows, size)] = value
    return zone
