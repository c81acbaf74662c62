"""Deleting old snapshots, and the files that nothing needs any more."""

from dataclasses import dataclass

from skytile.dataset.claims import (
    PRUNE,
    SALT,
    Claim,
    claimed_names,
    claims_of_runs,
    drop_claims_of_prunes,
)
from skytile.dataset.layout import CLAIM, DATA_FILE, SNAPSHOT, name_in, snapshot_path
from skytile.dataset.snapshot import load_snapshot, require_snapshot, snapshot_numbers
from skytile.storage import Store
from skytile.storage.local import UNFINISHED


@dataclass(frozen=True, slots=True)
class Pruned:
    kept: list[int]
    snapshots: list[int]
    files: list[str]
    bytes: int


def prune(store: Store, keep: int, *, dry_run: bool = False) -> Pruned:
    newest = require_snapshot(store).number
    numbers = snapshot_numbers(store)
    old, oldest_kept = numbers[:-keep], numbers[-keep:][0]
    folders = ("shards", "manifests", "snapshots", "claims")
    listed = {path: entry for folder in folders for path, entry in store.list(folder).items()}
    unused = _unused(
        store, [path for path in listed if _is_ours(path, newest)], oldest_kept, newest
    )
    if not dry_run:
        claim = Claim(store, PRUNE)
        try:
            if unused:
                claim.announce(map(name_in, unused))
                # A run may have claimed some of them since the first look.
                unused = _unused(store, unused, oldest_kept, newest)
            # Snapshots go first, so that none is ever left with files missing.
            store.delete([snapshot_path(number) for number in old])
            store.sync(map(snapshot_path, old))
            store.delete([*unused, *claims_of_runs(store, newest)[1]])
        finally:
            claim.release()
        # Last, which gives a prune that is still alive the time to release its own.
        drop_claims_of_prunes(store, listed)
    size = sum(listed[path].size for path in unused)
    return Pruned(numbers[-keep:], old, unused, size)


def _is_ours(path: str, newest: int) -> bool:
    finished = UNFINISHED.sub("", path)
    if numbered := SNAPSHOT.fullmatch(finished) or CLAIM.fullmatch(finished):
        return finished != path and (numbered[1] == PRUNE or int(numbered[1]) <= newest)
    return finished == SALT != path or bool(DATA_FILE.fullmatch(finished))


def _unused(store: Store, paths: list[str], oldest_kept: int, newest: int) -> list[str]:
    # Claims before snapshots: a run gives up its claim only after it has committed.
    claimed = claimed_names(store, claims_of_runs(store, newest)[0])
    kept = (number for number in snapshot_numbers(store) if number >= oldest_kept)
    used = {file for number in kept for file in load_snapshot(store, number).files()}
    return sorted(path for path in paths if path not in used and name_in(path) not in claimed)
