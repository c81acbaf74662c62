"""Which sources stay together wherever they lie, and which settled ones new sources may meet."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Floats, Ints
from skytile.core.source import Source
from skytile.core.splits.atlas import within_reach
from skytile.core.splits.footprints import FOOTPRINT_LENGTH
from skytile.core.splits.groups import by_key, connect
from skytile.matching.fingerprints import FINGERPRINT_BYTES, VERSION
from skytile.matching.near_copies import near_copies
from skytile.pipeline.splitting.known import claiming

# IMG_0001_jpg.rf.<hash>.jpg, with another hash for each augmented copy
_ROBOFLOW_COPY = re.compile(r"([^/]+?)\.rf\.\w+\.\w+$")


def settled_footprints(settled: pa.Table, footprints: Floats) -> tuple[Ints, Floats]:
    """The rows whose ground may be near these footprints, and their own footprints."""
    column = settled["footprint"]
    rows = np.flatnonzero(claiming(settled) & pc.is_valid(column).to_numpy(zero_copy_only=False))
    values = pc.list_flatten(column if len(rows) == len(column) else column.take(rows))
    theirs = np.asarray(values.to_numpy()).reshape(-1, FOOTPRINT_LENGTH)
    near = within_reach(theirs, footprints)
    return rows[near], theirs[near]


def copies(sources: Sequence[Source], newcomers: Ints, settled: pa.Table) -> tuple[Ints, Ints]:
    """The settled rows that are near copies of sources, and groups over sources and then those."""
    groups = by_key(map(_original, sources))
    rows = np.flatnonzero([(each.fingerprint or b"").startswith(VERSION) for each in sources])
    ours = [sources[row] for row in rows.tolist()]
    new = np.isin(rows, newcomers)
    if not new.any():
        return np.empty(0, np.int64), groups
    readable = pc.starts_with(settled["fingerprint"], VERSION).fill_null(False)
    theirs = np.flatnonzero(claiming(settled) & readable.to_numpy(zero_copy_only=False))
    prints = pa.array([each.fingerprint for each in ours], pa.binary())
    joined = pa.chunked_array([prints, *settled["fingerprint"].take(theirs).chunks])
    fixed = joined.cast(pa.binary(FINGERPRINT_BYTES)).combine_chunks()
    bits = np.frombuffer(fixed.buffers()[1], np.uint8, len(fixed) * FINGERPRINT_BYTES)
    scenes = by_key((each.flight, each.header and each.header.size) for each in ours)
    follows = np.append(False, (scenes[1:] == scenes[:-1]) & (new[1:] | new[:-1]))
    wanted, follows = np.pad([new, follows], ((0, 0), (0, len(theirs))))
    alike = near_copies(bits.reshape(-1, FINGERPRINT_BYTES)[:, len(VERSION) :], wanted, follows)
    # A group's number is its lowest row, so one with a fresh member has a fresh number.
    met = alike < len(rows)
    theirs = theirs[met[len(rows) :]]
    added = len(sources) + np.arange(len(theirs))
    return theirs, connect(np.append(groups, added), np.append(rows, added), rows[alike[met]])


def _original(source: Source) -> tuple[str, str] | None:
    match = _ROBOFLOW_COPY.search(source.path) if ".rf." in source.path else None
    return (source.flight, match[1]) if match else None
