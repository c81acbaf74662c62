"""The dataset card: for people, and for `datasets.load_dataset`."""

import re
from typing import Any

import pyarrow as pa
import yaml

from skytile.dataset.columns import fields_of
from skytile.dataset.features import IMAGE, RECORD, ROW, dtype_name
from skytile.dataset.layout import CARD
from skytile.dataset.snapshot import Snapshot, newest_snapshot, snapshot_numbers
from skytile.recipe import SPLITS, UNLABELLED
from skytile.storage import Store

_MARK = (
    "<!-- skytile rewrites this file with each snapshot. Delete this line to keep your edits. -->"
)


def refresh_card(store: Store, snapshot: Snapshot) -> bool:
    """False if the README there is somebody's own, which is left as it is."""
    while True:
        present, card = store.read_if_present(CARD), _card(snapshot).encode()
        if present == card:
            return True
        if present is not None and _MARK.encode() not in present:
            return False
        store.write(CARD, card)
        # A run that committed meanwhile may have written its card before ours.
        if snapshot_numbers(store)[-1] == snapshot.number:
            return True
        snapshot = newest_snapshot(store) or snapshot


def _card(snapshot: Snapshot) -> str:
    counts = snapshot.counts
    splits = [split for split in SPLITS if split in counts.splits]
    by_class = [
        [position, _text(name), *(counts.splits[split].classes.get(name, 0) for split in splits)]
        for position, name in enumerate(snapshot.classes)
    ]
    by_split = [
        [name, each.sources, each.tiles, each.objects] for name, each in counts.splits.items()
    ]
    recipe = [
        [name, _text(str(value))] for name, value in snapshot.recipe.items() if value or value == 0
    ]
    return f"""---
{_front_matter(snapshot)}---
{_MARK}

# Tiles of drone flights

Snapshot {snapshot.number}: {counts.tiles:,} tiles from {counts.sources:,} sources, cut by skytile.
{counts.lossless:,} of them hold their source's own samples or JPEG coefficients.
Boxes are `[x, y, width, height]` in tile pixels. Pieces of objects too small to list, crowds and
ignore regions are under `ignored`.

Open this folder with `skytile.open(...)` or `datasets.load_dataset(...)`. Other readers should take
the list of shards from the newest file in `snapshots/`, as `shards/` holds older snapshots' too.

{_table(["Split", "Sources", "Tiles", "Objects"], by_split)}

{_table(["Id", "Class", *splits], by_class)}

{_table(["Setting", "Value"], recipe)}
"""


def _front_matter(snapshot: Snapshot) -> str:
    files: dict[str, list[str]] = {split: [] for split in (*SPLITS, UNLABELLED)}
    for shard in snapshot.shards:
        files[shard.split].append(shard.path)
    added = fields_of(snapshot.columns)
    fields = pa.struct([*ROW, *added])
    if snapshot.recipe["format"] == "webdataset":
        extensions = sorted({each for shard in snapshot.shards for each in shard.extensions})
        names = dict.fromkeys(["__key__", "__url__"], pa.string())
        fields = pa.struct(
            dict.fromkeys(extensions, IMAGE) | {"json": pa.struct([*RECORD, *added])} | names
        )
    data_files = [{"split": split, "path": paths} for split, paths in files.items() if paths]
    matter = {
        "task_categories": ["object-detection"],
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dataset_info": {"features": _feature(fields, snapshot.classes)["struct"]},
    }
    return yaml.dump(matter, Dumper=yaml.CSafeDumper, sort_keys=False, width=1 << 30)


def _feature(kind: pa.DataType, classes: tuple[str, ...], name: str = "") -> dict[str, Any]:
    if name == "category" and classes:
        return {
            "list": {"class_label": {"names": {str(i): each for i, each in enumerate(classes)}}}
        }
    if pa.types.is_list(kind):
        inner = _feature(kind.value_type, classes)
        return {"list": inner.get("dtype", inner)}
    if pa.types.is_struct(kind) and kind != IMAGE:
        return {"struct": [{"name": f.name} | _feature(f.type, classes, f.name) for f in kind]}
    return {"dtype": dtype_name(kind)}


def _text(text: str) -> str:
    """A user's text as character references, which neither Markdown nor HTML acts on."""
    return re.sub(r"[^\w ,=-]|_", lambda match: f"&#{ord(match[0])};", text)


def _table(header: list[str], rows: list[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
