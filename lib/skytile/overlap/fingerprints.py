"""A picture in 1,024 bits, of which near copies share most. docs/splits.md gives the format."""

import io
from contextlib import suppress

import numpy as np
import xxhash
from PIL import Image

from skytile.core.blob import Blob
from skytile.core.header import Header
from skytile.core.source import HEAD_BYTES
from skytile.images import read_small
from skytile.images.exif import Exif
from skytile.images.pictures import upright
from skytile.overlap.filters import Grey, grey_of, resized

VERSION = b"\x01"
SIDE = 32
FINGERPRINT_BYTES = len(VERSION) + SIDE * SIDE // 8
# Bit i tells of cell CELL_OF_BIT[i], so that any few bytes are a sample of the whole picture.
CELL_OF_BIT = np.arange(SIDE * SIDE) * 397 % (SIDE * SIDE)

# Four binomial passes along a line of cells, which leave its two ends as they are.
_PASS = (np.eye(SIDE, k=-1) + 2 * np.eye(SIDE) + np.eye(SIDE, k=1)) / 4
_PASS[[0, -1]] = np.eye(SIDE)[[0, -1]]
_BLUR = np.linalg.matrix_power(_PASS, 4)

_FLAT_LEVELS = 0.4
_BLACK_LEVEL = 24
_THUMBNAIL_PX = 160


def fingerprint_of(blob: Blob, header: Header) -> bytes:
    if header.format == "jpeg" and (thumbnail := _thumbnail(blob.read(0, HEAD_BYTES), header)):
        pixels = upright(np.asarray(thumbnail), header.orientation)
    else:
        pixels = read_small(blob, header, _THUMBNAIL_PX, _THUMBNAIL_PX)
    image = Image.fromarray(pixels)
    return VERSION + _bits(resized(grey_of(image), (SIDE, SIDE)))


def _bits(grey: Grey) -> bytes:
    # Taken twice, the difference leaves nothing of vignetting, which distinct pictures share.
    detail = grey - _BLUR @ grey @ _BLUR.T
    detail -= _BLUR @ detail @ _BLUR.T
    # Flat cells get bits by chance, so that plain pictures do not all look alike.
    chance = np.random.default_rng(xxhash.xxh3_64_intdigest(grey.tobytes())).random(grey.shape)
    bits = np.where(abs(detail) < _FLAT_LEVELS, chance < 0.5, detail > 0)
    return np.packbits(bits.ravel()[CELL_OF_BIT]).tobytes()


def _thumbnail(head: bytes, header: Header) -> Image.Image | None:
    """The camera's own small copy, unless the picture has been edited since."""
    start = head.find(b"Exif\0\0")
    if start <= 2:
        return None
    block = head[start : start + int.from_bytes(head[start - 2 : start]) - 2]
    exif, jpeg_start = Exif.of(block), block.rfind(b"\xff\xd8\xff")
    width, height = header.size[:: -1 if header.orientation > 4 else 1]
    stated = exif.positive("PixelXDimension"), exif.positive("PixelYDimension")
    if jpeg_start < 0 or stated != (width, height):
        return None
    with suppress(OSError, ValueError, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(block[jpeg_start:]), formats=["JPEG"]).convert("L")
        if (image.width >= image.height) == (width >= height):
            return _without_bars(image, width / height)
    return None


def _without_bars(image: Image.Image, aspect: float) -> Image.Image:
    """Some cameras fit a wide frame into 4:3 between black bars, and others stretch it."""
    bar = round((image.height - image.width / aspect) / 2)
    if 0 < bar < image.height / 2 and np.asarray(image)[[0, -1]].mean() < _BLACK_LEVEL:
        return image.crop((0, bar, image.width, image.height - bar))
    return image
