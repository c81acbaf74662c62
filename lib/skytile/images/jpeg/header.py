"""Reads and writes a JPEG's segments up to the first scan: its frame and its tables."""

import struct
from collections.abc import Iterator
from functools import cache, lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
import simplejpeg

from skytile.core.errors import BadFileError
from skytile.images.exif import fetch_from
from skytile.images.formats import jpeg_segments as markers
from skytile.images.formats.jpeg_segments import segments, write_segment
from skytile.images.jpeg.geometry import Geometry, geometry_of

MOST_BLOCKS_IN_MCU = 10

_KINDS = (markers.SOF_BASELINE, markers.SOF_EXTENDED, markers.SOF_PROGRESSIVE)
_PLAIN_JFIF = markers.JFIF + b"\1\1\0\0\1\0\1\0\0"  # The source's own may hold a thumbnail.


class Component(NamedTuple):
    id: int
    quant_table: tuple[int, ...]  # in zigzag order
    dc_table: bytes  # as in a DHT segment: 16 counts, then the symbols
    ac_table: bytes


class JpegHeader(NamedTuple):
    geometry: Geometry
    components: tuple[Component, ...]
    colour_segments: bytes
    is_rgb: bool
    restart: int  # MCUs from one restart marker to the next, or 0
    progressive: bool  # If so, the Huffman tables and restarts are those of its scan once merged.


def damaged(cause: str) -> BadFileError:
    return BadFileError(f"the JPEG is damaged ({cause}); copy it again from the original")


def read_header(data: bytes) -> tuple[JpegHeader, int] | None:
    """The header and the offset of the scan's data, or None for a kind that must be decoded."""
    if not data.startswith(markers.SOI):
        return None
    kind, frame, restart = 0, b"", 0
    quant_tables: dict[int, tuple[int, ...]] = {}
    tables: dict[int, bytes] = {}
    colour: list[tuple[int, bytes]] = []
    try:
        for marker, start, stop in segments(fetch_from(data)):
            body = data[start:stop]
            if stop > len(data):
                break
            if marker in _KINDS and not frame:
                kind, frame = marker, body
            elif marker == markers.DQT:
                quant_tables.update(_read_quant_tables(body))
            elif marker == markers.DHT:
                tables.update(read_tables(body))
            elif marker == markers.DRI:
                (restart,) = struct.unpack(">H", body)
            elif marker == markers.APP0 and body.startswith(markers.JFIF) and len(body) >= 14:
                colour.append((marker, _PLAIN_JFIF))
            elif marker == markers.APP2 and body.startswith(markers.ICC):
                colour.append((marker, body))
            elif marker == markers.APP14 and body.startswith(b"Adobe") and len(body) >= 12:
                colour.append((marker, body[:12]))
            elif marker == markers.SOS:
                scan = None if kind == markers.SOF_PROGRESSIVE else body
                header = _parse_header(frame, scan, quant_tables, tables, colour, restart)
                return (header, stop) if header else None
            elif marker < markers.APP0:
                return None
    except (struct.error, LookupError) as error:
        raise damaged("its header is incomplete") from error
    raise damaged("it ends early, in its header")


@lru_cache(16)
def write_header(header: JpegHeader) -> tuple[bytes, int]:
    """Everything before a stream without restarts, and where its height and width go."""
    components = header.components
    quant_tables = list(dict.fromkeys(c.quant_table for c in components))
    dc_tables = list(dict.fromkeys(c.dc_table for c in components))
    ac_tables = list(dict.fromkeys(c.ac_table for c in components))
    head = markers.SOI + header.colour_segments
    for slot, table in enumerate(quant_tables):
        wide = max(table) > 255
        head += write_segment(
            markers.DQT, struct.pack(">B64H" if wide else "65B", wide << 4 | slot, *table)
        )
    frame, scan = bytes([8, 0, 0, 0, 0, len(components)]), bytes([len(components)])
    for c, (across, down) in zip(components, header.geometry.samplings.tolist(), strict=True):
        frame += bytes([c.id, across << 4 | down, quant_tables.index(c.quant_table)])
        scan += bytes([c.id, dc_tables.index(c.dc_table) << 4 | ac_tables.index(c.ac_table)])
    baseline = max(map(max, quant_tables)) <= 255 and max(len(dc_tables), len(ac_tables)) <= 2
    size_at = len(head) + 5
    head += write_segment(markers.SOF_BASELINE if baseline else markers.SOF_EXTENDED, frame)
    for slot, codes in (*enumerate(dc_tables), *enumerate(ac_tables, 16)):
        head += write_segment(markers.DHT, bytes([slot]) + codes)
    return head + write_segment(markers.SOS, scan + markers.FULL_SPECTRUM), size_at


@cache
def standard_components(quality: int) -> tuple[Component, ...]:
    """Luma and chroma, with the tables that libjpeg writes at this quality."""
    parsed = read_header(simplejpeg.encode_jpeg(np.zeros((8, 8, 3), np.uint8), quality))
    assert parsed
    return parsed[0].components[:2]


def _read_quant_tables(body: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    while body:
        table = struct.Struct(">x64H" if body[0] >> 4 else "x64B")
        yield body[0] & 15, table.unpack_from(body)
        body = body[table.size :]


def read_tables(body: bytes) -> Iterator[tuple[int, bytes]]:
    while body:
        table = struct.Struct(f"B{16 + sum(body[1:17])}s")
        yield table.unpack_from(body)
        body = body[table.size :]


def _table(tables: dict[int, bytes], is_ac: int, slot: int) -> bytes:
    if table := tables.get(is_ac << 4 | slot):
        return table
    standard = standard_components(50)[slot]  # Motion-JPEG frames leave these out.
    return standard.ac_table if is_ac else standard.dc_table


def _parse_header(
    frame: bytes,
    scan: bytes | None,
    quant_tables: dict[int, tuple[int, ...]],
    tables: dict[int, bytes],
    colour: list[tuple[int, bytes]],
    restart: int,
) -> JpegHeader | None:
    depth, height, width, count = struct.unpack_from(">BHHB", frame)
    ids = frame[6::3]
    if depth != 8 or not height or not width or count not in (1, 3):
        return None
    progressive = scan is None
    if scan is None:
        selectors = [byte for c, id in enumerate(ids) for byte in (id, 0x11 * min(c, 1))]
        scan, tables, restart = bytes([count, *selectors]) + markers.FULL_SPECTRUM, {}, 0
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
        Component(
            id, quant_tables[slot], _table(tables, 0, slots >> 4), _table(tables, 1, slots & 15)
        )
        for id, slot, slots in zip(ids, frame[8::3], scan[2:-3:2], strict=True)
    )
    found = dict(colour)
    says_rgb = found[markers.APP14][11] == 0 if markers.APP14 in found else ids == b"RGB"
    is_rgb = count == 3 and says_rgb and markers.APP0 not in found
    kept = b"".join(write_segment(*segment) for segment in colour)
    geometry = geometry_of((width, height), samplings)
    return JpegHeader(geometry, components, kept, is_rgb, restart, progressive)
