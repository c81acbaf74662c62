"""Pixels keep their split, whatever happens to the file that holds them."""

import math
from collections.abc import Iterable
from dataclasses import replace

from skytile.core.header import Header
from skytile.core.source import Source

# Editing a photograph may round its position; about two metres.
_SAME_PLACE_DEG = 2e-5


class Lineage:
    """Earlier sources that had a split: removed, replaced, set aside or outranked by a copy."""

    def __init__(self, forerunners: Iterable[Source]) -> None:
        drawn = [source for source in forerunners if source.split]
        self._by_path = {source.path: source for source in drawn}
        # One that never needed a tile was never read whole, so its beginning must do.
        self._by_bytes: dict[str | None, Source] = {
            source.checksum or source.head_checksum: source for source in drawn
        }

    def inherited(self, source: Source) -> Source:
        """From a file with the same bytes, else from one at the same path and the same place."""
        if source.split or source.header is None:
            return source
        same = self._by_bytes.get(source.checksum) or self._by_bytes.get(source.head_checksum)
        if same:
            return replace(source, split=same.split, zones=same.zones, footprint=same.footprint)
        before = self._by_path.get(source.path)
        if before and not (before.header and _has_moved(before.header, source.header)):
            return replace(source, split=before.split, zones=before.zones)
        return source


def _has_moved(before: Header, now: Header) -> bool:
    if before.georeference and now.georeference:
        return (before.georeference, before.size) != (now.georeference, now.size)
    if before.geotag and now.geotag:
        here, there = ((tag.latitude, tag.longitude) for tag in (before.geotag, now.geotag))
        return math.dist(here, there) > _SAME_PLACE_DEG
    return False
