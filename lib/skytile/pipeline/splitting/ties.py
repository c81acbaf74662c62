"""Which sources stay together wherever they lie, and which settled ones new sources may meet.

Rows count through the sources, and then on through the settled table.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Bytes, Floats, Ints
from skytile.core.groups import by_key, connect
from skytile.core.source import Source
from skytile.core.splits.atlas import within_reach
from skytile.core.splits.footprints import FOOTPRINT_LENGTH
from skytile.overlap.fingerprints import FINGERPRINT_BYTES, VERSION
from skytile.overlap.near_copies import near_copies
from skytile.pipeline.splitting.known import claiming, is_set

# IMG_0001_jpg.rf.<hash>.jpg, with another hash for each augmented copy
_ROBOFLOW_COPY = re.compile(r"([^/]+?)\.rf\.\w+\.\w+$")


def settled_footprints(settled: pa.Table, footprints: Floats) -> tuple[Ints, Floats]:
    """The rows of `settled` whose ground may be near these footprints, and their own footprints."""
    column = settled["footprint"]
    rows = np.flatnonzero(claiming(settled) & is_set(column))
    values = pc.list_flatten(column if len(rows) == len(column) else column.take(rows))
    theirs = np.asarray(values.to_numpy()).reshape(-1, FOOTPRINT_LENGTH)
    near = within_reach(theirs, footprints)
    return rows[near], theirs[near]


def copies(sources: Sequence[Source], newcomers: Ints, settled: pa.Table) -> Ints:
    """A group for each row: Roboflow's copies of one image, and the near copies of newcomers."""
    count = len(sources)
    groups = np.append(by_key(map(_original, sources)), count + np.arange(len(settled)))
    if not any(sources[row].fingerprint for row in newcomers.tolist()):
        return groups
    rows, bits = fingerprints(sources, settled)
    is_new = np.isin(rows, newcomers)
    ours = [sources[row] for row in rows[rows < count].tolist()]
    cameras = by_key((each.flight, each.header and each.header.size) for each in ours)
    follows = np.zeros(len(rows), bool)
    follows[1 : len(ours)] = cameras[1:] == cameras[:-1]
    follows &= is_new | np.roll(is_new, 1)
    return connect(groups, rows, rows[near_copies(bits, is_new, follows)])


def fingerprints(sources: Sequence[Source], settled: pa.Table) -> tuple[Ints, Bytes]:
    """The rows that have one to compare, and the bits of each."""
    ours = pa.array([each.fingerprint for each in sources], pa.binary())
    column = pa.chunked_array([ours, *settled["fingerprint"].chunks])
    readable = pc.starts_with(column, VERSION).fill_null(False).to_numpy(zero_copy_only=False)
    rows = np.flatnonzero(readable & np.append(np.ones(len(sources), bool), claiming(settled)))
    fixed = column.take(rows).cast(pa.binary(FINGERPRINT_BYTES)).combine_chunks()
    stored = np.frombuffer(fixed.buffers()[1], np.uint8, len(rows) * FINGERPRINT_BYTES)
    return rows, stored.reshape(-1, FINGERPRINT_BYTES)[:, len(VERSION) :]


def _original(source: Source) -> tuple[str, str] | None:
    match = _ROBOFLOW_COPY.search(source.path) if ".rf." in source.path else None
    return (source.flight, match[1]) if match else None
