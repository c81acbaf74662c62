"""What earlier runs know. Only the flights that a run touches are loaded in full."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.source import Source
from skytile.dataset.manifests import GRAPH, joined, read_manifest, read_manifests
from skytile.dataset.overlap import read_rows
from skytile.dataset.snapshot import Snapshot
from skytile.dataset.source_rows import LIGHT, decode_names, sources_of
from skytile.storage import Store


class History:
    lost: Sequence[str] = ()  # files of the overlap graph that are known to be damaged
    is_whole = True  # whether the snapshot may stand as it is, if SOURCE has not changed

    def __init__(self, store: Store, snapshot: Snapshot | None) -> None:
        self.store = store
        self.snapshot = snapshot
        self.next_number = snapshot.number + 1 if snapshot else 1
        # The files that the next snapshot may carry over
        self.shards = snapshot.shards if snapshot else ()
        self.manifests = snapshot.sources if snapshot else ()
        self.retired_manifests = snapshot.retired if snapshot else ()
        self.checksums = snapshot.checksums if snapshot else {}

    @cached_property
    def _tables(self) -> dict[str, pa.Table]:
        if self.snapshot is None:
            return {}
        tables = read_manifests(self.store, self.snapshot, self.manifests, LIGHT.names)
        return dict(zip(self.manifests, tables, strict=True))

    @cached_property
    def _flights(self) -> dict[str, set[str]]:
        return {
            path: set(rows["flight"].unique().to_pylist()) for path, rows in self._tables.items()
        }

    @cached_property
    def light(self) -> pa.Table:
        return joined(list(self._tables.values()), LIGHT)

    @property
    def flights(self) -> set[str]:
        return set().union(*self._flights.values())

    def column(self, name: str) -> list[str]:
        return list(self.light[name].to_pylist())

    def manifests_of(self, flights: Collection[str]) -> list[str]:
        return [path for path, held in self._flights.items() if not held.isdisjoint(flights)]

    def rows(self, flights: Collection[str], *, inside: bool) -> Iterator[pa.Table]:
        """From the manifests that hold these flights: their rows, or all the other rows."""
        for path in self.manifests_of(flights):
            assert self.snapshot
            if inside or not self._flights[path].issubset(flights):
                table = read_manifest(self.store, self.snapshot, path)
                yield where(table, "flight", flights, inside=inside)

    def class_lists(self, outside: Collection[str]) -> set[tuple[str, ...]]:
        """Those of the sources in all other flights than these."""
        paths = [path for path, held in self._flights.items() if not held.issubset(outside)]
        assert self.snapshot
        tables = read_manifests(self.store, self.snapshot, paths, ["flight", "label_names"])
        columns = (where(each, "flight", outside, inside=False)["label_names"] for each in tables)
        return {
            decode_names(text) for each in columns for text in each.drop_null().unique().to_pylist()
        }

    def load(self, flights: Collection[str]) -> dict[str, Source]:
        tables = self.rows(flights, inside=True)
        return {source.path: source for table in tables for source in sources_of(table)}

    def graph_rows(self) -> pa.Table:
        if self.snapshot is None:
            return GRAPH.empty_table()
        return read_rows(self.store, self.snapshot, self.lost)

    @cached_property
    def _retired_tables(self) -> list[pa.Table]:
        snapshot = self.snapshot
        return read_manifests(self.store, snapshot, self.retired_manifests) if snapshot else []

    @property
    def retired_rows(self) -> pa.Table:
        return joined([table.select(LIGHT.names) for table in self._retired_tables], LIGHT)

    def retired(self, paths: Collection[str], heads: Collection[str]) -> Iterator[Source]:
        """Those with one of these paths or beginnings, the latest last."""
        for table in self._retired_tables:
            yield from sources_of(where(table, "head_checksum", heads))
            yield from sources_of(where(table, "source", paths))


def where(
    table: pa.Table, column: str, values: Collection[str], *, inside: bool = True
) -> pa.Table:
    if not len(table):
        return table
    found = pc.is_in(table[column], pa.array(values, pa.string()))
    return table.filter(found if inside else pc.invert(found))
