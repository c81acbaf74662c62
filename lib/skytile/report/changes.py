"""What changed since the previous snapshot."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.hashing import digest
from skytile.dataset.manifests import joined, read_manifests
from skytile.dataset.reader import Reader
from skytile.dataset.selection import Selection
from skytile.dataset.snapshot import Snapshot, load_snapshot, snapshot_numbers
from skytile.dataset.source_rows import SOURCES

_FACTS = ["source", "version", "split", "status", "objects"]
_LABELS = ["label_xyxy", "label_category", "label_ignored"]
_COMPARED = pa.schema(map(SOURCES.field, _FACTS + _LABELS))


@dataclass(frozen=True, slots=True)
class Changes:
    before: Snapshot
    sources: dict[str, list[str]]  # paths, by what happened to them
    tiles_added: int
    tiles_removed: int
    shards_kept: int
    settings: dict[str, tuple[Any, Any]]  # before and now
    new_classes: list[str]


def changes(data: Reader) -> Changes | None:
    """None if there is no earlier snapshot to compare with, or `data` is only a part of its own."""
    now = data.snapshot
    earlier = [number for number in snapshot_numbers(data.store) if number < now.number]
    if not earlier or isinstance(now, Selection):
        return None
    before = load_snapshot(data.store, earlier[-1])

    # Manifests are immutable, so those that both snapshots list need no reading.
    def only_in(snapshot: Snapshot, other: Snapshot, kind: str, schema: pa.Schema) -> pa.Table:
        paths = sorted(set(getattr(snapshot, kind)) - set(getattr(other, kind)))
        return joined(read_manifests(data.store, snapshot, paths, schema.names), schema)

    pairs = ((before, now), (now, before))
    old_keys, new_keys = (
        only_in(*pair, "tiles", pa.schema({"key": pa.string()}))["key"] for pair in pairs
    )
    common = pc.sum(pc.is_in(new_keys, old_keys), min_count=0).as_py()
    old, new = (_by_source(only_in(*pair, "sources", _COMPARED)) for pair in pairs)
    sources: dict[str, list[str]] = {}
    for path in sorted(old.keys() | new.keys()):
        if event := _event(old.get(path), new.get(path)):
            sources.setdefault(event, []).append(path)
    return Changes(
        before=before,
        sources=dict(sorted(sources.items())),
        tiles_added=len(new_keys) - common,
        tiles_removed=len(old_keys) - common,
        shards_kept=len(set(before.shards) & set(now.shards)),
        settings={
            name: (before.recipe.get(name), value)
            for name, value in now.recipe.items()
            if before.recipe.get(name) != value
        },
        new_classes=[name for name in now.classes if name not in before.classes],
    )


def _by_source(table: pa.Table) -> dict[str, dict[str, Any]]:
    labels = zip(*(table[name].to_numpy() for name in _LABELS), strict=True)
    return {
        row["source"]: row | {"labels": digest(*(array.tobytes() for array in arrays))}
        for row, arrays in zip(table.select(_FACTS).to_pylist(), labels, strict=True)
    }


def _event(old: dict[str, Any] | None, new: dict[str, Any] | None) -> str | None:
    if old is None or new is None:
        return "added" if old is None else "removed"
    was_withheld, is_withheld = old["status"] == "buffer", new["status"] == "buffer"
    if old["split"] != new["split"] or was_withheld != is_withheld:
        return f"went from {_standing(old)} to {_standing(new)}"
    if old["version"] != new["version"]:
        return "replaced by another image"
    if old["objects"] != new["objects"]:
        return f"with {'more' if new['objects'] > old['objects'] else 'fewer'} objects"
    if old["labels"] != new["labels"]:
        return "with corrected labels"
    return None


def _standing(row: dict[str, Any]) -> str:
    status: str = row["status"]
    return "withheld" if status == "buffer" else row["split"] or status.replace("_", " ")
