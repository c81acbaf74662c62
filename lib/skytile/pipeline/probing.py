"""The task that reads one source's header and labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from skytile import images
from skytile.core.errors import BadFileError
from skytile.core.hashing import digest
from skytile.core.source import HEAD_BYTES, Source, head_checksum
from skytile.dataset.shards import checksum_of
from skytile.labels import MAX_FILE_BYTES, Request, too_large
from skytile.storage import Entry, Store, StoredBlob
from skytile.storage.store import BROKEN_LINK, BROKEN_LINK_TEXT


@dataclass(frozen=True, slots=True, eq=False)
class Probe:
    source: Source  # as last known, or bare if it is new
    image: Entry
    label_stamp: str
    request: Request
    label_files: Mapping[str, Entry]


def probe(store: Store, label_store: Store, task: Probe) -> Source:
    def read_labels(path: str) -> bytes:
        entry = task.label_files[path]
        if entry.size == BROKEN_LINK:
            raise BadFileError(f"{path}: {BROKEN_LINK_TEXT}")
        if entry.size > MAX_FILE_BYTES:
            raise BadFileError(too_large(path).problem)
        return StoredBlob(label_store, path, *entry).read()

    source = replace(
        task.source,
        size=task.image.size,
        stamp=task.image.stamp,
        label_stamp=task.label_stamp,
        given_split=task.request.given_split,
        labels=None,
        status="tiled",
        reason=None,
    )
    try:
        if source.header is None or source.stamp != task.source.stamp:
            source = _with_header(store, source, task.source)
    except BadFileError as error:
        return _as_new_file(source).set_aside(f"{source.path}: {error}")
    assert source.header
    try:
        return replace(source, labels=task.request.resolve(source.header, read_labels))
    except BadFileError as error:
        return source.set_aside(str(error))


def _with_header(store: Store, source: Source, before: Source) -> Source:
    if source.size == BROKEN_LINK:
        raise BadFileError(BROKEN_LINK_TEXT)
    blob = StoredBlob(store, source.path, source.size, source.stamp)
    head = blob.read(0, HEAD_BYTES)
    blob = replace(blob, head=head)
    start = head_checksum(source.size, head)
    # Copying or touching a file gives it a new stamp, and should not cost new shards.
    if before.checksum and start == before.head_checksum and checksum_of(blob) == before.checksum:
        return source
    version = digest(source.stamp, start)
    new = _as_new_file(source)
    return replace(new, header=images.probe(blob), version=version, head_checksum=start)


def _as_new_file(source: Source) -> Source:
    """Without what was known of the old bytes. `Lineage` decides how much of that still holds."""
    listed = (source.path, source.flight, source.size, source.stamp, source.label_stamp)
    return Source(*listed, given_split=source.given_split)
