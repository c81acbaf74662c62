"""What becomes of each object of a source: it is in a tile, or counted under a reason."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Bools
from skytile.dataset.notes import DROPPED, REGIONS, TURNED, WINDOWS_WITHHELD
from skytile.geometry.objects import Objects
from skytile.pipeline.plan.view import SPLIT_OF, View
from skytile.recipe import Recipe
from skytile.sources.source import WITHHELD, Source

_CUT = "cut by every window that shows them; use more --overlap"


class Counted(NamedTuple):
    tally: Mapping[str, Mapping[int, int]] = {}  # objects that are in a tile, by split and class
    lost: Mapping[str, int] = {}  # objects in no tile, by reason
    notes: Mapping[str, int] = {}


def counted(
    source: Source,
    objects: Objects,
    views: Sequence[View],
    dropped: Sequence[Mapping[int, str]],
    recipe: Recipe,
) -> Counted:
    """`dropped` has, for each view, the user's step that dropped each of some windows."""
    zone = np.full(len(objects), WITHHELD)  # of a tile that lists each object
    notes = Counter(source.labels.notes if source.labels else {})
    dropped_by: dict[int, str | None] = {}  # by object
    for view, steps in zip(views, dropped, strict=True):
        pieces = view.pieces
        used = view.listed & view.keep[pieces.window]
        if steps:
            gone = used & np.isin(pieces.window, list(steps))
            dropped_by |= dict(
                zip(
                    pieces.row[gone].tolist(),
                    map(steps.get, pieces.window[gone].tolist()),
                    strict=True,
                )
            )
            notes.update(f"tiles dropped by the step {name}" for name in steps.values())
            used &= ~gone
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
    in_no_tile = (zone == WITHHELD) & ~objects.ignored
    lost = Counter(
        f"dropped by the step {name}" for row, name in dropped_by.items() if in_no_tile[row]
    )
    in_no_tile[list(dropped_by)] = False
    lost.update(_losses(in_no_tile, views[-1], recipe))
    if source.labels and source.labels.reviewed is not None and (cut := lost.pop(_CUT, 0)):
        lost["in no window that was wholly reviewed; tile as the reviewed tiles were"] = cut
    lost.update(source.labels.lost if source.labels else {})
    return Counted(tally, dict(lost), dict(+notes))


def counted_out_of_use(source: Source) -> Counted:
    if source.status == "set_aside" and source.labels and source.labels.count:
        return Counted(lost={"in images that were set aside": source.labels.count})
    return Counted(lost=source.lost if source.status == "duplicate" else {})


def _losses(lost: Bools, view: View, recipe: Recipe) -> dict[str, int]:
    pieces = view.pieces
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
