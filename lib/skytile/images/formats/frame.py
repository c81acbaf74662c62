"""A decoded frame of a video as bytes: its size, then its RGB pixels. No file has this form."""

import struct

import numpy as np

from skytile.core.arrays import Bytes
from skytile.core.blob import Blob
from skytile.images.blob_file import BlobFile
from skytile.images.pictures import BandInfo, DecodedPicture, Patch
from skytile.sources.header import VIDEO, Header

_START = struct.Struct("<8sII")


def pack(pixels: Bytes) -> bytes:
    height, width, _ = pixels.shape
    return b"".join([_START.pack(b"SKYFRAME", width, height), np.ascontiguousarray(pixels).data])


def packed_size(size: tuple[int, int]) -> int:
    return _START.size + size[0] * size[1] * 3


def probe(file: BlobFile) -> Header:
    return Header(VIDEO, *_START.unpack(file.at(0, _START.size))[1:])


def open_picture(blob: Blob, scale: float) -> DecodedPicture:
    data = blob.read()
    _, width, height = _START.unpack_from(data)
    pixels = np.frombuffer(data, np.uint8, offset=_START.size).reshape(height, width, 3)
    return DecodedPicture(Patch(pixels), BandInfo())
