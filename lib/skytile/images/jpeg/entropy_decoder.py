"""Huffman decoding of blocks to 64 DCT coefficients each.

It takes several symbols at a time, because a branch for each is what makes this slow.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.images.jpeg.dct import SPAN, clear, widen
from skytile.images.jpeg.huffman import (
    TABLES_KEPT,
    Uint16s,
    extend_value,
    symbol_lookup,
    unpack,
)
from skytile.images.jpeg.scan import Scan
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import get, peek, put, top

DctBlocks = NDArray[np.int16]  # a row for each, in zigzag order

READ_AT_ONCE = 4

_LOOK = 12  # bits that choose a span
# A span is the AC symbols that lie whole in those bits: how many bits they use, how many
# coefficients they pass, how many zeros they start with, then the SPAN coefficients after those.
_USED, _PASSED, _ZEROS, _VALUES, _SPAN_SIZE = 0, 1, 2, 4, 4 + SPAN
_READ_ROOM = 256  # A block that ends before the others is followed by up to a round of nonsense.

# The next bits, their position, and the number of the next coefficient.
_Cursor = tuple[int, int, int]


class Decoder(NamedTuple):
    scan: Scan
    symbols: Uint16s
    spans: NDArray[np.int8]
    blocks: DctBlocks  # those just read


def decoder_for(scan: Scan, pairs: tuple[tuple[bytes, bytes], ...]) -> Decoder:
    blocks = np.empty((READ_AT_ONCE, _READ_ROOM), np.int16)
    return Decoder(scan, symbol_lookup(pairs), _spans(pairs), blocks)


@lru_cache(TABLES_KEPT)
def _spans(pairs: tuple[tuple[bytes, bytes], ...]) -> NDArray[np.int8]:
    spans = np.zeros((len(pairs), _SPAN_SIZE << _LOOK), np.int8)
    _fill_spans(symbol_lookup(pairs), spans)
    return spans


@kernel
def _fill_spans(symbols: Uint16s, spans: NDArray[np.int8]) -> None:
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
                    spans,
                    span + _VALUES + passed + advance - zeros - 1,
                    extend_value(word, used, size),
                )
            total, passed = total + used, passed + advance
        put(spans, span + _USED, total)
        put(spans, span + _PASSED, passed)
        put(spans, span + _ZEROS, zeros)


@inline
def _span_at(decoder: Decoder, pair: int, word: int) -> int:
    return int(pair * decoder.spans.shape[1] + _SPAN_SIZE * top(word, _LOOK))


@inline
def _read_span(decoder: Decoder, pair: int, row: int, cursor: _Cursor) -> _Cursor:
    """Stands still at a long symbol, which the next `_read_any` deals with."""
    word, position, k = cursor
    spans, span = decoder.spans, _span_at(decoder, pair, word)
    widen(spans, span + _VALUES, decoder.blocks, row * _READ_ROOM + k + get(spans, span + _ZEROS))
    used = get(spans, span + _USED)
    return word << (used & 63), position + used, k + get(spans, span + _PASSED)


@inline
def _read_any(decoder: Decoder, pair: int, row: int, cursor: _Cursor) -> _Cursor:
    position, k = cursor[1], min(cursor[2], 64)
    word = peek(decoder.scan.bits, position)
    if get(decoder.spans, _span_at(decoder, pair, word) + _USED):
        return _read_span(decoder, pair, row, (word, position, k))
    used, size, advance = unpack(decoder.symbols, 2 * pair + 1, word)
    if used:
        put(decoder.blocks, row * _READ_ROOM + k + advance - 1, extend_value(word, used, size))
    return word << used, position + used, k + advance


@inline
def _begin(decoder: Decoder, row: int, block: int) -> _Cursor:
    clear(decoder.blocks, row)
    put(decoder.blocks, row * _READ_ROOM, get(decoder.scan.dc, block))
    return 0, get(decoder.scan.ac_starts, block), 1


@inline
def read_blocks(decoder: Decoder, pair: int, blocks: tuple[int, int, int, int]) -> None:
    """Fill `decoder.blocks`, side by side so that no look-up waits for another."""
    a, b = _begin(decoder, 0, blocks[0]), _begin(decoder, 1, blocks[1])
    c, d = _begin(decoder, 2, blocks[2]), _begin(decoder, 3, blocks[3])
    while min(a[2], b[2], c[2], d[2]) < 64:
        a, b = _read_any(decoder, pair, 0, a), _read_any(decoder, pair, 1, b)
        c, d = _read_any(decoder, pair, 2, c), _read_any(decoder, pair, 3, d)
        a, b = _read_span(decoder, pair, 0, a), _read_span(decoder, pair, 1, b)
        c, d = _read_span(decoder, pair, 2, c), _read_span(decoder, pair, 3, d)
