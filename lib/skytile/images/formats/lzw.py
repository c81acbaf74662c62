"""TIFF's LZW. Each string of the table is a run of the output so far, so a code costs one copy."""

import numpy as np

from skytile.core.arrays import Bytes, Ints
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import bit_length, get, get_bytes, peek, put, put_bytes, top

_CLEAR, _END, _FIRST_FREE, _CODES = 256, 257, 258, 4096
_WORD = 8  # bytes that are read or copied at once
_LENGTH_BITS = 16  # A string in the table is its offset, and then its length in these.


def decode_strips(data: bytes, offsets: Ints, lengths: Ints, sizes: Ints) -> Bytes | None:
    """The strips, each of its size when decoded, end to end. None if one is damaged or unusual."""
    if (offsets + lengths).max() + _WORD > len(data):
        data += bytes(_WORD)
    # Every single byte comes first, so that it is a run of the output like any other string.
    out = np.empty(_CLEAR + sizes.sum() + _WORD, np.uint8)
    out[:_CLEAR] = np.arange(_CLEAR)
    table = np.arange(_CODES) << _LENGTH_BITS | 1
    strips = np.column_stack([offsets, lengths, sizes])
    return (
        out[_CLEAR:-_WORD] if _decode(np.frombuffer(data, np.uint8), strips, table, out) else None
    )


@inline
def _decode_strip(
    data: Bytes, position: int, stop: int, table: Ints, out: Bytes, to: int, end: int
) -> bool:
    free = _CODES  # Only a clear code may come first.
    width = 9
    while to < end and position + width <= stop:
        code = top(peek(data, position), width)
        position += width
        if code == _CLEAR:
            free, width = _FIRST_FREE, 9
            continue
        if code == _END or code >= free or free == _CODES:
            return False
        string = get(table, code)
        start, length = string >> _LENGTH_BITS, min(string & (1 << _LENGTH_BITS) - 1, end - to)
        put_bytes(out, to, get_bytes(out, start))
        for done in range(_WORD, length, _WORD):
            put_bytes(out, to + done, get_bytes(out, start + done))
        # The newest string ends in the byte that was just written as its first.
        put(out, to + length - 1, get(out, start + length - 1))
        put(table, free, to << _LENGTH_BITS | length + 1)
        to, free = to + length, free + 1
        width = min(bit_length(free), 12)
    return to == end


@kernel
def _decode(data: Bytes, strips: Ints, table: Ints, out: Bytes) -> bool:
    to = _CLEAR
    for strip in range(0, strips.size, 3):
        start, end = 8 * get(strips, strip), to + get(strips, strip + 2)
        if not _decode_strip(data, start, start + 8 * get(strips, strip + 1), table, out, to, end):
            return False
        to = end
    return True
