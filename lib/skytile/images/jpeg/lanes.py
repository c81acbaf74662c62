"""Speculative parallel Huffman decoding, to find where blocks end without reading their values.

Each step depends on the one before, so one walk leaves the processor mostly idle. `walk_lanes`
therefore walks several lanes of the stream at once, with no branch to mispredict. A lane that
starts in the middle of a block reads nonsense at first, but Huffman codes soon self-synchronise.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bytes, Ints
from skytile.images.jpeg.header import MOST_BLOCKS_IN_MCU
from skytile.images.jpeg.huffman import (
    EOB_ADVANCE,
    TABLES_KEPT,
    Uint16s,
    extend_value,
    symbol_lookup,
    unpack,
)
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import get, peek, put, top

Positions = NDArray[np.uint32]  # in bits

LANES = 4
LANE_BLOCKS = 1 << 16  # the most that a lane notes
INVALID = 0  # noted in place of the end of a block that cannot be read

_LOOK = 12  # bits that choose a skip
_LONGEST_SKIP = 18  # After a symbol of 27 bits and a skip, a word still holds _LOOK good bits.
_ROUND_BITS, _ROUND_BLOCKS = 64, 3  # the most that a lane passes in one round
_REACH = 16  # A skip passes at most this many coefficients before its last symbol.
_FROM_DC, _FROM_AC, _ONE_SYMBOL = range(3)  # the skip tables of each pair of Huffman tables

# A state is the block's place in its MCU times BLOCK_STATES, plus the coefficients passed. These
# rows say of each: its skip table, its symbol table, whether it ends a block, what it continues as.
BLOCK_STATES = 160
_STATES = MOST_BLOCKS_IN_MCU * BLOCK_STATES
_SKIPS, _SYMBOLS, _ENDS_BLOCK, _CONTINUES = range(0, 4 * _STATES, _STATES)

# The next bits, their position, the state, and where to note the end of this block.
Lane = tuple[int, int, int, int]


class SkipTables(NamedTuple):
    states: Uint16s
    skips: Uint16s  # bits used | coefficients passed << 8, or 0 to read a single long symbol
    dc_differences: NDArray[np.int16]  # the value << 4 | bits used, or 0 likewise
    symbols: Uint16s


@lru_cache(TABLES_KEPT)
def skip_tables_for(
    pairs: tuple[tuple[bytes, bytes], ...], pair_of_block: tuple[int, ...]
) -> SkipTables:
    symbols = symbol_lookup(pairs)
    skips = np.zeros((3 * len(pairs) + 1, 1 << _LOOK), np.uint16)
    dc_differences = np.zeros((len(pairs), 1 << _LOOK), np.int16)
    tables = SkipTables(_states(pair_of_block), skips, dc_differences, symbols)
    _fill(tables)
    return tables


@lru_cache(TABLES_KEPT)
def _states(pair_of_block: tuple[int, ...]) -> Uint16s:
    block, passed = np.divmod(np.arange(_STATES), BLOCK_STATES)
    ends_block = (passed == 64) | (passed >= EOB_ADVANCE)
    block, passed = (block + ends_block) % len(pair_of_block), passed * ~ends_block
    pair = np.array(pair_of_block)[block]
    kind = np.select([passed == 0, passed + _REACH < 64], [_FROM_DC, _FROM_AC], _ONE_SYMBOL)
    overran = passed > 64
    pair[overran], kind[overran] = max(pair_of_block) + 1, _FROM_DC  # the empty tables
    rows = 3 * pair + kind << _LOOK, 2 * pair + (kind != _FROM_DC), ends_block
    return np.array([*rows, block * BLOCK_STATES + passed], np.uint16)


@kernel
def _fill(tables: SkipTables) -> None:
    skips, dc_differences, symbols = tables[1:]
    for entry in range(dc_differences.size):
        word = entry << 64 - _LOOK
        used, size, _ = unpack(symbols, 2 * (entry >> _LOOK), word)
        if used <= _LOOK:
            put(dc_differences, entry, extend_value(word, used, size) << 4 | used)
    for row in range(len(skips) - 1):
        pair, kind = row // 3, row % 3
        reach = 0 if kind == _ONE_SYMBOL else _REACH
        for prefix in range(1 << _LOOK):
            total = passed = 0
            while passed <= reach:
                table = 2 * pair + (kind != _FROM_DC or total > 0)
                used, size, advance = unpack(symbols, table, prefix << 64 - _LOOK << total)
                if not used or total + used - size > _LOOK or total + used > _LONGEST_SKIP:
                    break
                total, passed = total + used, min(passed + advance, EOB_ADVANCE)
            put(skips, row << _LOOK | prefix, total | passed << 8)


@inline
def read_dc(tables: SkipTables, pair: int, word: int) -> tuple[int, int]:
    """The bits used by the DC difference that starts a word, and its value."""
    entry = get(tables.dc_differences, pair * tables.dc_differences.shape[1] + top(word, _LOOK))
    if entry:
        return entry & 15, entry >> 4
    used, size, _ = unpack(tables.symbols, 2 * pair, word)
    return used, extend_value(word, used, size)


@inline
def _take(states: Uint16s, ends: Positions, lane: Lane, skip: int) -> Lane:
    word, position, state, slot = lane
    position += skip & 255
    state = get(states, _CONTINUES + state) + (skip >> 8)
    put(ends, slot, position)
    return word << (skip & 63), position, state, slot + get(states, _ENDS_BLOCK + state)


@inline
def _quick_step(tables: SkipTables, ends: Positions, lane: Lane) -> Lane:
    """Stands still at a long or invalid code, which the next `step` deals with."""
    skip = get(tables.skips, get(tables.states, _SKIPS + lane[2]) + top(lane[0], _LOOK))
    return _take(tables.states, ends, lane, skip)


@inline
def step(tables: SkipTables, bits: Bytes, ends: Positions, lane: Lane) -> Lane:
    _, position, state, slot = lane
    word = peek(bits, position)
    lane = word, position, state, slot
    skip = get(tables.skips, get(tables.states, _SKIPS + state) + top(word, _LOOK))
    if not skip:
        used, _, advance = unpack(tables.symbols, get(tables.states, _SYMBOLS + state), word)
        if not used:
            lane = _take(tables.states, ends, lane, 1 | EOB_ADVANCE << 8)
            put(ends, slot, INVALID)
            return lane
        skip = used | advance << 8
    return _take(tables.states, ends, lane, skip)


@inline
def walk_lanes(
    tables: SkipTables, bits: Bytes, lane_starts: Ints, piece: int, ends: Positions
) -> tuple[int, int, int, int]:
    """Walk the next LANES pieces as if each began an MCU; return the slot that each lane reached.

    Piece i starts at bit `lane_starts[i]`. A lane that is done early walks on.
    """
    last = len(lane_starts) - 2
    i, j, k = min(piece + 1, last), min(piece + 2, last), min(piece + 3, last)
    a = 0, get(lane_starts, piece), 0, 0
    b = 0, get(lane_starts, i), 0, LANE_BLOCKS
    c = 0, get(lane_starts, j), 0, 2 * LANE_BLOCKS
    d = 0, get(lane_starts, k), 0, 3 * LANE_BLOCKS
    while True:
        bits_left = max(
            get(lane_starts, piece + 1) - a[1],
            get(lane_starts, i + 1) - b[1],
            get(lane_starts, j + 1) - c[1],
            get(lane_starts, k + 1) - d[1],
        )
        noted = max(a[3], b[3] - LANE_BLOCKS, c[3] - 2 * LANE_BLOCKS, d[3] - 3 * LANE_BLOCKS)
        rounds = min(
            (bits_left + 31) // 32,
            (8 * (len(bits) - 8) - max(a[1], b[1], c[1], d[1])) // _ROUND_BITS,
            (LANE_BLOCKS - noted) // _ROUND_BLOCKS,
        )
        if rounds <= 0:
            return a[3], b[3], c[3], d[3]
        for _ in range(rounds):
            a, b = step(tables, bits, ends, a), step(tables, bits, ends, b)
            c, d = step(tables, bits, ends, c), step(tables, bits, ends, d)
            for _ in range(_ROUND_BLOCKS - 1):
                a, b = _quick_step(tables, ends, a), _quick_step(tables, ends, b)
                c, d = _quick_step(tables, ends, c), _quick_step(tables, ends, d)
