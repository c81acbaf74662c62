"""Huffman tables, as look-ups for reading and writing."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bytes, Ints
from skytile.images.jpeg.header import damaged
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import get, put, top

Uint16s = NDArray[np.uint16]

DC_SIZES, AC_SIZES = 12, 11  # how many bits a value can have, counting none
EOB, ZRL = 0x00, 0xF0
# How far an end of block advances: further than any other symbol can reach from anywhere.
EOB_ADVANCE = 80
TABLES_KEPT = 16


def codes(table: bytes) -> Iterator[tuple[int, int, int]]:
    """Each symbol, its code and the code's length."""
    code, first = 0, 16
    for length, count in enumerate(table[:16], 1):
        for symbol in table[first : first + count]:
            yield symbol, code, length
            code += 1
        code, first = code << 1, first + count


def _free_codes(table: bytes) -> int:
    """How many more codes of 16 bits fit. The one that is all ones is not allowed."""
    return 0xFFFF - sum(count << (15 - i) for i, count in enumerate(table[:16]))


@lru_cache(TABLES_KEPT)
def with_every_dc_category(table: bytes) -> bytes | None:
    """The same codes, and those that an optimised table left out, if there is room for them."""
    missing = bytes(size for size in range(DC_SIZES) if size not in table[16:])
    if len(missing) > _free_codes(table) or len(table) + len(missing) > 16 + 255:
        return None
    return table[:15] + bytes([table[15] + len(missing)]) + table[16:] + missing


@lru_cache(TABLES_KEPT)
def symbol_lookup(pairs: tuple[tuple[bytes, bytes], ...]) -> Uint16s:
    """For each DC and AC table in turn, the symbol that any 16 bits start with; see `unpack`.

    Invalid codes give 0, and so does one more table at the end.
    """
    lookup = np.zeros((2 * len(pairs) + 1, 1 << 16), np.uint16)
    for row, table in enumerate(table for pair in pairs for table in pair):
        if (
            _free_codes(table) < 0
            or len(table) > 16 + 256
            or (row % 2 == 0 and max(table[16:], default=0) > 15)
        ):
            raise damaged("a Huffman table is invalid")
        _fill_symbols(np.frombuffer(table, np.uint8), row % 2, lookup[row])
    return lookup


@kernel
def _fill_symbols(table: Bytes, is_ac: int, lookup: Uint16s) -> None:
    filled, place = 0, 16
    for length in range(1, 17):
        for _ in range(get(table, length - 1)):
            symbol = get(table, place)
            size, advance = symbol & 15, (symbol >> 4) + 1
            if not is_ac:
                valid = symbol < DC_SIZES
            elif symbol == EOB:
                valid, advance = True, EOB_ADVANCE
            else:
                valid = 0 < size < AC_SIZES or symbol == ZRL
            entry = (length + size | size << 5 | advance << 9) * valid
            for prefix in range(filled, filled + (1 << 16 - length)):
                put(lookup, prefix, entry)
            filled, place = filled + (1 << 16 - length), place + 1


@inline
def unpack(symbols: Uint16s, table: int, word: int) -> tuple[int, int, int]:
    """Of the symbol that starts a word: bits used, value bits among them, coefficients passed."""
    entry = get(symbols, table * symbols.shape[1] + top(word, 16))
    return entry & 31, entry >> 5 & 15, entry >> 9


@inline
def extend_value(word: int, used: int, size: int) -> int:
    largest = (1 << size) - 1
    value = word >> (-used & 63) & largest
    return value - (largest & (2 * value - largest) >> 63)


@lru_cache(TABLES_KEPT)
def code_lookup(tables: tuple[bytes, ...]) -> Ints:
    """For each table and symbol: the code << 5 | its length."""
    lookup = np.zeros((len(tables), 256), np.int64)
    for row, table in enumerate(tables):
        for symbol, code, length in codes(table):
            lookup[row, symbol] = code << 5 | length
    return lookup
