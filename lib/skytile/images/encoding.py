"""Choosing a tile's file format, and writing it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from skytile.images.pictures import BandInfo, Pixels
from skytile.images.tone_mapping import as_8bit
from skytile.recipe import Codec


@dataclass(frozen=True, slots=True)
class Encoding:
    codec: Codec = "auto"
    quality: int = 95


class TileImage(NamedTuple):
    data: bytes | memoryview  # a whole image file
    extension: str  # jpg, png or tif
    lossless: bool


def encode_tile(
    pixels: Pixels, band_info: BandInfo, encoding: Encoding, transform: Sequence[float] | None
) -> TileImage:
    """`auto` means a lossless format here: the caller knows which sources are JPEG."""
    from skytile.images.formats import jpeg, png

    lossless = not band_info.converted
    if encoding.codec == "jpeg":
        data = jpeg.encode(as_8bit(pixels), encoding.quality, band_info.profile)
        return TileImage(data, "jpg", False)
    if encoding.codec != "tiff" and png.can_hold(pixels, band_info):
        return TileImage(png.encode(pixels, band_info.profile), "png", lossless)
    if encoding.codec == "png":
        return TileImage(png.encode(as_8bit(pixels), band_info.profile), "png", False)
    from skytile.images.formats import tiff

    return TileImage(tiff.encode(pixels, band_info, transform), "tif", lossless)
