"""Makes the scan of a patch from the scan of its source."""

from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Ints
from skytile.images.jpeg.coefficients import (
    READ_AT_ONCE,
    Blocks,
    Reader,
    read_blocks,
    reader_for,
)
from skytile.images.jpeg.dct import blend, dequantise, quantise, turn_block
from skytile.images.jpeg.geometry import SWAPPED, UNZIGZAG, Turn
from skytile.images.jpeg.layout import Layout, standard_components
from skytile.images.jpeg.patches import Plane, Rectangle, Singles, plan_patch
from skytile.images.jpeg.scan import LONGEST_STREAM, Scan, table_pairs
from skytile.images.jpeg.writing import (
    LONGEST_BLOCK_BYTES,
    Target,
    blocks_to_write,
    copy_block,
    following,
    new_target,
    write_block,
)
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import get, prefetch, put
from skytile.images.kernels.scratch import scratch

MOST_BLOCKS = LONGEST_STREAM // LONGEST_BLOCK_BYTES


class _Source(NamedTuple):
    reader: Reader
    pairs: Ints  # of Huffman tables, for each component
    swap: bool
    signs: Blocks
    planes: tuple[Plane, ...]  # always three, so that grey needs no second compilation
    copied: Ints  # for each block in a row of MCUs: the source's block that it repeats, or -1


class _Shifter(NamedTuple):
    steps: Singles  # of each component of the source, row by row
    per_step: Singles  # of the patch
    lines: Singles  # room for two of each component


def recode(
    layout: Layout, scan: Scan, turn: Turn, rectangle: Rectangle, quality: int
) -> tuple[Layout, Scan]:
    """A patch of MOST_BLOCKS at most. Its scan is good until this thread makes another.

    A component that needs no shift keeps its coefficients, whatever `quality` is.
    """
    made, planes, signs = plan_patch(layout.geometry, turn, rectangle)
    tables = np.array([0, 0, 0] if layout.is_rgb else [0, 1, 1])
    steps = np.array([c.steps for c in layout.components])[:, SWAPPED if turn.swap else slice(None)]
    components = []
    for i, plane in enumerate(planes):
        component = standard_components(quality)[tables[i]]._replace(id=layout.components[i].id)
        if not (plane.shifts_x or plane.shifts_y):
            component = component._replace(steps=(*steps[i].tolist(),))
        if plane.copies:
            component = component._replace(ac_table=layout.components[i].ac_table)
        components.append(component)
    across, down = made.mcus.tolist()
    blocks = blocks_to_write((across + READ_AT_ONCE) * len(made.owners))
    pairs, pair_of = table_pairs(layout)
    copied = np.full(len(blocks), -1)
    source = _Source(reader_for(scan, pairs), pair_of, turn.swap, signs, (planes * 3)[:3], copied)
    longest = max(len(plane.columns) for plane in planes)
    shifter = _Shifter(
        steps.take(UNZIGZAG, 1).astype(np.float32),
        1 / np.array([c.steps for c in components], np.float32).clip(1).take(UNZIGZAG, 1),
        scratch("lines", 2 * len(planes) * longest * 64, np.float32).reshape(-1, 64),
    )
    target = new_target("patch", made, tables)
    _recode(source, shifter, target, across * len(made.owners), down, blocks)
    return layout._replace(geometry=made, components=tuple(components), restart=0), target.scan


@inline
def _read_line(source: _Source, component: int, line: int, blocks: Blocks, to: int) -> None:
    reader, plane = source.reader, source.planes[component]
    columns, start = plane.columns, get(plane.rows, line)
    for i in range(0, len(columns), READ_AT_ONCE):
        if source.swap and component == 0:  # Each block is in another row of the source.
            for j in range(i + READ_AT_ONCE, min(i + 2 * READ_AT_ONCE, len(columns))):
                prefetch(reader.scan.bits, get(reader.scan.ac_starts, start + get(columns, j)) >> 3)
        a, b = start + get(columns, i), start + get(columns, i + 1)
        c, d = start + get(columns, i + 2), start + get(columns, i + 3)
        read_blocks(reader, get(source.pairs, component), (a, b, c, d))
        for row in range(READ_AT_ONCE):
            place = to + get(plane.places, i + row)
            turn_block(reader.blocks, row, source.swap, source.signs, blocks, place)


@inline
def _shift_line(
    shifter: _Shifter, plane: Plane, component: int, line: int, blocks: Blocks, to: int
) -> None:
    """Replace the line just read by the shifted line that it completes."""
    steps, per_step, lines = shifter
    width, room = len(plane.columns), len(lines) // (2 * len(steps))
    new, old = (2 * component + line % 2) * room, (2 * component + 1 - line % 2) * room
    for i in range(width):
        dequantise(blocks, to + get(plane.places, i), steps, component, lines, new + i)
    if plane.shifts_x:
        width -= 1
        for i in range(new, new + width):
            blend(lines, i, i + 1, plane.weights, 0, 1, lines, i)
    if plane.shifts_y:
        if line == 0:
            return
        for i in range(width):
            blend(plane.weights, 2, 3, lines, old + i, new + i, lines, old + i)
        new = old
    for i in range(width):
        quantise(lines, new + i, per_step, component, blocks, to + get(plane.places, i))


@kernel
def _recode(
    source: _Source, shifter: _Shifter, target: Target, row_blocks: int, rows: int, blocks: Blocks
) -> None:
    """For each row of MCUs, fill `blocks` line by line, then write them."""
    writer = at = 0, 0
    for row in range(rows):
        for component in range(len(target.last_dc)):
            plane = source.planes[component]
            down, ahead = plane.down, int(plane.shifts_y)
            for line in range(row * down + ahead if row else 0, (row + 1) * down + ahead):
                to = (line - ahead) % down * plane.across
                if plane.copies:
                    for i in range(len(plane.columns)):
                        block = get(plane.rows, line) + get(plane.columns, i)
                        put(source.copied, to + get(plane.places, i), block)
                    continue
                _read_line(source, component, line, blocks, to)
                if plane.shifts_x or plane.shifts_y:
                    _shift_line(shifter, plane, component, line, blocks, to)
        for block in range(row_blocks):
            copied = get(source.copied, block)
            if copied < 0:
                writer = write_block(target, writer, at, blocks, block)
            else:
                writer = copy_block(target, writer, at, source.reader.scan, copied)
            at = following(target, at)
