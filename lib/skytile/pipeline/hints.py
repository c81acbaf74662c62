"""What a run says when it succeeds, but the result may not be what its user meant."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.text import first_few
from skytile.dataset.notes import TAKEN_AS_EMPTY, TURNED
from skytile.dataset.snapshot import Counts, Snapshot
from skytile.geometry.objects import as_xywh
from skytile.geometry.windows import ALIGN_PX
from skytile.labels.missing import other_bands
from skytile.pipeline.context import Run
from skytile.pipeline.plan.advice import Advice, advise
from skytile.pipeline.probe.classes import BOXES_FROM, boxes_of, class_lists
from skytile.pipeline.table import (
    flights_of,
    has_key,
    in_use,
    is_among,
    is_labelled,
    mask_of,
    rows_of,
    texts,
)
from skytile.recipe import SPLITS, UNLABELLED, Recipe
from skytile.sources.classes import ClassMap
from skytile.sources.notices import NoticeGroup
from skytile.sources.source import MIXED
from skytile.sources.suffixes import split_frame

_SPLIT_SETTINGS = ("split", "split_by", "seed", "footprint")
# The last row of a 12 MP frame is less than this, and not worth a word.
_MANY_REENCODED = 0.25


def on_labels(
    rows: pa.Table,
    counts: Counts,
    classes: Sequence[str],
    recipe: Recipe,
    unread: Sequence[NoticeGroup],
) -> Iterator[str]:
    """These go in the snapshot, so every run repeats them until they are put right."""
    labels_are_unread = any(group.kind == "labels" for group in unread)
    if counts.splits.keys() == {UNLABELLED} and labels_are_unread:
        yield "Every source is unlabelled, as no label file could be used."
    elif counts.splits.keys() == {UNLABELLED}:
        yield (
            "No labels were found, so every source is unlabelled. If there are some, give as "
            "SOURCE the folder that holds both images and labels, or name them with --labels."
        )
    elif UNLABELLED in counts.splits:
        yield from _on_missing_labels(rows, may_be_empty=not labels_are_unread)
    for name in ("val", "test"):
        if (split := counts.splits.get(name)) and not split.objects:
            yield f"The split {name} holds no object, so a score on it means nothing."
    yield from _on_numbered_classes(rows, counts, classes, recipe)


def _on_missing_labels(rows: pa.Table, *, may_be_empty: bool) -> Iterator[str]:
    labelled = is_among(rows["split"], [*SPLITS, MIXED])
    beside = is_among(rows["flight"], flights_of(rows, labelled))
    missing = set(texts(rows, "source", beside & is_among(rows["split"], [UNLABELLED])))
    if missing and (missing := missing - other_bands(missing, texts(rows, "source", labelled))):
        advice = " If they are known to hold nothing, pass --missing-labels empty."
        yield (
            f"Images with no labels, beside images that have some, are unlabelled "
            f"({len(missing):,}): {first_few(sorted(missing))}.{advice if may_be_empty else ''}"
        )


def on_this_run(run: Run, sources: pa.Table, snapshot: Snapshot) -> Iterator[str]:
    if run.changed_settings and not run.job.dry_run:
        changed = ", ".join(run.changed_settings)
        yield f"Settings have changed ({changed}), and later runs keep the new recipe."
    yield from _on_unheeded_settings(run, sources)
    if run.base is None and snapshot.classes and all(map(str.isdecimal, snapshot.classes)):
        yield "Classes have numbers for names. To name them, put a classes.txt in SOURCE."
    yield from _on_former_background(run.history.sources, sources)
    yield from _on_emptied_splits(run.base, snapshot)
    yield from _on_reencoded_edges(sources, snapshot, run.recipe)


def on_tile_size(run: Run, sources: pa.Table, classes: Sequence[str]) -> Advice | None:
    boxes = boxes_of(rows_of(sources, in_use(sources), BOXES_FROM), ClassMap(classes, run.recipe))
    return advise(as_xywh(boxes.xyxy)[:, 2:])


def _on_former_background(before: pa.Table, sources: pa.Table) -> Iterator[str]:
    were_empty = before["source"].filter(has_key(before["notes"], TAKEN_AS_EMPTY))
    if count := int(
        (is_among(sources["source"], were_empty) & in_use(sources) & ~is_labelled(sources)).sum()
    ):
        yield (
            f"Images with no label file that were taken as empty are now unlabelled ({count:,}). "
            "If they do hold nothing, --missing-labels empty brings them back, each to its split."
        )


def _on_numbered_classes(
    rows: pa.Table, counts: Counts, classes: Sequence[str], recipe: Recipe
) -> Iterator[str]:
    used = {name for split in counts.splits.values() for name in split.classes}
    named = [name for name in classes if not name.isdecimal()]
    if used.isdisjoint(named) or used.issubset(named):
        return
    # A flight that has a name of its own has a list, which may well call a class "7".
    own_names = set(named) - set(recipe.rename.values())
    flights = {
        flight: names.difference(named)
        for flight, names in _classes_by_flight(rows, classes).items()
        if own_names.isdisjoint(names) and not names.issubset(named)
    }
    if flights:
        numbers = sorted(set().union(*flights.values()), key=int)
        guess = dict(enumerate(named)).get(int(numbers[0]), "NAME")
        yield (
            f"Classes in {first_few(sorted(flights))} have numbers for names "
            f"({first_few(numbers)}), so they count as other classes than {first_few(named)}. "
            "Put a classes.txt beside those labels, or name each number, "
            f"as in --rename {shlex.quote(f'{numbers[0]}={guess}')}."
        )


def _classes_by_flight(rows: pa.Table, classes: Sequence[str]) -> dict[str, set[str]]:
    tally = rows["tally"].combine_chunks()
    flights = rows["flight"].take(pc.list_parent_indices(tally)).to_pylist()
    found = defaultdict(set)
    for flight, category in zip(
        flights, tally.flatten().field("category").to_pylist(), strict=True
    ):
        found[flight].add(classes[category])
    return found


def _on_unheeded_settings(run: Run, sources: pa.Table) -> Iterator[str]:
    recipe = run.recipe
    if not (run.job.resplit or set(run.changed_settings).isdisjoint(_SPLIT_SETTINGS)):
        yield "Sources keep the split that they have; --resplit draws all of them anew."
    if (recipe.rename or recipe.drop_class) and mask_of(sources["reworked"]).all():
        names = set().union(*class_lists(sources), recipe.rename.values())
        for name in sorted({*recipe.rename, *recipe.drop_class} - names):
            yield f"No class is named {name!r}, so there is none to rename or drop."


def _on_emptied_splits(base: Snapshot | None, snapshot: Snapshot) -> Iterator[str]:
    before, now = (
        {shard.split for shard in each.shards} if each else set() for each in (base, snapshot)
    )
    for split in SPLITS:
        if split in before - now:
            yield f"There are no {split} tiles any more; --resplit draws the splits anew."


def _has_frames(rows: pa.Table) -> bool:
    named = rows["source"].filter(pc.match_substring(rows["source"], "#")).to_pylist()
    return any(split_frame(path)[1] is not None for path in named)


def _on_reencoded_edges(rows: pa.Table, snapshot: Snapshot, recipe: Recipe) -> Iterator[str]:
    other_cause = recipe.codec != "auto" or recipe.scales != (1,) or TURNED in snapshot.counts.notes
    if recipe.edge != "spread" or other_cause or recipe.gsd or _has_frames(rows):
        return
    shards = [shard for shard in snapshot.shards if "jpg" in shard.extensions]
    tiles, lossless = sum(s.tiles for s in shards), sum(s.lossless for s in shards)
    sizes = np.column_stack([rows[side].fill_null(0).to_numpy() for side in ("width", "height")])
    last_origins = np.maximum(sizes - recipe.tile, 0)
    if tiles - lossless > _MANY_REENCODED * tiles and (last_origins % ALIGN_PX).any():
        yield (
            "Tiles of the last row or column lie off the JPEG's block grid, and were encoded "
            f"afresh. --edge snap makes them lossless, and up to {ALIGN_PX - 1} px short."
        )
