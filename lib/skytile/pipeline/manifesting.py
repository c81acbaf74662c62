"""The sources manifests of a new snapshot. Those that a run does not touch are carried over."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from skytile.core.hashing import digest
from skytile.core.source import Source
from skytile.dataset.claims import Claim
from skytile.dataset.layout import sources_manifest_path
from skytile.dataset.manifests import encode_manifest, joined
from skytile.dataset.shards import Checksum
from skytile.dataset.source_rows import LIGHT, table_of
from skytile.pipeline.history import History

# A change to one flight rewrites the manifests that hold it, so they are kept small.
_ROWS = 4096
_OBJECTS = 2_000_000


@dataclass(slots=True)
class Manifests:
    history: History
    claim: Claim | None  # None in a dry run, which writes nothing
    checksums: dict[str, str] = field(default_factory=dict)

    def of_sources(
        self, sources: Sequence[Source], flights: set[str]
    ) -> tuple[list[str], pa.Table]:
        """The paths of all of them, and the light columns of these sources."""
        replaced = self.history.manifests_of(flights)
        old = self.history.snapshot.sources if self.history.snapshot else ()
        tables = list(self.history.rows(flights, inside=False))
        paths, light = [path for path in old if path not in replaced], []
        paths += map(self._write, tables)
        for table in map(table_of, _chunks(sources)):
            paths.append(self._write(table))
            light.append(table.select(LIGHT.names))
        return sorted(paths), joined(light, LIGHT)

    def of_retired(self, removed: Sequence[Source]) -> list[str]:
        bare = [
            replace(source, labels=None, parts={}, tally={}) for source in removed if source.split
        ]
        return [self._write(table_of(chunk)) for chunk in _chunks(bare)]

    def _write(self, table: pa.Table) -> str:
        data = encode_manifest(table.combine_chunks())
        path, checksum = sources_manifest_path(digest(data)), str(Checksum(data))
        known = self.history.snapshot.checksums if self.history.snapshot else {}
        if self.claim and path not in known:
            path = sources_manifest_path(*self.claim.reserve([digest(data)]))
            self.history.store.write(path, data)
        self.checksums[path] = checksum
        return path


def _chunks(sources: Sequence[Source]) -> Iterator[list[Source]]:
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
