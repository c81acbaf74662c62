"""Which objects each tile lists, from the manifests alone, and what that adds up to."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.dataset.manifests import TILES, read_manifest
from skytile.dataset.snapshot import Snapshot
from skytile.dataset.source_rows import sources_of
from skytile.geometry.clipping import clip, resized
from skytile.recipe import recipe_from
from skytile.sources.classes import ClassMap
from skytile.sources.header import scaled_size
from skytile.storage import Store

# Split, class and number of objects, by source
Tallies = dict[str, list[tuple[str, int, int]]]

_WINDOW = ("x", "y", "width", "height")


def with_labels(store: Store, snapshot: Snapshot, tiles: pa.Table) -> pa.Table:
    """Rows of the tiles manifest, with `labels` and `ids` even where it is older than those
    columns. They are then worked out from the sources' objects, so that no shard is read."""
    missing = np.flatnonzero(tiles["labels"].is_null().to_numpy())
    if not len(missing):
        return tiles
    views: dict[str, dict[tuple[float, str], list[int]]] = defaultdict(lambda: defaultdict(list))
    places = (tiles[name].take(missing).to_pylist() for name in ("source", "scale", "split"))
    for row, path, scale, split in zip(missing.tolist(), *places, strict=True):
        views[path][scale, split].append(row)

    recipe = recipe_from(snapshot.recipe)
    class_map, wanted = ClassMap(snapshot.classes, recipe), pa.array(list(views))
    windows = np.column_stack([tiles[name].to_numpy() for name in _WINDOW]).astype(np.int64)
    labels, ids = ([each or [] for each in tiles[name].to_pylist()] for name in ("labels", "ids"))
    for manifest in snapshot.sources:
        table = read_manifest(store, snapshot, manifest)
        for source in sources_of(table.filter(pc.is_in(table["source"], wanted))):
            assert source.header, "a source with tiles has a header"
            objects, size = class_map.apply(source.labels), source.header.size
            for (scale, split), rows in views[source.path].items():
                pieces = clip(resized(objects, size, scaled_size(size, scale)), windows[rows])
                for i in np.flatnonzero(pieces.listed(recipe.min_visible.get(split, 0))):
                    labels[rows[pieces.window[i]]].append(pieces.shown.category[i])
                    ids[rows[pieces.window[i]]].append(pieces.shown.id[i])
    return with_columns(tiles, TILES, labels=labels, ids=ids)


def with_columns(table: pa.Table, schema: pa.Schema, **columns: Any) -> pa.Table:
    for name, values in columns.items():
        field = schema.field(name)
        table = table.set_column(
            table.schema.get_field_index(name), field, pa.array(values, field.type)
        )
    return table


def retallied(sources: pa.Table, tallies: Tallies, reason: str | None = None) -> pa.Table:
    """Rows of the sources manifest, as if the tallied tiles were all. Objects that this leaves in
    no tile are lost for `reason`, or without one are not counted."""
    paths = sources["source"].to_pylist()
    tally = [tallies.get(path, []) for path in paths]
    listed = np.array([sum(count for *_, count in each) for each in tally], np.int64)
    had = pc.subtract(sources["objects"], sources["lost"]).to_numpy()
    losses = [dict(each or ()) for each in sources["lost_by_reason"].to_pylist()]
    for row in np.flatnonzero(had > listed) if reason else ():
        losses[row][reason] = losses[row].get(reason, 0) + int(had[row] - listed[row])
    lost = np.array([sum(each.values()) for each in losses], np.int64)
    return with_columns(
        sources,
        sources.schema,
        tally=tally,
        objects=listed + lost,
        lost=lost,
        lost_by_reason=losses,
    )


def tallies_of(tiles: pa.Table) -> Tallies:
    """An object that several tiles list counts once."""
    labels, ids = (tiles[name].combine_chunks() for name in ("labels", "ids"))
    objects = tiles.select(["source", "split"]).take(pc.list_parent_indices(labels))
    objects = objects.append_column("label", labels.flatten()).append_column("id", ids.flatten())
    keys = ["source", "split", "label"]
    counts = objects.group_by(keys).aggregate([("id", "count_distinct")])
    tallies = defaultdict(list)
    for row in counts.sort_by([(key, "ascending") for key in keys]).to_pylist():
        tallies[row["source"]].append((row["split"], row["label"], row["id_count_distinct"]))
    return tallies
