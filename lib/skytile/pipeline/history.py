"""What the newest snapshot knows. Only the flights that a run reworks are loaded in full."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from skytile.dataset.manifests import GRAPH, joined, read_manifest, read_manifests
from skytile.dataset.overlap import read_rows
from skytile.dataset.snapshot import Snapshot
from skytile.dataset.source_rows import LIGHT, SOURCES, decode_names
from skytile.pipeline.table import (
    TABLE,
    flights_of,
    is_among,
    mask_of,
    table_from,
    texts,
    with_columns,
)
from skytile.recipe import SPLITS
from skytile.sources.source import MIXED
from skytile.storage import Store

_HEAVY = [name for name in SOURCES.names if name not in LIGHT.names]
_IN_FLUX = "has changed or gone, and its flight is waiting for the ready marker"
# All that a source keeps once it has left, in case it or its ground comes back
RETIRED = pa.schema(
    SOURCES.field(name)
    for name in (
        *("source", "flight", "status", "reason", "width", "height", "latitude", "longitude"),
        *("size", "stamp", "given_split", "version", "head_checksum", "checksum", "footprint"),
        *("drawn_split", "zones", "header"),
    )
)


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

    def _read(self, paths: Sequence[str], schema: pa.Schema) -> list[pa.Table]:
        return (
            read_manifests(self.store, self.snapshot, paths, schema.names) if self.snapshot else []
        )

    @cached_property
    def _tables(self) -> dict[str, pa.Table]:
        return dict(zip(self.manifests, self._read(self.manifests, LIGHT), strict=True))

    @cached_property
    def _flights(self) -> dict[str, set[str]]:
        return {path: flights_of(rows) for path, rows in self._tables.items()}

    @cached_property
    def sources(self) -> pa.Table:
        """Without headers and labels."""
        rows = joined(list(self._tables.values()), LIGHT)
        # Before 0.3 no count of labels was kept.
        uncounted = is_among(rows["split"], [*SPLITS, MIXED]) & mask_of(
            rows["label_count"].is_null()
        )
        return with_columns(rows, {"label_count": rows["objects"].filter(uncounted)}, uncounted)

    @property
    def flights(self) -> set[str]:
        return set().union(*self._flights.values())

    def manifests_of(self, flights: Collection[str]) -> list[str]:
        return [path for path, held in self._flights.items() if not held.isdisjoint(flights)]

    def rows(self, flights: Collection[str], *, inside: bool) -> Iterator[pa.Table]:
        """From the manifests that hold these flights: their rows, or all the other rows."""
        for path in self.manifests_of(flights):
            assert self.snapshot
            if inside or not self._flights[path].issubset(flights):
                table = read_manifest(self.store, self.snapshot, path)
                yield table.filter(is_among(table["flight"], flights) == inside)

    def rework(self, sources: pa.Table, flights: Collection[str]) -> pa.Table:
        """Load these flights' headers and labels, so that they can be planned again."""
        rows = is_among(sources["flight"], flights) & ~mask_of(sources["reworked"])
        sources = with_columns(sources, {"reworked": True}, rows)
        if tables := list(map(table_from, self.rows(flights_of(sources, rows), inside=True))):
            stored = pa.concat_tables(tables)
            found = pc.index_in(sources["source"].filter(rows), stored["source"])
            sources = with_columns(sources, stored.select(_HEAVY).take(found), rows)
        # As in a first run, damage comes to light only when a source's tiles are planned.
        damaged = (
            rows
            & mask_of(sources["damage"].is_valid())
            & is_among(sources["status"], ["set_aside"])
        )
        sources = with_columns(sources, {"status": "tiled", "reason": None}, damaged)
        # These cannot be cut again. Without a label stamp, each is read once its flight is ready.
        in_flux = rows & mask_of(sources["in_flux"])
        reasons = [f"{path}: {_IN_FLUX}" for path in texts(sources, "source", in_flux)]
        return with_columns(
            sources, {"status": "set_aside", "reason": reasons, "label_stamp": ""}, in_flux
        )

    def departed(self, sources: pa.Table) -> pa.Table:
        """The rows, in full, of the files that have left SOURCE or been replaced in this run."""
        before = self.sources
        versions = sources["version"].take(pc.index_in(before["source"], sources["source"]))
        is_gone = ~mask_of(pc.equal(before["version"], versions))
        tables = self.rows(flights_of(self.sources, is_gone), inside=True)
        paths = self.sources["source"].filter(is_gone)
        return joined([each.filter(is_among(each["source"], paths)) for each in tables], SOURCES)

    @cached_property
    def retired(self) -> pa.Table:
        """Sources that left in earlier runs, the latest last."""
        return joined(self._read(self.retired_manifests, RETIRED), RETIRED)

    @cached_property
    def forerunners(self) -> pa.Table:
        """Earlier sources from which a new file may take its split."""
        return self.retired

    def class_lists(self, outside: Collection[str]) -> set[tuple[str, ...]]:
        """Those of the sources in all other flights than these."""
        paths = [path for path, held in self._flights.items() if not held.issubset(outside)]
        tables = self._read(paths, pa.schema(map(TABLE.field, ["flight", "label_names"])))
        columns = (
            each["label_names"].filter(~is_among(each["flight"], outside)) for each in tables
        )
        return {
            decode_names(text) for each in columns for text in each.drop_null().unique().to_pylist()
        }

    def graph_rows(self) -> pa.Table:
        if self.snapshot is None:
            return GRAPH.empty_table()
        return read_rows(self.store, self.snapshot, self.lost)


def retiring(departed: pa.Table) -> pa.Table:
    """Those that had a split. All but copies and withheld ones still hold their ground."""
    rows = departed.select(RETIRED.names).filter(departed["drawn_split"].is_valid())
    holds = ~is_among(rows["status"], ["buffer", "duplicate"])
    return with_columns(rows, {"status": "set_aside", "reason": "no longer in SOURCE"}, holds)
