"""What becomes of each object of a source: it is in a tile, or counted under a reason."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skytile.core.arrays import Bools
from skytile.core.clipping import Pieces
from skytile.core.objects import Objects
from skytile.core.recipe import Recipe
from skytile.core.source import WITHHELD, Source
from skytile.core.view import SPLIT_OF, View

TURNED = "sources turned upright by their EXIF tag"
DROPPED = "objects of dropped classes"
REGIONS = "crowds and ignore regions"
WINDOWS_WITHHELD = "windows withheld, as they show another split's ground"
_CUT = "cut by every window that shows them; use more --overlap"
TAKEN_AS_EMPTY = "images with no label file, taken as empty"


def counted(
    source: Source, objects: Objects, shown: Sequence[tuple[View, Pieces, Bools]], recipe: Recipe
) -> Source:
    zone = np.full(len(objects), WITHHELD)  # of a tile that lists each object
    notes = Counter(source.labels.notes if source.labels else {})
    for view, pieces, listed in shown:
        used = listed & view.keep[pieces.window]
        zone[pieces.row[used]] = view.zone[pieces.window[used]]
        notes["boxes clipped at a tile's edge"] += int(np.count_nonzero(used & ~pieces.listed(1)))
        notes[WINDOWS_WITHHELD] += view.withheld
    notes[REGIONS] += int(np.count_nonzero(objects.ignored))
    if source.labels:
        notes[DROPPED] += len(source.labels.objects) - len(objects)
    if source.header and source.header.orientation != 1:
        notes[TURNED] += 1

    tally: dict[str, dict[int, int]] = {}
    homes = Counter(zip(zone.tolist(), objects.category.tolist(), strict=True))
    for (home, category), count in homes.items():
        if home != WITHHELD:
            tally.setdefault(SPLIT_OF[home], {})[category] = count
    smallest, pieces, _ = shown[-1]
    lost = _losses((zone == WITHHELD) & ~objects.ignored, smallest, pieces, recipe)
    if source.labels and source.labels.reviewed is not None and (cut := lost.pop(_CUT, 0)):
        lost["in no window that was wholly reviewed; tile as the reviewed tiles were"] = cut
    return replace(
        source,
        tally=tally,
        lost=lost | dict(source.labels.lost if source.labels else {}),
        notes=dict(+notes),
    )


def counted_out_of_use(source: Source) -> Source:
    lost = source.lost if source.status == "duplicate" else {}
    if source.status == "set_aside" and source.labels and source.labels.count:
        lost = {"in images that were set aside": source.labels.count}
    return replace(source, tally={}, lost=lost, notes={})


def _losses(lost: Bools, view: View, pieces: Pieces, recipe: Recipe) -> dict[str, int]:
    if not lost.any():
        return {}
    withheld, met = np.zeros((2, len(lost)), bool)
    withheld[pieces.row[view.zone[pieces.window] == WITHHELD]] = True
    met[pieces.row] = True
    large = (view.objects.xyxy[:, 2:] - view.objects.xyxy[:, :2] > recipe.tile).any(axis=1)
    reasons = np.select(
        [withheld, ~met, large],
        [
            "withheld to keep the splits' ground apart",
            "beyond the last window; use another --edge",
            "larger than a tile; use a larger --tile, or --scales",
        ],
        _CUT,
    )
    return dict(Counter(reasons[lost].tolist()))
