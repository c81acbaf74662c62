"""How a run and a prune keep out of each other's way, with no lock and no clock.

Each writes down the names that it means to use or delete, and only then reads what the other has
written. So at least one of them sees the other: prune spares the name, or the run takes a new one.

Nothing tells a killed prune from a slow one, which may yet delete all that it has claimed. So its
claim is dropped only after the salt has changed, from when on no run can arrive at those names.
"""

import re
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import msgspec

from skytile.core.errors import MissingFileError
from skytile.core.hashing import digest
from skytile.dataset.layout import CLAIM
from skytile.storage import Store

PRUNE = "prune"
# Hashed into the name of each new file. Absent until a prune has dropped the claim of another.
SALT = "manifests/salt"
_WRITE_TRIES = 5


class Claim:
    """A run's claim is on a snapshot number, and lapses once that is taken. It outlives a killed
    run, which is what keeps that run's shards for the next one."""

    def __init__(self, store: Store, purpose: int | str) -> None:
        self.path = f"claims/{purpose}-{uuid.uuid4().hex}.json"
        self._store = store
        self._names: set[str] = set()
        self._salt: bytes | None = None

    def announce(self, names: Iterable[str]) -> None:
        self._names.update(names)
        text = msgspec.json.encode(sorted(self._names))
        _write_despite_prunes(self._store.write_unsynced, self.path, text)

    def reserve(self, names: Sequence[str]) -> list[str]:
        """The names to use for these hashes, which no prune will delete."""
        wanted = [digest(self._salt, name) if self._salt else name for name in names]
        while True:
            self.announce(wanted)
            doomed = claimed_names(self._store, claims(self._store).get(PRUNE, []))
            # Claims before the salt: a prune's claim is dropped only after the salt has changed.
            salt = self._store.read_if_present(SALT)
            if salt != self._salt:
                self._salt = salt
                return self.reserve(names)
            if doomed.isdisjoint(wanted):
                return wanted
            wanted = [digest(name) if name in doomed else name for name in wanted]

    def release(self) -> None:
        self._store.delete([self.path])


def drop_claims_of_prunes(store: Store, paths: Iterable[str]) -> None:
    """Drop those of these that their prunes have not released by now."""
    if left := sorted(set(claims(store).get(PRUNE, [])).intersection(paths)):
        _write_despite_prunes(store.write, SALT, uuid.uuid4().hex.encode())
        store.delete(left)


def _write_despite_prunes(write: Callable[[str, bytes], None], path: str, data: bytes) -> None:
    """A prune takes an unfinished file of another prune for one that was left by a kill."""
    for _ in range(_WRITE_TRIES - 1):
        with suppress(MissingFileError):
            return write(path, data)
    return write(path, data)


def claims(store: Store) -> dict[int | str, list[str]]:
    """Paths, by snapshot number or `PRUNE`."""
    found: dict[int | str, list[str]] = {}
    for path in store.list("claims"):
        if match := CLAIM.fullmatch(path):
            found.setdefault(PRUNE if match[1] == PRUNE else int(match[1]), []).append(path)
    return found


def claims_of_runs(store: Store, newest: int) -> tuple[list[str], list[str]]:
    """Those that can still commit, and those that have lapsed."""
    live: list[str] = []
    lapsed: list[str] = []
    for purpose, paths in claims(store).items():
        if isinstance(purpose, int):
            (live if purpose > newest else lapsed).extend(paths)
    return live, lapsed


def claimed_names(store: Store, paths: Iterable[str]) -> set[str]:
    texts = (store.read_if_present(path) or b"" for path in paths)
    # Not as JSON, so that a claim cut short by a power failure stops nothing.
    return {name.decode() for text in texts for name in re.findall(rb"[0-9a-f]{32}", text)}
