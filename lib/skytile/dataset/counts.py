"""Adding up the sources manifest and the shards, for the snapshot."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from skytile.core.recipe import SPLITS, UNLABELLED
from skytile.core.source import MIXED
from skytile.dataset.snapshot import Counts, Shard, SplitCounts


def count(sources: pa.Table, shards: Sequence[Shard], classes: Sequence[str]) -> Counts:
    splits = {split: SplitCounts() for split in (*SPLITS, MIXED, UNLABELLED)}
    in_use = sources.filter(np.isin(_strings(sources["status"]), ["tiled", "skipped"]))
    for split, total in Counter(in_use["split"].to_pylist()).items():
        splits[split].sources = total
    for shard in shards:
        splits[shard.split].tiles += shard.tiles
    tally = sources["tally"].combine_chunks().flatten()
    category, objects = (tally.field(name).to_numpy() for name in ("category", "objects"))
    tally_split = _strings(tally.field("split"))
    for split in SPLITS:
        totals = np.bincount(category, objects * (tally_split == split), len(classes))
        splits[split].objects = int(totals.sum())
        splits[split].classes = {name: int(n) for name, n in zip(classes, totals, strict=True) if n}

    notes = totals_of(sources["notes"])
    for shard in shards:
        notes.update(shard.notes)
    return Counts(
        sources=len(sources),
        tiles=sum(shard.tiles for shard in shards),
        objects=int(sources["objects"].to_numpy().sum()),
        lossless=sum(shard.lossless for shard in shards),
        bytes=sum(shard.bytes for shard in shards),
        splits={split: each for split, each in splits.items() if each.sources or each.tiles},
        statuses=dict(sorted(Counter(sources["status"].to_pylist()).items())),
        lost=dict(sorted(totals_of(sources["lost_by_reason"]).items())),
        notes=dict(sorted(notes.items())),
    )


def _strings(column: pa.Array | pa.ChunkedArray) -> np.ndarray[tuple[int], np.dtype[np.object_]]:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def totals_of(column: pa.ChunkedArray) -> Counter[str]:
    """Of a column of counts by name."""
    totals: Counter[str] = Counter()
    for chunk in column.chunks:
        start, stop = chunk.offsets[0].as_py(), chunk.offsets[-1].as_py()
        keys = chunk.keys[start:stop].dictionary_encode()
        sums = np.bincount(keys.indices.to_numpy(), chunk.items[start:stop].to_numpy())
        totals.update(dict(zip(keys.dictionary.to_pylist(), map(int, sums), strict=True)))
    return totals
