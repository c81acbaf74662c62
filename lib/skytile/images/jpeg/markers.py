"""Reads and writes the segments that come before a JPEG's Huffman stream."""

import re
import struct
from collections.abc import Iterator
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
import simplejpeg

from skytile.core.errors import BadFileError
from skytile.images.jpeg.geometry import Geometry, geometry_of

SOF0, SOF1, DHT, RST0, SOI, EOI = 0xC0, 0xC1, 0xC4, 0xD0, 0xD8, 0xD9
SOS, DQT, DRI, APP0, APP2, APP14, COM = 0xDA, 0xDB, 0xDD, 0xE0, 0xE2, 0xEE, 0xFE
MOST_BLOCKS_IN_MCU = 10

_MARKER = re.compile(rb"\xff[^\x00\xff]")
_PLAIN_JFIF = b"JFIF\0\1\1\0\0\1\0\1\0\0"  # The source's own may hold a thumbnail.


class Component(NamedTuple):
    id: int
    steps: tuple[int, ...]  # of quantisation, in zigzag order
    dc_table: bytes  # as in a DHT segment: 16 counts, then the symbols
    ac_table: bytes


class Layout(NamedTuple):
    geometry: Geometry
    components: tuple[Component, ...]
    colour_segments: bytes
    is_rgb: bool
    restart: int  # MCUs from one restart marker to the next, or 0


def damaged(cause: str) -> BadFileError:
    return BadFileError(f"the JPEG is damaged ({cause}); copy it again from the original")


def read_header(data: bytes) -> tuple[Layout, int] | None:
    """The layout and where the stream starts, or None unless it is one 8-bit Huffman scan."""
    if data[:2] != bytes([0xFF, SOI]):
        return None
    frame, restart = b"", 0
    steps: dict[int, tuple[int, ...]] = {}
    tables: dict[int, bytes] = {}
    colour: list[tuple[int, bytes]] = []
    try:
        for marker, body, end in _segments(data):
            if marker in (SOF0, SOF1) and not frame:
                frame = body
            elif marker == DQT:
                steps.update(_read_steps(body))
            elif marker == DHT:
                tables.update(_read_tables(body))
            elif marker == DRI:
                (restart,) = struct.unpack(">H", body)
            elif marker == APP0 and body.startswith(b"JFIF\0") and len(body) >= 14:
                colour.append((marker, _PLAIN_JFIF))
            elif marker == APP2 and body.startswith(b"ICC_PROFILE\0"):
                colour.append((marker, body))
            elif marker == APP14 and body.startswith(b"Adobe") and len(body) >= 12:
                colour.append((marker, body[:12]))
            elif marker == SOS:
                layout = _layout(frame, body, steps, tables, colour, restart)
                return (layout, end) if layout else None
            elif marker < APP0:
                return None
    except (struct.error, LookupError) as error:
        raise damaged("its header is incomplete") from error
    raise damaged("it ends early, in its header")


def write_header(layout: Layout) -> tuple[bytes, int]:
    """Everything before a stream without restarts, and where its height and width go."""
    components = layout.components
    steps = list(dict.fromkeys(c.steps for c in components))
    dc_tables = list(dict.fromkeys(c.dc_table for c in components))
    ac_tables = list(dict.fromkeys(c.ac_table for c in components))
    head = bytes([0xFF, SOI]) + layout.colour_segments
    for slot, table in enumerate(steps):
        wide = max(table) > 255
        head += _segment(DQT, struct.pack(">B64H" if wide else "65B", wide << 4 | slot, *table))
    frame, scan = bytes([8, 0, 0, 0, 0, len(components)]), bytes([len(components)])
    for c, (across, down) in zip(components, layout.geometry.samplings.tolist(), strict=True):
        frame += bytes([c.id, across << 4 | down, steps.index(c.steps)])
        scan += bytes([c.id, dc_tables.index(c.dc_table) << 4 | ac_tables.index(c.ac_table)])
    baseline = max(map(max, steps)) <= 255 and max(len(dc_tables), len(ac_tables)) <= 2
    size_at = len(head) + 5
    head += _segment(SOF0 if baseline else SOF1, frame)
    for slot, codes in (*enumerate(dc_tables), *enumerate(ac_tables, 16)):
        head += _segment(DHT, bytes([slot]) + codes)
    return head + _segment(SOS, scan + bytes([0, 63, 0])), size_at


@cache
def standard_components(quality: int) -> tuple[Component, ...]:
    """Luma and chroma with the standard's Huffman tables and libjpeg's steps for a quality."""
    header = read_header(simplejpeg.encode_jpeg(np.zeros((8, 8, 3), np.uint8), quality))
    assert header
    return header[0].components[:2]


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def _segments(data: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Each marker, its body and its end. Like decoders, this skips whatever lies between them."""
    end = 2
    while found := _MARKER.search(data, end):
        start = found.end()
        end = start + max(2, int.from_bytes(data[start : start + 2]))
        if end <= len(data):
            yield data[start - 1], bytes(data[start + 2 : end]), end


def _read_steps(body: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    while body:
        table = struct.Struct(">x64H" if body[0] >> 4 else "x64B")
        yield body[0] & 15, table.unpack_from(body)
        body = body[table.size :]


def _read_tables(body: bytes) -> Iterator[tuple[int, bytes]]:
    while body:
        table = struct.Struct(f"B{16 + sum(body[1:17])}s")
        yield table.unpack_from(body)
        body = body[table.size :]


def _table(tables: dict[int, bytes], is_ac: int, slot: int) -> bytes:
    if table := tables.get(is_ac << 4 | slot):
        return table
    standard = standard_components(50)[slot]  # Motion-JPEG frames leave these out.
    return standard.ac_table if is_ac else standard.dc_table


def _layout(
    frame: bytes,
    scan: bytes,
    steps: dict[int, tuple[int, ...]],
    tables: dict[int, bytes],
    colour: list[tuple[int, bytes]],
    restart: int,
) -> Layout | None:
    depth, height, width, count = struct.unpack_from(">BHHB", frame)
    ids = frame[6::3]
    if depth != 8 or not height or not width or count not in (1, 3):
        return None
    if not count == scan[0] == len(ids) or scan[1:-3:2] != ids or len(scan) != 4 + 2 * count:
        return None
    # A lone component is coded block by block, whatever its sampling says.
    samplings = tuple(divmod(both, 16) for both in frame[7::3]) if count > 1 else ((1, 1),)
    if len(frame) != 6 + 3 * count or sum(map(prod, samplings)) > MOST_BLOCKS_IN_MCU:
        return None
    for factors in zip(*samplings, strict=True):
        if any(not 1 <= factor <= 4 or max(factors) % factor for factor in factors):
            return None
    components = tuple(
        Component(id, steps[slot], _table(tables, 0, slots >> 4), _table(tables, 1, slots & 15))
        for id, slot, slots in zip(ids, frame[8::3], scan[2:-3:2], strict=True)
    )
    found = dict(colour)
    says_rgb = found[APP14][11] == 0 if APP14 in found else ids == b"RGB"
    is_rgb = count == 3 and says_rgb and APP0 not in found
    segments = b"".join(_segment(*segment) for segment in colour)
    return Layout(geometry_of((width, height), samplings), components, segments, is_rgb, restart)
