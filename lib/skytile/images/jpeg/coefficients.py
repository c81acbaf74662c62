"""Reads blocks out of a scan as 64 coefficients each, and writes them into another.

Both ways take several symbols at a time, because a branch for each is what makes them slow.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bytes
from skytile.images.jpeg.bits import Writer, write
from skytile.images.jpeg.compiling import inline, kernel
from skytile.images.jpeg.huffman import (
    END_OF_BLOCK,
    TABLES_KEPT,
    Shorts,
    code_lookup,
    symbol_lookup,
    unpack,
    value_of,
)
from skytile.images.jpeg.markers import standard_components
from skytile.images.jpeg.operations import (
    SPAN,
    clear,
    get,
    nonzero_mask,
    peek,
    put,
    top,
    trailing_zeros,
    widen,
)
from skytile.images.jpeg.scan import Scan

Blocks = NDArray[np.int16]  # a row for each, in zigzag order
Codes = NDArray[np.uint32]

LONGEST_BLOCK_BYTES = 209
READ_AT_ONCE = 4

_LOOK = 12  # bits that choose a span
# A span is the AC symbols that lie whole in those bits: how many bits they use, how many
# coefficients they pass, how many zeros they start with, then the SPAN coefficients after those.
_USED, _PASSED, _ZEROS, _VALUES, _SPAN_SIZE = 0, 1, 2, 4, 4 + SPAN
_READ_ROOM = 256  # A block that ends before the others is followed by up to a round of nonsense.

_STOP = 2048  # the value after a block's last coefficient, beyond any real one or any DC step
_BLOCK_ROOM = 80
_VALUE_ROOM = 2 * _STOP + 56  # Off a power of two, so that small values share no cache set.
_TOO_LONG = 63  # given as the length of what takes several codes

# The next bits, their position, and the number of the next coefficient.
Lane = tuple[int, int, int]


class Reader(NamedTuple):
    scan: Scan
    symbols: Shorts
    spans: NDArray[np.int8]
    blocks: Blocks  # those just read


def reader_for(scan: Scan, pairs: tuple[tuple[bytes, bytes], ...]) -> Reader:
    blocks = np.empty((READ_AT_ONCE, _READ_ROOM), np.int16)
    return Reader(scan, symbol_lookup(pairs), _spans(pairs), blocks)


@lru_cache(TABLES_KEPT)
def _spans(pairs: tuple[tuple[bytes, bytes], ...]) -> NDArray[np.int8]:
    spans = np.zeros((len(pairs), _SPAN_SIZE << _LOOK), np.int8)
    _fill_spans(symbol_lookup(pairs), spans)
    return spans


@kernel
def _fill_spans(symbols: Shorts, spans: NDArray[np.int8]) -> None:
    for entry in range(len(spans) << _LOOK):
        span, total, passed, zeros = _SPAN_SIZE * entry, 0, 0, 0
        while passed < 64:
            word = entry << 64 - _LOOK << total
            used, size, advance = unpack(symbols, 2 * (entry >> _LOOK) + 1, word)
            if not used or total + used > _LOOK or size > 7:
                break
            if advance < 64:
                zeros = zeros if total else advance - 1
                if passed + advance - zeros > SPAN:
                    break
                put(
                    spans, span + _VALUES + passed + advance - zeros - 1, value_of(word, used, size)
                )
            total, passed = total + used, passed + advance
        put(spans, span + _USED, total)
        put(spans, span + _PASSED, passed)
        put(spans, span + _ZEROS, zeros)


@inline
def _span_at(reader: Reader, pair: int, word: int) -> int:
    return int(pair * reader.spans.shape[1] + _SPAN_SIZE * top(word, _LOOK))


@inline
def _read_span(reader: Reader, pair: int, row: int, lane: Lane) -> Lane:
    """Stands still at a long symbol, which the next `_read_any` deals with."""
    word, position, k = lane
    spans, span = reader.spans, _span_at(reader, pair, word)
    widen(spans, span + _VALUES, reader.blocks, row * _READ_ROOM + k + get(spans, span + _ZEROS))
    used = get(spans, span + _USED)
    return word << (used & 63), position + used, k + get(spans, span + _PASSED)


@inline
def _read_any(reader: Reader, pair: int, row: int, lane: Lane) -> Lane:
    position, k = lane[1], min(lane[2], 64)
    word = peek(reader.scan.bits, position)
    if get(reader.spans, _span_at(reader, pair, word) + _USED):
        return _read_span(reader, pair, row, (word, position, k))
    used, size, advance = unpack(reader.symbols, 2 * pair + 1, word)
    if used:
        put(reader.blocks, row * _READ_ROOM + k + advance - 1, value_of(word, used, size))
    return word << used, position + used, k + advance


@inline
def _begin(reader: Reader, row: int, block: int) -> Lane:
    clear(reader.blocks, row)
    put(reader.blocks, row * _READ_ROOM, get(reader.scan.dc, block))
    return 0, get(reader.scan.ac_starts, block), 1


@inline
def read_blocks(reader: Reader, pair: int, blocks: tuple[int, int, int, int]) -> None:
    """Fill `reader.blocks`, side by side so that no look-up waits for another."""
    a, b = _begin(reader, 0, blocks[0]), _begin(reader, 1, blocks[1])
    c, d = _begin(reader, 2, blocks[2]), _begin(reader, 3, blocks[3])
    while min(a[2], b[2], c[2], d[2]) < 64:
        a, b = _read_any(reader, pair, 0, a), _read_any(reader, pair, 1, b)
        c, d = _read_any(reader, pair, 2, c), _read_any(reader, pair, 3, d)
        a, b = _read_span(reader, pair, 0, a), _read_span(reader, pair, 1, b)
        c, d = _read_span(reader, pair, 2, c), _read_span(reader, pair, 3, d)


def blocks_to_write(count: int) -> Blocks:
    return np.full((count, _BLOCK_ROOM), _STOP, np.int16)


@cache
def standard_codes() -> Codes:
    """For luma and chroma."""
    return np.stack([_value_codes(c.dc_table, c.ac_table) for c in standard_components(50)])


def _value_codes(dc_table: bytes, ac_table: bytes) -> Codes:
    """For each distance from the last coefficient, and each value: its bits and their number.

    Distance 0 is for a DC step, and the AC value 0 is for sixteen zeros.
    """
    dc, ac = code_lookup((dc_table, ac_table))
    values = np.arange(-_STOP, _STOP)
    sizes = np.frexp(values)[1]
    found = np.vstack([dc[sizes], ac[np.arange(16)[:, None] << 4 | sizes]])
    codes = np.full((65, _VALUE_ROOM, 2), _TOO_LONG, np.uint32)
    codes[:17, : 2 * _STOP, 0] = found >> 5 << sizes | (values - (values < 0)) & (1 << sizes) - 1
    codes[:17, : 2 * _STOP, 1] = (found & 31) + sizes
    codes[:, 2 * _STOP] = divmod(ac[END_OF_BLOCK], 32)
    codes[:2, 2 * _STOP] = 0  # The block has ended already, or at coefficient 63.
    return codes.ravel()


@inline
def _code(codes: Codes, table: int, value: int, distance: int) -> tuple[int, int]:
    entry = table * codes.shape[1] + 2 * (_VALUE_ROOM * distance + _STOP + value)
    return get(codes, entry), get(codes, entry + 1)


@inline
def write_block(
    out: Bytes, writer: Writer, codes: Codes, table: int, dc_step: int, blocks: Blocks, block: int
) -> tuple[Writer, int]:
    """Also returns where the block's AC symbols start."""
    first = block * _BLOCK_ROOM
    held, held_count = _code(codes, table, dc_step, 0)
    ac_start = writer[0] + held_count
    remaining, last = nonzero_mask(blocks, block) & ~1, 0
    while last < 64:
        bits, count, rest, k = held, held_count, remaining, last
        for _ in range(3):
            before, k, rest = k, trailing_zeros(rest), rest & rest - 1
            code, length = _code(codes, table, get(blocks, first + k), k - before)
            bits, count = bits << length | code, count + length
        if count > 56:
            k = min(trailing_zeros(remaining), last + 16)
            code, length = _code(codes, table, get(blocks, first + k), k - last)
            bits, count, rest = held << length | code, held_count + length, remaining & ~(1 << k)
        writer = write(out, writer, bits, count)
        held, held_count, remaining, last = 0, 0, rest, k
    return writer, ac_start
