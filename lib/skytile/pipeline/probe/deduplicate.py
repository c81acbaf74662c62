"""The step that tiles identical files once, and gives a file that comes back its old split."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Bools
from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.core.threads import map_ahead
from skytile.dataset.shards import checksum_of
from skytile.dataset.source_rows import sources_of, zones_column
from skytile.engines import Cores, Stage
from skytile.pipeline.context import Run
from skytile.pipeline.history import retiring
from skytile.pipeline.scan.listing import open_source
from skytile.pipeline.table import flights_of, is_among, mask_of, table_from, with_columns
from skytile.sources.header import Header
from skytile.sources.source import Source
from skytile.storage import Entry, Store

# Editing a photograph may round its position; about two metres.
_SAME_PLACE_DEG = 2e-5


@dataclass(frozen=True, slots=True)
class _File:
    source: Source
    checksum: str | None  # of the whole file, once that has been read
    given_split: str | None


def deduplicate(run: Run, sources: pa.Table, departed: pa.Table) -> pa.Table:
    earlier = pa.concat_tables([run.history.forerunners, retiring(departed)])
    earlier = earlier[: 0 if run.job.resplit else None]
    rows = _related(sources, departed, earlier)
    if not rows.any():
        return sources
    sources = run.history.rework(sources, flights_of(sources, rows))
    related = sources.select(["source", "head_checksum"]).filter(rows)
    earlier = earlier.filter(
        is_among(earlier["source"], related["source"])
        | is_among(earlier["head_checksum"], related["head_checksum"])
    )
    sources = _with_checksums(run, sources, rows, earlier)

    files = _files(sources.filter(rows))
    lineage = _Lineage([*_files(table_from(earlier)), *files])
    files = [replace(file, source=lineage.inherited(file)) for file in files]
    copies = defaultdict(list)
    for file in files:
        if file.source.status != "set_aside":
            copies[file.checksum or file.source.path].append(file)
    resolved = {each.path: each for group in copies.values() for each in _resolve_copies(group)}
    result = [resolved.get(file.source.path, file.source) for file in files]
    columns = {
        "drawn_split": [source.split for source in result],
        "zones": zones_column(source.zones for source in result),
        "footprint": [source.footprint for source in result],
        "status": [source.status for source in result],
        "reason": [source.reason for source in result],
        "lost_by_reason": [source.lost for source in result],
    }
    return with_columns(sources, columns, rows)


def _related(sources: pa.Table, departed: pa.Table, earlier: pa.Table) -> Bools:
    """The sources that begin like another file, or have an earlier one's path, where one of the
    two came, went or changed in this run."""
    stale, heads = mask_of(sources["stale"]), sources["head_checksum"]
    every = pa.chunked_array(
        [c for t in (sources, departed, earlier) for c in t["head_checksum"].chunks], pa.string()
    )
    counts = pc.value_counts(every)
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    touched = is_among(heads, heads.filter(stale)) | is_among(heads, departed["head_checksum"])
    alike = touched & is_among(heads, repeated) & ~is_among(heads, [""])
    return alike | (stale & is_among(sources["source"], earlier["source"]))


def _with_checksums(run: Run, sources: pa.Table, rows: Bools, earlier: pa.Table) -> pa.Table:
    """Only files that begin alike are read to the end."""
    heads = Counter(
        [*sources["head_checksum"].filter(rows).to_pylist(), *earlier["head_checksum"].to_pylist()]
    )
    alike = [head for head, count in heads.items() if head and count > 1]
    unread = (
        rows & is_among(sources["head_checksum"], alike) & mask_of(sources["checksum"].is_null())
    )
    if not (unread := unread & ~mask_of(sources["in_flux"])).any():
        return sources
    stage = Stage("compare", "Comparing files", partial(_checksums, run.source))
    found = run.engine.map_rows(stage, sources.select(["source", "size", "stamp"]).filter(unread))
    return with_columns(sources, found, np.flatnonzero(unread))


def _checksums(store: Store, batch: pa.Table, cores: Cores) -> pa.Table:
    blobs = [
        open_source(store, row["source"], Entry(row["size"], row["stamp"]))
        for row in batch.to_pylist()
    ]
    found = cores.counted(map_ahead(_checksum, blobs, store.requests_at_once // 4))
    return pa.table({"checksum": pa.array(found, pa.string())})


def _checksum(blob: Blob) -> str | None:
    with suppress(BadFileError):  # It is archived, which cutting will report.
        return checksum_of(blob)
    return None


def _files(rows: pa.Table) -> list[_File]:
    columns = (rows[name].to_pylist() for name in ("checksum", "given_split"))
    return list(map(_File, sources_of(rows), *columns))


class _Lineage:
    """Earlier sources that had a split: removed, replaced, set aside or outranked by a copy."""

    def __init__(self, forerunners: Iterable[_File]) -> None:
        drawn = [file for file in forerunners if file.source.split]
        self._by_path = {file.source.path: file.source for file in drawn}
        # One that never needed a tile was never read whole, so its beginning must do.
        self._by_bytes = {file.checksum or file.source.head_checksum: file.source for file in drawn}

    def inherited(self, file: _File) -> Source:
        """From a file with the same bytes, else from one at the same path and the same place."""
        source = file.source
        if source.split or source.header is None:
            return source
        same = self._by_bytes.get(file.checksum or "?") or self._by_bytes.get(source.head_checksum)
        if same:
            return replace(source, split=same.split, zones=same.zones, footprint=same.footprint)
        before = self._by_path.get(source.path)
        if before and not (before.header and _has_moved(before.header, source.header)):
            return replace(source, split=before.split, zones=before.zones)
        return source


def _has_moved(before: Header, now: Header) -> bool:
    if before.georeference and now.georeference:
        return (before.georeference, before.size) != (now.georeference, now.size)
    if before.geotag and now.geotag:
        here, there = ((tag.latitude, tag.longitude) for tag in (before.geotag, now.geotag))
        return math.dist(here, there) > _SAME_PLACE_DEG
    return False


def _resolve_copies(copies: Sequence[_File]) -> list[Source]:
    """Take sources with the same bytes; one stays in use."""
    keeper, *others = (file.source for file in sorted(copies, key=_preference))
    if not keeper.in_use:
        keeper = replace(keeper, status="tiled", reason=None)
    return [keeper, *(_as_copy_of(keeper, other) for other in others)]


def _preference(file: _File) -> tuple[object, ...]:
    source, given = file.source, file.given_split
    return (
        source.labels is None,
        given not in ("val", "test"),
        (given or source.split) not in ("val", "test"),
        not (source.labels and len(source.labels.objects)),
        given is None,
        not source.parts,  # already in a shard
        source.path,
    )


def _as_copy_of(keeper: Source, source: Source) -> Source:
    reason, lost = f"same bytes as {keeper.path}", {}
    if only_here := len(_objects(source) - _objects(keeper)):
        reason += ", whose labels differ and are the ones used"
        lost = {"labelled only on a copy of another source; remove one of the two": only_here}
    return replace(source, status="duplicate", reason=reason, lost=lost)


def _objects(source: Source) -> set[tuple[object, ...]]:
    if source.labels is None:
        return set()
    objects = source.labels.objects[~source.labels.objects.ignored]
    names = (source.labels.names[category] for category in objects.category)
    return {(name, *box) for name, box in zip(names, objects.xyxy.round().tolist(), strict=True)}
