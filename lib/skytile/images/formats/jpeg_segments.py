"""The segments and scans of a JPEG file, for the probe, the decoder and the cutter."""

import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from skytile.images.exif import Fetch, fetch_from

SOI, EOI = b"\xff\xd8", b"\xff\xd9"
SOF_BASELINE, SOF_EXTENDED, SOF_PROGRESSIVE, SOF_LOSSLESS, SOF_ARITHMETIC = (
    0xC0,
    0xC1,
    0xC2,
    0xC3,
    0xC9,
)
FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
DHT, RST0, SOS, DQT, DRI = 0xC4, 0xD0, 0xDA, 0xDB, 0xDD
APP0, APP1, APP2, APP14 = 0xE0, 0xE1, 0xE2, 0xEE
JFIF, ICC = b"JFIF\0", b"ICC_PROFILE\0"  # how their segments start
FULL_SPECTRUM = bytes([0, 63, 0])  # in a scan's header: every bit of every coefficient

_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_AFTER_STREAM = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_MAX_SCANS = 64  # encoders write about ten, and each is a pass over the picture
_MAX_SEGMENTS = 4096
_MAX_STRAY_BYTES = 4096


class Segment(NamedTuple):
    marker: int
    start: int  # of its body
    stop: int


class ScanPart(NamedTuple):
    before: list[Segment]  # since the last scan
    header: bytes
    stream: memoryview  # with the marker that ends it


def segments(fetch: Fetch, position: int = len(SOI)) -> Iterator[Segment]:
    """Up to and including the next scan's header. Like decoders, this skips stray bytes."""
    for _ in range(_MAX_SEGMENTS):
        match = _MARKER.match(fetch(position, 4))
        match = match or _MARKER.search(fetch(position, _MAX_STRAY_BYTES))
        if not match:
            return
        start = position + match.end()
        position = start + max(int.from_bytes(match[2]) - 2, 0)
        yield Segment(match[1][0], start, position)
        if match[1][0] == SOS:
            return


def scans(data: bytes) -> Iterator[ScanPart]:
    """Those of the first picture that end in a marker."""
    position = len(SOI)
    for _ in range(_MAX_SCANS):
        found = list(segments(fetch_from(data), position))
        if not found or found[-1].marker != SOS:
            return
        _, start, stop = found.pop()
        if not (end := _AFTER_STREAM.search(data, stop)):
            return
        yield ScanPart(found, data[start:stop], memoryview(data)[stop : end.end()])
        if end[0] == EOI:
            return
        position = end.start()


def with_end_marker(data: bytes, stream_start: int) -> bytes:
    """Add the marker if it is missing and no scan is. Whoever reads them notices a missing block.

    Zeros at the end are a copy that was never finished, and they would pass for blocks.
    """
    if data.rfind(EOI, stream_start) >= 0 or data.endswith(bytes(len(EOI))):
        return data
    closed = data + EOI
    kind, owed = 0, set[tuple[int, int]]()  # components and coefficients
    for before, header, _ in scans(closed):
        for marker, start, stop in before:
            if marker in FRAMES:
                kind, ids = marker, data[start + 6 : stop : 3]
                owed = set(product(ids, range(64)))
        if kind != SOF_PROGRESSIVE:
            owed -= set(product(header[1:-3:2], range(64)))
        elif len(header) > 3 and header[-1] & 15 == 0:  # No low bits are left for later.
            owed -= set(product(header[1:-3:2], range(header[-3], header[-2] + 1)))
    # An arithmetic stream may end anywhere, so only its marker shows that it is whole.
    return closed if kind in (SOF_BASELINE, SOF_EXTENDED, SOF_PROGRESSIVE) and not owed else data


def write_segment(marker: int, body: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body
