"""Writes one shard and then its manifest, which is also the receipt that the shard is whole."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from skytile.dataset.columns import NO_COLUMNS, Columns, fields_of
from skytile.dataset.ground_columns import GROUND
from skytile.dataset.manifests import TILES, decode_manifest, encode_manifest
from skytile.dataset.sample import Dropped, Sample
from skytile.dataset.shards import Checksum, format_of
from skytile.dataset.snapshot import Shard
from skytile.geometry.grid import Grid
from skytile.sources.source import Source
from skytile.storage import Store
from skytile.storage.store import Chunks


class Cut(NamedTuple):
    """What one source gives to one shard."""

    source: Source
    samples: Sequence[Sample] = ()
    checksum: str | None = None  # of the source, if it was read whole
    failure: str | None = None
    notes: Mapping[str, int] = {}
    dropped: Sequence[Dropped] = ()


class Receipt(msgspec.Struct, frozen=True):
    shard: Shard | None  # None if no tile came of it
    checksums: dict[str, str] = {}  # by source
    failures: dict[str, str] = {}
    # A second copy of each source's split and zones, for when a sources manifest is lost.
    splits: dict[str, tuple[str | None, Grid | None]] = {}
    manifest_checksum: str = ""
    dropped: list[Dropped] = []


def write_shard(
    store: Store, path: str, split: str, cuts: Iterable[Cut], added: Columns = NO_COLUMNS
) -> Receipt:
    """`added` are the columns that users gave to any of its tiles."""
    checksum = Checksum()
    checksums, failures, splits = {}, {}, {}
    notes: Counter[str] = Counter()
    extensions: set[str] = set()
    dropped: list[Dropped] = []
    rows: list[tuple[Any, ...]] = []
    values: list[dict[str, Any]] = []
    with ExitStack() as stack:
        writer = None
        for cut in cuts:
            notes.update(cut.notes)
            dropped += cut.dropped
            if cut.failure is not None:
                failures[cut.source.path] = cut.failure
            elif cut.checksum is not None:
                checksums[cut.source.path] = cut.checksum
            if cut.samples:
                # Opened by the first tile, so that there is never an empty shard.
                writer = writer or _open(stack, store, path, checksum, added)
                writer.add(cut.samples)
                splits[cut.source.path] = cut.source.split, cut.source.zones
                extensions.update(sample.extension for sample in cut.samples)
                rows += map(_row, cut.samples)
                values += (sample.record.columns or {} for sample in cut.samples if added)
        if writer is None:
            return Receipt(None, checksums, failures, dropped=dropped)
        writer.close()

    columns = dict(zip(_ROW_NAMES, zip(*rows, strict=True), strict=True))
    columns |= writer.places | {"split": [split] * len(rows), "shard": [path] * len(rows)}
    table = pa.table(dict.fromkeys(TILES.names, [None] * len(rows)) | columns, TILES)
    for field in fields_of(added):
        table = table.append_column(
            field, pa.array([each.get(field.name) for each in values], field.type)
        )
    lossless, kinds = sum(columns["lossless"]), tuple(sorted(extensions))
    shard = Shard(
        path,
        split,
        len(rows),
        checksum.size,
        str(checksum),
        lossless,
        kinds,
        dict(notes),
        dict(added),
    )
    receipt = Receipt(shard, checksums, failures, splits, dropped=dropped)
    data = encode_manifest(table.replace_schema_metadata({"skytile": msgspec.json.encode(receipt)}))
    store.write(shard.manifest, data)
    return msgspec.structs.replace(receipt, manifest_checksum=str(Checksum(data)))


def _open(stack: ExitStack, store: Store, path: str, checksum: Checksum, added: Columns) -> Any:
    sink = stack.enter_context(store.writing(path))

    def counted(chunks: Chunks) -> None:
        checksum.update(chunks)
        sink(chunks)

    return format_of(path).Writer(counted, added)


_ROW_NAMES = (
    "key",
    "flight",
    "source",
    "x",
    "y",
    "width",
    "height",
    "scale",
    "objects",
    "lossless",
    "labels",
    "ids",
    *GROUND,
)


def _row(sample: Sample) -> tuple[Any, ...]:
    record = sample.record
    window = (record.x, record.y, record.width, record.height, record.scale)
    return (
        sample.key,
        record.flight,
        record.source,
        *window,
        len(record.objects.id),
        sample.lossless,
        record.objects.category,
        record.objects.id,
        *(sample.ground or [None] * len(GROUND)),
    )


def read_receipt(store: Store, manifest_path: str) -> Receipt | None:
    """None if it is missing or damaged, so that the shard is simply written again."""
    data = store.read_if_present(manifest_path) or b""
    try:
        metadata = decode_manifest(data).schema.metadata
        receipt = msgspec.json.decode(metadata[b"skytile"], type=Receipt)
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError):
        return None
    return msgspec.structs.replace(receipt, manifest_checksum=str(Checksum(data)))
