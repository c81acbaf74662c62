"""The four kinds of progressive scan (ITU T.81, annex G), and the one scan that they make.

Each reader takes a bit position and returns the next, or DAMAGED. One block moves it by less than
the slack after the stream, so bounds are checked between blocks.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bytes, Ints
from skytile.images.jpeg.entropy_decoder import DctBlocks
from skytile.images.jpeg.entropy_encoder import BLOCK_ROOM, Encoder, next_block, write_block
from skytile.images.jpeg.huffman import AC_SIZES, DC_SIZES, extend_value
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import count_ones, get, peek, put, top, trailing_zeros

SHORT_CODE_BITS = 10  # their part of a look-up stays in the fastest cache
LOOKUP_SIZE = (1 << 16) + (1 << SHORT_CODE_BITS)
DAMAGED = 1 << 60  # a position past the end of any stream


class Coefficients(NamedTuple):
    dc: Ints
    ac: DctBlocks
    nonzero: Ints  # for each block, a bit for each coefficient
    mcu_components: Ints  # the component of each block in an MCU
    last_dc: Ints  # of each component, in the scan at hand


class ProgressiveScan(NamedTuple):
    bits: Bytes
    lookup: NDArray[np.uint16]  # a row for each component; an AC scan uses the first
    order: Ints  # of its blocks
    first: int  # coefficient
    last: int
    shift: int  # low bits that are still to come
    refines: bool


@inline
def _first_bits(word: int, count: int) -> int:
    """Unlike `top`, this can take none."""
    return top(word, 63) >> (63 - count & 63)


@inline
def _symbol(scan: ProgressiveScan, table: int, word: int) -> tuple[int, int, int]:
    """The code's length, which is 0 if it is invalid, and the two halves of its symbol."""
    row = table * LOOKUP_SIZE
    entry = get(scan.lookup, row + (1 << 16) + top(word, SHORT_CODE_BITS))
    if not entry:
        entry = get(scan.lookup, row + top(word, 16))
    return entry >> 8, entry >> 4 & 15, entry & 15


@inline
def _read_dc(
    scan: ProgressiveScan, position: int, start: int, stop: int, limit: int, found: Coefficients
) -> int:
    for component in range(len(found.last_dc)):
        put(found.last_dc, component, 0)
    for index in range(start, stop):
        block, word = get(scan.order, index), peek(scan.bits, position)
        if scan.refines:
            put(found.dc, block, get(found.dc, block) | top(word, 1) << scan.shift)
            position += 1
        else:
            component = get(found.mcu_components, block % len(found.mcu_components))
            length, zeros, size = _symbol(scan, component, word)
            if not length or zeros or size >= DC_SIZES:
                return DAMAGED
            value = get(found.last_dc, component) + extend_value(word, length + size, size)
            put(found.last_dc, component, value)
            put(found.dc, block, value << scan.shift)
            position += length + size
        if position > limit:
            return DAMAGED
    return position


@inline
def _read_ac(
    scan: ProgressiveScan, position: int, block: int, found: Coefficients
) -> tuple[int, int]:
    """Also returns how many of the following blocks have nothing new."""
    k, nonzero, idle = scan.first, get(found.nonzero, block), 0
    while k <= scan.last:
        word = peek(scan.bits, position)
        length, zeros, size = _symbol(scan, 0, word)
        if size:
            k += zeros
            if k > scan.last or size + scan.shift >= AC_SIZES:
                return DAMAGED, 0
            put(
                found.ac,
                BLOCK_ROOM * block + k,
                extend_value(word, length + size, size) << scan.shift,
            )
            nonzero |= 1 << k
            position, k = position + length + size, k + 1
        elif zeros == 15:
            position, k = position + length, k + 16
        else:
            idle = (1 << zeros) - 1 + _first_bits(word << length, zeros)
            position = position + length + zeros if length else DAMAGED
            break
    put(found.nonzero, block, nonzero)
    return position, idle


@inline
def _take(scan: ProgressiveScan, position: int, count: int, held: int) -> int:
    """Append up to 63 bits of the stream to those held."""
    if count > 32:
        held = held << 32 | top(peek(scan.bits, position), 32)
        position, count = position + 32, count - 32
    return held << count | _first_bits(peek(scan.bits, position), count)


@inline
def _refine_ac(
    scan: ProgressiveScan, position: int, block: int, found: Coefficients, idle: int
) -> tuple[int, int]:
    """New coefficients are placed by counting zeros, and each old one passed takes one more bit.

    Those bits are gathered and applied afterwards, which spares a branch for each coefficient.
    """
    band, nonzero = (2 << scan.last) - (1 << scan.first), get(found.nonzero, block)
    old, free = nonzero & band, ~nonzero & band
    k, corrections, owed, unit = scan.first, 0, count_ones(old), 1 << scan.shift
    total = owed
    while not idle and k <= scan.last:
        word = peek(scan.bits, position)
        length, zeros, size = _symbol(scan, 0, word)
        if not length or size > 1:
            return DAMAGED, 0
        if not size and zeros < 15:
            idle = (1 << zeros) + _first_bits(word << length, zeros)
            position += length + zeros
            break
        for _ in range(zeros):
            free &= free - 1
        if not free:
            return DAMAGED, 0
        place = trailing_zeros(free)
        free &= free - 1
        passed = place - k - zeros
        corrections = _take(scan, position + length + size, passed, corrections)
        put(found.ac, BLOCK_ROOM * block + place, size * unit * (2 * top(word << length, 1) - 1))
        nonzero |= size << place
        position, k, owed = position + length + size + passed, place + 1, owed - passed
    corrections = _take(scan, position, owed, corrections) << (64 - total & 63)
    while corrections:
        at = BLOCK_ROOM * block + trailing_zeros(old)
        value = get(found.ac, at)
        put(found.ac, at, value + ((value >> 63 | 1) * unit & corrections >> 63))
        old, corrections = old & old - 1, corrections << 1
    put(found.nonzero, block, nonzero)
    return position + owed, max(idle - 1, 0)


@kernel
def decode_scan(scan: ProgressiveScan, bounds: Ints, interval: int, found: Coefficients) -> bool:
    """Add one scan to the coefficients. False unless each restart interval ends where it should."""
    for number in range(len(bounds) - 1):
        position, limit = get(bounds, number), get(bounds, number + 1)
        start, stop, idle = number * interval, min((number + 1) * interval, len(scan.order)), 0
        if scan.first == 0:
            position = _read_dc(scan, position, start, stop, limit, found)
        while scan.first and start < stop and position <= limit:
            if scan.refines:
                position, idle = _refine_ac(scan, position, get(scan.order, start), found, idle)
                start += 1
            else:
                position, skipped = _read_ac(scan, position, get(scan.order, start), found)
                start += 1 + skipped
        if not limit - 8 < position <= limit:
            return False
    return True


@kernel
def write_scan(encoder: Encoder, blocks: DctBlocks) -> int:
    """Return its size in bytes."""
    writer = at = 0, 0
    for block in range(len(blocks)):
        writer, at = write_block(encoder, writer, at, blocks, block), next_block(encoder, at)
    return writer[0] >> 3
