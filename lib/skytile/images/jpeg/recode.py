"""Makes a new scan of a patch of the source: upright, and with its corner on the MCU grid."""

from dataclasses import replace

import numpy as np

from skytile.core.arrays import Ints
from skytile.images.jpeg.coefficients import (
    LONGEST_BLOCK_BYTES,
    Reader,
    couples_for,
    read_two,
    write_ac,
)
from skytile.images.jpeg.compiling import inline, kernel
from skytile.images.jpeg.huffman import dc_codes, symbol_lookup, write_dc
from skytile.images.jpeg.markers import Layout
from skytile.images.jpeg.operations import blend, dequantise, get, multiply, put, quantise
from skytile.images.jpeg.planes import Plane, plan_plane
from skytile.images.jpeg.scan import LONGEST_STREAM, Scan, empty_scan, table_pairs
from skytile.images.jpeg.turning import Turn

MOST_BLOCKS = LONGEST_STREAM // LONGEST_BLOCK_BYTES


def recode(
    layout: Layout, scan: Scan, turn: Turn, patch: Ints, quality: int
) -> tuple[Layout, Scan]:
    """The patch is x, y, width and height on the upright, padded grid, of MOST_BLOCKS at most.

    Its scan is good until this thread makes another.
    """
    mcus = -(-patch[2:] // turn.upright(layout.mcu_size))
    count = len(layout.components)
    plans = [plan_plane(layout, i, turn, patch[:2], mcus, quality) for i in range(count)]
    components, planes = zip(*plans, strict=True)
    width, height = patch[2:].tolist()
    made = replace(layout, width=width, height=height, components=components, restart=0)
    out = empty_scan("patch", LONGEST_BLOCK_BYTES * made.blocks, made.blocks)
    pairs, _ = table_pairs(layout)
    reader = Reader(scan, symbol_lookup(pairs), couples_for(pairs))
    codes = dc_codes(tuple(c.dc_table for c in components))
    across, down = mcus.tolist()
    # Always three planes, so that grey needs no second compilation.
    _recode(reader, (planes * 3)[:3], across, down, codes, np.zeros(count, np.int64), out)
    return made, out


@inline
def _shift_line(plane: Plane, line: int, to: int) -> None:
    """Take source line `line` from `plane.blocks[to:]`, and leave the line that it completes."""
    along_x, along_y, steps, weights, per_step, lines = plane.shift
    width = len(plane.columns)
    new, old = line % 2 * width, (line + 1) % 2 * width
    for i in range(width):
        dequantise(plane.blocks, to + i, steps, lines, new + i)
    if along_x:
        width -= 1
        for i in range(new, new + width):
            blend(lines, i, i + 1, weights, 0, 1, lines, i)
    if along_y:
        if line == 0:
            return
        for i in range(width):
            blend(weights, 2, 3, lines, old + i, new + i, lines, old + i)
        new = old
    for i in range(width):
        quantise(lines, new + i, per_step, plane.blocks, to + i)


@inline
def _fill_row(reader: Reader, plane: Plane, row: int) -> None:
    """Leave in `plane.blocks` the lines of one row of MCUs."""
    columns, width, ahead = plane.columns, len(plane.columns), int(plane.shift.along_y)
    for line in range(row * plane.down + ahead if row else 0, (row + 1) * plane.down + ahead):
        start, to = get(plane.rows, line), (line - ahead) % plane.down * width
        for i in range(0, width, 2):
            first, second = start + get(columns, i), start + get(columns, i + 1)
            read_two(reader, plane.pair, first, second, plane.places, plane.blocks, to + i)
        if plane.shift.along_x or plane.shift.along_y:
            _shift_line(plane, line, to)
        else:
            for block in range(to, to + width):
                multiply(plane.blocks, block, plane.signs)


@kernel
def _recode(
    reader: Reader,
    planes: tuple[Plane, ...],
    across: int,
    down: int,
    codes: Ints,
    last_dc: Ints,
    out: Scan,
) -> None:
    writer, written = (0, 0), 0
    for row in range(down):
        for component in range(len(last_dc)):
            _fill_row(reader, planes[component], row)
        for mcu in range(across):
            for component in range(len(last_dc)):
                plane = planes[component]
                for line in range(plane.down):
                    first = line * len(plane.columns) + mcu * plane.across
                    for block in range(first, first + plane.across):
                        dc = get(plane.blocks, 64 * block)
                        step = dc - get(last_dc, component)
                        put(last_dc, component, dc)
                        writer = write_dc(out.bits, writer, codes, component, step)
                        put(out.dc, written, dc)
                        put(out.ac_starts, written, writer[0])
                        writer = write_ac(out.bits, writer, plane.ac_codes, plane.blocks, block)
                        put(out.ends, written, writer[0])
                        written += 1
