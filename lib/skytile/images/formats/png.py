"""PNG of any depth."""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import imagecodecs
import numpy as np

from skytile.core.blob import Blob, MemoryBlob
from skytile.images.blob_file import BlobFile
from skytile.images.damage import damage_reported, damaged
from skytile.images.exif import Exif, Fetch, fetch_from
from skytile.images.limits import decoded_bytes
from skytile.images.nodata import is_small, nodata_grid
from skytile.images.pictures import (
    BandInfo,
    DecodedPicture,
    Patch,
    Pixels,
    decoded_picture,
    upright_header,
)
from skytile.sources.header import Header

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by bands
_BANDS = {colour_type: bands for bands, colour_type in _COLOUR_TYPES.items()}
_PALETTE = 3
_LAYOUT = struct.Struct(">IIBB3x")
_LEAST_PLAIN_PIXELS = 128 * 128
_PLAIN_ORDER = re.compile(rb"IHDR([a-z]...)*(IDAT)+([a-z]...)*IEND")  # Lower case is optional.
_XMP = b"XML:com.adobe.xmp\0"
_MAX_CHUNKS = 4096  # before the pixels
_MAX_METADATA_BYTES = 16 << 20
_MAX_DEFLATE_RATIO = 1032


def probe(file: BlobFile) -> Header:
    metadata = dict(_metadata_chunks(file))
    header = _header(metadata, file.blob.size)
    if (header.bands in (2, 4) or b"tRNS" in metadata) and is_small(header, file.blob.size):
        valid = open_picture(file.blob, 1).whole.valid
        if valid is not None:
            return replace(header, blank=nodata_grid(valid, header.size, (1, 1)))
    return header


def open_picture(blob: Blob, scale: float) -> DecodedPicture:
    data = blob.read()
    metadata = dict(_metadata_chunks(BlobFile(MemoryBlob(data))))
    header = _header(metadata, len(data))
    pixels, valid = _decode_plain(data, metadata), None
    if pixels is None:
        with damage_reported():
            pixels = np.atleast_3d(imagecodecs.png_decode(data))
    if pixels.shape[2] > header.bands:  # libpng has made a band of the transparent colour
        pixels, valid = pixels[..., :-1], pixels[..., -1] > 0
    band_info = BandInfo(
        alpha=pixels.shape[2] in (2, 4), profile=_profile(metadata.get(b"iCCP", b""))
    )
    return decoded_picture(Patch(pixels, valid), band_info, header.orientation)


def can_hold(pixels: Pixels, band_info: BandInfo) -> bool:
    """A fourth band that is not opacity, such as infrared, would be taken for it."""
    return pixels.dtype in (np.uint8, np.uint16) and pixels.shape[2] - band_info.alpha in (1, 3)


def encode(pixels: Pixels, profile: bytes) -> bytes:
    from skytile.images.formats import deflate, png_filters

    height, width, bands = pixels.shape
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    filtered = png_filters.filtered(stored.view(np.uint8).reshape(height, -1), stored[0, 0].nbytes)
    layout = _LAYOUT.pack(width, height, 8 * pixels.itemsize, _COLOUR_TYPES[bands])
    return b"".join(
        [
            _SIGNATURE,
            *_chunk(b"IHDR", layout),
            *(_chunk(b"iCCP", b"ICC\0\0" + zlib.compress(profile)) if profile else ()),
            *_chunk(b"IDAT", deflate.compress(filtered)),
            *_chunk(b"IEND", b""),
        ]
    )


def _decode_plain(data: bytes, metadata: dict[bytes, bytes]) -> Pixels | None:
    """Faster than libpng. None for a small, unusual or damaged file, which is left to that."""
    width, height, depth, colour_type = _LAYOUT.unpack_from(metadata[b"IHDR"])
    if (
        width * height < _LEAST_PLAIN_PIXELS
        or depth not in (8, 16)
        or colour_type == _PALETTE
        or metadata[b"IHDR"][10:] != bytes(3)  # interlaced
        or b"tRNS" in metadata
        or not (stream := _checked_stream(data))
    ):
        return None
    from skytile.images.formats.png_filters import unfiltered

    def inflate(out: memoryview) -> int:
        with suppress(imagecodecs.DeflateError):
            return len(imagecodecs.deflate_decode(stream, out=out))
        return 0

    pixel_bytes = _BANDS[colour_type] * depth // 8
    if (rows := unfiltered(inflate, height, width * pixel_bytes, pixel_bytes)) is None:
        return None
    stored = rows.view(f">u{depth // 8}")
    return stored.astype(f"u{depth // 8}", copy=False).reshape(height, width, -1)


def _checked_stream(data: bytes) -> bytes | None:
    """The IDAT chunks as one, if all chunks are in order and their checksums are right."""
    view, kinds, parts = memoryview(data), [], []
    for kind, start, stop in _chunks(fetch_from(data)):
        if _checksum(kind, view[start:stop]) != data[stop : stop + 4]:
            return None
        kinds.append(kind)
        if kind == b"IDAT":
            parts.append(view[start:stop])
        if kind == b"IEND":
            break
    return b"".join(parts) if _PLAIN_ORDER.fullmatch(b"".join(kinds)) else None


def _checksum(kind: bytes, body: bytes | memoryview) -> bytes:
    return imagecodecs.deflate_crc32(body, zlib.crc32(kind)).to_bytes(4)  # type: ignore[arg-type]


def _chunk(kind: bytes, body: bytes) -> tuple[bytes, ...]:
    return len(body).to_bytes(4), kind, body, _checksum(kind, body)


def _chunks(fetch: Fetch) -> Iterator[tuple[bytes, int, int]]:
    """Each one's kind, and where its body starts and stops."""
    position = len(_SIGNATURE)
    while len(head := fetch(position, 8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        yield kind, position + 8, position + 8 + length
        position += length + 12


def _metadata_chunks(file: BlobFile) -> Iterator[tuple[bytes, bytes]]:
    """Those before the first IDAT that describe the pixels."""
    for kind, start, stop in islice(_chunks(file.at), _MAX_CHUNKS):
        if kind == b"IDAT":
            return
        is_xmp = kind == b"iTXt" and file.at(start, len(_XMP)) == _XMP
        if is_xmp or kind in (b"IHDR", b"tRNS", b"iCCP", b"eXIf"):
            yield kind, file.at(start, min(stop - start, _MAX_METADATA_BYTES))
    raise damaged("no picture follows the PNG header")


def _header(metadata: dict[bytes, bytes], file_bytes: int) -> Header:
    if len(metadata.get(b"IHDR", b"")) < _LAYOUT.size:
        raise damaged("the PNG has no whole header")
    width, height, depth, colour_type = _LAYOUT.unpack_from(metadata[b"IHDR"])
    if colour_type not in (*_BANDS, _PALETTE):
        raise damaged(f"a PNG has no colour type {colour_type}")
    bands = 3 + (b"tRNS" in metadata) if colour_type == _PALETTE else _BANDS[colour_type]
    stored = Header("png", width, height, bands=bands, dtype="uint16" if depth > 8 else "uint8")
    header = upright_header(stored, Exif.of(metadata.get(b"eXIf", b"")), metadata.get(b"iTXt", b""))
    packed = depth < 8 or colour_type == _PALETTE
    if (width * height // 8 if packed else decoded_bytes(header)) > file_bytes * _MAX_DEFLATE_RATIO:
        raise damaged(f"{file_bytes} bytes cannot hold {width}x{height} pixels")
    return header


def _profile(chunk: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(chunk.partition(b"\0")[2][1:], _MAX_METADATA_BYTES)
    return b""
