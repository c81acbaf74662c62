"""Choosing tiles by their rows in the manifests. No shard is read."""

from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from skytile.core.arrays import Bools
from skytile.core.errors import UsageError
from skytile.core.text import first_few
from skytile.dataset.counts import count
from skytile.dataset.manifests import joined, read_manifests
from skytile.dataset.selection import Selection, chosen_bytes, chosen_rows, packed
from skytile.dataset.snapshot import Snapshot
from skytile.dataset.source_rows import LIGHT
from skytile.dataset.tile_labels import retallied, tallies_of
from skytile.storage import Store

Names: TypeAlias = str | Iterable[str] | pa.Array | pa.ChunkedArray
Condition: TypeAlias = pc.Expression | Iterable[bool] | pa.Array | pa.ChunkedArray

_NAMES_SHOWN = 10


def as_list(names: Names) -> list[str]:
    # `str` also opens the cells of an Arrow column.
    return [names] if isinstance(names, str) else list(map(str, names))


def known_names(names: Names, known: Collection[str], kind: str) -> list[str]:
    wanted = as_list(names)
    if unknown := [repr(name) for name in wanted if name not in known]:
        raise UsageError(
            f"there is no {kind} {first_few(unknown)}; "
            f"the dataset has {first_few(sorted(known), _NAMES_SHOWN) or 'none'}"
        )
    return wanted


def rows_among(column: pa.ChunkedArray, values: list[Any]) -> Bools:
    return np.asarray(pc.is_in(column, pa.array(values, column.type)))


def rows_listing(tiles: pa.Table, labels: list[int]) -> Bools:
    lists = tiles["labels"].combine_chunks()
    mask = np.zeros(len(tiles), bool)
    mask[pc.list_parent_indices(lists).to_numpy()[rows_among(lists.flatten(), labels)]] = True
    return mask


def rows_where(tiles: pa.Table, where: Condition) -> Bools:
    if not isinstance(where, pc.Expression):
        is_arrow = isinstance(where, pa.Array | pa.ChunkedArray)
        mask = np.asarray(pc.fill_null(where, False) if is_arrow else where)
        if mask.dtype != bool or mask.shape != (len(tiles),):
            raise UsageError(
                "where takes an expression such as pyarrow.compute.field('objects') > 0, "
                f"or a bool for each of the {len(tiles):,} rows of `tiles`"
            )
        return mask
    try:
        rows = tiles.append_column("#", pa.array(np.arange(len(tiles)))).filter(where)["#"]
    except (pa.ArrowException, TypeError) as error:
        raise UsageError(
            f"where={where} cannot be applied ({str(error).splitlines()[0]}); "
            f"the columns are {', '.join(tiles.column_names)}"
        ) from None
    mask = np.zeros(len(tiles), bool)
    mask[rows.to_numpy()] = True
    return mask


def narrowed(store: Store, snapshot: Snapshot, mask: Bools, chosen: pa.Table) -> Selection:
    """`mask` is over the snapshot's tiles, and `chosen` has the rows that it picks, with labels.
    The selection's sources are those that have a chosen tile."""
    masks: dict[str, tuple[int, bytes]] = {}

    def narrow(manifest: str, rows: Bools) -> None:
        if (before := chosen_rows(snapshot, manifest)) is not None:
            before[before] = rows
            rows = before
        if not rows.all():
            masks[manifest] = packed(rows)

    by_manifest = {shard.manifest: shard for shard in snapshot.shards}
    lossless, shards, start, taken = chosen["lossless"].to_numpy(), [], 0, 0
    for shard in map(by_manifest.__getitem__, snapshot.tiles):
        rows, start = mask[start : start + shard.tiles], start + shard.tiles
        if tiles := int(rows.sum()):
            narrow(shard.manifest, rows)
            exact = int(lossless[taken : (taken := taken + tiles)].sum())
            shards.append(structs.replace(shard, tiles=tiles, lossless=exact))

    paths, sources = pc.unique(chosen["source"]), {}
    tables = read_manifests(store, snapshot, snapshot.sources, LIGHT.names)
    for manifest, table in zip(snapshot.sources, tables, strict=True):
        if (rows := np.asarray(pc.is_in(table["source"], paths))).any():
            narrow(manifest, rows)
            sources[manifest] = table.filter(rows)

    parts: dict[str, Any] = {
        "shards": tuple(shards),
        "tiles": tuple(shard.manifest for shard in shards),
        "sources": tuple(sources),
        "set_aside": {},
        "split_remarks": (),
        "overlap": None,  # What it measured is true only of the whole dataset.
        "masks": masks,
    }
    selection = Selection(**structs.asdict(snapshot) | parts)
    sized = [structs.replace(shard, bytes=chosen_bytes(selection, shard)) for shard in shards]
    rows = retallied(joined(list(sources.values()), LIGHT), tallies_of(chosen))
    return structs.replace(selection, counts=count(rows, sized, snapshot.classes))
