"""Huffman encoding of a new scan, block by block, with the standard's tables."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Ints
from skytile.images.jpeg.bits import Writer, copy, write
from skytile.images.jpeg.dct import nonzero_mask
from skytile.images.jpeg.entropy_decoder import DctBlocks
from skytile.images.jpeg.geometry import Geometry
from skytile.images.jpeg.header import standard_components
from skytile.images.jpeg.huffman import EOB, code_lookup
from skytile.images.jpeg.scan import Scan, empty_scan
from skytile.images.kernels import inline
from skytile.images.kernels.operations import get, put, trailing_zeros

Codes = NDArray[np.uint32]
Cursor = tuple[int, int]  # a block's number in the scan, and its place in its MCU

LONGEST_BLOCK_BYTES = 209
_STOP = 2048  # the value after a block's last coefficient, beyond any real one or any DC difference
BLOCK_ROOM = 80
_VALUE_ROOM = 2 * _STOP + 56  # Off a power of two, so that small values share no cache set.
_TOO_LONG = 63  # given as the length of what takes several codes


class Encoder(NamedTuple):
    scan: Scan
    mcu_components: Ints
    codes: Codes
    tables: Ints  # which codes each block of an MCU uses
    last_dc: Ints  # of each component


def new_encoder(name: str, geometry: Geometry, tables: Ints) -> Encoder:
    """`tables` has 0 for each component that is coded as luma, and 1 for the rest."""
    scan = empty_scan(name, LONGEST_BLOCK_BYTES * geometry.blocks, geometry.blocks)
    last_dc = np.zeros(len(geometry.samplings), np.int64)
    return Encoder(
        scan, geometry.mcu_components, _standard_codes(), tables[geometry.mcu_components], last_dc
    )


def blocks_to_write(count: int) -> DctBlocks:
    blocks = np.zeros((count, BLOCK_ROOM), np.int16)
    blocks[:, 64] = _STOP
    return blocks


@cache
def _standard_codes() -> Codes:
    """For luma and chroma."""
    return np.stack([_value_codes(c.dc_table, c.ac_table) for c in standard_components(50)])


def _value_codes(dc_table: bytes, ac_table: bytes) -> Codes:
    """For each distance from the last coefficient, and each value: its bits and their number.

    Distance 0 is for a DC difference, and the AC value 0 is for sixteen zeros.
    """
    dc, ac = code_lookup((dc_table, ac_table))
    values = np.arange(-_STOP, _STOP)
    sizes = np.frexp(values)[1]
    found = np.vstack([dc[sizes], ac[np.arange(16)[:, None] << 4 | sizes]])
    codes = np.full((65, _VALUE_ROOM, 2), _TOO_LONG, np.uint32)
    codes[:17, : 2 * _STOP, 0] = found >> 5 << sizes | (values - (values < 0)) & (1 << sizes) - 1
    codes[:17, : 2 * _STOP, 1] = (found & 31) + sizes
    codes[:, 2 * _STOP] = divmod(ac[EOB], 32)
    codes[:2, 2 * _STOP] = 0  # The block has ended already, or at coefficient 63.
    return codes.ravel()


@inline
def _code(codes: Codes, table: int, value: int, distance: int) -> tuple[int, int]:
    entry = table * codes.shape[1] + 2 * (_VALUE_ROOM * distance + _STOP + value)
    return get(codes, entry), get(codes, entry + 1)


@inline
def _dc_code(encoder: Encoder, at: Cursor, position: int, dc: int) -> tuple[int, int]:
    """Note the start of a block, and return the bits of its DC difference and their number."""
    number, place = at
    component = get(encoder.mcu_components, place)
    bits, count = _code(
        encoder.codes, get(encoder.tables, place), dc - get(encoder.last_dc, component), 0
    )
    put(encoder.last_dc, component, dc)
    put(encoder.scan.dc, number, dc)
    put(encoder.scan.ac_starts, number, position + count)
    return bits, count


@inline
def next_block(encoder: Encoder, at: Cursor) -> Cursor:
    return at[0] + 1, at[1] + 1 if at[1] + 1 < len(encoder.mcu_components) else 0


@inline
def copy_block(encoder: Encoder, writer: Writer, at: Cursor, source: Scan, block: int) -> Writer:
    """The AC symbols stay as they are, so they still need the source's table."""
    out = encoder.scan.bits
    bits, count = _dc_code(encoder, at, writer[0], get(source.dc, block))
    writer = write(out, writer, bits, count)
    writer = copy(out, writer, source.bits, get(source.ac_starts, block), get(source.ends, block))
    put(encoder.scan.ends, at[0], writer[0])
    return writer


@inline
def write_block(
    encoder: Encoder, writer: Writer, at: Cursor, blocks: DctBlocks, block: int
) -> Writer:
    """Takes several coefficients at a time, because a branch for each is what makes this slow."""
    out, codes, table = encoder.scan.bits, encoder.codes, get(encoder.tables, at[1])
    first = block * BLOCK_ROOM
    held, held_count = _dc_code(encoder, at, writer[0], get(blocks, first))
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
    put(encoder.scan.ends, at[0], writer[0])
    return writer
