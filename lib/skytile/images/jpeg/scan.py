"""Validates an entropy-coded scan, and indexes the bit offset of each block."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bytes, Ints
from skytile.images.formats.jpeg_segments import RST0
from skytile.images.jpeg.bits import NO_MARKER, SLACK, unstuff
from skytile.images.jpeg.header import JpegHeader, damaged
from skytile.images.jpeg.lanes import (
    BLOCK_STATES,
    INVALID,
    LANE_BLOCKS,
    LANES,
    Positions,
    SkipTables,
    read_dc,
    skip_tables_for,
    step,
    walk_lanes,
)
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import get, peek, put
from skytile.images.kernels.scratch import scratch

LONGEST_STREAM = (1 << 29) - 2 * SLACK  # bytes, so that a position fits in 32 bits

_PIECE_BITS = 1 << 17  # Long enough that self-synchronisation is a small part of a lane's walk.
_LOOSE_BYTES = 7  # Encoders that write whole words leave anything in the rest of the last.
_VALID, _ENDS_EARLY, _RUNS_LONG, _INVALID_CODE, _OUT_OF_RANGE = range(5)
_CAUSES = {
    _ENDS_EARLY: "its image data ends early",
    _RUNS_LONG: "its image data runs on past the last block",
    _INVALID_CODE: "its image data holds an invalid code",
    _OUT_OF_RANGE: "its image data holds an impossible brightness",
}


class Scan(NamedTuple):
    """A stream without stuffing or markers, and three columns with a row for each block."""

    bits: Bytes
    dc: NDArray[np.int16]  # the value itself, where the stream has a difference
    ac_starts: Positions
    ends: Positions


def empty_scan(name: str, size: int, blocks: int) -> Scan:
    return Scan(
        scratch(f"{name} bits", size + SLACK, np.uint8),
        scratch(f"{name} dc", blocks, np.int16),
        scratch(f"{name} ac_starts", blocks, np.uint32),
        scratch(f"{name} ends", blocks, np.uint32),
    )


def table_pairs(header: JpegHeader) -> tuple[tuple[tuple[bytes, bytes], ...], Ints]:
    """The distinct pairs of DC and AC tables, and which of them each component uses."""
    used = [(c.dc_table, c.ac_table) for c in header.components]
    pairs = tuple(dict.fromkeys(used))
    return pairs, np.array([pairs.index(pair) for pair in used])


def read_scan(header: JpegHeader, stream: Bytes) -> Scan:
    """The scan, good until this thread reads another."""
    blocks, mcu_components = header.geometry.blocks, header.geometry.mcu_components
    if blocks > 4 * len(stream):  # A block takes two bits at least.
        raise damaged(_CAUSES[_ENDS_EARLY])
    scan = empty_scan("source", len(stream), blocks)
    interval_blocks = header.restart * len(mcu_components) or blocks
    bounds = _unstuff_intervals(stream, scan.bits, -(-blocks // interval_blocks))
    size = bounds[-1] // 8
    scan = scan._replace(bits=scan.bits[: size + SLACK])
    scan.bits[size:] = 0
    pairs, pair_of = table_pairs(header)
    pair_of_block = pair_of[mcu_components]
    # Where all blocks are coded alike, a lane cannot tell their places in the MCU and need not.
    cycle = tuple(pair_of_block.tolist()) if len(pairs) > 1 else (0,)
    tables = skip_tables_for(pairs, cycle)
    hints = scratch("hints", LANES * LANE_BLOCKS, np.uint32)
    verdict = _find_ends(
        scan, tables, bounds, interval_blocks, len(cycle), _lane_starts(bounds), hints
    )
    if verdict == _VALID:
        last_dc = np.empty(3, np.int64)
        verdict = _read_dc(
            scan, tables, bounds, interval_blocks, mcu_components, pair_of_block, last_dc
        )
    if verdict != _VALID:
        raise damaged(_CAUSES[verdict])
    return scan


def _unstuff_intervals(stream: Bytes, bits: Bytes, intervals: int) -> Ints:
    """The bounds of the restart intervals in `bits`. Any marker may follow the last."""
    bounds = np.empty(intervals + 2, np.int64)  # Some cameras restart once more, before the end.
    found, marker = unstuff(stream, bits, bounds)
    if found < intervals and marker & ~7 == RST0:
        raise damaged("its restart markers are out of order")
    if marker == NO_MARKER or found < intervals:
        raise damaged(_CAUSES[_ENDS_EARLY])
    return bounds[: found + 1]


def _lane_starts(bounds: Ints) -> Ints:
    """Where the lanes start: at restarts if there are enough of them, else at even distances."""
    pieces = LANES * (bounds[-1] // (LANES * _PIECE_BITS) + 1)
    if 2 * len(bounds) > pieces + 2:
        return bounds
    return np.asarray(np.arange(pieces + 1) * bounds[-1] // pieces)


@inline
def _is_padding(bits: Bytes, start: int, stop: int) -> bool:
    while start < stop and get(bits, start) in (0, 0xFF, get(bits, stop - 1)):
        start += 1
    return start >= stop


@kernel
def _find_ends(
    scan: Scan,
    tables: SkipTables,
    bounds: Ints,
    interval_blocks: int,
    cycle: int,
    lane_starts: Ints,
    hints: Positions,
) -> int:
    """Fill `scan.ends`, by one exact walk that adopts a lane's speculative block ends (`hints`)
    wherever the two meet.

    Tables repeat every `cycle` blocks, so two walks that end a block at the same bit and the same
    place in the cycle agree from there on.
    """
    bits, ends = scan.bits, scan.ends
    block = hint = hints_end = 0
    piece, reached = -1, (0, 0, 0, 0)
    for interval in range(len(bounds) - 1):
        position, stop = get(bounds, interval), get(bounds, interval + 1)
        last = min(block + interval_blocks, len(ends))
        while block < last:
            place = block % cycle
            lane = 0, position, place * BLOCK_STATES, block
            while lane[3] == block:
                lane = step(tables, bits, ends, lane)
            position = lane[1]
            if position > stop:
                return _ENDS_EARLY
            if get(ends, block) == INVALID:
                return _INVALID_CODE
            block += 1
            while position > get(lane_starts, piece + 1):
                piece += 1
                if piece % LANES == 0:
                    reached = walk_lanes(tables, bits, lane_starts, piece, hints)
                hint, hints_end = piece % LANES * LANE_BLOCKS, reached[piece % LANES]
            while hint < hints_end and get(hints, hint) < position:
                hint += 1
            met = hint < hints_end and get(hints, hint) == position
            if met and hint % LANE_BLOCKS % cycle == place:
                for _ in range(min(hints_end - hint - 1, last - block)):
                    if not INVALID < get(hints, hint + 1) <= stop:
                        break
                    position = get(hints, hint + 1)
                    put(ends, block, position)
                    block, hint = block + 1, hint + 1
        loose = _LOOSE_BYTES if block == len(ends) else 0
        if not _is_padding(bits, (position + 7) // 8 + loose, stop // 8):
            return _RUNS_LONG
    return _VALID


@kernel
def _read_dc(
    scan: Scan,
    tables: SkipTables,
    bounds: Ints,
    interval_blocks: int,
    mcu_components: Ints,
    pair_of_block: Ints,
    last_dc: Ints,
) -> int:
    """Fill `scan.dc` and `scan.ac_starts`."""
    bits, dc, ac_starts, ends = scan
    seen = 0
    for first in range(0, len(ends), interval_blocks):
        position, place = get(bounds, first // interval_blocks), 0
        for component in range(len(last_dc)):
            put(last_dc, component, 0)
        for block in range(first, min(first + interval_blocks, len(ends))):
            used, difference = read_dc(tables, get(pair_of_block, place), peek(bits, position))
            value = get(last_dc, get(mcu_components, place)) + difference
            put(last_dc, get(mcu_components, place), value)
            put(dc, block, value)
            put(ac_starts, block, position + used)
            seen |= value + 1024
            position = get(ends, block)
            place = place + 1 if place + 1 < len(mcu_components) else 0
    return _VALID if 0 <= seen < 2048 else _OUT_OF_RANGE
