"""The step that describes each new source once, and keeps the descriptions in DEST."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from skytile import images
from skytile.core.arrays import Bools, Floats, Ints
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
from skytile.engines import Cores, Step
from skytile.overlap.description import VERSION, Description, describe_file
from skytile.overlap.graph import Graph
from skytile.overlap.homography import single_threaded_blas
from skytile.pipeline.context import Run
from skytile.pipeline.scan.listing import open_source
from skytile.pipeline.split.candidates import Candidates
from skytile.pipeline.table import in_use, runs_of
from skytile.sources.source import Source
from skytile.storage import Entry, Store

_SOURCES_A_FILE = 64
_DESCRIBED = pa.schema(
    [
        *map(GRAPH.field, ("captured_at", "plain", "features", "signatures", "description")),
        ("checksum", pa.string()),  # of the file
        ("records", pa.list_(pa.binary())),  # its two, in a dry run, which writes no file
    ]
)


class Described(NamedTuple):
    signatures: Span
    description: Span  # its record is empty for a source that cannot be described
    plain: bool


@dataclass(frozen=True, slots=True, eq=False)
class Measured:
    """What the overlap graph knows of each candidate."""

    ids: pa.Array
    described: dict[int, Described]  # by row
    captured_at: Floats
    graph: Graph
    unseen: Bools  # No earlier run has described it.
    unmatched: Bools  # Its pairs are yet to be sought.
    unwritten: Mapping[Span, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, stored: pa.Table, ids: pa.Array) -> Self:
        rows = overlap.positions_in(stored["id"], ids)
        kept, rows = stored.drop_columns("pairs").filter(rows >= 0), rows[rows >= 0]
        captured_at = np.full(len(ids), np.nan)
        captured_at[rows] = kept["captured_at"].to_numpy()
        # What a forgotten source linked must be found again without it.
        graph, bereft = overlap.graph_of(stored, ids)
        every = np.arange(len(ids))
        described = dict(zip(rows.tolist(), _described_in(kept), strict=True))
        return cls(
            ids, described, captured_at, graph, ~np.isin(every, rows), np.isin(every, bereft)
        )

    @property
    def plain(self) -> Bools:
        rows = [row for row, each in self.described.items() if each.plain]
        return np.isin(np.arange(len(self.ids)), rows)

    def numbered(self) -> tuple[Ints, Ints]:
        """The described rows, and each row's position among them, or -1."""
        rows, position = np.array(list(self.described), np.int64), np.full(len(self.ids), -1)
        position[rows] = np.arange(len(rows))
        return rows, position

    def manifests(self) -> Iterator[pa.Table]:
        (rows, position), described = self.numbered(), self.described.values()
        columns = {
            "id": self.ids.take(rows),
            "captured_at": self.captured_at[rows],
            "plain": [each.plain for each in described],
            "features": [each.description.path for each in described],
            "signatures": [each.signatures[1:] for each in described],
            "description": [each.description[1:] for each in described],
        }
        arrays = {name: pa.array(each, GRAPH.field(name).type) for name, each in columns.items()}
        return overlap.manifests_of(arrays, self.graph.renumbered(position))


def read_descriptions(
    dest: Store, unwritten: Mapping[Span, bytes], spans: Sequence[Span]
) -> list[bytes]:
    stored = read_records(dest, [span for span in spans if span not in unwritten])
    return [stored[span] if span in stored else unwritten[span] for span in spans]


def describe(run: Run, sources: pa.Table, candidates: Candidates) -> Measured | None:
    """None where pixels decide nothing."""
    if not candidates.by_ground:
        return None
    known = Measured.of(run.history.graph_rows(), candidates.ids)
    new = np.flatnonzero(known.unseen & candidates.table.in_use)
    # Only a repair or an upgrade has sources to describe in flights that are not loaded.
    sources = run.history.rework(
        sources, sources["flight"].take(candidates.rows[new]).unique().to_pylist()
    )
    new = new[in_use(sources)[candidates.rows[new]]]
    if not len(new):
        return replace(known, described=dict(sorted(known.described.items())))

    rows = sources.select(["source", "flight", "size", "stamp", "version", "header"]).take(
        candidates.rows[new]
    )
    task = partial(_describe_batch, run.source, run.dest, run.files.claim_path)
    step = Step("describe", "Describing", task, is_threaded=True)
    with single_threaded_blas():
        found = run.engine.map_in_order(step, _batches(run, rows), len(rows))
    files = found.group_by(["features", "checksum"]).aggregate([]).to_pylist()
    run.files.checksums |= {each["features"]: each["checksum"] for each in files}

    described, captured_at = list(_described_in(found)), known.captured_at.copy()
    captured_at[new] = found["captured_at"].to_numpy()
    return replace(
        known,
        described=dict(
            sorted((known.described | dict(zip(new.tolist(), described, strict=True))).items())
        ),
        captured_at=captured_at,
        unmatched=known.unmatched | np.isin(np.arange(len(known.ids)), new),
        unwritten={
            span: record
            for each, records in zip(described, found["records"].to_pylist(), strict=True)
            for span, record in zip(each[:2], records or (), strict=False)
        },
    )


def _described_in(rows: pa.Table) -> Iterator[Described]:
    paths: dict[str, str] = {}  # One string serves all of a file's sources.
    names = ("features", "signatures", "description", "plain")
    for path, signatures, description, plain in zip(
        *(rows[name].to_pylist() for name in names), strict=True
    ):
        path = paths.setdefault(path, path)
        yield Described(Span(path, *signatures), Span(path, *description), plain)


def _batches(run: Run, rows: pa.Table) -> Iterator[pa.Table]:
    """Each becomes one file, named by its contents so that a resumed run finds its own work."""
    batches = [
        rows[start : min(start + _SOURCES_A_FILE, stop)]
        for first, stop in pairwise(runs_of(rows["flight"]).tolist())
        for start in range(first, stop, _SOURCES_A_FILE)
    ]
    names = [
        digest(VERSION, *zip(each["source"].to_pylist(), each["version"].to_pylist(), strict=True))
        for each in batches
    ]
    present = run.dest.list(FEATURES)
    for batch, path in zip(batches, map(features_path, run.files.reserve(names)), strict=True):
        batch = batch.append_column("features", pa.repeat(path, len(batch)))
        yield batch.append_column("may_exist", pa.repeat(path in present, len(batch)))


def _describe_batch(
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
