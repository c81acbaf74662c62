"""One export, from the first check to the last file."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skytile.core.errors import UsageError
from skytile.core.progress import Progress, silent
from skytile.dataset.manifests import read_manifests
from skytile.dataset.reader import Reader
from skytile.dataset.snapshot import Shard, snapshot_numbers
from skytile.engines import choose_engine
from skytile.export.choice import Choice, chosen
from skytile.export.coco import Coco
from skytile.export.cvat import Cvat
from skytile.export.folder import Folder
from skytile.export.label_studio import LabelStudio
from skytile.export.layout import Layout
from skytile.export.shapes import labelled_kinds, prelabelled_kinds
from skytile.export.tile_files import copy_tiles, paths_of
from skytile.export.yolo import Yolo
from skytile.recipe import SPLITS, UNLABELLED
from skytile.storage import Store

_LAYOUTS: dict[str, type[Layout]] = {
    "yolo": Yolo,
    "coco": Coco,
    "cvat": Cvat,
    "label-studio": LabelStudio,
}


@dataclass(frozen=True, slots=True)
class Exported:
    out: str
    snapshot: int
    format: str
    shapes: str
    tiles: int
    splits: dict[str, int]  # tiles
    tiles_blanked: int
    prelabels: int | None
    files_written: int
    files_removed: int
    remarks: list[str]


def export(
    data: Reader,
    out: Store,
    folder_format: str,
    shapes: str | None = None,
    progress: Progress = silent,
    choice: Choice | None = None,
) -> Exported:
    """Bring `out` up to date with a snapshot. By default, `shapes` is what most objects have."""
    _refuse_place(data, out)
    folder = Folder(out)
    choice = choice or Choice()
    data, prelabels, said = chosen(data, choice, progress)
    shards = [shard for split in (*SPLITS, UNLABELLED) for shard in data.shard_entries(split)]
    splits = {shard.split: data.snapshot.counts.splits[shard.split].tiles for shard in shards}
    offered = list(map(prelabels.offered, data.tiles["key"].to_pylist())) if prelabels else []
    kinds = prelabelled_kinds(offered) if UNLABELLED in splits else labelled_kinds(data)
    shapes = shapes or max(kinds, key=kinds.__getitem__, default="boxes")
    guessed = sorted({name for found in offered for name in found.classes})
    classes = list(dict.fromkeys([*data.classes, *guessed]))
    layout = _LAYOUTS[folder_format](data, list(splits), shapes, out.url, classes, prelabels)

    indexes = layout.index_paths()
    folder.claim({*indexes, *_tile_paths(data, shards, layout)}, indexes)
    # A disk may be the driver's alone, and is slower than one process in any case.
    is_local = choice.options.engine == "auto" and "://" not in out.url
    engine = choose_engine(
        "local" if is_local else choice.options.engine, choice.options.workers, progress
    )
    blanked = 0
    for split, tile in copy_tiles(data, shards, layout, folder, engine):
        layout.add(split, tile)
        blanked += tile.is_blanked
    for path in indexes:
        folder.put(path, layout.index(path))
    folder.close()

    remarks = [*layout.remarks(), *said, *_on_blanking(blanked), *_left_behind(data, kinds, shapes)]
    return Exported(
        out=out.url,
        snapshot=data.snapshot.number,
        format=folder_format,
        shapes=shapes,
        tiles=sum(splits.values()),
        splits=splits,
        tiles_blanked=blanked,
        prelabels=kinds.total() if prelabels else None,
        files_written=len(folder.written),
        files_removed=len(folder.removed),
        remarks=[*remarks, *_strangers(folder)],
    )


def _refuse_place(data: Reader, out: Store) -> None:
    if _is_within(out.url, data.store.url) or snapshot_numbers(out):
        raise UsageError(f"{out.url} is in a dataset; export to a folder outside it")
    if _is_within(out.url, data.snapshot.source):
        raise UsageError(
            f"{out.url} is in SOURCE, where the next run would take its tiles for sources; "
            "export to a folder outside it"
        )


def _is_within(inner: str, outer: str) -> bool:
    inner, outer = (
        (url.replace("s3a://", "s3://") if "://" in url else os.path.realpath(url)).rstrip("/")
        for url in (inner, outer)
    )
    return f"{inner}/".startswith(f"{outer}/")


def _tile_paths(data: Reader, shards: Sequence[Shard], layout: Layout) -> Iterator[str]:
    tables = read_manifests(data.store, data.snapshot, [each.manifest for each in shards], ["key"])
    for shard, table in zip(shards, tables, strict=True):
        for key in table["key"].to_pylist():
            yield from paths_of(layout, shard, key)


def _on_blanking(tiles: int) -> Iterator[str]:
    if tiles:
        yield (
            "This format cannot mark crowds or ignore regions, so they were painted grey. "
            f"Tiles encoded afresh for that: {tiles:,}."
        )


def _left_behind(data: Reader, kinds: Counter[str], shapes: str) -> Iterator[str]:
    for kind, count in kinds.items():
        if kind != shapes:
            yield f"Objects labelled as {kind} and written as {shapes} (see --shapes): {count:,}."
    if any("tif" in shard.extensions for shard in data.snapshot.shards):
        yield "Some tiles are TIFF, which few trainers read; `tile --codec jpeg` gives 8-bit ones."


def _strangers(folder: Folder) -> Iterator[str]:
    if inside := [path for path in folder.strangers if path.startswith("images/")]:
        yield f"Files in images/ that are not skytile's and were left alone: {len(inside):,}."
    caches = [path for path in folder.strangers if path.endswith(".cache")]
    if caches and any(path.startswith("labels/") for path in folder.written):
        yield f"Delete {', '.join(caches)}: YOLO keeps old labels there while sizes stay the same."
