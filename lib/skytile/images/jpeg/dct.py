"""Vector operations on blocks of DCT coefficients.

Float results are the same on every processor, because no step is fused or reordered.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir

from skytile.images.jpeg.geometry import SWAPPED, UNZIGZAG, ZIGZAG
from skytile.images.kernels import operation
from skytile.images.kernels.operations import I16, I32, I64, broadcast, constant, shuffle

if TYPE_CHECKING:
    from skytile.images.kernels.compiling import Memory

SPAN = 8  # values that `widen` moves
_LARGEST_COEFFICIENT = 1023
_FLOAT = ir.FloatType()


def _block(builder: Any, blocks: Memory, number: Any) -> Any:
    return blocks.load(blocks.row(number), 64)


def _set_block(builder: Any, blocks: Memory, number: Any, values: Any) -> None:
    blocks.store(blocks.row(number), values)


@operation
def clear(builder: Any, blocks: Memory, number: Any) -> None:
    _set_block(builder, blocks, number, constant(I16, [0] * 64))


@operation
def nonzero_mask(builder: Any, blocks: Memory, number: Any) -> Any:
    """Bit k is set where coefficient k is not zero."""
    block = _block(builder, blocks, number)
    return builder.bitcast(builder.icmp_signed("!=", block, constant(I16, [0] * 64)), I64)


@operation
def widen(builder: Any, source: Memory, start: Any, target: Memory, to: Any) -> None:
    """Copy SPAN int8 values to an array of int16."""
    target.store(to, builder.sext(source.load(start, SPAN), ir.VectorType(I16, SPAN)))


@operation
def orient_block(
    builder: Any, blocks: Memory, number: Any, swap: Any, signs: Memory, target: Memory, to: Any
) -> None:
    """Swap the axes of a block in zigzag order if asked, then multiply it by `signs`."""
    block, factors = _block(builder, blocks, number), signs.load(I64(0), 64)
    with builder.if_else(builder.trunc(swap, ir.IntType(1))) as (swapped, straight):
        with swapped:
            _set_block(
                builder, target, to, builder.mul(shuffle(builder, block, SWAPPED.tolist()), factors)
            )
        with straight:
            _set_block(builder, target, to, builder.mul(block, factors))


@operation
def dequantise(
    builder: Any,
    blocks: Memory,
    number: Any,
    quant_tables: Memory,
    row: Any,
    target: Memory,
    to: Any,
) -> None:
    """Store a block as floats, row by row."""
    block = shuffle(builder, _block(builder, blocks, number), UNZIGZAG.tolist())
    values = builder.sitofp(block, ir.VectorType(_FLOAT, 64))
    _set_block(builder, target, to, builder.fmul(values, _block(builder, quant_tables, row)))


@operation
def quantise(
    builder: Any,
    blocks: Memory,
    number: Any,
    reciprocals: Memory,
    row: Any,
    target: Memory,
    to: Any,
) -> None:
    """Scale, clamp and round a block of floats, and store it in zigzag order."""
    values = builder.fmul(_block(builder, blocks, number), _block(builder, reciprocals, row))
    for inside, limit in (("<", _LARGEST_COEFFICIENT), (">", -_LARGEST_COEFFICIENT)):
        limits = constant(_FLOAT, [float(limit)] * 64)
        values = builder.select(builder.fcmp_ordered(inside, values, limits), values, limits)
    # Floats this large have no fraction, so the sum's low bits are the nearest integer.
    values = builder.fadd(values, constant(_FLOAT, [1.5 * 2**23] * 64))
    rounded = builder.trunc(builder.bitcast(values, ir.VectorType(I32, 64)), ir.VectorType(I16, 64))
    _set_block(builder, target, to, shuffle(builder, rounded, ZIGZAG.tolist()))


@operation
def blend(
    builder: Any, left: Memory, a: Any, b: Any, right: Memory, c: Any, d: Any, out: Memory, to: Any
) -> None:
    """`out[to] = left[a] @ right[c] + left[b] @ right[d]`, for 8 x 8 blocks of floats."""

    def item(block: Any, offset: int) -> Any:
        return builder.add(builder.mul(block, I64(64)), I64(offset))

    sums: list[Any] = [None] * 8
    for left_block, right_block in ((a, c), (b, d)):
        for k in range(8):
            right_row = right.load(item(right_block, 8 * k), 8)
            for row in range(8):
                weight = left.load(item(left_block, 8 * row + k))
                term = builder.fmul(broadcast(builder, weight, 8), right_row)
                sums[row] = builder.fadd(sums[row], term) if sums[row] else term
    for row in range(8):
        out.store(item(to, 8 * row), sums[row])
