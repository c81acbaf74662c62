"""Deflate for the residuals of a predictor, as PNG and TIFF store them.

A photograph's residuals are noise with few repeats, and searching for repeats is most of the time
that a compressor takes. So they get one Huffman code and no search, unless a sample shows that the
search pays, as it does on no-data and drawings.
"""

import imagecodecs
import numpy as np

from skytile.core.arrays import Bytes, Ints
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import bit_length, get, put, put_bytes
from skytile.images.kernels.scratch import scratch

_SAMPLE_RUNS, _RUN_BYTES = 16, 2048
_LEAST_BYTES = 4 * _SAMPLE_RUNS * _RUN_BYTES  # Below this, the sample costs what is saved.
_MOST_GROWTH = 1.3  # of the sample, over what libdeflate makes of it

_ZLIB_HEADER = b"\x78\x01"
_END_OF_BLOCK = 256
_LONGEST_CODE = 14  # so that four fit in one write
_BLOCK_HEADER_BYTES = 256

# The next byte to write, the bits held for it, and their number.
_BitWriter = tuple[int, int, int]


def compress(data: Bytes) -> bytes:
    """A zlib stream of a contiguous array."""
    data = data.reshape(-1)
    if len(data) < _LEAST_BYTES:
        return _with_matches(data)
    step = len(data) // _SAMPLE_RUNS
    sample = data[: step * _SAMPLE_RUNS].reshape(_SAMPLE_RUNS, step)[:, :_RUN_BYTES].ravel()
    counts = np.bincount(sample, minlength=_END_OF_BLOCK + 1)
    lengths, codes = np.empty((2, len(counts)), np.int64)
    _make_code(counts, lengths, codes)
    if (counts * lengths).sum() / 8 > _MOST_GROWTH * len(_with_matches(sample)):
        return _with_matches(data)
    out = scratch("deflate", len(data) * _LONGEST_CODE // 8 + _BLOCK_HEADER_BYTES, np.uint8)
    size = _write_block(data, lengths, codes, out)
    checksum = imagecodecs.deflate_adler32(data.data)  # type: ignore[arg-type]
    return b"".join([_ZLIB_HEADER, out[:size].data, checksum.to_bytes(4)])


def _with_matches(data: Bytes) -> bytes:
    return bytes(imagecodecs.deflate_encode(data.data, level=1))  # type: ignore[arg-type]


@inline
def _reversed(code: int, length: int) -> int:
    """Deflate fills bytes from their lowest bit, but sends a code's highest bit first."""
    result = 0
    for bit in range(length):
        result = result << 1 | code >> bit & 1
    return result


@kernel
def _make_code(counts: Ints, lengths: Ints, codes: Ints) -> None:
    """A complete, canonical prefix code that has every symbol, whether or not it was counted.

    Each starts with no more than its share of the code space. What is left goes, a bit at a time,
    to the symbol that gains most from it.
    """
    total, free = 0, 1 << _LONGEST_CODE
    for symbol in range(len(counts)):
        total += get(counts, symbol)
    shared = free - len(counts)
    for symbol in range(len(counts)):
        length = _LONGEST_CODE - bit_length(get(counts, symbol) * shared // total >> 1)
        put(lengths, symbol, length)
        free -= 1 << _LONGEST_CODE - length
    while free:
        best, best_gain = 0, -1
        for symbol in range(len(counts)):
            length = get(lengths, symbol)
            gain = get(counts, symbol) << length
            if gain > best_gain and 1 << _LONGEST_CODE - length <= free:
                best, best_gain = symbol, gain
        free -= 1 << _LONGEST_CODE - get(lengths, best)
        put(lengths, best, get(lengths, best) - 1)
    code = 0
    for length in range(1, _LONGEST_CODE + 1):
        for symbol in range(len(counts)):
            if get(lengths, symbol) == length:
                put(codes, symbol, _reversed(code, length))
                code += 1
        code <<= 1


@inline
def _write(out: Bytes, writer: _BitWriter, bits: int, count: int) -> _BitWriter:
    """Append up to 56 bits."""
    at, held, held_count = writer
    held, held_count = held | bits << held_count, held_count + count
    put_bytes(out, at, held)
    return at + (held_count >> 3), held >> (held_count & 56), held_count & 7


@inline
def _write_header(out: Bytes, lengths: Ints) -> _BitWriter:
    """Of a last block with codes of its own (RFC 1951, 3.2.7). Each length takes four bits."""
    writer = _write(out, (0, 0, 0), 0b101, 3)
    writer = _write(out, writer, 15 << 10 | 1 << 5, 14)  # 257 symbols, 2 distances, 19 lengths
    for place in range(19):
        writer = _write(out, writer, 0 if place < 3 else 4, 3)  # The first three are for repeats.
    for symbol in range(len(lengths)):
        writer = _write(out, writer, _reversed(get(lengths, symbol), 4), 4)
    for _ in range(2):  # No distance is used, but some decoders insist on a complete code.
        writer = _write(out, writer, _reversed(1, 4), 4)
    return writer


@kernel
def _write_block(data: Bytes, lengths: Ints, codes: Ints, out: Bytes) -> int:
    """Return its size in bytes."""
    writer = _write_header(out, lengths)
    for group in range(len(data) >> 2):
        bits = count = 0
        for place in range(4):
            symbol = get(data, 4 * group + place)
            bits, count = bits | get(codes, symbol) << (count & 63), count + get(lengths, symbol)
        writer = _write(out, writer, bits, count)
    for index in range(len(data) & ~3, len(data) + 1):
        symbol = get(data, index) if index < len(data) else _END_OF_BLOCK
        writer = _write(out, writer, get(codes, symbol), get(lengths, symbol))
    return writer[0] + (writer[2] > 0)
