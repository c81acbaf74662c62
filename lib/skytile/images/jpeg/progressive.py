"""Merges the scans of a progressive JPEG into one with the same coefficients."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Ints
from skytile.images.formats import jpeg_segments as markers
from skytile.images.jpeg.bits import SLACK, unstuff
from skytile.images.jpeg.entropy_encoder import blocks_to_write, new_encoder
from skytile.images.jpeg.header import JpegHeader, read_tables
from skytile.images.jpeg.huffman import codes
from skytile.images.jpeg.progressive_scans import (
    LOOKUP_SIZE,
    SHORT_CODE_BITS,
    Coefficients,
    ProgressiveScan,
    decode_scan,
    write_scan,
)
from skytile.images.jpeg.scan import LONGEST_STREAM, Scan

_UNSENT = -1
_AC_CLASS = 0x10


class _ScanHeader(NamedTuple):
    """What one of the file's scans adds."""

    components: list[int]  # components
    first: int  # coefficient
    last: int
    shift: int  # low bits that are still to come
    refines: bool
    tables: dict[int, bytes]  # Huffman, by their row in `ProgressiveScan.lookup`
    restart: int
    stream: memoryview


def merge_scans(data: bytes, header: JpegHeader) -> Scan | None:
    """Good until this thread reads another. None for anything irregular, for libjpeg to judge."""
    if not (found := _decode_scans(data, header, last=63)):
        return None
    found.ac[:, 0] = found.dc
    encoder = new_encoder("source", header.geometry, np.array([0, 1, 1]))
    return encoder.scan if write_scan(encoder, found.ac) < LONGEST_STREAM else None


def dc_values(data: bytes, header: JpegHeader) -> Ints | None:
    """Of each block. Their scans are a small part of the file."""
    found = _decode_scans(data, header, last=0)
    return found.dc if found else None


def _decode_scans(data: bytes, header: JpegHeader, last: int) -> Coefficients | None:
    if header.geometry.blocks > 8 * len(data):  # A block takes one bit at least.
        return None
    try:
        return _read(header, [scan for scan in _scan_headers(data, header) if scan.last <= last])
    except (KeyError, ValueError, struct.error):
        return None


def _scan_headers(data: bytes, header: JpegHeader) -> list[_ScanHeader]:
    """Checks that together they give every bit of every coefficient, once."""
    ids = [component.id for component in header.components]
    bits_to_come = np.full((len(ids), 64), _UNSENT)
    tables: dict[int, bytes] = {}
    scans: list[_ScanHeader] = []
    restart = 0
    for before, sos, stream in markers.scans(data):
        for marker, start, stop in before:
            if marker == markers.DRI:
                (restart,) = struct.unpack(">H", data[start:stop])
            elif marker == markers.DHT:
                tables.update(read_tables(data[start:stop]))
            elif scans and marker < markers.APP0:
                raise ValueError("the picture is redefined between scans")
        components = [ids.index(id) for id in sos[1:-3:2]]
        count, *_, first, last, precision = sos
        previous, shift = divmod(precision, 16)
        if not (
            len(components) == count > 0
            and len(sos) == 4 + 2 * count
            and components == sorted(set(components))
            and (last == 0 if first == 0 else first <= last < 64 and len(components) == 1)
            and (bits_to_come[components, first : last + 1] == (previous or _UNSENT)).all()
            and (shift == previous - 1 if previous else shift < 10)
        ):
            raise ValueError("the scans are out of order")
        bits_to_come[components, first : last + 1] = shift
        used = {}
        for component, slots in zip(components, sos[2:-3:2], strict=True):
            if first:
                used[0] = tables[_AC_CLASS | slots & 15]
            elif not previous:
                used[component] = tables[slots >> 4]
        scans.append(
            _ScanHeader(components, first, last, shift, previous > 0, used, restart, stream)
        )
    if bits_to_come.any():
        raise ValueError("the picture is incomplete")
    return scans


def _read(header: JpegHeader, scans: list[_ScanHeader]) -> Coefficients:
    found = Coefficients(
        np.zeros(header.geometry.blocks, np.int64),
        blocks_to_write(header.geometry.blocks),
        np.zeros(header.geometry.blocks, np.int64),
        header.geometry.mcu_components,
        np.zeros(len(header.components), np.int64),
    )
    for scan in scans:
        lookup = np.zeros((len(header.components), LOOKUP_SIZE), np.uint16)
        for row, table in scan.tables.items():
            _fill(lookup[row], table)
        order, mcu_blocks = _block_order(header, scan.components)
        interval = scan.restart * mcu_blocks or len(order)
        bits, bounds = _unstuffed(scan.stream, -(-len(order) // interval))
        sent = ProgressiveScan(bits, lookup, order, scan.first, scan.last, scan.shift, scan.refines)
        if not decode_scan(sent, bounds, interval, found):
            raise ValueError("a scan is damaged")
    if found.dc.min() < -1024 or found.dc.max() > 1023:
        raise ValueError("a brightness is impossible")
    return found


def _fill(lookup: NDArray[np.uint16], table: bytes) -> None:
    """Length << 8 | symbol, by the next 16 bits, and after those by the next few."""
    for symbol, code, length in codes(table):
        if code >> length:
            raise ValueError("a Huffman table is invalid")
        lookup[code << 16 - length : code + 1 << 16 - length] = length << 8 | symbol
    short = lookup[: 1 << 16 : 1 << 16 - SHORT_CODE_BITS]
    lookup[1 << 16 :] = np.where(short >> 8 <= SHORT_CODE_BITS, short, 0)


def _block_order(header: JpegHeader, components: list[int]) -> tuple[Ints, int]:
    """The scan's blocks by their numbers in a baseline scan, and how many make one of its MCUs."""
    columns, rows = header.geometry.mcus.tolist()
    places = np.flatnonzero(np.isin(header.geometry.mcu_components, components))
    starts = np.arange(0, header.geometry.blocks, len(header.geometry.mcu_components))
    if len(components) > 1:
        return np.add.outer(starts, places).ravel(), len(places)
    # A lone component is sent row by row, without the blocks that only fill up an MCU.
    across, down = sampling = header.geometry.samplings[components[0]]
    order = starts.reshape(rows, 1, columns, 1) + places.reshape(down, 1, across)
    width, height = -(-header.geometry.size * sampling // header.geometry.mcu_size)
    return order.reshape(rows * down, -1)[:height, :width].ravel(), 1


def _unstuffed(stream: memoryview, intervals: int) -> tuple[NDArray[np.uint8], Ints]:
    bits, bounds = np.zeros(len(stream) + SLACK, np.uint8), np.empty(intervals + 1, np.int64)
    if unstuff(np.frombuffer(stream, np.uint8), bits, bounds) != (intervals, stream[-1]):
        raise ValueError("restart markers are missing or out of order")
    return bits, bounds
