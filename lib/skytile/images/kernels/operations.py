"""What kernels need and numba cannot say: unaligned words, bit counts and vectors.

Every value is an int64, since numba turns a mix of signed and unsigned into a float. The vectors
are LLVM's own, so they work on any processor.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir

from skytile.images.kernels import operation

if TYPE_CHECKING:
    from skytile.images.kernels.compiling import Memory

CHUNK = 32  # bytes that `copy_chunk` moves

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_FALSE = ir.IntType(1)(0)


def constant(item: Any, values: list[Any]) -> Any:
    return ir.Constant(ir.VectorType(item, len(values)), values)


def shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, constant(I32, places))


def broadcast(builder: Any, value: Any, count: int) -> Any:
    vector = ir.VectorType(value.type, count)(None)
    return shuffle(builder, builder.insert_element(vector, value, I32(0)), [0] * count)


@operation
def get(builder: Any, array: Memory, index: Any) -> Any:
    """`array.flat[index]`, without the cost of allowing negative indices."""
    return (builder.sext if array.kind.dtype.signed else builder.zext)(array.load(index), I64)


@operation
def put(builder: Any, array: Memory, index: Any, value: Any) -> None:
    array.store(index, builder.trunc(value, ir.IntType(array.kind.dtype.bitwidth)))


@operation
def peek(builder: Any, data: Memory, position: Any) -> Any:
    """A word whose top 57 bits or more are those from a bit position on. Reads 8 bytes."""
    word = builder.bitcast(data.load(builder.lshr(position, I64(3)), 8), I64)
    return builder.shl(builder.bswap(word), builder.and_(position, I64(7)))


@operation
def prefetch(builder: Any, data: Memory, index: Any) -> None:
    """Start to bring a byte into the cache."""
    address = data.pointer(index, 1)
    kind = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    builder.call(function, [address, I32(0), I32(3), I32(1)])  # to read, keep close, data


@operation
def get_bytes(builder: Any, data: Memory, index: Any) -> Any:
    """Eight bytes as a little-endian word."""
    return builder.bitcast(data.load(index, 8), I64)


@operation
def put_bytes(builder: Any, data: Memory, index: Any, word: Any) -> None:
    data.store(index, builder.bitcast(word, ir.VectorType(I8, 8)))


@operation
def put_word(builder: Any, data: Memory, index: Any, word: Any) -> None:
    """Big-endian, as `peek` reads it."""
    data.store(index, builder.bitcast(builder.bswap(word), ir.VectorType(I8, 8)))


@operation
def top(builder: Any, word: Any, count: Any) -> Any:
    """The first 1 to 63 bits of a word."""
    return builder.lshr(word, builder.sub(I64(64), count))


@operation
def trailing_zeros(builder: Any, word: Any) -> Any:
    return builder.cttz(word, _FALSE)


@operation
def count_ones(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@operation
def bit_length(builder: Any, word: Any) -> Any:
    return builder.sub(I64(64), builder.ctlz(word, _FALSE))


@operation
def copy_chunk(builder: Any, source: Memory, start: Any, target: Memory, to: Any) -> Any:
    """Copy CHUNK bytes, and return how many of them come before the first 0xFF."""
    chunk = source.load(start, CHUNK)
    target.store(to, chunk)
    found = builder.icmp_unsigned("==", chunk, constant(I8, [255] * CHUNK))
    mask = builder.bitcast(found, ir.IntType(CHUNK))
    return builder.zext(builder.cttz(mask, _FALSE), I64)


@operation
def copy_chunk_at_bit(builder: Any, source: Memory, position: Any, target: Memory, to: Any) -> None:
    """Copy CHUNK bytes' worth of bits. Reads one byte more."""
    start = builder.lshr(position, I64(3))
    used = builder.trunc(builder.and_(position, I64(7)), I8)
    first, second = (source.load(builder.add(start, I64(i)), CHUNK) for i in (0, 1))
    left = broadcast(builder, used, CHUNK)
    right = broadcast(builder, builder.sub(I8(7), used), CHUNK)  # and one more, as 8 is undefined
    rest = builder.lshr(builder.lshr(second, constant(I8, [1] * CHUNK)), right)
    target.store(to, builder.or_(builder.shl(first, left), rest))
