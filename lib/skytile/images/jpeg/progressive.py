"""Merges the scans of a progressive JPEG into one with the same coefficients."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Ints
from skytile.images.formats import jpeg_segments as markers
from skytile.images.jpeg.bits import SLACK, unstuff
from skytile.images.jpeg.huffman import codes
from skytile.images.jpeg.layout import Layout, read_tables
from skytile.images.jpeg.passes import (
    LOOKUP_SIZE,
    SHORT_CODE_BITS,
    Coefficients,
    Pass,
    read_pass,
    write_scan,
)
from skytile.images.jpeg.scan import LONGEST_STREAM, Scan
from skytile.images.jpeg.writing import blocks_to_write, new_target

_UNSENT = -1
_AC_CLASS = 0x10


class _Step(NamedTuple):
    """What one of the file's scans adds."""

    members: list[int]  # components
    first: int  # coefficient
    last: int
    shift: int  # low bits that are still to come
    refines: bool
    tables: dict[int, bytes]  # Huffman, by their row in `Pass.lookup`
    restart: int
    stream: memoryview


def merge_scans(data: bytes, layout: Layout) -> Scan | None:
    """Good until this thread reads another. None for anything irregular, for libjpeg to judge."""
    if not (found := _sum_of_scans(data, layout, last=63)):
        return None
    found.ac[:, 0] = found.dc
    target = new_target("source", layout.geometry, np.array([0, 1, 1]))
    return target.scan if write_scan(target, found.ac) < LONGEST_STREAM else None


def dc_values(data: bytes, layout: Layout) -> Ints | None:
    """Of each block. Their scans are a small part of the file."""
    found = _sum_of_scans(data, layout, last=0)
    return found.dc if found else None


def _sum_of_scans(data: bytes, layout: Layout, last: int) -> Coefficients | None:
    if layout.geometry.blocks > 8 * len(data):  # A block takes one bit at least.
        return None
    try:
        return _read(layout, [step for step in _steps(data, layout) if step.last <= last])
    except (KeyError, ValueError, struct.error):
        return None


def _steps(data: bytes, layout: Layout) -> list[_Step]:
    """Checks that together they give every bit of every coefficient, once."""
    ids = [component.id for component in layout.components]
    bits_to_come = np.full((len(ids), 64), _UNSENT)
    tables: dict[int, bytes] = {}
    steps: list[_Step] = []
    restart = 0
    for before, header, stream in markers.scans(data):
        for marker, start, stop in before:
            if marker == markers.RESTART_INTERVAL:
                (restart,) = struct.unpack(">H", data[start:stop])
            elif marker == markers.HUFFMAN_TABLES:
                tables.update(read_tables(data[start:stop]))
            elif steps and marker < markers.APP0:
                raise ValueError("the picture is redefined between scans")
        members = [ids.index(id) for id in header[1:-3:2]]
        count, *_, first, last, precision = header
        previous, shift = divmod(precision, 16)
        if not (
            len(members) == count > 0
            and len(header) == 4 + 2 * count
            and members == sorted(set(members))
            and (last == 0 if first == 0 else first <= last < 64 and len(members) == 1)
            and (bits_to_come[members, first : last + 1] == (previous or _UNSENT)).all()
            and (shift == previous - 1 if previous else shift < 10)
        ):
            raise ValueError("the scans are out of order")
        bits_to_come[members, first : last + 1] = shift
        used = {}
        for member, slots in zip(members, header[2:-3:2], strict=True):
            if first:
                used[0] = tables[_AC_CLASS | slots & 15]
            elif not previous:
                used[member] = tables[slots >> 4]
        steps.append(_Step(members, first, last, shift, previous > 0, used, restart, stream))
    if bits_to_come.any():
        raise ValueError("the picture is incomplete")
    return steps


def _read(layout: Layout, steps: list[_Step]) -> Coefficients:
    found = Coefficients(
        np.zeros(layout.geometry.blocks, np.int64),
        blocks_to_write(layout.geometry.blocks),
        np.zeros(layout.geometry.blocks, np.int64),
        layout.geometry.owners,
        np.zeros(len(layout.components), np.int64),
    )
    for step in steps:
        lookup = np.zeros((len(layout.components), LOOKUP_SIZE), np.uint16)
        for row, table in step.tables.items():
            _fill(lookup[row], table)
        order, mcu_blocks = _block_order(layout, step.members)
        interval = step.restart * mcu_blocks or len(order)
        bits, bounds = _unstuffed(step.stream, -(-len(order) // interval))
        sent = Pass(bits, lookup, order, step.first, step.last, step.shift, step.refines)
        if not read_pass(sent, bounds, interval, found):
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
