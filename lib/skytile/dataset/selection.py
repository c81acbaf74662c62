"""A snapshot narrowed to some of its tiles. It is never stored."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from skytile.core.arrays import Bools
from skytile.core.hashing import digest
from skytile.dataset.snapshot import Shard, Snapshot


class Selection(Snapshot, frozen=True, kw_only=True):
    """Its shards and counts are those of the chosen tiles, and `read_manifest` gives only chosen
    rows, so whatever reads a snapshot reads a selection. A shard's `bytes` stay its file's."""

    # For each manifest that is not wholly chosen, its number of rows and a bit for each.
    masks: dict[str, tuple[int, bytes]]

    @property
    def shards_digest(self) -> str:
        whole = super().shards_digest
        partial = [shard.manifest for shard in self.shards if shard.manifest in self.masks]
        return digest(whole, *(self.masks[path][1] for path in partial)) if partial else whole


def packed(mask: Bools) -> tuple[int, bytes]:
    return len(mask), np.packbits(mask).tobytes()


def chosen_rows(snapshot: Snapshot, manifest: str) -> Bools | None:
    """None stands for all of them."""
    if not isinstance(snapshot, Selection) or manifest not in snapshot.masks:
        return None
    count, bits = snapshot.masks[manifest]
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=count).astype(bool)


def of_shards(snapshot: Snapshot, shards: Sequence[Shard]) -> Snapshot:
    """Only what reading these shards takes, which is little enough to send with each task."""
    tiles = tuple(shard.manifest for shard in shards)
    checksums = {path: snapshot.checksums[path] for path in tiles}
    if isinstance(snapshot, Selection):
        masks = {path: snapshot.masks[path] for path in tiles if path in snapshot.masks}
        snapshot = structs.replace(snapshot, masks=masks)
    return structs.replace(
        snapshot,
        shards=tuple(shards),
        tiles=tiles,
        checksums=checksums,
        sources=(),
        retired=(),
        overlap=None,
        unread=(),
        shared_files={},
    )


def chosen_bytes(snapshot: Snapshot, shard: Shard) -> int:
    """About how much of the shard's file its chosen tiles take."""
    mask = chosen_rows(snapshot, shard.manifest)
    return shard.bytes if mask is None else shard.bytes * shard.tiles // len(mask)
