"""What kernels need and numba cannot say: unaligned words, bit counts and vectors.

Every value is an int64, since numba turns a mix of signed and unsigned into a float. The vectors
are LLVM's own, so they work on any processor. Float results are the same on all of them, because
no step is fused or reordered.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir

from skytile.images.jpeg.geometry import SWAPPED, UNZIGZAG, ZIGZAG
from skytile.images.jpeg.kernels import operation

if TYPE_CHECKING:
    from skytile.images.jpeg.compiling import Memory

CHUNK = 32  # bytes that `copy_chunk` moves
SPAN = 8  # values that `widen` moves
_LARGEST_COEFFICIENT = 1023

_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_FLOAT, _FALSE = ir.FloatType(), ir.IntType(1)(0)


def _vector(item: Any, values: list[Any]) -> Any:
    return ir.Constant(ir.VectorType(item, len(values)), values)


def _pick(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _vector(_I32, places))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    vector = ir.VectorType(value.type, count)(None)
    return _pick(builder, builder.insert_element(vector, value, _I32(0)), [0] * count)


def _block(builder: Any, blocks: Memory, number: Any) -> Any:
    return blocks.load(blocks.row(number), 64)


def _set_block(builder: Any, blocks: Memory, number: Any, values: Any) -> None:
    blocks.store(blocks.row(number), values)


@operation
def get(builder: Any, array: Memory, index: Any) -> Any:
    """`array.flat[index]`, without the cost of allowing negative indices."""
    return (builder.sext if array.kind.dtype.signed else builder.zext)(array.load(index), _I64)


@operation
def put(builder: Any, array: Memory, index: Any, value: Any) -> None:
    array.store(index, builder.trunc(value, ir.IntType(array.kind.dtype.bitwidth)))


@operation
def peek(builder: Any, data: Memory, position: Any) -> Any:
    """A word whose top 57 bits or more are those from a bit position on. Reads 8 bytes."""
    word = builder.bitcast(data.load(builder.lshr(position, _I64(3)), 8), _I64)
    return builder.shl(builder.bswap(word), builder.and_(position, _I64(7)))


@operation
def prefetch(builder: Any, data: Memory, index: Any) -> None:
    """Start to bring a byte into the cache."""
    address = data.pointer(index, 1)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # to read, keep close, data


@operation
def put_word(builder: Any, data: Memory, index: Any, word: Any) -> None:
    data.store(index, builder.bitcast(builder.bswap(word), ir.VectorType(_I8, 8)))


@operation
def top(builder: Any, word: Any, count: Any) -> Any:
    """The first 1 to 63 bits of a word."""
    return builder.lshr(word, builder.sub(_I64(64), count))


@operation
def trailing_zeros(builder: Any, word: Any) -> Any:
    return builder.cttz(word, _FALSE)


@operation
def count_ones(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@operation
def bit_length(builder: Any, word: Any) -> Any:
    return builder.sub(_I64(64), builder.ctlz(word, _FALSE))


@operation
def copy_chunk(builder: Any, source: Memory, start: Any, target: Memory, to: Any) -> Any:
    """Copy CHUNK bytes, and return how many of them come before the first 0xFF."""
    chunk = source.load(start, CHUNK)
    target.store(to, chunk)
    found = builder.icmp_unsigned("==", chunk, _vector(_I8, [255] * CHUNK))
    mask = builder.bitcast(found, ir.IntType(CHUNK))
    return builder.zext(builder.cttz(mask, _FALSE), _I64)


@operation
def copy_chunk_at_bit(builder: Any, source: Memory, position: Any, target: Memory, to: Any) -> None:
    """Copy CHUNK bytes' worth of bits. Reads one byte more."""
    start = builder.lshr(position, _I64(3))
    used = builder.trunc(builder.and_(position, _I64(7)), _I8)
    first, second = (source.load(builder.add(start, _I64(i)), CHUNK) for i in (0, 1))
    left = _repeat(builder, used, CHUNK)
    right = _repeat(builder, builder.sub(_I8(7), used), CHUNK)  # and one more, as 8 is undefined
    rest = builder.lshr(builder.lshr(second, _vector(_I8, [1] * CHUNK)), right)
    target.store(to, builder.or_(builder.shl(first, left), rest))


@operation
def clear(builder: Any, blocks: Memory, number: Any) -> None:
    _set_block(builder, blocks, number, _vector(_I16, [0] * 64))


@operation
def nonzero_mask(builder: Any, blocks: Memory, number: Any) -> Any:
    """Bit k is set where coefficient k is not zero."""
    block = _block(builder, blocks, number)
    return builder.bitcast(builder.icmp_signed("!=", block, _vector(_I16, [0] * 64)), _I64)


@operation
def widen(builder: Any, source: Memory, start: Any, target: Memory, to: Any) -> None:
    """Copy SPAN int8 values to an array of int16."""
    target.store(to, builder.sext(source.load(start, SPAN), ir.VectorType(_I16, SPAN)))


@operation
def turn_block(
    builder: Any, blocks: Memory, number: Any, swap: Any, signs: Memory, target: Memory, to: Any
) -> None:
    """Swap the axes of a block in zigzag order if asked, then multiply it by `signs`."""
    block, factors = _block(builder, blocks, number), signs.load(_I64(0), 64)
    with builder.if_else(builder.trunc(swap, ir.IntType(1))) as (swapped, straight):
        with swapped:
            _set_block(
                builder, target, to, builder.mul(_pick(builder, block, SWAPPED.tolist()), factors)
            )
        with straight:
            _set_block(builder, target, to, builder.mul(block, factors))


@operation
def dequantise(
    builder: Any, blocks: Memory, number: Any, steps: Memory, row: Any, target: Memory, to: Any
) -> None:
    """Store a block as floats, row by row."""
    block = _pick(builder, _block(builder, blocks, number), UNZIGZAG.tolist())
    values = builder.sitofp(block, ir.VectorType(_FLOAT, 64))
    _set_block(builder, target, to, builder.fmul(values, _block(builder, steps, row)))


@operation
def quantise(
    builder: Any, blocks: Memory, number: Any, per_step: Memory, row: Any, target: Memory, to: Any
) -> None:
    """Scale, clamp and round a block of floats, and store it in zigzag order."""
    values = builder.fmul(_block(builder, blocks, number), _block(builder, per_step, row))
    for inside, limit in (("<", _LARGEST_COEFFICIENT), (">", -_LARGEST_COEFFICIENT)):
        limits = _vector(_FLOAT, [float(limit)] * 64)
        values = builder.select(builder.fcmp_ordered(inside, values, limits), values, limits)
    # Floats this large have no fraction, so the sum's low bits are the nearest integer.
    values = builder.fadd(values, _vector(_FLOAT, [1.5 * 2**23] * 64))
    rounded = builder.trunc(
        builder.bitcast(values, ir.VectorType(_I32, 64)), ir.VectorType(_I16, 64)
    )
    _set_block(builder, target, to, _pick(builder, rounded, ZIGZAG.tolist()))


@operation
def blend(
    builder: Any, left: Memory, a: Any, b: Any, right: Memory, c: Any, d: Any, out: Memory, to: Any
) -> None:
    """`out[to] = left[a] @ right[c] + left[b] @ right[d]`, for 8 x 8 blocks of floats."""

    def item(block: Any, offset: int) -> Any:
        return builder.add(builder.mul(block, _I64(64)), _I64(offset))

    sums: list[Any] = [None] * 8
    for left_block, right_block in ((a, c), (b, d)):
        for k in range(8):
            right_row = right.load(item(right_block, 8 * k), 8)
            for row in range(8):
                weight = left.load(item(left_block, 8 * row + k))
                term = builder.fmul(_repeat(builder, weight, 8), right_row)
                sums[row] = builder.fadd(sums[row], term) if sums[row] else term
    for row in range(8):
        out.store(item(to, 8 * row), sums[row])
