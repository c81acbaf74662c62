"""Planning a flight without pixels: which tiles it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from skytile.core.errors import UsageError
from skytile.core.hashing import rank
from skytile.dataset.sample import Dropped
from skytile.geometry.objects import Objects
from skytile.pipeline.plan.accounting import Counted, counted, counted_out_of_use
from skytile.pipeline.plan.background import choose_background
from skytile.pipeline.plan.parts import Part, parts_of
from skytile.pipeline.plan.view import View, view_of
from skytile.recipe import Recipe
from skytile.sources.classes import ClassMap
from skytile.sources.gsd import resize_factor
from skytile.sources.header import Header
from skytile.sources.source import WITHHELD, Source, Status

MAX_WINDOWS = 2_000_000  # in one source


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    source: Source
    status: Status
    reason: str | None
    counts: Counted
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class _Windows:
    """A source's windows at each scale, before the flight's background is chosen."""

    source: Source
    header: Header
    objects: Objects
    views: list[View]


def plan_flight(
    sources: Sequence[Source],
    classes: Sequence[str],
    recipe: Recipe,
    steps: Sequence[str] = (),
    dropped: Mapping[str, Sequence[Dropped]] | None = None,
) -> list[Plan]:
    """`steps` are the hashes of the user's, and `dropped` what they are known to drop, by part."""
    class_map = ClassMap(classes, recipe)
    plans, drafts = {}, []
    for source in sources:
        if source.header is None or not source.in_use:
            plans[source.path] = Plan(
                source, source.status, source.reason, counted_out_of_use(source)
            )
        elif source.labels is None and recipe.skip_unlabelled:
            plans[source.path] = Plan(source, "skipped", "unlabelled", Counted())
        else:
            drafts.append(
                _windows_of(source, source.header, class_map.apply(source.labels), recipe)
            )
    _add_background(drafts, recipe)
    while drafts:
        draft = drafts.pop()
        plans[draft.source.path] = _finish(draft, recipe, steps, dropped or {})
    return [plans[source.path] for source in sources]


def _windows_of(source: Source, header: Header, objects: Objects, recipe: Recipe) -> _Windows:
    across, down = recipe.stride_px
    factor = resize_factor(header, recipe.gsd)
    scales = recipe.scales if factor == 1 else [round(each * factor, 6) for each in recipe.scales]
    if header.width * header.height * scales[0] ** 2 > MAX_WINDOWS * across * down:
        raise UsageError(
            f"{source.path} would have more than {MAX_WINDOWS:,} windows, which is the limit; "
            "use a larger --tile or a smaller --overlap"
        )
    views = [view_of(source, header, objects, scale, recipe) for scale in scales]
    return _Windows(source, header, objects, views)


def _add_background(drafts: Sequence[_Windows], recipe: Recipe) -> None:
    if recipe.background == "all" or not recipe.background:
        return
    views = [view for draft in drafts for view in draft.views]
    ranks = [rank(recipe.seed, draft.source.path) for draft in drafts for _ in draft.views]
    if all(view.objects.ignored.all() for view in views):
        # Nothing is labelled, so each source gives one, at the largest scale.
        views, ranks = views[:: len(recipe.scales)], ranks[:: len(recipe.scales)]
        budget = sum(bool(view.empty.any()) for view in views)
    else:
        budget = round(recipe.background * sum(view.labelled_train_tiles for view in views))
    empty = [np.flatnonzero(view.empty) for view in views]
    candidates = [view.windows[positions] for view, positions in zip(views, empty, strict=True)]
    for position, window in choose_background(candidates, ranks, budget):
        views[position].keep[empty[position][window]] = True


def _finish(
    draft: _Windows, recipe: Recipe, steps: Sequence[str], dropped: Mapping[str, Sequence[Dropped]]
) -> Plan:
    source, views = draft.source, draft.views
    by_view = [list(parts_of(source, draft.header, view, recipe, steps)) for view in views]
    parts = tuple(part for pairs in by_view for part, _ in pairs)
    gone = [
        {
            int(members[tile.window]): tile.step
            for part, members in pairs
            for tile in dropped.get(part.id, ())
        }
        for pairs in by_view
    ]
    counts = counted(source, draft.objects, views, gone, recipe)
    if sum(len(part.windows) for part in parts) > sum(map(len, gone)):
        return Plan(source, "tiled", None, counts, parts)
    if parts:
        return Plan(source, "skipped", "a step dropped all of its tiles", counts, parts)
    if all((view.zone == WITHHELD).all() for view in views):
        return Plan(source, "buffer", "it shows another split's ground", counts)
    return Plan(source, "skipped", "none of its windows was chosen", counts)
