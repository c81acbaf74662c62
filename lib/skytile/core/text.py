"""Text that messages and pages share."""

import re
from collections.abc import Sequence

# Controls, marks that turn a line around, and the bytes of a file name that are not UTF-8
_HIDDEN = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """With hidden characters spelt out: a user's names must not steer a terminal or a page."""
    return re.sub(_HIDDEN, lambda match: ascii(match[0])[1:-1], text)


def first_few(names: Sequence[str], shown: int = 3, total: int = 0) -> str:
    """`total` is their number, where `names` holds only some."""
    total = total or len(names)
    more = f" and {total - shown:,} more" if total > shown else ""
    return ", ".join(name or "the top folder" for name in names[:shown]) + more


def percent(share: float) -> str:
    """A small share is not rounded to nothing."""
    return f"{share:.0%}" if share == 0 or share >= 0.1 else f"{100 * share:.2g}%"
