"""Repeat-factor sampling (Gupta et al., LVIS), measured against the commonest class."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Floats
from skytile.dataset.manifests import read_manifests
from skytile.dataset.reader import Reader
from skytile.dataset.snapshot import Shard
from skytile.dataset.tile_labels import with_labels


def repeat_factors(reader: Reader, shards: Sequence[Shard]) -> Floats:
    """For each tile, that of its rarest class. A class in a hundredth as many tiles as the
    commonest has 10. LVIS's fixed threshold suits a thousand classes, and does nothing for ten."""
    store, snapshot = reader.store, reader.snapshot
    tiles = pa.concat_tables(read_manifests(store, snapshot, [shard.manifest for shard in shards]))
    lists = with_labels(store, snapshot, tiles)["labels"].combine_chunks()
    classes = max(1, len(reader.classes))
    pairs = pc.list_parent_indices(lists).to_numpy() * classes + lists.flatten().to_numpy()
    tile, label = np.divmod(np.unique(pairs), classes)
    counts = np.bincount(label, minlength=classes)
    factors = np.ones(len(tiles))
    np.maximum.at(factors, tile, np.sqrt(counts.max() / counts[label]))
    return factors
