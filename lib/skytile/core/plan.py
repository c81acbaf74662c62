"""Planning a flight without pixels: which tiles it gives, and what becomes of each object."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skytile.core.arrays import Bools
from skytile.core.background import choose_background
from skytile.core.classes import ClassMap
from skytile.core.errors import UsageError
from skytile.core.hashing import rank
from skytile.core.header import Header
from skytile.core.objects import Objects
from skytile.core.parts import Part, parts_of
from skytile.core.recipe import Recipe
from skytile.core.source import WITHHELD, Source
from skytile.core.view import SPLIT_OF, View, view_of

MAX_WINDOWS = 2_000_000  # in one source
WITHHELD_OBJECTS = "withheld to keep the splits' ground apart"


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    source: Source  # with its status and counts filled in
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class _Draft:
    source: Source
    header: Header
    objects: Objects
    views: list[View]


def plan_flight(sources: Sequence[Source], classes: Sequence[str], recipe: Recipe) -> list[Plan]:
    class_map = ClassMap(classes, recipe)
    plans, drafts = {}, []
    for source in sources:
        if source.header is None or not source.in_use:
            plans[source.path] = Plan(replace(source, tally={}, lost={}, notes={}))
        elif source.labels is None and recipe.skip_unlabelled:
            skipped = replace(source, status="skipped", reason="unlabelled", tally={}, lost={})
            plans[source.path] = Plan(skipped)
        else:
            drafts.append(_draft(source, source.header, class_map.apply(source.labels), recipe))
    _add_background(drafts, recipe)
    while drafts:
        draft = drafts.pop()
        plans[draft.source.path] = _finish(draft, recipe)
    return [plans[source.path] for source in sources]


def _draft(source: Source, header: Header, objects: Objects, recipe: Recipe) -> _Draft:
    across, down = recipe.stride_px
    if header.width * header.height * recipe.scales[0] ** 2 > MAX_WINDOWS * across * down:
        raise UsageError(
            f"{source.path} would have more than {MAX_WINDOWS:,} windows, which is the limit; "
            "use a larger --tile or a smaller --overlap"
        )
    views = [view_of(source, header, objects, scale, recipe) for scale in recipe.scales]
    return _Draft(source, header, objects, views)


def _add_background(drafts: Sequence[_Draft], recipe: Recipe) -> None:
    if recipe.background == "all" or not recipe.background:
        return
    views = [view for draft in drafts for view in draft.views]
    ranks = [rank(recipe.seed, draft.source.path) for draft in drafts for _ in draft.views]
    if all(draft.objects.ignored.all() for draft in drafts):
        # Nothing is labelled, so each source gives one, at the largest scale.
        views, ranks = views[:: len(recipe.scales)], ranks[:: len(recipe.scales)]
        budget = sum(len(view.background) > 0 for view in views)
    else:
        budget = round(recipe.background * sum(view.labelled_train_tiles for view in views))
    candidates = [view.windows[view.background] for view in views]
    for position, window in choose_background(candidates, ranks, budget):
        views[position].keep[views[position].background[window]] = True


def _finish(draft: _Draft, recipe: Recipe) -> Plan:
    source, objects = draft.source, draft.objects
    zone = np.full(len(objects), WITHHELD)  # of a tile that lists each object
    notes = Counter(source.labels.notes if source.labels else {})
    for view in draft.views:
        kept, pieces = view.keep[view.pieces.window], view.pieces
        zone[pieces.row[kept & view.listed]] = view.zone[pieces.window[kept & view.listed]]
        clipped = kept & view.listed & ~pieces.listed(1)
        notes["boxes clipped at a tile's edge"] += int(np.count_nonzero(clipped))
    notes["crowds and ignore regions"] += int(np.count_nonzero(objects.ignored))
    notes["objects of dropped classes"] += (
        len(source.labels.objects) - len(objects) if source.labels else 0
    )
    notes["sources turned upright by their EXIF tag"] += draft.header.orientation != 1

    tally: dict[str, dict[int, int]] = {}
    for (z, category), count in Counter(
        zip(zone.tolist(), objects.category.tolist(), strict=True)
    ).items():
        if z != WITHHELD:
            tally.setdefault(SPLIT_OF[z], {})[category] = count
    lost = _losses(draft, (zone == WITHHELD) & ~objects.ignored, recipe)
    source = replace(source, tally=tally, lost=lost, notes=dict(+notes))
    parts = [part for view in draft.views for part in parts_of(source, draft.header, view, recipe)]
    if parts:
        return Plan(replace(source, status="tiled", reason=None), tuple(parts))
    if all((view.zone == WITHHELD).all() for view in draft.views):
        reason = source.reason or "every window would show another split's ground"
        return Plan(replace(source, status="buffer", reason=reason))
    return Plan(replace(source, status="skipped", reason="none of its windows was chosen"))


def _losses(draft: _Draft, lost: Bools, recipe: Recipe) -> dict[str, int]:
    if not lost.any():
        return {}
    view = draft.views[-1]
    withheld, met = np.zeros((2, len(lost)), bool)
    withheld[view.pieces.row[view.zone[view.pieces.window] == WITHHELD]] = True
    met[view.pieces.row] = True
    large = (view.objects.xyxy[:, 2:] - view.objects.xyxy[:, :2] > recipe.tile).any(axis=1)
    reasons = np.select(
        [withheld, ~met, large],
        [
            WITHHELD_OBJECTS,
            "beyond the last window; use another --edge",
            "larger than a tile; use a larger --tile, or --scales",
        ],
        "cut by every window that shows them; use more --overlap",
    )
    return dict(Counter(reasons[lost].tolist()))
