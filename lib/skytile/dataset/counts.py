"""Adding up the sources manifest and the shards, for the snapshot."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.dataset.snapshot import Counts, Shard, SplitCounts
from skytile.recipe import SPLITS, UNLABELLED
from skytile.sources.source import MIXED


def count(sources: pa.Table, shards: Sequence[Shard], classes: Sequence[str]) -> Counts:
    splits = {split: SplitCounts() for split in (*SPLITS, MIXED, UNLABELLED)}
    # One that is withheld whole has a split, but gives it nothing.
    giving = sources.select(["split"]).filter(
        pc.is_in(sources["status"], pa.array(["tiled", "skipped"]))
    )
    for split, total in _value_counts(giving["split"]).items():
        splits[split].sources = total
    for shard in shards:
        splits[shard.split].tiles += shard.tiles
    tally = sources["tally"].combine_chunks().flatten()
    category, objects = (tally.field(name).to_numpy() for name in ("category", "objects"))
    for split in SPLITS:
        in_split = pc.equal(tally.field("split"), split).to_numpy(zero_copy_only=False)
        totals = np.bincount(category, objects * in_split, len(classes))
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
        statuses=dict(sorted(_value_counts(sources["status"]).items())),
        lost=dict(sorted(totals_of(sources["lost_by_reason"]).items())),
        notes=dict(sorted(notes.items())),
    )


def _value_counts(column: pa.ChunkedArray) -> dict[str, int]:
    return {each["values"]: each["counts"] for each in column.value_counts().to_pylist()}


def totals_of(column: pa.ChunkedArray) -> Counter[str]:
    """Of a column of counts by name."""
    totals: Counter[str] = Counter()
    for chunk in column.chunks:
        start, stop = chunk.offsets[0].as_py(), chunk.offsets[-1].as_py()
        keys = chunk.keys[start:stop].dictionary_encode()
        sums = np.bincount(keys.indices.to_numpy(), chunk.items[start:stop].to_numpy())
        totals.update(dict(zip(keys.dictionary.to_pylist(), map(int, sums), strict=True)))
    return totals
