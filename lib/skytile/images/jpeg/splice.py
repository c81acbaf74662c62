"""Copies the blocks of windows that start on the MCU grid into JPEG files of their own."""

from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Bytes, Ints
from skytile.images.formats.jpeg_segments import EOI
from skytile.images.jpeg.bits import SLACK, Writer, copy, stuff, write
from skytile.images.jpeg.header import JpegHeader, standard_components, write_header
from skytile.images.jpeg.huffman import code_lookup, with_every_dc_category
from skytile.images.jpeg.scan import Scan
from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import CHUNK, bit_length, copy_chunk, get, put
from skytile.images.kernels.scratch import scratch

_LONGEST_DC_BYTES = 4
_END_MARKER = EOI[1]


class _Source(NamedTuple):
    scan: Scan
    mcu_components: Ints
    across: int  # MCUs in a row
    run: int  # MCUs from one break in the chain of DC differences to the next
    dc_codes: Ints
    last_dc: Ints  # of each component, in the tile being written


def splice(header: JpegHeader, scan: Scan, windows: Ints) -> list[memoryview]:
    geometry = header.geometry
    header, run = _with_full_dc_tables(header)
    codes = code_lookup(tuple(c.dc_table for c in header.components))
    source = _Source(
        scan, geometry.mcu_components, int(geometry.mcus[0]), run, codes, np.empty(3, np.int64)
    )
    segments, size_at = write_header(header)
    head = np.frombuffer(segments + bytes(CHUNK), np.uint8)
    sizes = -(-windows[:, 2:] // geometry.mcu_size)
    boxes = np.concatenate([windows[:, :2] // geometry.mcu_size, sizes, windows[:, 2:]], axis=1)
    blocks = (sizes.prod(1) * len(geometry.mcu_components)).tolist()
    stream_bytes = int(scan.ends[-1]) // 8
    bits = scratch("tile", stream_bytes + _LONGEST_DC_BYTES * max(blocks) + SLACK, np.uint8)
    # The tiles share one buffer, or a few where their windows are busier than the rest.
    likely_bytes = [int(1.1 * stream_bytes * n / geometry.blocks) + len(head) for n in blocks]
    room = 2 * max(likely_bytes)
    tiles: list[memoryview] = []
    while (done := len(tiles)) < len(windows):
        out = np.empty(sum(likely_bytes[done:]) + room, np.uint8)
        ends = np.zeros(len(windows) - done + 1, np.int64)
        count, room = _write_tiles(source, boxes[done:], head, size_at, bits, out, ends)
        files, offsets = out.data, ends.tolist()
        tiles += [files[offsets[i] : offsets[i + 1]] for i in range(count)]
    return tiles


def _with_full_dc_tables(header: JpegHeader) -> tuple[JpegHeader, int]:
    """A tile's rows start with any DC difference. Also gives the MCUs to copy in one run."""
    run = header.restart or header.geometry.blocks
    components = []
    for component in header.components:
        table = with_every_dc_category(component.dc_table)
        if table is None:  # With another table, every DC difference must be written anew.
            table, run = standard_components(50)[0].dc_table, 1
        components.append(component._replace(dc_table=table))
    return header._replace(components=tuple(components)), run


@inline
def _write_dc(out: Bytes, writer: Writer, codes: Ints, component: int, difference: int) -> Writer:
    size = bit_length(abs(difference))
    code = get(codes, component << 8 | size)
    value = (difference - (difference < 0)) & (1 << size) - 1
    return write(out, writer, code >> 5 << size | value, (code & 31) + size)


@inline
def _join_rows(source: _Source, left: int, top: int, across: int, down: int, out: Bytes) -> int:
    """Write the stream of one tile, and return its size in bytes."""
    bits, dc, ac_starts, ends = source.scan
    mcu_components, last_dc, mcu_blocks = (
        source.mcu_components,
        source.last_dc,
        len(source.mcu_components),
    )
    for component in range(len(last_dc)):
        put(last_dc, component, 0)
    writer = 0, 0
    for row in range(top, top + down):
        mcu = row * source.across + left
        row_end = mcu + across
        while mcu < row_end:
            run_end = min(row_end, (mcu // source.run + 1) * source.run)
            for place in range(mcu_blocks):
                block, component = mcu * mcu_blocks + place, get(mcu_components, place)
                difference = get(dc, block) - get(last_dc, component)
                put(last_dc, component, get(dc, block))
                writer = _write_dc(out, writer, source.dc_codes, component, difference)
                # The rest of the run follows the first MCU unchanged.
                through = block if place + 1 < mcu_blocks else run_end * mcu_blocks - 1
                writer = copy(out, writer, bits, get(ac_starts, block), get(ends, through))
            for place in range(mcu_blocks):
                put(
                    last_dc, get(mcu_components, place), get(dc, (run_end - 1) * mcu_blocks + place)
                )
            mcu = run_end
    return write(out, writer, 0x7F, 7)[0] >> 3


@kernel
def _write_tiles(
    source: _Source, boxes: Ints, head: Bytes, size_at: int, bits: Bytes, out: Bytes, ends: Ints
) -> tuple[int, int]:
    """Write files while they fit; return how many, and the room that the next one needs.

    A box is left, top, width and height in MCUs, then width and height in pixels.
    """
    head_size = len(head) - CHUNK
    for tile in range(len(boxes)):
        box, start = 6 * tile, get(ends, tile)
        left, top = get(boxes, box), get(boxes, box + 1)
        size = _join_rows(source, left, top, get(boxes, box + 2), get(boxes, box + 3), bits)
        room = head_size + 2 * size + 2 * CHUNK
        if start + room > len(out):
            return tile, room
        for done in range(0, head_size, CHUNK):
            copy_chunk(head, done, out, start + done)
        height_and_width = get(boxes, box + 5) << 16 | get(boxes, box + 4)
        for byte in range(4):
            put(out, start + size_at + byte, height_and_width >> 24 - 8 * byte)
        end = stuff(bits, size, out, start + head_size)
        put(out, end, 0xFF)
        put(out, end + 1, _END_MARKER)
        put(ends, tile + 1, end + 2)
    return len(boxes), 0
