"""Checking a snapshot's files against its checksums, and against each other."""

from functools import partial

from skytile.core.errors import MissingFileError
from skytile.core.progress import Progress
from skytile.core.threads import map_ahead, usable_cores
from skytile.dataset.manifests import read_manifest
from skytile.dataset.shards import checksum_of
from skytile.dataset.snapshot import Shard, Snapshot
from skytile.storage import Store, StoredBlob


def find_damage(store: Store, snapshot: Snapshot, progress: Progress) -> dict[str, str]:
    """What is wrong, by path."""
    sizes = {
        path: entry.size
        for folder in ("shards", "manifests")
        for path, entry in store.list(folder).items()
    }
    expected = snapshot.checksums | {shard.path: shard.checksum for shard in snapshot.shards}
    lengths = {shard.path: shard.bytes for shard in snapshot.shards}

    def fault_of(path: str) -> str | None:
        if path not in sizes:
            return "missing"
        if sizes[path] != lengths.get(path, sizes[path]):
            return f"{sizes[path]:,} bytes, not {lengths[path]:,}"
        try:
            checksum = checksum_of(StoredBlob(store, path, sizes[path]))
        except MissingFileError:
            return "missing"
        return None if checksum == expected.get(path) else "its checksum is wrong"

    damage = {}
    paths = list(snapshot.files())
    at_once = max(store.requests_at_once, usable_cores())
    with progress("Checking", len(paths), "files") as advance:
        for path, fault in zip(paths, map_ahead(fault_of, paths, at_once), strict=True):
            advance(1)
            if fault:
                damage[path] = fault
    if not damage:
        for faults in map_ahead(partial(_disagreements, store, snapshot), snapshot.shards, at_once):
            damage.update(faults)
    return damage


def _disagreements(store: Store, snapshot: Snapshot, shard: Shard) -> dict[str, str]:
    rows = read_manifest(store, snapshot, shard.manifest, ["shard"])["shard"].to_pylist()
    if shard.manifest not in snapshot.tiles or rows != [shard.path] * shard.tiles:
        return {shard.manifest: f"does not list the {shard.tiles:,} tiles of {shard.path}"}
    return {}
