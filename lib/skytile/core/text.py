"""Phrases that messages share."""

from collections.abc import Sequence


def first_few(names: Sequence[str], shown: int = 3) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(name or "the top folder" for name in names[:shown]) + more
