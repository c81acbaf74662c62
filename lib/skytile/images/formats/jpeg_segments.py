"""Walking the segments of a JPEG."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from skytile.images.exif import Fetch

START, END = b"\xff\xd8", b"\xff\xd9"
SEQUENTIAL, EXTENDED, PROGRESSIVE, LOSSLESS, FIRST_ARITHMETIC = 0xC0, 0xC1, 0xC2, 0xC3, 0xC9
FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
HUFFMAN_TABLES, SCAN, RESTART_INTERVAL, APP0, APP1, APP2 = 0xC4, 0xDA, 0xDD, 0xE0, 0xE1, 0xE2

_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_MAX_SEGMENTS = 4096
_MAX_STRAY_BYTES = 4096


class Segment(NamedTuple):
    marker: int
    start: int  # of its body
    stop: int


def segments(fetch: Fetch, position: int = len(START)) -> Iterator[Segment]:
    """Up to and including the next scan's header. Like decoders, this skips stray bytes."""
    for _ in range(_MAX_SEGMENTS):
        match = _MARKER.match(fetch(position, 4))
        match = match or _MARKER.search(fetch(position, _MAX_STRAY_BYTES))
        if not match:
            return
        start = position + match.end()
        position = start + max(int.from_bytes(match[2]) - 2, 0)
        yield Segment(match[1][0], start, position)
        if match[1][0] == SCAN:
            return


def write_segment(marker: int, body: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body
