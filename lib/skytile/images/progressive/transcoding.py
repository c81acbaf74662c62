"""Follows a progressive JPEG from scan to scan."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Ints
from skytile.core.errors import BadFileError
from skytile.images.exif import fetch_from
from skytile.images.formats import jpeg_segments as markers
from skytile.images.formats.jpeg_segments import segments, write_segment
from skytile.images.jpeg.bits import SLACK, unstuff
from skytile.images.jpeg.coefficients import LONGEST_BLOCK_BYTES, blocks_to_write, standard_codes
from skytile.images.jpeg.huffman import codes
from skytile.images.jpeg.markers import Layout, read_header
from skytile.images.progressive.kernels import (
    LOOKUP_SIZE,
    SHORT_CODE_BITS,
    Coefficients,
    Pass,
    read_pass,
    write_baseline,
    write_file,
)

MAX_SCANS = 64  # encoders write about ten, and each is a pass over the picture
_UNSENT = -1
_AC_CLASS = 0x10
_AFTER_SCAN = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")


class _Scan(NamedTuple):
    header: bytes
    tables: dict[int, bytes]  # Huffman, by class and slot
    restart: int
    stream: memoryview  # with the marker that ends it


def as_baseline(data: bytes) -> bytes | None:
    """None for any other kind of file, and for anything irregular, which libjpeg then judges."""
    try:
        head = _baseline_header(data)
        if not head or not (found := read_header(head)):
            return None
        return head + _write(found[0], _read(data, found[0])) + markers.END
    except (BadFileError, KeyError, ValueError):
        return None


def _baseline_header(data: bytes) -> bytes | None:
    """It has no Huffman tables, which means the standard ones."""
    head, ids = markers.START, b""
    found = list(segments(fetch_from(data)))
    if [segment.marker for segment in found if segment.marker in markers.FRAMES] != [
        markers.PROGRESSIVE
    ]:
        return None
    for marker, start, stop in found:
        if marker == markers.PROGRESSIVE:
            head += write_segment(markers.EXTENDED, data[start:stop])
            ids = data[start + 6 : stop : 3]
        elif marker not in (markers.HUFFMAN_TABLES, markers.RESTART_INTERVAL, markers.SCAN):
            head += write_segment(marker, data[start:stop])
    selectors = [byte for place, id in enumerate(ids) for byte in (id, 0x11 * (place > 0))]
    return head + write_segment(markers.SCAN, bytes([len(ids), *selectors, 0, 63, 0]))


def _scans(data: bytes) -> Iterator[_Scan]:
    tables: dict[int, bytes] = {}
    position, restart = len(markers.START), 0
    for number in range(MAX_SCANS):
        *before, scan = segments(fetch_from(data), position)
        for marker, start, stop in before:
            body = data[start:stop]
            if marker == markers.RESTART_INTERVAL:
                restart = int.from_bytes(body[:2])
            elif marker == markers.HUFFMAN_TABLES:
                while body:
                    length = 17 + sum(body[1:17])
                    tables[body[0]], body = body[1:length], body[length:]
            elif number and marker < markers.APP0:
                raise ValueError("the picture is redefined between scans")
        if scan.marker != markers.SCAN or not (end := _AFTER_SCAN.search(data, scan.stop)):
            raise ValueError("the file ends early")
        stream = memoryview(data)[scan.stop : end.end()]
        yield _Scan(data[scan.start : scan.stop], tables, restart, stream)
        if end[0] == markers.END:
            return
        position = end.start()
    raise ValueError("too many scans")


def _read(data: bytes, layout: Layout) -> Coefficients:
    found = Coefficients(
        np.zeros(layout.geometry.blocks, np.int64),
        np.zeros(64 * layout.geometry.blocks, np.int16),
        np.zeros(layout.geometry.blocks, np.int64),
        layout.geometry.owners,
        np.zeros(len(layout.components), np.int64),
    )
    ids = [component.id for component in layout.components]
    bits_to_come = np.full((len(ids), 64), _UNSENT)
    for scan in _scans(data):
        members = [ids.index(id) for id in scan.header[1:-3:2]]
        count, *_, first, last, precision = scan.header
        previous, shift = divmod(precision, 16)
        band = bits_to_come[members, first : last + 1]
        if not (
            len(members) == count > 0
            and len(scan.header) == 4 + 2 * count
            and members == sorted(set(members))
            and (last == 0 if first == 0 else first <= last < 64 and len(members) == 1)
            and (band == (previous or _UNSENT)).all()
            and (shift == previous - 1 if previous else shift < 10)
        ):
            raise ValueError("the scans are out of order")
        bits_to_come[members, first : last + 1] = shift
        lookup = np.zeros((len(ids), LOOKUP_SIZE), np.uint16)
        for member, slots in zip(members, scan.header[2:-3:2], strict=True):
            if first:
                _fill(lookup[0], scan.tables[_AC_CLASS | slots & 15])
            elif not previous:
                _fill(lookup[member], scan.tables[slots >> 4])
        order, mcu_blocks = _block_order(layout, members)
        interval = scan.restart * mcu_blocks or len(order)
        bits, bounds = _unstuffed(scan.stream, -(-len(order) // interval))
        sent = Pass(bits, lookup, order, first, last, shift, previous > 0)
        if not read_pass(sent, bounds, interval, found):
            raise ValueError("a scan is damaged")
    if bits_to_come.any() or found.dc.min() < -1024 or found.dc.max() > 1023:
        raise ValueError("the picture is incomplete")
    return found


def _fill(lookup: NDArray[np.uint16], table: bytes) -> None:
    """Length << 8 | symbol, by the next 16 bits, and after those by the next few."""
    for symbol, code, length in codes(table):
        if code >> length:
            raise ValueError("a Huffman table is invalid")
        lookup[code << 16 - length : code + 1 << 16 - length] = length << 8 | symbol
    short = lookup[: 1 << 16 : 1 << 16 - SHORT_CODE_BITS]
    lookup[1 << 16 :] = np.where(short >> 8 <= SHORT_CODE_BITS, short, 0)


def _block_order(layout: Layout, members: list[int]) -> tuple[Ints, int]:
    """The scan's blocks by their numbers in a baseline scan, and how many make one of its MCUs."""
    columns, rows = layout.geometry.mcus.tolist()
    places = np.flatnonzero(np.isin(layout.geometry.owners, members))
    starts = np.arange(0, layout.geometry.blocks, len(layout.geometry.owners))
    if len(members) > 1:
        return np.add.outer(starts, places).ravel(), len(places)
    # A lone component is sent row by row, without the blocks that only fill up an MCU.
    across, down = sampling = layout.geometry.samplings[members[0]]
    order = starts.reshape(rows, 1, columns, 1) + places.reshape(down, 1, across)
    width, height = -(-layout.geometry.size * sampling // layout.geometry.mcu_size)
    return order.reshape(rows * down, -1)[:height, :width].ravel(), 1


def _unstuffed(stream: memoryview, intervals: int) -> tuple[NDArray[np.uint8], Ints]:
    bits, bounds = np.zeros(len(stream) + SLACK, np.uint8), np.empty(intervals + 1, np.int64)
    if unstuff(np.frombuffer(stream, np.uint8), bits, bounds) != (intervals, stream[-1]):
        raise ValueError("restart markers are missing or out of order")
    return bits, bounds


def _write(layout: Layout, found: Coefficients) -> memoryview:
    bits = np.empty(LONGEST_BLOCK_BYTES * layout.geometry.blocks + SLACK, np.uint8)
    found.last_dc[:] = 0
    size = write_baseline(found, standard_codes(), blocks_to_write(1), bits)
    out = np.empty(2 * size + SLACK, np.uint8)
    return out.data[: write_file(bits, size, out)]
