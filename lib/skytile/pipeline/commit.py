"""The step that writes the sources manifests, and then the snapshot that names every file."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from skytile.core.text import first_few
from skytile.dataset.columns import merged
from skytile.dataset.commit import commit as commit_snapshot
from skytile.dataset.commit import tidy
from skytile.dataset.counts import count
from skytile.dataset.layout import sources_manifest_path
from skytile.dataset.snapshot import FlightChanges, Shard, Snapshot
from skytile.dataset.source_rows import SOURCES
from skytile.pipeline import hints
from skytile.pipeline.context import Run
from skytile.pipeline.guards import (
    REASONS_SHOWN,
    reasons_set_aside,
    refuse_bad_sources,
    refuse_leak,
    refuse_strictly,
)
from skytile.pipeline.history import History, retiring
from skytile.pipeline.outcome import Outcome, outcome_of
from skytile.pipeline.probe.inventory import Inventory
from skytile.pipeline.scan.listing import Listing
from skytile.pipeline.split.assigning import Splitting
from skytile.pipeline.table import (
    flights_of,
    in_use,
    is_among,
    is_labelled,
    mask_of,
    rows_of,
    table_from,
    with_columns,
)
from skytile.recipe import SPLITS, UNLABELLED, settings_of

# A change to one flight rewrites the manifests that hold it, so they are kept small.
_ROWS = 4096
_OBJECTS = 2_000_000
_NOTICES_KEPT = 200
_RESULT = ("flight", "source", "version", "status", "split", "objects", "parts")


def idle_outcome(run: Run, listing: Listing) -> Outcome | None:
    """If the listing alone shows that there is nothing to do."""
    if (base := run.base) is None:
        nothing = Outcome(dest=run.dest.url, snapshot=None, changed=False)
        return None if listing.has_ready else _with_waiting(nothing, run)
    if run.job.dry_run or not _has_same_inputs(run, base, listing.digest):
        return None
    if run.job.strict:
        set_aside = base.counts.statuses.get("set_aside", 0)
        refuse_strictly(set_aside, base.set_aside.values(), base.unread)
        refuse_leak(base.overlap)
    return _with_waiting(outcome_of(run.dest.url, base, tidy(run.dest, base), changed=False), run)


def _has_same_inputs(run: Run, base: Snapshot, listing_digest: str) -> bool:
    recipe = run.recipe
    # Releases before 0.3 kept no overlap graph.
    measured = SPLITS if recipe.holds_out else SPLITS[1:]
    needs_graph = recipe.split_by == "auto" and any(s.split in measured for s in base.shards)
    return (
        (base.source, base.listing) == (run.source.url, listing_digest)
        and run.history.is_whole
        and not (run.changed_settings or run.job.resplit or (needs_graph and not base.overlap))
    )


def commit(run: Run, snapshot: Snapshot, remarks: Sequence[str]) -> Outcome:
    """Publishes the snapshot, unless it holds nothing new or this is a dry run."""
    base, number = run.base, run.base.number if run.base else None
    changed = not (
        base
        and run.history.is_whole
        and (_has_same_inputs(run, base, snapshot.listing) or _content(snapshot) == _content(base))
    )
    if changed and not run.job.dry_run:
        remarks, number = (
            [*remarks, *commit_snapshot(run.dest, snapshot, run.started)],
            snapshot.number,
        )
    elif base and not run.job.dry_run:
        remarks = [*remarks, *tidy(run.dest, base)]
    outcome = outcome_of(run.dest.url, snapshot, remarks, changed=changed)
    outcome = replace(outcome, snapshot=number, dry_run=run.job.dry_run, **asdict(snapshot.flights))
    return _with_waiting(outcome, run)


def _content(snapshot: Snapshot) -> Snapshot:
    """Without what does not call for a new snapshot, such as the arrival of a flight log."""
    return structs.replace(
        snapshot,
        number=0,
        **dict.fromkeys(["created_at", "seconds", "version", "job"]),
        flights=FlightChanges(),
        changed_settings=(),
        listing="",
        shared_files={p: file for p, file in snapshot.shared_files.items() if file.has_labels},
        unread=tuple(group for group in snapshot.unread if group.loses_labels),
        unread_files=0,
    )


def _with_waiting(outcome: Outcome, run: Run) -> Outcome:
    if not run.waiting:
        return outcome
    remark = f"Waiting for the ready marker: {first_few(run.waiting)}."
    return replace(outcome, waiting=run.waiting, remarks=[*outcome.remarks, remark])


def _with_shown_splits(sources: pa.Table) -> pa.Table:
    """A source keeps its drawn split while it is unlabelled or out of use, but does not show it."""
    split = pc.if_else(is_labelled(sources), sources["drawn_split"], UNLABELLED)
    return with_columns(sources, {"split": pc.if_else(in_use(sources), split, None)})


def next_snapshot(
    run: Run,
    sources: pa.Table,
    departed: pa.Table,
    made: Sequence[Shard],
    classes: Sequence[str],
    inventory: Inventory,
    splitting: Splitting,
) -> Snapshot:
    """Writes the sources manifests. Files that the run has not touched are carried over."""
    refuse_bad_sources(sources, inventory.unread, strict=run.job.strict)
    sources, history = _with_shown_splits(sources), run.history
    names = {name for chunk in sources["parts"].chunks for name in _shards_in(chunk)}
    by_path = {shard.path: shard for shard in (*history.shards, *made) if shard.name in names}
    shards = tuple(by_path[path] for path in sorted(by_path))

    reworked = mask_of(sources["reworked"])
    flights = flights_of(sources, reworked) | flights_of(departed)
    manifests = set(history.manifests).difference(history.manifests_of(flights))
    manifests.update(_written(run, rows_of(sources, reworked)))
    manifests.update(
        path for rows in history.rows(flights, inside=False) for path in _written(run, rows)
    )
    retired = (
        () if run.job.resplit else (*history.retired_manifests, *_written(run, retiring(departed)))
    )

    overlap, counts = splitting.overlap, count(sources, shards, classes)
    tiles = tuple(shard.manifest for shard in shards)
    checked = (*tiles, *sorted(manifests), *retired, *(overlap.files if overlap else ()))
    on_labels = hints.on_labels(sources, counts, classes, run.recipe, inventory.unread)
    return Snapshot(
        number=history.next_number,
        flights=_flight_changes(history, sources),
        changed_settings=run.changed_settings,
        source=run.source.url,
        only=inventory.only,
        recipe=settings_of(run.recipe),
        steps=run.step_ids,
        classes=tuple(classes),
        columns=merged(shard.columns for shard in shards),
        counts=counts,
        remarks=(*on_labels, *inventory.remarks),
        split_remarks=tuple(splitting.remarks),
        set_aside=dict(islice(reasons_set_aside(sources).items(), REASONS_SHOWN)),
        unread=tuple(inventory.unread[:_NOTICES_KEPT]),
        unread_files=sum(group.count for group in inventory.unread if group.kind != "rows"),
        shards=shards,
        tiles=tiles,
        sources=tuple(sorted(manifests)),
        retired=tuple(dict.fromkeys(retired)),
        overlap=overlap,
        checksums={path: run.files.checksums.get(path, "") for path in checked},
        listing=inventory.digest,
        shared_files=dict(inventory.shared_files),
    )


def _flight_changes(history: History, sources: pa.Table) -> FlightChanges:
    """A flight that was read again to the same result has not changed."""
    before, gone = history.sources, ~is_among(history.sources["source"], sources["source"])
    compared = flights_of(sources, mask_of(sources["stale"])) & history.flights
    then, now = (
        {
            (*row[:-1], tuple(row[-1] or ()))
            for row in zip(*(column.to_pylist() for column in table.columns), strict=True)
        }
        for table in (
            rows_of(t, is_among(t["flight"], compared), _RESULT) for t in (before, sources)
        )
    )
    changed = {str(flight) for flight, *_ in then ^ now} | flights_of(before, gone)
    return FlightChanges.between(history.flights, flights_of(sources), changed)


def _shards_in(parts: pa.MapArray) -> list[str]:
    return list(
        parts.items[parts.offsets[0].as_py() : parts.offsets[-1].as_py()].unique().to_pylist()
    )


def _written(run: Run, rows: pa.Table) -> Iterator[str]:
    has_labels = "label_id" in rows.column_names
    objects = (
        pc.list_value_length(rows["label_id"]).fill_null(0).to_numpy()
        if has_labels
        else np.zeros(len(rows))
    )
    start = 0
    while start < len(rows):
        count = min(
            _ROWS, int(np.searchsorted(objects[start : start + _ROWS].cumsum(), _OBJECTS)) + 1
        )
        chunk = table_from(rows[start : start + count], SOURCES)
        yield run.files.write_manifest(chunk, sources_manifest_path)
        start += count
