"""The snapshot of a dataset that was written from another one's tiles, not cut from SOURCE."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.errors import SkytileError
from skytile.core.text import first_few
from skytile.dataset.columns import merged
from skytile.dataset.counts import count
from skytile.dataset.layout import name_in, sources_manifest_path
from skytile.dataset.manifests import read_manifest, read_manifests
from skytile.dataset.new_files import NewFiles
from skytile.dataset.reader import Reader
from skytile.dataset.shard_writer import Receipt
from skytile.dataset.snapshot import Snapshot
from skytile.dataset.source_rows import LIGHT
from skytile.dataset.tile_labels import retallied, tallies_of, with_columns
from skytile.recipe import SPLITS
from skytile.sources.source import MIXED

_NOT_WRITTEN = "left out of what skytile.write was given"
_READ_BACK = ["key", "source", "split", "shard", "labels", "ids"]


def derived_snapshot(
    like: Reader, recipe: dict[str, Any], number: int, receipts: Sequence[Receipt], files: NewFiles
) -> Snapshot:
    """Writes its sources manifests: the rows of `like`, counted again over the written tiles."""
    parent = like.snapshot
    written = [(each.shard, each.manifest_checksum) for each in receipts if each.shard]
    files.checksums |= {shard.manifest: checksum for shard, checksum in written}
    shards = sorted((shard for shard, _ in written), key=lambda shard: shard.path)
    fields: dict[str, Any] = {
        "number": number,
        "source": parent.source,
        "only": parent.only,
        "written_from": like.store.url,
        "recipe": recipe,
        "classes": parent.classes,
        "columns": merged(shard.columns for shard in shards),
        "remarks": (f"Written from snapshot {parent.number} of {like.store.url}.",),
        "set_aside": parent.set_aside,
        "unread": parent.unread,
        "unread_files": parent.unread_files,
        "shards": tuple(shards),
        "tiles": tuple(shard.manifest for shard in shards),
        "checksums": files.checksums,
    }
    draft = Snapshot(**fields, counts=parent.counts, sources=())
    tiles = pa.concat_tables(read_manifests(files.dest, draft, draft.tiles, _READ_BACK))
    _refuse_copies(tiles)
    tallies, places = tallies_of(tiles), _places(tiles)

    paths, rows = [], []
    for manifest in parent.sources:
        table = _placed(read_manifest(like.store, parent, manifest), places)
        table = retallied(table, tallies, _NOT_WRITTEN)
        paths.append(files.write_manifest(table, sources_manifest_path))
        rows.append(table.select(LIGHT.names))
    if places:
        raise SkytileError(
            f"some tiles are of {first_few(sorted(places))}, which `like` does not have; "
            "give the dataset that the tiles were read from"
        )
    counts = count(pa.concat_tables(rows), shards, parent.classes)
    return Snapshot(**fields, counts=counts, sources=tuple(paths))


def _refuse_copies(tiles: pa.Table) -> None:
    keys = tiles["key"].value_counts()
    if copies := keys.field("values").filter(pc.greater(keys.field("counts"), 1)).to_pylist():
        raise SkytileError(
            f"several tiles have the key {first_few(copies)}; give each copy a key of its own"
        )


def _places(tiles: pa.Table) -> dict[str, Mapping[str, list[str]]]:
    """The splits and the shards that hold each source's tiles."""
    groups = tiles.group_by("source").aggregate([("split", "distinct"), ("shard", "distinct")])
    rows = groups.rename_columns({"split_distinct": "splits", "shard_distinct": "shards"})
    return {row.pop("source"): row for row in rows.to_pylist()}


def _placed(sources: pa.Table, places: dict[str, Mapping[str, list[str]]]) -> pa.Table:
    """Takes each source that it finds out of `places`."""
    names = ["status", "reason", "split", "drawn_split", "zones", "parts"]
    rows = sources.select(["source", *names]).to_pylist()
    for row in rows:
        place = places.pop(row["source"], {"splits": [], "shards": []})
        row["parts"] = [(name, name) for name in sorted(map(name_in, place["shards"]))]
        if not place["splits"]:
            if row["status"] == "tiled":
                row |= {"status": "skipped", "reason": f"its tiles were {_NOT_WRITTEN}"}
        elif row["split"] != MIXED and place["splits"] != [row["split"]]:
            split, *others = sorted(place["splits"])
            if others:
                raise SkytileError(
                    f"{row['source']} has tiles in {split} and in {others[0]}, and neighbouring "
                    "tiles overlap; give all tiles of a source the same split"
                )
            row |= {
                "split": split,
                "drawn_split": split if split in SPLITS else None,
                "zones": None,
            }
    return with_columns(sources, sources.schema, **{n: [row[n] for row in rows] for n in names})
