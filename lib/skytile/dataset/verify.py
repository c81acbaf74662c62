"""Checking a snapshot's files against its checksums, and against each other."""

from functools import partial
from typing import Any

import pyarrow as pa

from skytile.core.errors import MissingFileError
from skytile.core.threads import map_ahead
from skytile.dataset.manifests import decode_manifest
from skytile.dataset.shards import Checksum, checksum_of
from skytile.dataset.snapshot import Snapshot
from skytile.engines import Cores, Engine, Stage
from skytile.storage import Store, StoredBlob

_FILES_A_TASK = 16
_FILE = pa.schema(
    {
        "path": pa.string(),
        "size": pa.int64(),  # as listed; null if it is missing
        "bytes": pa.int64(),  # as the snapshot has it, for a shard
        "checksum": pa.string(),
        "shard": pa.string(),  # which a tiles manifest should list, with so many tiles
        "tiles": pa.int64(),
    }
)


def find_damage(store: Store, snapshot: Snapshot, engine: Engine) -> dict[str, str]:
    """What is wrong, by path."""
    listed = store.list("shards") | store.list("manifests")
    files: dict[str, dict[str, Any]] = {
        path: {
            "path": path,
            "size": listed[path].size if path in listed else None,
            "checksum": snapshot.checksums.get(path),
        }
        for path in snapshot.files()
    }
    damage = {}
    for shard in snapshot.shards:
        files[shard.path] |= {"bytes": shard.bytes, "checksum": shard.checksum}
        if shard.manifest in files:
            files[shard.manifest] |= {"shard": shard.path, "tiles": shard.tiles}
        else:
            damage[shard.manifest] = "the snapshot does not list it"
    stage = Stage("verify", "Checking", partial(_faults, store), "files")
    size = min(_FILES_A_TASK, len(files) // (4 * engine.cores) + 1)
    faults = engine.map_rows(stage, pa.Table.from_pylist(list(files.values()), _FILE), size)
    return damage | {
        path: fault for path, fault in zip(files, faults["fault"].to_pylist(), strict=True) if fault
    }


def _faults(store: Store, batch: pa.Table, cores: Cores) -> pa.Table:
    faults = map_ahead(partial(_fault_of, store), batch.to_pylist(), store.requests_at_once // 2)
    return pa.table({"fault": pa.array(cores.counted(faults), pa.string())})


def _fault_of(store: Store, file: dict[str, Any]) -> str | None:
    if file["size"] is None:
        return "missing"
    if file["bytes"] not in (None, file["size"]):
        return f"{file['size']:,} bytes, not {file['bytes']:,}"
    blob = StoredBlob(store, file["path"], file["size"])
    try:
        manifest = blob.read() if file["shard"] else None
        checksum = checksum_of(blob) if manifest is None else str(Checksum(manifest))
    except MissingFileError:
        return "missing"
    if checksum != file["checksum"]:
        return "its checksum is wrong"
    if (
        manifest
        and decode_manifest(manifest, ["shard"])["shard"].to_pylist()
        != [file["shard"]] * file["tiles"]
    ):
        return f"does not list the {file['tiles']:,} tiles of {file['shard']}"
    return None
