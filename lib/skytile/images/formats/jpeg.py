"""JPEG and MPO: probing, and decoding and encoding with libjpeg-turbo."""

import math
import struct
from dataclasses import dataclass, field, replace

import imagecodecs
import numpy as np
import simplejpeg

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.images.blob_file import BlobFile
from skytile.images.damage import damage_reported, damaged
from skytile.images.exif import Exif, Fetch, fetch_from
from skytile.images.formats import jpeg_segments as markers
from skytile.images.formats.jpeg_segments import segments, write_segment
from skytile.images.pictures import (
    BandInfo,
    DecodedPicture,
    Patch,
    Pixels,
    contiguous,
    decoded_picture,
    upright_header,
)
from skytile.images.tone_mapping import cmyk_as_rgb
from skytile.sources.header import Header

MAX_SIDE_PX = 65500
_EXIF, _XMP = b"Exif\0", b"http://ns.adobe.com/xap/1.0/\0"
_ICC_PART_BYTES = 65519
_KEPT_FILLER_BYTES = 2
_FRAME = struct.Struct(">BHHB")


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
    return _header(_read_segments(file.at), file.blob.size)


def open_picture(blob: Blob, scale: float) -> DecodedPicture:
    data = blob.read()
    found = _read_segments(fetch_from(data))
    header = _header(found, len(data))
    stored = (found.width, found.height)
    reduction = _reduction(stored, header.orientation, scale)
    pixels = _decode(data, found, reduction)
    if found.components == 4:
        pixels, band_info = cmyk_as_rgb(pixels), BandInfo(converted=True)
    else:
        band_info = BandInfo(profile=b"".join(part[2:] for part in sorted(found.profile_parts)))
    picture = decoded_picture(Patch(pixels), band_info, header.orientation)
    if pixels.shape[1::-1] == stored:
        return picture
    return replace(picture, reduced_extent=(header.width / reduction, header.height / reduction))


def encode(pixels: Pixels, quality: int, profile: bytes) -> bytes:
    if max(pixels.shape) > MAX_SIDE_PX:
        raise BadFileError(f"a JPEG is at most {MAX_SIDE_PX} px a side; use --codec png")
    space, sampling = ("GRAY", "Gray") if pixels.shape[2] == 1 else ("RGB", "420")
    if pixels.strides[1:] != (pixels.shape[2], 1) or pixels.strides[0] < 0:
        pixels = contiguous(pixels)
    data: bytes = simplejpeg.encode_jpeg(pixels, quality, space, sampling, fastdct=False)
    parts = [profile[at : at + _ICC_PART_BYTES] for at in range(0, len(profile), _ICC_PART_BYTES)]
    if not 0 < len(parts) < 256:
        return data
    added = [
        write_segment(markers.APP2, markers.ICC + bytes([number, len(parts)]) + part)
        for number, part in enumerate(parts, 1)
    ]
    after_jfif = 4 + int.from_bytes(data[4:6])
    return b"".join([data[:after_jfif], *added, data[after_jfif:]])


def _read_segments(fetch: Fetch) -> _Segments:
    found = _Segments()
    for marker, start, stop in segments(fetch):
        if marker == markers.SOS and found.frame:
            found.scan_offset = stop
            return found
        if marker in markers.FRAMES:
            found.frame = marker
            if len(frame := fetch(start, _FRAME.size)) < _FRAME.size:
                break
            fields = _FRAME.unpack(frame)
            found.precision, found.height, found.width, found.components = fields
        elif marker in (markers.APP1, markers.APP2):
            body = fetch(start, stop - start)
            if body.startswith(_EXIF) and not found.exif:
                found.exif = body[len(_EXIF) + 1 :]
            elif body.startswith(_XMP):
                found.xmp += body
            elif body.startswith(markers.ICC):
                found.profile_parts.append(body[len(markers.ICC) :])
    raise damaged("no picture follows the JPEG header")


def _header(found: _Segments, file_bytes: int) -> Header:
    if found.components not in (1, 3, 4):
        raise BadFileError(f"the JPEG has {found.components} colour components; save it as RGB")
    bands, dtype = min(found.components, 3), "uint8" if found.precision <= 8 else "uint16"
    stored = Header("jpeg", found.width, found.height, bands=bands, dtype=dtype)
    header = upright_header(stored, Exif.of(found.exif), found.xmp)
    blocks = found.width * found.height // 64
    if found.frame < markers.SOF_ARITHMETIC and (file_bytes - found.scan_offset) * 8 < blocks:
        raise damaged(f"{file_bytes} bytes cannot hold {found.width}x{found.height} pixels")
    return header


def _reduction(stored: tuple[int, int], orientation: int, scale: float) -> int:
    # A reduced copy may end in a part-filled pixel, which must not be turned to the front.
    reversed_axes = {2: [0], 3: [0, 1], 4: [1], 6: [1], 7: [0, 1], 8: [0]}.get(orientation, [])
    for factor in (8, 4, 2):
        divides = all(stored[axis] % factor == 0 for axis in reversed_axes)
        if factor * scale <= 1 and min(stored) >= 8 * factor and divides:
            return factor
    return 1


def _decode(data: bytes, found: _Segments, reduction: int) -> Pixels:
    if found.precision == 8 and found.frame != markers.SOF_LOSSLESS:
        closed = markers.with_end_marker(data, found.scan_offset)
        try:
            return _decode_strictly(closed, found, reduction)
        except BadFileError as warning:
            if "Could not determine subsampling" not in str(warning):
                return _decode_strictly(_without_quirks(closed, found), found, reduction)
    # This decoder takes the rare kinds, but passes over warnings.
    if data.find(markers.EOI, found.scan_offset) < 0:
        raise damaged("the JPEG has no end marker")
    with damage_reported():
        return np.asarray(imagecodecs.jpeg8_decode(data))


def _decode_strictly(data: bytes, found: _Segments, reduction: int) -> Pixels:
    """libjpeg fills what is missing with grey and only warns, so any warning counts as damage."""
    space = {1: "GRAY", 3: "RGB", 4: "CMYK"}[found.components]
    sides = (found.width, found.height)
    width, height = (math.ceil(side / reduction) if reduction > 1 else 0 for side in sides)
    with damage_reported():
        pixels: Pixels = simplejpeg.decode_jpeg(data, space, min_width=width, min_height=height)
    return pixels


def _without_quirks(data: bytes, found: _Segments) -> bytes:
    """Mend the harmless things that cameras write. A warning of one would hide any later one."""
    head = markers.SOI
    for marker, start, stop in segments(fetch_from(data)):
        body = data[start:stop]
        if marker == markers.APP0 and body.startswith(markers.JFIF):
            body = markers.JFIF + b"\1" + body[6:]  # the only major version
        elif marker == markers.SOS and found.frame in (markers.SOF_BASELINE, markers.SOF_EXTENDED):
            body = body[:-3] + markers.FULL_SPECTRUM
        if marker != markers.APP2:
            head += write_segment(marker, body)
    stream, end, _ = data[found.scan_offset :].partition(markers.EOI)
    filler = len(stream) - len(stream.rstrip(b"\0\xff" + stream[-1:]))
    # The stream itself may end in such bytes, and libjpeg reads a few ahead without complaint.
    return head + stream[: len(stream) - max(filler - _KEPT_FILLER_BYTES, 0)] + end
