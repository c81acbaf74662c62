"""The task that reads one source's header and labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from skytile import images
from skytile.core.errors import BadFileError
from skytile.core.hashing import digest
from skytile.core.source import HEAD_BYTES, Source, head_checksum
from skytile.dataset.shards import checksum_of
from skytile.labels import Request
from skytile.pipeline.label_files import label_blob
from skytile.storage import Entry, Store, StoredBlob
from skytile.storage.store import BROKEN_LINK, BROKEN_LINK_TEXT, write_stamp


@dataclass(frozen=True, slots=True, eq=False)
class Probe:
    source: Source  # as last known, or bare if it is new
    image: Entry
    label_stamp: str
    request: Request
    label_files: Mapping[str, Entry]


def probe(store: Store, label_store: Store, task: Probe) -> Source:
    source = replace(
        task.source,
        size=task.image.size,
        stamp=task.image.stamp,
        label_stamp=task.label_stamp,
        given_split=task.request.given_split,
        labels=None,
        damage=None,
        evidence={},
        notices=(),
        status="tiled",
        reason=None,
    )
    try:
        if source.header is None or source.stamp != task.source.stamp:
            source = _with_header(store, source, task.source)
    except BadFileError as error:
        return _as_new_file(source).set_aside(f"{source.path}: {error}")
    assert source.header
    finding = task.request.resolve(
        source.header, lambda path: label_blob(label_store, path, task.label_files[path])
    )
    source = replace(
        source, labels=finding.labels, evidence=finding.evidence, notices=finding.notices
    )
    return source.set_aside(finding.problem) if finding.problem else source


def _with_header(store: Store, source: Source, before: Source) -> Source:
    if source.size == BROKEN_LINK:
        raise BadFileError(BROKEN_LINK_TEXT)
    blob = StoredBlob(store, source.path, source.size, source.stamp)
    head = blob.read(0, HEAD_BYTES)
    blob = replace(blob, head=head)
    start = head_checksum(source.size, head)
    # Copying or touching a file gives it a new stamp, and should not cost new shards.
    if start == before.head_checksum and (
        write_stamp(source.stamp) == write_stamp(before.stamp)
        or (before.checksum and checksum_of(blob) == before.checksum)
    ):
        return source
    version = digest(write_stamp(source.stamp), start)
    new = _as_new_file(source)
    return replace(new, header=images.probe(blob), version=version, head_checksum=start)


def _as_new_file(source: Source) -> Source:
    """Without what was known of the old bytes. `Lineage` decides how much of that still holds."""
    listed = (source.path, source.flight, source.size, source.stamp, source.label_stamp)
    return Source(*listed, given_split=source.given_split)
