"""Transcodes a region in the DCT domain: rotates, mirrors or shifts its blocks into a new scan."""

from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Ints
from skytile.images.jpeg.dct import blend, dequantise, orient_block, quantise
from skytile.images.jpeg.entropy_decoder import (
    READ_AT_ONCE,
    DctBlocks,
    Decoder,
    decoder_for,
    read_blocks,
)
from skytile.images.jpeg.entropy_encoder import (
    LONGEST_BLOCK_BYTES,
    Encoder,
    blocks_to_write,
    copy_block,
    new_encoder,
    next_block,
    write_block,
)
from skytile.images.jpeg.geometry import SWAPPED, UNZIGZAG, Orientation
from skytile.images.jpeg.header import JpegHeader, standard_components
from skytile.images.jpeg.regions import Float32s, Plane, Rectangle, plan_region
from skytile.images.jpeg.scan import LONGEST_STREAM, Scan, table_pairs
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import get, prefetch, put
from skytile.images.kernels.scratch import scratch

MOST_BLOCKS = LONGEST_STREAM // LONGEST_BLOCK_BYTES


class _Input(NamedTuple):
    decoder: Decoder
    pairs: Ints  # of Huffman tables, for each component
    swap: bool
    signs: DctBlocks
    planes: tuple[Plane, ...]  # always three, so that grey needs no second compilation
    copied: Ints  # for each block in a row of MCUs: the source's block that it repeats, or -1


class _Shifter(NamedTuple):
    quant_tables: Float32s  # of each component of the source, row by row
    reciprocals: Float32s  # of the region
    lines: Float32s  # room for two of each component


def transcode(
    header: JpegHeader, scan: Scan, orientation: Orientation, rectangle: Rectangle, quality: int
) -> tuple[JpegHeader, Scan]:
    """A region of MOST_BLOCKS at most. Its scan is good until this thread makes another.

    A component that needs no shift keeps its coefficients, whatever `quality` is.
    """
    made, planes, signs = plan_region(header.geometry, orientation, rectangle)
    tables = np.array([0, 0, 0] if header.is_rgb else [0, 1, 1])
    quant_tables = np.array([c.quant_table for c in header.components])[
        :, SWAPPED if orientation.swap else slice(None)
    ]
    components = []
    for i, plane in enumerate(planes):
        component = standard_components(quality)[tables[i]]._replace(id=header.components[i].id)
        if not (plane.shifts_x or plane.shifts_y):
            component = component._replace(quant_table=(*quant_tables[i].tolist(),))
        if plane.copies:
            component = component._replace(ac_table=header.components[i].ac_table)
        components.append(component)
    across, down = made.mcus.tolist()
    blocks = blocks_to_write((across + READ_AT_ONCE) * len(made.mcu_components))
    pairs, pair_of = table_pairs(header)
    copied = np.full(len(blocks), -1)
    source = _Input(
        decoder_for(scan, pairs), pair_of, orientation.swap, signs, (planes * 3)[:3], copied
    )
    longest = max(len(plane.columns) for plane in planes)
    shifter = _Shifter(
        quant_tables.take(UNZIGZAG, 1).astype(np.float32),
        1 / np.array([c.quant_table for c in components], np.float32).clip(1).take(UNZIGZAG, 1),
        scratch("lines", 2 * len(planes) * longest * 64, np.float32).reshape(-1, 64),
    )
    encoder = new_encoder("region", made, tables)
    _transcode(source, shifter, encoder, across * len(made.mcu_components), down, blocks)
    return header._replace(geometry=made, components=tuple(components), restart=0), encoder.scan


@inline
def _read_line(source: _Input, component: int, line: int, blocks: DctBlocks, to: int) -> None:
    decoder, plane = source.decoder, source.planes[component]
    columns, start = plane.columns, get(plane.rows, line)
    for i in range(0, len(columns), READ_AT_ONCE):
        if source.swap and component == 0:  # Each block is in another row of the source.
            for j in range(i + READ_AT_ONCE, min(i + 2 * READ_AT_ONCE, len(columns))):
                prefetch(
                    decoder.scan.bits, get(decoder.scan.ac_starts, start + get(columns, j)) >> 3
                )
        a, b = start + get(columns, i), start + get(columns, i + 1)
        c, d = start + get(columns, i + 2), start + get(columns, i + 3)
        read_blocks(decoder, get(source.pairs, component), (a, b, c, d))
        for row in range(READ_AT_ONCE):
            place = to + get(plane.places, i + row)
            orient_block(decoder.blocks, row, source.swap, source.signs, blocks, place)


@inline
def _shift_line(
    shifter: _Shifter, plane: Plane, component: int, line: int, blocks: DctBlocks, to: int
) -> None:
    """Replace the line just read by the shifted line that it completes."""
    quant_tables, reciprocals, lines = shifter
    width, room = len(plane.columns), len(lines) // (2 * len(quant_tables))
    new, old = (2 * component + line % 2) * room, (2 * component + 1 - line % 2) * room
    for i in range(width):
        dequantise(blocks, to + get(plane.places, i), quant_tables, component, lines, new + i)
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
        quantise(lines, new + i, reciprocals, component, blocks, to + get(plane.places, i))


@kernel
def _transcode(
    source: _Input,
    shifter: _Shifter,
    encoder: Encoder,
    row_blocks: int,
    rows: int,
    blocks: DctBlocks,
) -> None:
    """For each row of MCUs, fill `blocks` line by line, then write them."""
    writer = at = 0, 0
    for row in range(rows):
        for component in range(len(encoder.last_dc)):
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
                writer = write_block(encoder, writer, at, blocks, block)
            else:
                writer = copy_block(encoder, writer, at, source.decoder.scan, copied)
            at = next_block(encoder, at)
