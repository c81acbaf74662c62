"""What differs between two snapshots."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from skytile.core.hashing import digest
from skytile.dataset.manifests import read_manifest
from skytile.dataset.snapshot import FlightChanges, Snapshot
from skytile.dataset.source_rows import sources_of
from skytile.recipe import recipe_from, settings_of
from skytile.sources.source import Source
from skytile.storage import Store


@dataclass(frozen=True, slots=True)
class Diff:
    """Each pair is a value in the first snapshot and in the second."""

    added: list[str]
    removed: list[str]
    changed: list[str]
    changes: dict[str, list[str]]  # for each changed source: its pixels, labels, split or status
    flights: FlightChanges
    tiles: tuple[int, int]
    objects: dict[str, tuple[int, int]]  # in tiles, by class
    settings: dict[str, tuple[Any, Any]]


class _State(NamedTuple):
    flight: str
    pixels: str
    labels: str | None
    split: tuple[object, ...]
    status: str


def diff(store: Store, first: Snapshot, second: Snapshot) -> Diff:
    # A manifest is named by its content, so those that both have hold no difference.
    common = set(first.sources) & set(second.sources)
    before, after = (_states(store, snapshot, common) for snapshot in (first, second))
    changes = {
        path: [
            name
            for name, *pair in zip(_State._fields, before[path], state, strict=True)
            if pair[0] != pair[1]
        ]
        for path, state in sorted(after.items())
        if before.get(path, state) != state
    }
    added, removed = sorted(after.keys() - before.keys()), sorted(before.keys() - after.keys())
    either = before | after
    touched = {either[path].flight for path in (*added, *removed, *changes)}
    kept = {
        flight
        for path in common
        for flight in read_manifest(store, first, path, ["flight"])["flight"].unique().to_pylist()
    }
    old, new = (kept.union(state.flight for state in each.values()) for each in (before, after))
    return Diff(
        added=added,
        removed=removed,
        changed=list(changes),
        changes=changes,
        flights=FlightChanges.between(old, new, touched),
        tiles=(first.counts.tiles, second.counts.tiles),
        objects=_differing(_objects(first), _objects(second), 0),
        settings=_differing(_settings(first), _settings(second), None),
    )


def _states(store: Store, snapshot: Snapshot, passed_over: set[str]) -> dict[str, _State]:
    tables = (read_manifest(store, snapshot, p) for p in snapshot.sources if p not in passed_over)
    return {
        source.path: _State(
            source.flight,
            source.version,
            _labels(source),
            (source.split, source.zones),
            source.status,
        )
        for table in tables
        for source in sources_of(table)
    }


def _labels(source: Source) -> str | None:
    if source.labels is None:
        return None
    objects, names = source.labels.objects, (*source.labels.names, "")
    return digest(
        [names[each] for each in objects.category],
        objects.xyxy.tobytes(),
        objects.ignored.tobytes(),
        objects.difficult.tobytes(),
        *(
            None if each is None else each.tolist()
            for each in (objects.outlines, objects.corners, objects.points)
        ),
    )


def _objects(snapshot: Snapshot) -> Counter[str]:
    return sum((Counter(split.classes) for split in snapshot.counts.splits.values()), Counter())


def _settings(snapshot: Snapshot) -> dict[str, Any]:
    steps = [f"{step.name} ({step.hash[:8]})" for step in snapshot.steps]
    return {"source": snapshot.source, **settings_of(recipe_from(snapshot.recipe)), "steps": steps}


def _differing(first: dict[str, Any], second: dict[str, Any], absent: Any) -> dict[str, Any]:
    pairs = {name: (first.get(name, absent), second.get(name, absent)) for name in first | second}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
