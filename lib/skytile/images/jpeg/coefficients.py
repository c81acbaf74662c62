"""Reads blocks out of a scan as 64 coefficients each, and writes them into another."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bytes, Ints
from skytile.images.jpeg.bits import Writer, write
from skytile.images.jpeg.compiling import inline, kernel
from skytile.images.jpeg.huffman import TABLES_KEPT, Shorts, symbol_lookup, unpack, value_of
from skytile.images.jpeg.operations import (
    clear,
    get,
    nonzero_mask,
    peek,
    put,
    top,
    trailing_zeros,
)
from skytile.images.jpeg.scan import Scan

Blocks = NDArray[np.int16]

LONGEST_BLOCK_BYTES = 209

_LOOK = 11  # bits that choose a couple
# A couple is up to two AC symbols: bits used, coefficients passed, then each one's place and value.
_USED, _PASSED, _PLACE, _VALUE, _FIELDS = 0, 1, 2, 3, 8

# The next bits, their position, and the number of the next coefficient.
Lane = tuple[int, int, int]


class Reader(NamedTuple):
    scan: Scan
    symbols: Shorts
    couples: NDArray[np.int8]


@lru_cache(TABLES_KEPT)
def couples_for(pairs: tuple[tuple[bytes, bytes], ...]) -> NDArray[np.int8]:
    couples = np.zeros((len(pairs), 1 << _LOOK, _FIELDS), np.int8)
    _fill_couples(symbol_lookup(pairs), couples)
    return couples


@kernel
def _fill_couples(symbols: Shorts, couples: NDArray[np.int8]) -> None:
    for entry in range(len(couples) << _LOOK):
        word, total, passed = entry << 64 - _LOOK, 0, 0
        for field in range(_FIELDS * entry, _FIELDS * entry + 4, 2):
            used, size, advance = unpack(symbols, 2 * (entry >> _LOOK) + 1, word)
            if used and total + used <= _LOOK and size < 8 and passed < 64:
                put(couples, field + _PLACE, passed + advance - 1)
                put(couples, field + _VALUE, value_of(word, used, size))
                word, total, passed = word << used, total + used, passed + advance
            else:  # A zero for the coefficient after the last does no harm.
                put(couples, field + _PLACE, passed)
        put(couples, _FIELDS * entry + _USED, total)
        put(couples, _FIELDS * entry + _PASSED, passed)


def placing(order: Ints) -> Bytes:
    """Where `read_two` puts each coefficient. What it reads past a block's end lands on the DC."""
    places = np.zeros(1 << 14, np.uint8)  # 64 rounds of two couples that pass up to 96 each
    places[:64] = order
    return places


@inline
def _read_couple(
    couples: NDArray[np.int8], pair: int, places: Bytes, out: Blocks, to: int, lane: Lane
) -> Lane:
    word, position, k = lane
    entry = _FIELDS * ((pair << _LOOK) + top(word, _LOOK))
    for field in range(entry, entry + 4, 2):
        place = get(places, k + get(couples, field + _PLACE))
        put(out, 64 * to + place, get(couples, field + _VALUE))
    used = get(couples, entry + _USED)
    return word << (used & 63), position + used, k + get(couples, entry + _PASSED)


@inline
def _read_next(reader: Reader, pair: int, places: Bytes, out: Blocks, to: int, lane: Lane) -> Lane:
    _, position, k = lane
    word = peek(reader.scan.bits, position)
    if get(reader.couples, _FIELDS * ((pair << _LOOK) + top(word, _LOOK)) + _USED):
        return _read_couple(reader.couples, pair, places, out, to, (word, position, k))
    used, size, advance = unpack(reader.symbols, 2 * pair + 1, word)
    if used:
        put(out, 64 * to + get(places, k + advance - 1), value_of(word, used, size))
    return word << used, position + used, k + advance


@inline
def read_two(
    reader: Reader, pair: int, first: int, second: int, places: Bytes, out: Blocks, to: int
) -> None:
    """Read two blocks into `out[to]` and the next, side by side, to hide the look-ups' delay."""
    scan = reader.scan
    clear(out, to)
    clear(out, to + 1)
    a, b = (0, get(scan.ac_starts, first), 1), (0, get(scan.ac_starts, second), 1)
    while min(a[2], b[2]) < 64:
        a = _read_next(reader, pair, places, out, to, a)
        b = _read_next(reader, pair, places, out, to + 1, b)
        a = _read_couple(reader.couples, pair, places, out, to, a)
        b = _read_couple(reader.couples, pair, places, out, to + 1, b)
    put(out, 64 * to, get(scan.dc, first))
    put(out, 64 * to + 64, get(scan.dc, second))


@inline
def write_ac(
    out: Bytes, writer: Writer, codes: NDArray[np.uint32], blocks: Blocks, block: int
) -> Writer:
    remaining, last = nonzero_mask(blocks, block) & ~1, 0
    while remaining:
        k = trailing_zeros(remaining)
        remaining &= remaining - 1
        zeros, last = k - last - 1, k
        while zeros > 15:
            writer = write(out, writer, get(codes, 15) >> 5, get(codes, 15) & 31)
            zeros -= 16
        entry = get(codes, (get(blocks, 64 * block + k) & 2047) << 4 | zeros)
        writer = write(out, writer, entry >> 5, entry & 31)
    if last < 63:
        writer = write(out, writer, get(codes, 0) >> 5, get(codes, 0) & 31)
    return writer
