"""Reads blocks out of a scan as 64 coefficients each.

It takes several symbols at a time, because a branch for each is what makes this slow.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.images.jpeg.dct import SPAN, clear, widen
from skytile.images.jpeg.huffman import (
    TABLES_KEPT,
    Shorts,
    symbol_lookup,
    unpack,
    value_of,
)
from skytile.images.jpeg.scan import Scan
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import get, peek, put, top

Blocks = NDArray[np.int16]  # a row for each, in zigzag order

READ_AT_ONCE = 4

_LOOK = 12  # bits that choose a span
# A span is the AC symbols that lie whole in those bits: how many bits they use, how many
# coefficients they pass, how many zeros they start with, then the SPAN coefficients after those.
_USED, _PASSED, _ZEROS, _VALUES, _SPAN_SIZE = 0, 1, 2, 4, 4 + SPAN
_READ_ROOM = 256  # A block that ends before the others is followed by up to a round of nonsense.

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
