"""Whether a dataset may claim that no object was lost."""

from collections.abc import Iterable

from skytile.dataset.notes import DROPPED
from skytile.dataset.snapshot import Counts
from skytile.sources.notices import NoticeGroup


def nothing_was_lost(counts: Counts, unread: Iterable[NoticeGroup]) -> bool:
    """There are objects, each is in a tile, and no label was dropped or left unread on the way."""
    dropped = counts.statuses.get("set_aside") or DROPPED in counts.notes
    is_unread = any(group.loses_labels for group in unread)
    return bool(counts.objects) and not (counts.lost or dropped or is_unread)
