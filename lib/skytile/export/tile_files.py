"""The step that writes each tile's image and label files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import pyarrow as pa

from skytile.core.threads import map_ahead
from skytile.dataset.new_files import check_claim
from skytile.dataset.reader import Reader
from skytile.dataset.sample import Record, Tile
from skytile.dataset.shards import read_tiles
from skytile.dataset.snapshot import Shard
from skytile.engines import Cores, Engine, Stage
from skytile.export.folder import LEDGER, Folder, put_file
from skytile.export.layout import Copied, Layout
from skytile.storage import Store

_TILES_A_TASK = 512
_FILE = pa.struct({"path": pa.string(), "digest": pa.string(), "is_written": pa.bool_()})
_COPIED = pa.schema(
    {
        "split": pa.string(),
        "name": pa.string(),
        "record": pa.binary(),  # JSON
        "is_blanked": pa.bool_(),
        "scores": pa.list_(pa.float64()),
        "files": pa.list_(_FILE),
    }
)
_decode_record = msgspec.json.Decoder(Record).decode


def paths_of(layout: Layout, shard: Shard, key: str) -> list[str]:
    """Every path that a tile may have. Only the shard says which extension is its own."""
    images = [layout.image_path(shard.split, f"{key}.{each}") for each in shard.extensions]
    return [*images, *layout.label_paths(shard.split, key)]


def copy_tiles(
    data: Reader, shards: Sequence[Shard], layout: Layout, folder: Folder, engine: Engine
) -> Iterator[tuple[str, Copied]]:
    """Each tile's split and what became of it, in the order of `shards`."""
    engine.on_every_node(partial(check_claim, folder.store, LEDGER))
    copier = _Copier(data.store, folder.store, layout, {shard.path: shard for shard in shards})
    batches = chain.from_iterable(_batches(data, shard, layout, folder) for shard in shards)
    stage = Stage("export", "Exporting", copier, "tiles")
    copied = engine.map_in_order(stage, batches, sum(shard.tiles for shard in shards))
    for batch in copied.to_batches():
        for row in batch.to_pylist():
            for file in row["files"]:
                folder.note(**file)
            record = _decode_record(row["record"])
            yield row["split"], Copied(row["name"], record, row["is_blanked"], row["scores"])


def _batches(data: Reader, shard: Shard, layout: Layout, folder: Folder) -> Iterator[pa.Table]:
    rows = data.places(shard)
    for batch in (rows[at : at + _TILES_A_TASK] for at in range(0, len(rows), _TILES_A_TASK)):
        held = (
            [(p, d) for p in paths_of(layout, shard, key) if (d := folder.held_digest(p))]
            for key in batch["key"].to_pylist()
        )
        batch = batch.append_column("held", pa.array(held, pa.map_(pa.string(), pa.string())))
        yield batch.append_column("shard", pa.repeat(shard.path, len(batch)))


@dataclass(frozen=True, slots=True)
class _Copier:
    dest: Store
    out: Store
    layout: Layout
    shards: Mapping[str, Shard]

    def __call__(self, batch: pa.Table, cores: Cores) -> pa.Table:
        check_claim(self.out, LEDGER)
        rows = batch.to_pylist()
        shard = self.shards[rows[0]["shard"]]
        held = {path: digest for row in rows for path, digest in row["held"]}
        copy, tiles = partial(self._copy, shard.split, held), read_tiles(self.dest, shard, rows)
        copied = map_ahead(copy, tiles, self.out.requests_at_once // 2)
        return pa.Table.from_pylist(cores.counted(copied), _COPIED)

    def _copy(self, split: str, held: Mapping[str, str], tile: Tile) -> dict[str, Any]:
        layout, name = self.layout, f"{tile.key}.{tile.extension}"
        record, scores = tile.record, None
        if layout.prelabels:
            record, scores = layout.prelabels.put_in(tile.key, record, layout.classes)
        blanked = layout.blanked_image(tile)
        # Labels first, so that a failure never leaves an image that looks like background.
        labels = layout.label_paths(split, tile.key), layout.label_files(split, record)
        image = layout.image_path(split, name), blanked or tile.data
        files = [*zip(*labels, strict=False), image]
        return {
            "split": split,
            "name": name,
            "record": msgspec.json.encode(record),
            "is_blanked": bool(blanked),
            "scores": scores,
            "files": [put_file(self.out, path, data, held.get(path)) for path, data in files],
        }
