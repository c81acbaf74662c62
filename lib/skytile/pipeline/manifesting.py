"""The manifests and shards of a new snapshot. Those that a run does not touch are carried over."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from skytile.core.hashing import digest
from skytile.core.source import Source
from skytile.dataset.claims import Claim
from skytile.dataset.layout import graph_manifest_path, sources_manifest_path
from skytile.dataset.manifests import encode_manifest
from skytile.dataset.shards import Checksum
from skytile.dataset.snapshot import Overlap, Shard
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
        self._checksums = dict(history.checksums)
        self._paths: list[str] = []
        self._rows: list[pa.Table] = []
        self._shards_used: set[str] = set()

    def add(self, sources: Iterable[Source]) -> None:
        for chunk in _chunks(sources):
            table = table_of(chunk)
            self._paths.append(self._write(table))
            self._rows.append(table.select(LIGHT.names))
            self._shards_used.update(name for source in chunk for name in source.parts.values())

    def write_graph(self, table: pa.Table) -> str:
        return self._write(table, graph_manifest_path)

    def note(self, checksums: Mapping[str, str]) -> None:
        """Of files that workers have written."""
        self._checksums |= checksums

    def finish(
        self,
        found: Survey,
        made: Mapping[Shard, str],
        overlap: Overlap | None,
        *,
        forget_retired: bool,
    ) -> Contents:
        """`made` has the checksum of each new shard's manifest."""
        history = self._history
        self._paths += set(history.manifests).difference(history.manifests_of(found.flights))
        self._paths += map(self._write, history.rows(found.flights, inside=False))
        retired: list[str] = []
        if not forget_retired:
            retired += history.retired_manifests
            retired += map(self._write, map(table_of, _chunks(found.retiring)))

        # The shards of flights that this run did not load, and those that its own sources use.
        loaded = {name for source in found.before.values() for name in source.parts.values()}
        old = history.shards
        kept = {shard.path: shard for shard in old if shard.name not in loaded}
        kept |= {shard.path: shard for shard in (*old, *made) if shard.name in self._shards_used}
        shards = tuple(kept[path] for path in sorted(kept))
        self._checksums |= {shard.manifest: checksum for shard, checksum in made.items()}
        paths = sorted(self._paths)
        used = (*(shard.manifest for shard in shards), *paths, *retired)
        used += overlap.files if overlap else ()
        return Contents(
            shards=shards,
            sources=tuple(paths),
            retired=tuple(dict.fromkeys(retired)),
            checksums={path: self._checksums[path] for path in used},
            rows=pa.concat_tables([found.settled, *self._rows]),
        )

    def _write(self, table: pa.Table, path_of: Callable[[str], str] = sources_manifest_path) -> str:
        data = encode_manifest(table.combine_chunks())
        path = path_of(digest(data))
        if self._claim and path not in self._checksums:
            path = path_of(*self._claim.reserve([digest(data)]))
            self._history.store.write(path, data)
        self._checksums[path] = str(Checksum(data))
        return path


def _chunks(sources: Iterable[Source]) -> Iterator[list[Source]]:
    chunk: list[Source] = []
    objects = 0
    for source in sources:
        chunk.append(source)
        objects += len(source.labels.objects) if source.labels else 0
        if len(chunk) == _ROWS or objects > _OBJECTS:
            yield chunk
            chunk, objects = [], 0
    if chunk:
        yield chunk
