"""How a run and a prune keep out of each other's way, with no lock and no clock.

Each writes down the names that it means to use or delete, and only then reads what the other has
written. So at least one of them sees the other: prune spares the name, or the run takes a new one.
"""

import re
import uuid
from collections.abc import Iterable, Sequence

import msgspec

from skytile.core.hashing import digest
from skytile.dataset.layout import CLAIM
from skytile.storage import Store

PRUNE = "prune"


class Claim:
    """A run's claim is on a snapshot number, and lapses once that is taken. It outlives a killed
    run, which is what keeps that run's shards for the next one."""

    def __init__(self, store: Store, purpose: int | str) -> None:
        self.path = f"claims/{purpose}-{uuid.uuid4().hex}.json"
        self._store = store
        self._names: set[str] = set()

    def announce(self, names: Iterable[str]) -> None:
        self._names.update(names)
        self._store.write(self.path, msgspec.json.encode(sorted(self._names)))

    def reserve(self, names: Sequence[str]) -> list[str]:
        """The names to use in place of these: the same, unless a prune is deleting them."""
        self.announce(names)
        doomed = claimed_names(self._store, claims(self._store).get(PRUNE, []))
        if doomed.isdisjoint(names):
            return list(names)
        return self.reserve([digest(name) if name in doomed else name for name in names])

    def release(self) -> None:
        self._store.delete([self.path])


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
