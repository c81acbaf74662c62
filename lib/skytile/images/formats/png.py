"""PNG of any depth."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import imagecodecs
import numpy as np

from skytile.core.blob import Blob, MemoryBlob
from skytile.core.header import Header
from skytile.images.blanks import blank_grid, is_small
from skytile.images.blob_file import BlobFile
from skytile.images.damage import damage_reported, damaged
from skytile.images.exif import Exif
from skytile.images.limits import decoded_bytes
from skytile.images.pictures import (
    DecodedPicture,
    Patch,
    Pixels,
    Traits,
    decoded_picture,
    upright_header,
)

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by bands
_BANDS = {colour_type: bands for bands, colour_type in _COLOUR_TYPES.items()}
_PALETTE = 3
_LAYOUT = struct.Struct(">IIBB3x")
_UP_FILTER = 2
_XMP = b"XML:com.adobe.xmp\0"
_MAX_CHUNKS = 4096  # before the pixels
_MAX_NOTE_BYTES = 16 << 20
_MAX_DEFLATE_RATIO = 1032


def probe(file: BlobFile) -> Header:
    notes = dict(_notes(file))
    header = _header(notes, file.blob.size)
    if (header.bands in (2, 4) or b"tRNS" in notes) and is_small(header, file.blob.size):
        valid = open_picture(file.blob, 1).whole.valid
        if valid is not None:
            return replace(header, blank=blank_grid(valid, header.size, (1, 1)))
    return header


def open_picture(blob: Blob, scale: float) -> DecodedPicture:
    data = blob.read()
    notes = dict(_notes(BlobFile(MemoryBlob(data))))
    header = _header(notes, len(data))
    with damage_reported():
        pixels, valid = np.atleast_3d(imagecodecs.png_decode(data)), None
    if pixels.shape[2] > header.bands:  # libpng has made a band of the transparent colour
        pixels, valid = pixels[..., :-1], pixels[..., -1] > 0
    traits = Traits(alpha=pixels.shape[2] in (2, 4), profile=_profile(notes.get(b"iCCP", b"")))
    return decoded_picture(Patch(pixels, valid), traits, header.orientation)


def can_hold(pixels: Pixels, traits: Traits) -> bool:
    """A fourth band that is not opacity, such as infrared, would be taken for it."""
    return pixels.dtype in (np.uint8, np.uint16) and pixels.shape[2] - traits.alpha in (1, 3)


def encode(pixels: Pixels, profile: bytes) -> bytes:
    """Twice as fast as libpng at its fastest, and smaller: one filter, then libdeflate."""
    height, width, bands = pixels.shape
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    rows = stored.view(np.uint8).reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = _UP_FILTER
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    layout = _LAYOUT.pack(width, height, 8 * pixels.itemsize, _COLOUR_TYPES[bands])
    return b"".join(
        [
            _SIGNATURE,
            *_chunk(b"IHDR", layout),
            *(_chunk(b"iCCP", b"ICC\0\0" + _deflate(profile)) if profile else ()),
            *_chunk(b"IDAT", _deflate(filtered.data.cast("B"))),
            *_chunk(b"IEND", b""),
        ]
    )


def _deflate(data: bytes | memoryview) -> bytes:
    return bytes(imagecodecs.deflate_encode(data, level=1))  # type: ignore[arg-type]


def _chunk(kind: bytes, body: bytes) -> tuple[bytes, ...]:
    checksum = imagecodecs.deflate_crc32(body, zlib.crc32(kind))
    return len(body).to_bytes(4), kind, body, checksum.to_bytes(4)


def _notes(file: BlobFile) -> Iterator[tuple[bytes, bytes]]:
    """The chunks before the pixels that say what those are."""
    position = len(_SIGNATURE)
    for _ in range(_MAX_CHUNKS):
        start = file.at(position, 8)
        if len(start) < 8:
            break
        length, kind = struct.unpack(">I4s", start)
        if kind == b"IDAT":
            return
        is_xmp = kind == b"iTXt" and file.at(position + 8, len(_XMP)) == _XMP
        if is_xmp or kind in (b"IHDR", b"tRNS", b"iCCP", b"eXIf"):
            yield kind, file.at(position + 8, min(length, _MAX_NOTE_BYTES))
        position += length + 12
    raise damaged("no picture follows the PNG header")


def _header(notes: dict[bytes, bytes], file_bytes: int) -> Header:
    if len(notes.get(b"IHDR", b"")) < _LAYOUT.size:
        raise damaged("the PNG has no whole header")
    width, height, depth, colour_type = _LAYOUT.unpack_from(notes[b"IHDR"])
    if colour_type not in (*_BANDS, _PALETTE):
        raise damaged(f"a PNG has no colour type {colour_type}")
    bands = 3 + (b"tRNS" in notes) if colour_type == _PALETTE else _BANDS[colour_type]
    stored = Header("png", width, height, bands=bands, dtype="uint16" if depth > 8 else "uint8")
    header = upright_header(stored, Exif.of(notes.get(b"eXIf", b"")), notes.get(b"iTXt", b""))
    packed = depth < 8 or colour_type == _PALETTE
    if (width * height // 8 if packed else decoded_bytes(header)) > file_bytes * _MAX_DEFLATE_RATIO:
        raise damaged(f"{file_bytes} bytes cannot hold {width}x{height} pixels")
    return header


def _profile(chunk: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(chunk.partition(b"\0")[2][1:], _MAX_NOTE_BYTES)
    return b""
