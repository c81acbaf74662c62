"""The manifests and shards of a new snapshot. Those that a run does not touch are carried over."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from skytile.core.hashing import digest
from skytile.core.source import Source
from skytile.dataset.claims import Claim
from skytile.dataset.layout import sources_manifest_path
from skytile.dataset.manifests import encode_manifest
from skytile.dataset.shard_writer import Receipt
from skytile.dataset.shards import Checksum
from skytile.dataset.snapshot import Shard
from skytile.dataset.source_rows import LIGHT, table_of
from skytile.pipeline.history import History
from skytile.pipeline.survey import Survey

# A change to one flight rewrites the manifests that hold it, so they are kept small.
_ROWS = 4096
_OBJECTS = 2_000_000


@dataclass(frozen=True, slots=True)
class Contents:
    """The files of a snapshot."""

    shards: tuple[Shard, ...]
    sources: tuple[str, ...]
    retired: tuple[str, ...]
    checksums: dict[str, str]  # of the manifests
    rows: pa.Table  # the light columns of every source


class Manifests:
    def __init__(self, history: History, claim: Claim | None) -> None:
        """With no claim, as in a dry run, nothing is written."""
        self._history = history
        self._claim = claim
        self._checksums = dict(history.snapshot.checksums) if history.snapshot else {}

    def write(
        self, found: Survey, receipts: Sequence[Receipt], *, forget_retired: bool
    ) -> Contents:
        base = self._history.snapshot
        replaced = self._history.manifests_of(found.flights)
        paths = [path for path in (base.sources if base else ()) if path not in replaced]
        paths += map(self._write, self._history.rows(found.flights, inside=False))
        rows = [found.settled]
        for table in map(table_of, _chunks(found.sources.values())):
            paths.append(self._write(table))
            rows.append(table.select(LIGHT.names))

        retired: list[str] = []
        if base and not forget_retired:
            bare = (replace(gone, labels=None, parts={}, tally={}) for gone in found.removed)
            retired = [*base.retired, *(self._write(table_of(chunk)) for chunk in _chunks(bare))]

        shards = _shards(base.shards if base else (), found, receipts)
        self._checksums |= {r.shard.manifest: r.manifest_checksum for r in receipts if r.shard}
        used = (*(shard.manifest for shard in shards), *sorted(paths), *retired)
        checksums = {path: self._checksums[path] for path in used}
        retired = list(dict.fromkeys(retired))
        return Contents(shards, (*sorted(paths),), (*retired,), checksums, pa.concat_tables(rows))

    def _write(self, table: pa.Table) -> str:
        data = encode_manifest(table.combine_chunks())
        path = sources_manifest_path(digest(data))
        if self._claim and path not in self._checksums:
            path = sources_manifest_path(*self._claim.reserve([digest(data)]))
            self._history.store.write(path, data)
        self._checksums[path] = str(Checksum(data))
        return path


def _shards(old: Sequence[Shard], found: Survey, receipts: Sequence[Receipt]) -> tuple[Shard, ...]:
    held = {name for source in found.before.values() for name in source.parts.values()}
    used = {name for source in found.sources.values() for name in source.parts.values()}
    shards = {shard.name: shard for shard in old if shard.name in used or shard.name not in held}
    shards |= {r.shard.name: r.shard for r in receipts if r.shard and r.shard.name in used}
    return tuple(sorted(shards.values(), key=lambda shard: shard.path))


def _chunks(sources: Iterable[Source]) -> Iterator[list[Source]]:
    chunk: list[Source] = []
    objects = 0
    for source in sorted(sources, key=lambda source: (source.flight, source.path)):
        chunk.append(source)
        objects += len(source.labels.objects) if source.labels else 0
        if len(chunk) == _ROWS or objects > _OBJECTS:
            yield chunk
            chunk, objects = [], 0
    if chunk:
        yield chunk
