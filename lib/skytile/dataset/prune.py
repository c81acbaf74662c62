"""Deleting old snapshots, and the files that nothing needs any more."""

from contextlib import suppress
from dataclasses import dataclass

from skytile.core.errors import MissingFileError
from skytile.dataset.claims import (
    PRUNE,
    SALT,
    Claim,
    claimed_names,
    claims_of_runs,
    drop_claims_of_prunes,
)
from skytile.dataset.layout import CLAIM, DATA_FILE, SNAPSHOT, name_in, snapshot_path
from skytile.dataset.snapshot import load_snapshot, require_snapshot, snapshot_numbers, tags
from skytile.dataset.tags import claim_name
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
    old = _untagged(store, numbers[:-keep])
    folders = ("shards", "manifests", "snapshots", "claims")
    listed = {path: entry for folder in folders for path, entry in store.list(folder).items()}
    unused = _unused(store, [path for path in listed if _is_ours(path, newest)], old, newest)
    if not dry_run:
        claim = Claim(store, PRUNE)
        try:
            if unused or old:
                claim.announce([*map(name_in, unused), *map(claim_name, old)])
                # A run may have claimed some of them since the first look, or a user tagged one.
                old = _untagged(store, old)
                unused = _unused(store, unused, old, newest)
            # Snapshots go first, so that none is ever left with files missing.
            store.delete([snapshot_path(number) for number in old])
            store.sync(map(snapshot_path, old))
            store.delete([*unused, *claims_of_runs(store, newest)[1]])
        finally:
            claim.release()
        # Last, which gives a prune that is still alive the time to release its own.
        drop_claims_of_prunes(store, listed)
    size = sum(listed[path].size for path in unused)
    return Pruned(sorted(set(numbers) - set(old)), old, unused, size)


def _untagged(store: Store, numbers: list[int]) -> list[int]:
    return sorted(set(numbers).difference(tags(store).values()))


def _is_ours(path: str, newest: int) -> bool:
    finished = UNFINISHED.sub("", path)
    if numbered := SNAPSHOT.fullmatch(finished) or CLAIM.fullmatch(finished):
        return finished != path and (numbered[1] == PRUNE or int(numbered[1]) <= newest)
    return finished == SALT != path or bool(DATA_FILE.fullmatch(finished))


def _unused(store: Store, paths: list[str], old: list[int], newest: int) -> list[str]:
    # Claims before snapshots: a run gives up its claim only after it has committed.
    claimed = claimed_names(store, claims_of_runs(store, newest)[0])
    kept = set(snapshot_numbers(store)).difference(old)
    used: set[str] = set()
    for number in kept:
        with suppress(MissingFileError):  # Another prune, which keeps fewer, has taken it.
            used.update(load_snapshot(store, number).files())
    return sorted(path for path in paths if path not in used and name_in(path) not in claimed)
