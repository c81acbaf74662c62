"""The step that describes each new source once, and keeps the descriptions in DEST."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import NamedTuple

from skytile import images
from skytile.core.blob import Blob, MemoryBlob
from skytile.core.errors import BadFileError
from skytile.core.hashing import digest
from skytile.core.header import Header
from skytile.core.source import Source
from skytile.core.threads import map_ahead
from skytile.dataset.claims import Claim
from skytile.dataset.layout import FEATURES, features_path
from skytile.dataset.overlap import Span, decode_records, encode_records, read_records
from skytile.dataset.shards import Checksum
from skytile.overlap.description import VERSION, Description, describe_file
from skytile.overlap.homography import single_threaded_blas
from skytile.pipeline.cores import Cores
from skytile.pipeline.engine import Engine
from skytile.pipeline.shard_maker import check_claim
from skytile.storage import Store, StoredBlob

_SOURCES_A_FILE = 64


class Described(NamedTuple):
    signatures: Span
    description: Span  # its record is empty for a source that cannot be described
    plain: bool


@dataclass(frozen=True, slots=True)
class Shelf:
    """Where descriptions are kept: in DEST, or in memory for a dry run, which has no claim."""

    dest: Store
    claim: Claim | None
    checksums: dict[str, str] = field(default_factory=dict)  # of this run's files
    unwritten: dict[Span, bytes] = field(default_factory=dict)

    def only(self, spans: Sequence[Span]) -> "Shelf":
        """What a task needs to read these."""
        held = {span: self.unwritten[span] for span in spans if span in self.unwritten}
        return Shelf(self.dest, None, unwritten=held)

    def read(self, spans: Sequence[Span]) -> list[bytes]:
        stored = read_records(self.dest, [span for span in spans if span not in self.unwritten])
        return [stored[span] if span in stored else self.unwritten[span] for span in spans]


class _Task(NamedTuple):
    path: str
    files: list[tuple[StoredBlob, Header | None]]
    may_exist: bool  # left by a run that was killed or overtaken


class _Receipt(NamedTuple):
    described: list[Described]
    checksum: str
    unwritten: dict[Span, bytes]


def describe(
    sources: Sequence[Source], store: Store, shelf: Shelf, engine: Engine
) -> list[Described]:
    if not sources:
        return []
    flights = [list(flight) for _, flight in groupby(sources, lambda source: source.flight)]
    batches = [
        flight[start : start + _SOURCES_A_FILE]
        for flight in flights
        for start in range(0, len(flight), _SOURCES_A_FILE)
    ]
    # Named by what goes into it, so that a resumed run finds its own work.
    names = [digest(VERSION, *((each.path, each.version) for each in batch)) for batch in batches]
    paths = list(map(features_path, shelf.claim.reserve(names) if shelf.claim else names))
    present = shelf.dest.list(FEATURES)
    tasks = [
        _Task(
            path,
            [(StoredBlob(store, each.path, each.size, each.stamp), each.header) for each in batch],
            path in present,
        )
        for path, batch in zip(paths, batches, strict=True)
    ]
    work = partial(_describe_batch, shelf.dest, shelf.claim.path if shelf.claim else None)
    with single_threaded_blas():
        receipts = dict(engine.run(work, tasks, list(map(len, batches)), "Describing"))
    for position, receipt in receipts.items():
        shelf.checksums[paths[position]] = receipt.checksum
        shelf.unwritten.update(receipt.unwritten)
    return [each for position in range(len(tasks)) for each in receipts[position].described]


def _describe_batch(dest: Store, claim: str | None, task: _Task, cores: Cores) -> _Receipt:
    """The file has every source's signatures, which are read together, and then the rest."""
    count = len(task.files)
    data = (task.may_exist and dest.read_if_present(task.path)) or b""
    if len(records := decode_records(data)) != 2 * count or max(records)[1] != len(data):
        if claim:
            check_claim(dest, claim)
        waiting, found = task.files[0][0].store.requests_at_once // 4, []
        for each in map_ahead(partial(_describe, cores), task.files, lambda: cores.share + waiting):
            found.append(each)
            cores.finished_one()
        signatures = [each.signatures() if each else b"" for each in found]
        data = encode_records([*signatures, *(each.to_bytes() if each else b"" for each in found)])
        records = decode_records(data)
        if claim:
            dest.write(task.path, data)
    spans, payloads = [Span(task.path, *span) for span in records], list(records.values())
    plain = [
        Description.from_bytes(payload).is_plain if payload else bool(header and header.windowed)
        for payload, (_, header) in zip(payloads[count:], task.files, strict=True)
    ]
    described = list(map(Described, spans[:count], spans[count:], plain))
    unwritten = {} if claim else dict(zip(spans, payloads, strict=True))
    return _Receipt(described, str(Checksum(data)), unwritten)


def _describe(cores: Cores, file: tuple[Blob, Header | None]) -> Description | None:
    """A damaged file is left to the cutter, and a mosaic too large to read to its georeference."""
    blob, header = file
    with suppress(BadFileError):
        if header and not header.windowed:
            blob = MemoryBlob(blob.read())
            with cores.computing(images.working_bytes(header, 1)):
                return describe_file(blob, header)
    return None
