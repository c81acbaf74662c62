"""Planning a flight without pixels: which tiles it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skytile.core.accounting import counted, counted_out_of_use
from skytile.core.background import choose_background
from skytile.core.classes import ClassMap
from skytile.core.errors import UsageError
from skytile.core.hashing import rank
from skytile.core.header import Header
from skytile.core.objects import Objects
from skytile.core.parts import Part, parts_of
from skytile.core.recipe import Recipe
from skytile.core.source import WITHHELD, Source
from skytile.core.view import View, view_of

MAX_WINDOWS = 2_000_000  # in one source


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    source: Source  # with its status and counts filled in
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class _Draft:
    source: Source
    header: Header
    views: list[View]


def plan_flight(sources: Sequence[Source], classes: Sequence[str], recipe: Recipe) -> list[Plan]:
    class_map = ClassMap(classes, recipe)
    plans, drafts = {}, []
    for source in sources:
        if source.header is None or not source.in_use:
            plans[source.path] = Plan(counted_out_of_use(source))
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
    shown = [view_of(source, header, objects, scale, recipe) for scale in recipe.scales]
    return _Draft(counted(source, objects, shown, recipe), header, [view for view, _, _ in shown])


def _add_background(drafts: Sequence[_Draft], recipe: Recipe) -> None:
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
    candidates = [view.windows[view.empty] for view in views]
    for position, window in choose_background(candidates, ranks, budget):
        views[position].keep[np.flatnonzero(views[position].empty)[window]] = True


def _finish(draft: _Draft, recipe: Recipe) -> Plan:
    source = draft.source
    parts = [part for view in draft.views for part in parts_of(source, draft.header, view, recipe)]
    if parts:
        return Plan(replace(source, status="tiled", reason=None), tuple(parts))
    if all((view.zone == WITHHELD).all() for view in draft.views):
        return Plan(replace(source, status="buffer", reason="it shows another split's ground"))
    return Plan(replace(source, status="skipped", reason="none of its windows was chosen"))
