"""PNG's row filters, which store each byte as its difference from a prediction."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir

from skytile.core.arrays import Bytes
from skytile.images.kernels import inline, kernel, operation
from skytile.images.kernels.operations import (
    CHUNK,
    I8,
    I16,
    I64,
    constant,
    get,
    get_bytes,
    put,
    put_bytes,
)
from skytile.images.kernels.scratch import scratch

if TYPE_CHECKING:
    from skytile.images.kernels.compiling import Memory

_WORD = 8  # bytes that are moved at once, which is the most that a pixel takes
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


def filtered(rows: Bytes, pixel_bytes: int) -> Bytes:
    """Paeth's filter on every row. The result is good until this thread asks for another."""
    height, width = rows.shape
    padded = scratch("png rows", (height + 1) * (_WORD + width + CHUNK), np.uint8)
    padded = padded.reshape(height + 1, -1)
    padded[0] = padded[:, :_WORD] = 0  # what lies above and to the left of the picture
    padded[1:, _WORD:-CHUNK] = rows
    out = scratch("png filtered", height * (1 + width) + CHUNK, np.uint8)
    _filter(padded, pixel_bytes, out)
    return out[:-CHUNK]


def unfiltered(
    fill: Callable[[memoryview], int], height: int, width: int, pixel_bytes: int
) -> Bytes | None:
    """Rows of `width` bytes, from the filtered rows that `fill` writes, returning their size.

    None if some are missing or name no filter. They are undone in place, so the filtered rows start
    far enough into the buffer that the picture, which follows a row of zeros, never overtakes them.
    """
    stride, size = width + _WORD, height * (1 + width)
    start = 2 * stride + _WORD * (height + 1)
    buffer = np.empty(start + size + 1 + stride, np.uint8)
    buffer[:stride] = buffer[start + size :] = 0  # The latter pairs with an odd last row.
    if fill(buffer[start : start + size].data) < size:
        return None
    if not _unfilter(buffer, start, height, width, pixel_bytes):
        return None
    return buffer[stride : (height + 1) * stride].reshape(height, stride)[:, :width]


def _paeth(builder: Any, left: Any, above: Any, corner: Any) -> Any:
    """Of three vectors of bytes, whichever is nearest to left + above - corner."""
    wide = ir.VectorType(I16, left.type.count)
    zero = constant(I16, [0] * left.type.count)
    a, b, c = (builder.zext(each, wide) for each in (left, above, corner))
    down, across = builder.sub(b, c), builder.sub(a, c)
    to_a, to_b, to_c = (
        builder.select(builder.icmp_signed("<", each, zero), builder.sub(zero, each), each)
        for each in (down, across, builder.add(down, across))
    )
    prefers_b = builder.icmp_signed("<=", to_b, to_c)
    prefers_a = builder.icmp_signed("<=", to_a, builder.select(prefers_b, to_b, to_c))
    return builder.trunc(builder.select(prefers_a, a, builder.select(prefers_b, b, c)), left.type)


@operation
def _filter_chunk(
    builder: Any, rows: Memory, at: Any, pixel_bytes: Any, out: Memory, to: Any
) -> None:
    up = builder.sub(at, rows.side(1))
    places = builder.sub(at, pixel_bytes), up, builder.sub(up, pixel_bytes)
    predicted = _paeth(builder, *(rows.load(place, CHUNK) for place in places))
    out.store(to, builder.sub(rows.load(at, CHUNK), predicted))


@kernel
def _filter(padded: Bytes, pixel_bytes: int, out: Bytes) -> None:
    stride = padded.shape[1]
    width = stride - _WORD - CHUNK
    for row in range(len(padded) - 1):
        at, to = (row + 1) * stride + _WORD, row * (1 + width)
        put(out, to, _PAETH)
        for done in range(0, width, CHUNK):
            _filter_chunk(padded, at + done, pixel_bytes, out, to + 1 + done)


def _as_bytes(builder: Any, *words: Any) -> list[Any]:
    return [builder.bitcast(word, ir.VectorType(I8, 8)) for word in words]


@operation
def _add_bytes(builder: Any, first: Any, second: Any) -> Any:
    return builder.bitcast(builder.add(*_as_bytes(builder, first, second)), I64)


@operation
def _paeth_bytes(builder: Any, left: Any, above: Any, corner: Any) -> Any:
    return builder.bitcast(_paeth(builder, *_as_bytes(builder, left, above, corner)), I64)


@inline
def _predict(kind: int, left: int, above: int, corner: int) -> int:
    """Each word starts with a pixel."""
    if kind == _PAETH:
        return _paeth_bytes(left, above, corner)
    if kind == _AVERAGE:
        return _add_bytes(left & above, (left ^ above) >> 1 & 0x7F7F7F7F7F7F7F7F)
    return left if kind == _SUB else above if kind == _UP else 0


@kernel
def _unfilter(buffer: Bytes, start: int, height: int, width: int, pixel_bytes: int) -> bool:
    """Two rows at once, since each pixel must wait for the one to its left."""
    stride = width + _WORD
    for row in range(0, height, 2):
        at, to = start + row * (1 + width), (row + 1) * stride
        kind, next_kind = get(buffer, at), get(buffer, at + 1 + width)
        if max(kind, next_kind) > _PAETH:
            return False
        corner = upper = lower = 0
        for done in range(0, width, pixel_bytes):
            above, left = get_bytes(buffer, to - stride + done), upper
            residuals = get_bytes(buffer, at + 1 + done), get_bytes(buffer, at + 2 + width + done)
            upper = _add_bytes(residuals[0], _predict(kind, left, above, corner))
            lower = _add_bytes(residuals[1], _predict(next_kind, lower, upper, left))
            put_bytes(buffer, to + done, upper)
            put_bytes(buffer, to + stride + done, lower)
            corner = above
    return True
