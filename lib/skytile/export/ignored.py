"""What a tile's `ignored` pieces are pieces of. Records hold only their boxes, so the objects
in the sources manifest are clipped again."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Ints
from skytile.dataset.manifests import read_manifest
from skytile.dataset.reader import Reader
from skytile.dataset.sample import Record
from skytile.dataset.source_rows import sources_of
from skytile.geometry.clipping import clip, resized
from skytile.geometry.objects import Objects, as_xyxy
from skytile.sources.header import scaled_size

# A source's tiles lie together in a shard, so this need only exceed the number of threads.
_SOURCES_CACHED = 64


class IgnoredPieces:
    """Safe on many threads."""

    def __init__(self, data: Reader, *, slivers: bool) -> None:
        """Without `slivers`, it knows only crowds and ignore regions, and holds little."""
        self._data, self._slivers = data, slivers
        self._rows: dict[str, tuple[pa.Table, int]] = {}
        for path in data.snapshot.sources:
            table = read_manifest(data.store, data.snapshot, path)
            if not slivers:
                flags = table["label_ignored"].combine_chunks()
                table = table.take(pc.list_parent_indices(flags).filter(flags.flatten()).unique())
            self._rows |= {name: (table, i) for i, name in enumerate(table["source"].to_pylist())}
        self._finder = lru_cache(_SOURCES_CACHED)(self._new_finder)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_finder": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _finder=lru_cache(_SOURCES_CACHED)(self._new_finder))

    def of(self, record: Record) -> Objects:
        """In tile pixels. A sliver is not `ignored`, and a region of no class has category -1."""
        if not record.ignored.bbox or record.source not in self._rows:
            return Objects.of()
        window = np.array([[record.x, record.y, record.width, record.height]])
        near = self._finder(record.source, record.scale)(window)
        return clip(near[~np.isin(near.id, record.objects.id)], window).shown

    def _new_finder(self, path: str, scale: float) -> Callable[[Ints], Objects]:
        """An R-tree, as a mosaic has both many tiles and many objects."""
        import shapely

        table, row = self._rows[path]
        [source] = sources_of(table.slice(row, 1))
        assert source.header
        objects, size = self._data.objects_of(source), source.header.size
        objects = objects if self._slivers else objects[objects.ignored]
        objects = resized(objects, size, scaled_size(size, scale))
        tree = shapely.STRtree(shapely.box(*objects.xyxy.T))
        return lambda window: objects[np.sort(tree.query(shapely.box(*as_xyxy(window)[0])))]
