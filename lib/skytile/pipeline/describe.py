"""The step that describes each new source once, and keeps the descriptions in DEST."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from skytile import images
from skytile.core.arrays import Bools, Ints
from skytile.core.blob import MemoryBlob
from skytile.core.errors import BadFileError
from skytile.core.hashing import digest
from skytile.core.threads import map_ahead
from skytile.dataset import overlap
from skytile.dataset.layout import FEATURES, features_path
from skytile.dataset.manifests import GRAPH
from skytile.dataset.new_files import check_claim
from skytile.dataset.overlap import Span, decode_records, encode_records, read_records
from skytile.dataset.shards import Checksum
from skytile.dataset.source_rows import sources_of
from skytile.engines import Cores, Stage
from skytile.overlap.description import VERSION, Description, describe_file
from skytile.overlap.graph import Graph
from skytile.overlap.homography import single_threaded_blas
from skytile.pipeline.context import Run
from skytile.pipeline.scan.listing import open_source
from skytile.pipeline.split.candidates import Candidates
from skytile.pipeline.table import in_use, mask_of, runs_of, spans_between
from skytile.sources.source import Source
from skytile.storage import Entry, Store

_SOURCES_A_FILE = 64
_KEPT = ("captured_at", "plain", "features", "signatures", "description")
_DESCRIBED = pa.schema(
    [
        *map(GRAPH.field, _KEPT),
        ("checksum", pa.string()),  # of the file
        ("records", pa.list_(pa.binary())),  # its two, in a dry run, which writes no file
    ]
)


@dataclass(frozen=True, slots=True, eq=False)
class OverlapState:
    """What the overlap graph knows of each candidate."""

    ids: pa.Array
    rows: Ints  # the candidates that are described, ascending
    described: pa.Table  # a row for each of those
    graph: Graph
    unseen: Bools  # No earlier run has described it.
    unmatched: Bools  # Its pairs are yet to be sought.
    unwritten: Mapping[Span, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, stored: pa.Table, ids: pa.Array) -> Self:
        places = overlap.positions_in(ids, stored["id"])
        rows = np.flatnonzero(places >= 0)
        # What a forgotten source linked must be found again without it.
        graph, bereft = overlap.graph_of(stored, ids)
        unmatched = np.isin(np.arange(len(ids)), bereft)
        return cls(ids, rows, stored.select(_KEPT).take(places[rows]), graph, places < 0, unmatched)

    def with_new(self, rows: Ints, found: pa.Table) -> Self:
        every, unmatched = np.append(self.rows, rows), self.unmatched.copy()
        unmatched[rows], order = True, np.argsort(every)
        described = pa.concat_tables([self.described, found.select(_KEPT)]).take(order)
        held = found.filter(found["records"].is_valid())
        unwritten = {
            span: records[at]
            for at, column in enumerate(("signatures", "description"))
            for span, records in zip(
                spans_in(held, column), held["records"].to_pylist(), strict=True
            )
        }
        return replace(
            self, rows=every[order], described=described, unmatched=unmatched, unwritten=unwritten
        )

    @property
    def plain(self) -> Bools:
        return np.isin(np.arange(len(self.ids)), self.rows[mask_of(self.described["plain"])])

    def manifests(self) -> Iterator[pa.Table]:
        position = np.full(len(self.ids), -1)
        position[self.rows] = np.arange(len(self.rows))
        columns = {"id": self.ids.take(self.rows)} | {name: self.described[name] for name in _KEPT}
        return overlap.manifests_of(columns, self.graph.renumbered(position))


def spans_in(described: pa.Table, column: str) -> list[Span]:
    """A record is empty for a source that cannot be described."""
    places = zip(described["features"].to_pylist(), described[column].to_pylist(), strict=True)
    return [Span(path, *place) for path, place in places]


def read_descriptions(
    dest: Store, unwritten: Mapping[Span, bytes], spans: Sequence[Span]
) -> list[bytes]:
    stored = read_records(dest, [span for span in spans if span not in unwritten])
    return [stored[span] if span in stored else unwritten[span] for span in spans]


def describe(run: Run, sources: pa.Table, candidates: Candidates) -> OverlapState | None:
    """None where pixels decide nothing."""
    if not candidates.by_ground:
        return None
    known = OverlapState.of(run.history.graph_rows(), candidates.ids)
    new = np.flatnonzero(known.unseen & candidates.table.in_use)
    # Only a repair or an upgrade has sources to describe in flights that are not loaded.
    sources = run.history.rework(
        sources, sources["flight"].take(candidates.rows[new]).unique().to_pylist()
    )
    new = new[in_use(sources)[candidates.rows[new]]]
    if not len(new):
        return known

    rows = sources.select(["source", "flight", "size", "stamp", "version", "header"]).take(
        candidates.rows[new]
    )
    task = partial(_describe_batch, run.source, run.dest, run.files.claim_path)
    stage = Stage("describe", "Describing", task, is_threaded=True)
    with single_threaded_blas():
        found = run.engine.map_in_order(stage, _batches(run, rows), len(rows))
    files = found.group_by(["features", "checksum"]).aggregate([]).to_pylist()
    run.files.checksums |= {each["features"]: each["checksum"] for each in files}
    return known.with_new(new, found)


def _batches(run: Run, rows: pa.Table) -> Iterator[pa.Table]:
    """Of whole files. Each is named by its contents, so that a resumed run finds its own work."""
    starts = [
        start
        for first, stop in pairwise(runs_of(rows["flight"]).tolist())
        for start in range(first, stop, _SOURCES_A_FILE)
    ]
    edges = np.array([*starts, len(rows)])
    names = [
        digest(VERSION, *zip(each["source"].to_pylist(), each["version"].to_pylist(), strict=True))
        for each in (rows[start:stop] for start, stop in pairwise(edges))
    ]
    present, paths = run.dest.list(FEATURES), list(map(features_path, run.files.reserve(names)))
    files = pa.table({"features": paths, "may_exist": [path in present for path in paths]})
    for start, stop in spans_between(edges, run.engine.batch_size(len(rows))):
        ours = files.take(edges.searchsorted(np.arange(start, stop), "right") - 1)
        yield pa.table({n: each[n] for each in (rows[start:stop], ours) for n in each.column_names})


def _describe_batch(
    store: Store, dest: Store, claim: str | None, batch: pa.Table, cores: Cores
) -> pa.Table:
    files = (batch[start:stop] for start, stop in pairwise(runs_of(batch["features"])))
    return pa.concat_tables(_describe_file(store, dest, claim, each, cores) for each in files)


def _describe_file(
    store: Store, dest: Store, claim: str | None, batch: pa.Table, cores: Cores
) -> pa.Table:
    """The file has every source's signatures, which are read together, and then the rest."""
    sources, path, count = list(sources_of(batch)), batch["features"][0].as_py(), len(batch)
    data = (batch["may_exist"][0].as_py() and dest.read_if_present(path)) or b""
    if len(records := decode_records(data)) != 2 * count or max(records)[1] != len(data):
        check_claim(dest, claim)
        waiting = store.requests_at_once // 4
        found = cores.counted(
            map_ahead(partial(_describe, store, cores), sources, lambda: cores.share + waiting)
        )
        signatures = [each.signatures() if each else b"" for each in found]
        data = encode_records([*signatures, *(each.to_bytes() if each else b"" for each in found)])
        records = decode_records(data)
        if claim:
            dest.write(path, data)
    else:
        cores.finished(count)
    spans, payloads, headers = list(records), list(records.values()), [s.header for s in sources]
    columns = {
        "captured_at": [header and header.captured_at for header in headers],
        "plain": [
            Description.from_bytes(payload).is_plain
            if payload
            else bool(header and header.windowed)
            for payload, header in zip(payloads[count:], headers, strict=True)
        ],
        "features": batch["features"],
        "signatures": spans[:count],
        "description": spans[count:],
        "checksum": [str(Checksum(data))] * count,
        "records": [None if claim else payloads[row::count] for row in range(count)],
    }
    return pa.table(columns, _DESCRIBED)


def _describe(store: Store, cores: Cores, source: Source) -> Description | None:
    """A damaged file is left to the cutter, and a mosaic too large to read to its georeference."""
    with suppress(BadFileError):
        if (header := source.header) and not header.windowed:
            entry = Entry(source.size, source.stamp)
            blob = MemoryBlob(open_source(store, source.path, entry).read())
            with cores.computing(images.working_bytes(header, 1)):
                return describe_file(blob, header)
    return None
