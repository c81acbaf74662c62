"""The loop of a separable resampling: down the columns and then along the row, a row at a time.

Results are the same on every processor, because no step is fused or reordered.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numpy.typing import NDArray

from skytile.core.arrays import Ints
from skytile.images.kernels import kernel, operation
from skytile.images.kernels.operations import I64, broadcast, get

if TYPE_CHECKING:
    from skytile.images.kernels.compiling import Memory

BANDS_AT_ONCE = 4  # so `columns` and `line` need this many floats to spare

Samples = NDArray[Any]


@operation
def _clear(builder: Any, sums: Memory, at: Any) -> None:
    sums.store(at, sums.pointer(at, 1).type.pointee(0))


@operation
def _add_sample(
    builder: Any, sums: Memory, at: Any, pixels: Memory, start: Any, weights: Memory, tap: Any
) -> None:
    sample, total = pixels.load(start), sums.load(at)
    if isinstance(sample.type, ir.IntType):
        to_float = builder.sitofp if pixels.kind.dtype.signed else builder.uitofp
        sample = to_float(sample, total.type)
    sums.store(at, builder.fadd(total, builder.fmul(sample, weights.load(tap))))


@operation
def _put_mean(
    builder: Any, line: Memory, at: Any, columns: Memory, places: Memory, weights: Memory, x: Any
) -> None:
    """Some bands of pixel x, from the columns at `places[x]` plus the first band's number."""

    def weighted(tap: Any) -> Any:
        bands = columns.load(builder.add(places.load(tap), band), BANDS_AT_ONCE)
        return builder.fmul(bands, broadcast(builder, weights.load(tap), BANDS_AT_ONCE))

    band = builder.sub(at, line.row(x))
    first, stop = places.row(x), places.row(builder.add(x, I64(1)))
    start, before = weighted(first), builder.block
    second = builder.add(first, I64(1))
    check, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(check)
    builder.position_at_end(check)
    tap, total = builder.phi(I64), builder.phi(start.type)
    tap.add_incoming(second, before)
    total.add_incoming(start, before)
    builder.cbranch(builder.icmp_signed("<", tap, stop), body, after)
    builder.position_at_end(body)
    total.add_incoming(builder.fadd(total, weighted(tap)), builder.block)
    tap.add_incoming(builder.add(tap, I64(1)), builder.block)
    builder.branch(check)
    builder.position_at_end(after)
    line.store(at, total)


@operation
def _put_rounded(builder: Any, out: Memory, to: Any, line: Memory, at: Any) -> None:
    mean, kind = line.load(at), out.pointer(to, 1).type.pointee
    if isinstance(kind, ir.IntType):
        mean = builder.call(builder.module.declare_intrinsic("llvm.rint", [mean.type]), [mean])
        whole = ir.IntType(32) if kind.width < 32 else I64
        to_whole = builder.fptoui if kind == I64 and not out.kind.dtype.signed else builder.fptosi
        mean = builder.trunc(to_whole(mean, whole), kind)
    out.store(to, mean)


@kernel
def average(
    pixels: Samples,
    across: tuple[Ints, Samples],
    down: tuple[Ints, Samples],
    columns: Samples,
    line: Samples,
    out: Samples,
) -> int:
    """Each axis has indices and weights, of shape (new pixels, taps): `down` of rows, and
    `across` of samples in a row. `line` is (width and some more, bands)."""
    (height, width, bands), row_size = out.shape, pixels.shape[1] * pixels.shape[2]
    (rows, row_weights), (places, weights) = down, across
    for y in range(height):
        for at in range(row_size):
            _clear(columns, at)
        for tap in range(y * rows.shape[1], (y + 1) * rows.shape[1]):
            start = get(rows, tap) * row_size
            for at in range(row_size):
                _add_sample(columns, at, pixels, start + at, row_weights, tap)
        for x in range(width):
            for band in range((bands - 1) // BANDS_AT_ONCE + 1):
                _put_mean(line, x * bands + band * BANDS_AT_ONCE, columns, places, weights, x)
        for at in range(width * bands):
            _put_rounded(out, y * width * bands + at, line, at)
    return 0
