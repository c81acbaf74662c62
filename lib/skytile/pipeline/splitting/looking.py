"""Fingerprints and features of sources. A file that cannot be read is left to the cutter."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.errors import BadFileError, ChangedFileError, MissingFileError
from skytile.core.header import Header
from skytile.core.source import Source
from skytile.images import probe
from skytile.overlap.features import Features
from skytile.overlap.fingerprints import fingerprint_of
from skytile.overlap.sequences import view_of
from skytile.pipeline.engine import Engine
from skytile.pipeline.splitting.known import (
    claiming,
    headers_of,
    is_loose,
    is_returning,
    is_set,
    values_of,
)
from skytile.storage import Store, StoredBlob

T = TypeVar("T")
Listed = tuple[str, int, str]  # a path, a size and a stamp: all that a settled row says of its file

# A settled flight that waits for its ready marker may be in any state.
_UNREADABLE = (BadFileError, MissingFileError, ChangedFileError)


class File(NamedTuple):
    """A source without its labels, which workers do not need."""

    path: str
    size: int
    stamp: str
    header: Header

    def blob(self, store: Store) -> StoredBlob:
        return StoredBlob(store, self.path, self.size, self.stamp)


def files_of(sources: Sequence[Source]) -> list[File]:
    pairs = zip(sources, headers_of(sources), strict=True)
    return [File(each.path, each.size, each.stamp, header) for each, header in pairs]


def with_fingerprints(
    sources: Sequence[Source], settled: pa.Table, store: Store, engine: Engine
) -> tuple[list[Source], pa.Table]:
    """Sources that the user placed get one only once there is a newcomer to compare them with."""
    sources = list(sources)
    placeless = [
        row
        for row, each in enumerate(sources)
        if each.header and not (each.header.geotag or each.header.georeference)
    ]
    if not any(is_loose(sources[row]) or is_returning(sources[row]) for row in placeless):
        return sources, settled

    def taken(task: Callable[[Store, T], bytes | None], files: Sequence[T]) -> list[bytes | None]:
        at_once = store.requests_at_once // 4
        return engine.each(partial(task, store), files, "Finding near copies", at_once)

    rows = [row for row in placeless if not sources[row].fingerprint]
    found = taken(_fingerprint, files_of([sources[row] for row in rows]))
    for row, fingerprint in zip(rows, found, strict=True):
        sources[row] = replace(sources[row], fingerprint=fingerprint)

    lacking = claiming(settled) & ~is_set(settled["footprint"]) & ~is_set(settled["fingerprint"])
    if lacking.any():
        files = values_of(settled, np.flatnonzero(lacking), "source", "size", "stamp")
        found = taken(_settled_fingerprint, files)
        filled = pc.replace_with_mask(
            settled["fingerprint"].combine_chunks(), pa.array(lacking), pa.array(found, pa.binary())
        )
        settled = settled.drop_columns("fingerprint").append_column("fingerprint", filled)
    return sources, settled


def _fingerprint(store: Store, file: File) -> bytes | None:
    with suppress(BadFileError):
        if not file.header.windowed:
            return fingerprint_of(file.blob(store), file.header)
    return None


def _settled_fingerprint(store: Store, listed: Listed) -> bytes | None:
    with suppress(*_UNREADABLE):
        return _fingerprint(store, File(*listed, probe(StoredBlob(store, *listed))))
    return None


def features_of(store: Store, listed: Listed) -> Features | None:
    with suppress(*_UNREADABLE):
        blob = StoredBlob(store, *listed)
        return view_of(blob, probe(blob))
    return None
