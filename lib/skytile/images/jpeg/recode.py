"""Makes the scan of a patch from the scan of its source."""

from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Ints
from skytile.images.jpeg.coefficients import (
    LONGEST_BLOCK_BYTES,
    READ_AT_ONCE,
    Blocks,
    Codes,
    Reader,
    blocks_to_write,
    read_blocks,
    reader_for,
    standard_codes,
    write_block,
)
from skytile.images.jpeg.compiling import inline, kernel
from skytile.images.jpeg.geometry import SWAPPED, UNZIGZAG, Turn
from skytile.images.jpeg.markers import Layout, standard_components
from skytile.images.jpeg.operations import (
    blend,
    dequantise,
    get,
    prefetch,
    put,
    quantise,
    turn_block,
)
from skytile.images.jpeg.patches import Plane, Rectangle, Singles, plan_patch
from skytile.images.jpeg.scan import LONGEST_STREAM, Scan, empty_scan, table_pairs
from skytile.images.jpeg.scratch import scratch

MOST_BLOCKS = LONGEST_STREAM // LONGEST_BLOCK_BYTES


class _Source(NamedTuple):
    reader: Reader
    pairs: Ints  # of Huffman tables, for each component
    swap: bool
    signs: Blocks
    planes: tuple[Plane, ...]  # always three, so that grey needs no second compilation


class _Shifter(NamedTuple):
    steps: Singles  # of each component of the source, row by row
    per_step: Singles  # of the patch
    lines: Singles  # room for two of each component


class _Target(NamedTuple):
    scan: Scan
    owners: Ints
    codes: Codes
    tables: Ints  # which codes each block of an MCU uses
    last_dc: Ints  # of each component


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
        shifts = plane.shifts_x or plane.shifts_y
        components.append(component if shifts else component._replace(steps=(*steps[i].tolist(),)))
    pairs, pair_of = table_pairs(layout)
    source = _Source(reader_for(scan, pairs), pair_of, turn.swap, signs, (planes * 3)[:3])
    longest = max(len(plane.columns) for plane in planes)
    shifter = _Shifter(
        steps.take(UNZIGZAG, 1).astype(np.float32),
        1 / np.array([c.steps for c in components], np.float32).clip(1).take(UNZIGZAG, 1),
        scratch("lines", 2 * len(planes) * longest * 64, np.float32).reshape(-1, 64),
    )
    out = empty_scan("patch", LONGEST_BLOCK_BYTES * made.blocks, made.blocks)
    last_dc = np.zeros(len(planes), np.int64)
    target = _Target(out, made.owners, standard_codes(), tables[made.owners], last_dc)
    across, down = made.mcus.tolist()
    blocks = blocks_to_write((across + READ_AT_ONCE) * len(made.owners))
    _recode(source, shifter, target, across * len(made.owners), down, blocks)
    return layout._replace(geometry=made, components=tuple(components), restart=0), out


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
    source: _Source, shifter: _Shifter, target: _Target, row_blocks: int, rows: int, blocks: Blocks
) -> None:
    """For each row of MCUs, fill `blocks` line by line, then write them."""
    out, owners, codes, tables, last_dc = target
    writer = 0, 0
    for row in range(rows):
        for component in range(len(last_dc)):
            plane = source.planes[component]
            down, ahead = plane.down, int(plane.shifts_y)
            for line in range(row * down + ahead if row else 0, (row + 1) * down + ahead):
                to = (line - ahead) % down * plane.across
                _read_line(source, component, line, blocks, to)
                if plane.shifts_x or plane.shifts_y:
                    _shift_line(shifter, plane, component, line, blocks, to)
        place = 0
        for block in range(row_blocks):
            dc = get(blocks, block * blocks.shape[1])
            step = dc - get(last_dc, get(owners, place))
            put(last_dc, get(owners, place), dc)
            writer, ac_start = write_block(
                out.bits, writer, codes, get(tables, place), step, blocks, block
            )
            put(out.dc, row * row_blocks + block, dc)
            put(out.ac_starts, row * row_blocks + block, ac_start)
            put(out.ends, row * row_blocks + block, writer[0])
            place = place + 1 if place + 1 < len(owners) else 0
