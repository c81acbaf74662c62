"""Giving a snapshot a name, which keeps it from `prune`."""

import re

from skytile.core.errors import SkytileError, UsageError
from skytile.core.hashing import digest
from skytile.dataset.claims import PRUNE, claimed_names, claims
from skytile.dataset.layout import TAG_NAME, tag_path
from skytile.dataset.snapshot import require_snapshot, snapshot_numbers, tags
from skytile.storage import Store


def claim_name(number: int) -> str:
    """What a prune claims before it deletes this snapshot."""
    return digest("snapshot", number)


def add_tag(store: Store, name: str, snapshot: int | str | None, *, move: bool = False) -> int:
    if not re.fullmatch(TAG_NAME, name):
        raise UsageError(
            f"{name!r} cannot be a tag; start with a letter, and use up to 100 letters, digits, "
            "dots, dashes and underscores"
        )
    number = require_snapshot(store, snapshot).number
    before = tags(store).get(name)
    if move:
        store.write(tag_path(name), b"%d\n" % number)
    elif not store.create(tag_path(name), b"%d\n" % number):
        raise SkytileError(
            f"the tag {name!r} names snapshot {tags(store).get(name)} already; "
            "pass --move to move it"
        )
    # As with a run's claim: the tag is written first, so it sees a prune or is seen by it.
    doomed = claim_name(number) in claimed_names(store, claims(store).get(PRUNE, []))
    if before != number and (doomed or number not in snapshot_numbers(store)):
        if before is None:
            store.delete([tag_path(name)])
        else:
            store.write(tag_path(name), b"%d\n" % before)
        raise SkytileError(f"a prune is deleting snapshot {number}, so it cannot be tagged")
    return number


def remove_tag(store: Store, name: str) -> int:
    if (number := tags(store).get(name)) is None:
        raise SkytileError(f"{store.url} has no tag {name!r}")
    store.delete([tag_path(name)])
    return number
