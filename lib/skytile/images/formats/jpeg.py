"""JPEG and MPO by way of pixels."""

import math
import re
import struct
from dataclasses import dataclass, field, replace

import imagecodecs
import numpy as np
import simplejpeg

from skytile.core.blob import Blob, MemoryBlob
from skytile.core.errors import BadFileError
from skytile.core.header import Header
from skytile.images.blob_file import BlobFile
from skytile.images.damage import damaged
from skytile.images.exif import Exif
from skytile.images.pictures import (
    DecodedPicture,
    Patch,
    Pixels,
    Traits,
    decoded_picture,
    upright_header,
)
from skytile.images.tones import cmyk_as_rgb

MAX_SIDE_PX = 65500
_APP1, _APP2, _SCAN = 0xE1, 0xE2, 0xDA
_FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL, _LOSSLESS, _FIRST_ARITHMETIC = (0xC0, 0xC1), 0xC3, 0xC9
_END = b"\xff\xd9"
_EXIF, _XMP, _ICC = b"Exif\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"
_ICC_PART_BYTES = 65519
_MARKER = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_MAX_SEGMENTS = 4096
_MAX_STRAY_BYTES = 4096
# What libjpeg says of files that cameras really write, and that decode correctly
_HARMLESS = re.compile(
    "Invalid SOS parameters|unknown JFIF revision|Unknown Adobe color|bad ICC marker"
    "|extraneous bytes before marker 0x(?!d[0-79])|Could not determine subsampling"
)
_SURPLUS = re.compile(r"(\d+) extraneous bytes before marker 0xd9")


@dataclass(slots=True)
class _Segments:
    """What precedes the first scan."""

    frame: int = 0
    precision: int = 0
    width: int = 0
    height: int = 0
    components: int = 0
    exif: bytes = b""
    xmp: bytes = b""
    profile_parts: list[bytes] = field(default_factory=list)
    scan_offset: int = 0


def probe(file: BlobFile) -> Header:
    return _header(_read_segments(file), file.blob.size)


def open_picture(blob: Blob, scale: float) -> DecodedPicture:
    data = blob.read()
    found = _read_segments(BlobFile(MemoryBlob(data)))
    header = _header(found, len(data))
    # A reduced copy ends in a part-filled pixel, which must not be turned to the front.
    leading = {2: [0], 3: [0, 1], 4: [1], 6: [1], 7: [0, 1], 8: [0]}.get(header.orientation, [])
    stored = (found.width, found.height)
    reduction = next(
        factor
        for factor in (8, 4, 2, 1)
        if factor == 1
        or (
            factor * scale <= 1
            and min(stored) >= 8 * factor
            and not any(stored[axis] % factor for axis in leading)
        )
    )
    pixels = _decode(data, found, reduction)
    if found.components == 4:
        pixels, traits = cmyk_as_rgb(pixels), Traits(converted=True)
    else:
        traits = Traits(profile=b"".join(part[2:] for part in sorted(found.profile_parts)))
    picture = decoded_picture(Patch(pixels), traits, header.orientation)
    if pixels.shape[1::-1] == stored:
        return picture
    return replace(picture, reduced_extent=(header.width / reduction, header.height / reduction))


def encode(pixels: Pixels, quality: int, profile: bytes) -> bytes:
    if max(pixels.shape) > MAX_SIDE_PX:
        raise BadFileError(f"a JPEG is at most {MAX_SIDE_PX} px a side; use --codec png")
    space, sampling = ("GRAY", "Gray") if pixels.shape[2] == 1 else ("RGB", "420")
    if pixels.strides[1:] != (pixels.shape[2], 1) or pixels.strides[0] < 0:
        pixels = pixels.copy()
    data: bytes = simplejpeg.encode_jpeg(pixels, quality, space, sampling, fastdct=False)
    parts = [profile[at : at + _ICC_PART_BYTES] for at in range(0, len(profile), _ICC_PART_BYTES)]
    if not 0 < len(parts) < 256:
        return data
    segments = [
        struct.pack(">BBH12sBB", 0xFF, _APP2, len(part) + 16, _ICC, number, len(parts)) + part
        for number, part in enumerate(parts, 1)
    ]
    after_jfif = 4 + int.from_bytes(data[4:6])
    return b"".join([data[:after_jfif], *segments, data[after_jfif:]])


def _read_segments(file: BlobFile) -> _Segments:
    found, position = _Segments(), 2
    for _ in range(_MAX_SEGMENTS):
        match = _MARKER.match(file.at(position, 4))
        match = match or _MARKER.search(file.at(position, _MAX_STRAY_BYTES))
        if not match:
            break
        marker, start, length = match[1][0], position + match.end(), int.from_bytes(match[2]) - 2
        position = start + max(length, 0)
        if marker == _SCAN and found.frame:
            found.scan_offset = position
            return found
        if marker in _FRAMES:
            found.frame = marker
            fields = struct.unpack(">BHHB", file.at(start, 6))
            found.precision, found.height, found.width, found.components = fields
        elif marker in (_APP1, _APP2):
            body = file.at(start, length)
            if body.startswith(_EXIF) and not found.exif:
                found.exif = body[len(_EXIF) + 1 :]
            elif body.startswith(_XMP):
                found.xmp += body
            elif body.startswith(_ICC):
                found.profile_parts.append(body[len(_ICC) :])
    raise damaged("no picture follows the JPEG header")


def _header(found: _Segments, file_bytes: int) -> Header:
    if found.components not in (1, 3, 4):
        raise BadFileError(f"the JPEG has {found.components} colour components; save it as RGB")
    bands, dtype = min(found.components, 3), "uint8" if found.precision <= 8 else "uint16"
    stored = Header("jpeg", found.width, found.height, bands=bands, dtype=dtype)
    header = upright_header(stored, Exif.of(found.exif), found.xmp)
    blocks = found.width * found.height // 64
    if found.frame < _FIRST_ARITHMETIC and (file_bytes - found.scan_offset) * 8 < blocks:
        raise damaged(f"{file_bytes} bytes cannot hold {found.width}x{found.height} pixels")
    return header


def _decode(data: bytes, found: _Segments, reduction: int) -> Pixels:
    """libjpeg fills what is missing with grey and only warns, so warnings count as damage."""
    if found.precision == 8 and found.frame != _LOSSLESS:
        try:
            return _decode_8bit(data, found, reduction)
        except ValueError as warning:
            if found.frame in _SEQUENTIAL and "Premature end of JPEG file" in str(warning):
                return _decode_8bit(data + _END, found, reduction)  # only the marker may be missing
            if not (_HARMLESS.search(str(warning)) or _is_padding(str(warning), data, found)):
                raise
    if data.find(_END, found.scan_offset) < 0:
        raise damaged("the JPEG has no end marker")
    return np.asarray(imagecodecs.jpeg8_decode(data))


def _decode_8bit(data: bytes, found: _Segments, reduction: int) -> Pixels:
    pixels: Pixels = simplejpeg.decode_jpeg(
        data,
        {1: "GRAY", 3: "RGB", 4: "CMYK"}[found.components],
        min_width=math.ceil(found.width / reduction) if reduction > 1 else 0,
        min_height=math.ceil(found.height / reduction) if reduction > 1 else 0,
    )
    return pixels


def _is_padding(warning: str, data: bytes, found: _Segments) -> bool:
    """Bytes after the last block are a camera's filler if alike, and otherwise lost picture."""
    if not (surplus := _SURPLUS.search(warning)):
        return False
    end = data.find(_END, found.scan_offset)
    return len(set(data[end - int(surplus[1]) : end])) == 1
