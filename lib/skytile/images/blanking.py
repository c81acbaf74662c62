"""Painting over part of a tile."""

from collections.abc import Sequence

import numpy as np

from skytile.core.arrays import Bools
from skytile.core.blob import MemoryBlob
from skytile.images.encoding import Encoding, encode_tile
from skytile.images.formats import open_picture
from skytile.recipe import Codec

GREY = 114  # of 255; what YOLO pads its images with, so it has learnt that nothing is there
_CODECS: dict[str, Codec] = {"jpg": "jpeg", "png": "png", "tif": "tiff"}


def blanked(
    data: bytes, extension: str, mask: Bools, quality: int, transform: Sequence[float] | None
) -> bytes:
    """The tile in its own format, depth and bands, with grey wherever `mask` is set."""
    picture = open_picture(MemoryBlob(data))
    [patch] = picture.read(np.array([[0, 0, *mask.shape[::-1]]]))
    pixels = patch.pixels.copy()
    # Signed and floating samples have no white to take a share of.
    fill = np.iinfo(pixels.dtype).max // 255 * GREY if pixels.dtype.kind == "u" else 0
    colours = pixels[..., : pixels.shape[2] - picture.band_info.alpha]
    np.copyto(colours, pixels.dtype.type(fill), where=mask[..., None])
    encoding = Encoding(_CODECS[extension], quality)
    return bytes(encode_tile(pixels, picture.band_info, encoding, transform).data)
