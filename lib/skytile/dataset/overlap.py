"""The overlap graph and the sources' descriptions, as a dataset keeps them.

A features file is a run of records, each with its length and checksum, so that it can be read in
parts. The graph's manifests have a row for each described source.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from skytile.core.arrays import Ints
from skytile.core.errors import MissingFileError
from skytile.core.hashing import rank
from skytile.core.threads import map_ahead
from skytile.dataset.manifests import GRAPH, joined, read_manifests
from skytile.dataset.shards import damaged
from skytile.dataset.snapshot import Snapshot
from skytile.overlap.graph import Graph
from skytile.storage import Store

_RECORD_HEAD = struct.Struct("<IQ")
_ROWS = 2048  # in a manifest, on average


class Span(NamedTuple):
    """Where a record lies."""

    path: str
    start: int
    stop: int


def encode_records(payloads: Sequence[bytes]) -> bytes:
    heads = (_RECORD_HEAD.pack(len(each), xxhash.xxh3_64_intdigest(each)) for each in payloads)
    return b"".join(part for record in zip(heads, payloads, strict=True) for part in record)


def decode_records(data: bytes) -> dict[tuple[int, int], bytes]:
    """By start and stop, up to the first that is damaged."""
    records, start = {}, 0
    while start + _RECORD_HEAD.size <= len(data):
        length, checksum = _RECORD_HEAD.unpack_from(data, start)
        stop = start + _RECORD_HEAD.size + length
        if xxhash.xxh3_64_intdigest(payload := data[stop - length : stop]) != checksum:
            break
        records[start, stop], start = payload, stop
    return records


def read_records(store: Store, spans: Sequence[Span]) -> dict[Span, bytes]:
    """Records that lie end to end take one request."""
    runs: list[list[Span]] = []
    for span in sorted(set(spans)):
        if not runs or runs[-1][-1][::2] != span[:2]:
            runs.append([])
        runs[-1].append(span)

    def read(run: list[Span]) -> dict[Span, bytes]:
        try:
            records = decode_records(store.read(run[0].path, run[0].start, run[-1].stop))
        except MissingFileError as error:
            raise damaged(
                store, run[0].path, "it is missing, or its snapshot was pruned"
            ) from error
        if len(records) != len(run):
            raise damaged(store, run[0].path, "its checksum is wrong")
        return dict(zip(run, records.values(), strict=True))

    found = map_ahead(read, runs, store.requests_at_once)
    return {span: payload for records in found for span, payload in records.items()}


def read_rows(store: Store, snapshot: Snapshot, without: Sequence[str] = ()) -> pa.Table:
    """Of the graph's manifests, less the rows that are in or point to the files `without`."""
    paths = [p for p in (snapshot.overlap.graph if snapshot.overlap else ()) if p not in without]
    rows = joined(read_manifests(store, snapshot, paths), GRAPH)
    return rows.filter(pc.invert(pc.is_in(rows["features"], pa.array(without, pa.string()))))


def read_graph(
    store: Store, snapshot: Snapshot, paths: Sequence[str], versions: Sequence[str]
) -> Graph:
    """Among these sources, by their positions. `versions` are as the sources manifest has."""
    return graph_of(read_rows(store, snapshot), ids_of(paths, versions))[0]


def ids_of(paths: Sequence[str], versions: Sequence[str]) -> pa.Array:
    """A source's id in the graph changes with its pixels."""
    ids = (rank(0, f"{path}:{version}") for path, version in zip(paths, versions, strict=True))
    return pa.array(ids, pa.uint64())


def positions_in(values: pa.Array | pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> Ints:
    """-1 for those that are not there."""
    return np.asarray(pc.index_in(values, among).fill_null(-1).to_numpy(), np.int64)


def graph_of(rows: pa.Table, ids: pa.Array) -> tuple[Graph, Ints]:
    """The pairs among these sources, and those of them that had a pair with some other."""
    lists = rows["pairs"].combine_chunks()
    pairs = lists.flatten()
    first = positions_in(rows["id"], ids)[pc.list_parent_indices(lists).to_numpy()]
    second = positions_in(pairs.field("id"), ids)
    matrix = pairs.field("homography").flatten().to_numpy().reshape(-1, 3, 3)
    error = np.repeat(pairs.field("error").to_numpy()[:, None] / 2, 2, 1)
    lone = np.maximum(first, second)[(first < 0) != (second < 0)]
    return Graph(first, second, matrix, error)[(first >= 0) & (second >= 0)], np.unique(lone)


def manifests_of(columns: Mapping[str, pa.Array], graph: Graph) -> Iterator[pa.Table]:
    """Each starts at a row that its own id chooses, so that a new flight changes few of them."""
    graph, ids = graph.ordered(), columns["id"]
    matrices = pa.FixedSizeListArray.from_arrays(graph.matrix.ravel(), 9)
    fields = list(GRAPH.field("pairs").type.value_type)
    pairs = [ids.take(graph.second), matrices, pa.array(graph.error.sum(1))]
    offsets = np.searchsorted(graph.first, np.arange(len(ids) + 1)).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(pairs, fields=fields))
    table = pa.table({**columns, "pairs": lists}, GRAPH)
    starts = np.flatnonzero(ids.to_numpy() % _ROWS == 0).tolist()
    return (table[start:stop] for start, stop in pairwise(sorted({0, *starts, len(table)})))
