"""The step that reads the header and the labels of each stale source."""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile import images
from skytile.core.arrays import Bools
from skytile.core.errors import BadFileError
from skytile.core.hashing import digest
from skytile.core.threads import map_ahead
from skytile.dataset.shards import checksum_of
from skytile.dataset.source_rows import (
    decode_header,
    header_columns,
    is_whole_header,
    label_columns,
)
from skytile.engines import Cores, Stage
from skytile.labels import Request
from skytile.labels.request import LabelResult
from skytile.labels.yolo_rows import Evidence
from skytile.pipeline.context import Run
from skytile.pipeline.probe.flight_labels import sources_to_reread, with_missing_labels
from skytile.pipeline.scan.label_files import LabelFiles, label_blob
from skytile.pipeline.scan.listing import Listing, open_source
from skytile.pipeline.table import TABLE, is_among, mask_of, rows_of, with_columns
from skytile.sources.header import VIDEO, Header
from skytile.sources.source import HEAD_BYTES, head_checksum
from skytile.storage import Entry, Store, StoredBlob
from skytile.storage.store import BROKEN_LINK, BROKEN_LINK_TEXT, write_stamp

_KNOWN = ("source", "stamp", "header", "version", "head_checksum", "checksum")
# What was known of the old bytes. `deduplicate` decides how much of that still holds.
_OF_THE_PIXELS = ("checksum", "drawn_split", "zones", "footprint", "parts", "dropped")
_LABEL_FILE = pa.struct(
    {"path": pa.string(), "size": pa.int64(), "stamp": pa.string(), "archived": pa.bool_()}
)
_BATCH_ROWS = 2048  # for the local engine, which reads them on one thread


class _Image(NamedTuple):
    header: Header | None = None
    version: str = ""  # changes with the bytes; survives a new stamp if the checksum is known
    head_checksum: str = ""  # of the size and the first bytes: equal for identical files


def probe(run: Run, sources: pa.Table, listing: Listing, labels: LabelFiles) -> pa.Table:
    sources = _read(run, sources, mask_of(sources["stale"]), listing, labels, {})
    if again := sources_to_reread(sources, run.history.sources):
        sources = _read(run, sources, is_among(sources["source"], again), listing, labels, again)
    labels.close()
    return with_missing_labels(sources, run.recipe)


def _read(
    run: Run,
    sources: pa.Table,
    rows: Bools,
    listing: Listing,
    labels: LabelFiles,
    flight_evidence: Mapping[str, Evidence],
) -> pa.Table:
    if not rows.any():
        return sources
    known = rows_of(sources, rows, _KNOWN)
    size = min(_BATCH_ROWS, run.engine.batch_size(len(known)))
    batches = _batches(known, size, listing, labels, flight_evidence)
    task = partial(_probe_batch, listing.store, listing.label_store)
    stage = Stage("probe", "Reading headers and labels", task, is_python=True)
    probed = run.engine.map_in_order(stage, batches, len(known))

    replaced = np.flatnonzero(rows)[mask_of(pc.not_equal(known["version"], probed["version"]))]
    sources = with_columns(sources, dict.fromkeys(_OF_THE_PIXELS), replaced)
    sources = with_columns(sources, {"stale": True, "damage": None}, rows)
    return with_columns(sources, probed, rows)


def _batches(
    known: pa.Table,
    size: int,
    listing: Listing,
    labels: LabelFiles,
    flight_evidence: Mapping[str, Evidence],
) -> Iterator[pa.Table]:
    starts = range(0, len(known), size)
    label_index = labels.label_index(
        p for at in starts for p in known["source"][at : at + size].to_pylist()
    )
    for batch in (known[start : start + size] for start in starts):
        paths = batch["source"].to_pylist()
        requests = [label_index.request(path, flight_evidence.get(path)) for path in paths]
        own = ([(file, *entry) for file, entry in labels.own(path).items()] for path in paths)
        subtitles = (
            file and (file, *listing.sidecars[file]) for file in map(listing.subtitles, paths)
        )
        listed = {
            "size": [listing.images[path].size for path in paths],
            "listed_stamp": [listing.images[path].stamp for path in paths],
            "archived": [listing.images[path].archived for path in paths],
            "label_stamp": [f"{labels.stamp(path)}/{label_index.stamp(path)}" for path in paths],
            "label_files": pa.array(own, pa.list_(_LABEL_FILE)),
            "subtitles": pa.array(subtitles, _LABEL_FILE),
            # Each format parses its shared files into objects of its own, and one class list or
            # map layer serves many images. So the whole batch has one value here.
            "requests": pa.DictionaryArray.from_arrays(
                np.zeros(len(paths), np.int8), [pickle.dumps(requests)]
            ),
        }
        yield pa.table({name: batch[name] for name in _KNOWN} | listed)


def _probe_batch(store: Store, label_store: Store, batch: pa.Table, cores: Cores) -> pa.Table:
    requests: list[Request] = pickle.loads(batch["requests"][0].as_py())
    work = zip(batch.drop_columns("requests").to_pylist(), requests, strict=True)
    at_once = max(store.small_reads_at_once, label_store.small_reads_at_once)
    results = cores.counted(map_ahead(partial(_probe_one, store, label_store), work, at_once))
    pictures, findings = [each[0] for each in results], [each[1] for each in results]
    columns = {
        "size": batch["size"],
        "stamp": batch["listed_stamp"],
        "label_stamp": batch["label_stamp"],
        "given_split": [request.given_split for request in requests],
        "version": [image.version for image in pictures],
        "head_checksum": [image.head_checksum for image in pictures],
        "status": ["set_aside" if each.problem else "tiled" for each in findings],
        "reason": [each.problem for each in findings],
        "evidence": [each.evidence for each in findings],
        "notices": [each.notices for each in findings],
        **header_columns([image.header for image in pictures]),
        **label_columns([each.labels for each in findings]),
    }
    return pa.table(columns, pa.schema(map(TABLE.field, columns)))


def _probe_one(
    store: Store, label_store: Store, work: tuple[dict[str, Any], Request]
) -> tuple[_Image, LabelResult]:
    row, request = work
    try:
        image = _image_of(store, row)
    except BadFileError as error:
        return _Image(), LabelResult(problem=f"{row['source']}: {error}")
    assert image.header
    files = dict(map(_listed, row["label_files"]))
    result = request.resolve(image.header, lambda path: label_blob(label_store, path, files[path]))
    if result.given_gsd != image.header.given_gsd:
        image = image._replace(header=replace(image.header, given_gsd=result.given_gsd))
    return image, result


def _listed(file: dict[str, Any]) -> tuple[str, Entry]:
    return file["path"], Entry(file["size"], file["stamp"], file["archived"])


def _image_of(store: Store, row: dict[str, Any]) -> _Image:
    stamp, size = row["listed_stamp"], row["size"]
    known = _Image(decode_header(row["header"]), row["version"], row["head_checksum"])
    # A frame's telemetry may have changed, and an older release read less of a header.
    is_current = known.header and known.header.format != VIDEO and is_whole_header(row["header"])
    if is_current and stamp == row["stamp"]:
        return known
    if size == BROKEN_LINK:
        raise BadFileError(BROKEN_LINK_TEXT)
    subtitles = row["subtitles"] and _listed(row["subtitles"])
    blob = open_source(store, row["source"], Entry(size, stamp, row["archived"]), subtitles)
    if isinstance(blob, StoredBlob):
        blob = replace(blob, head=blob.read(0, HEAD_BYTES))
        start = head_checksum(size, blob.head)
    else:
        start = blob.head_checksum
    # Copying, touching or renaming a file gives it a new stamp, and should not cost new shards.
    is_same = start == known.head_checksum and (
        write_stamp(stamp) == write_stamp(row["stamp"])
        or (row["checksum"] and checksum_of(blob) == row["checksum"])
    )
    return _Image(
        images.probe(blob), known.version if is_same else digest(write_stamp(stamp), start), start
    )
