"""Choosing a tile's file format, and writing it."""

from collections.abc import Sequence

from skytile.images.pictures import Pixels, Traits
from skytile.images.tiles import Encoding, TileImage
from skytile.images.tone_mapping import as_8bit


def encode_tile(
    pixels: Pixels, traits: Traits, encoding: Encoding, transform: Sequence[float] | None
) -> TileImage:
    """`auto` means a lossless format here: the caller knows which sources are JPEG."""
    from skytile.images.formats import jpeg, png

    lossless = not traits.converted
    if encoding.codec == "jpeg":
        data = jpeg.encode(as_8bit(pixels), encoding.quality, traits.profile)
        return TileImage(data, "jpg", False)
    if encoding.codec != "tiff" and png.can_hold(pixels, traits):
        return TileImage(png.encode(pixels, traits.profile), "png", lossless)
    if encoding.codec == "png":
        return TileImage(png.encode(as_8bit(pixels), traits.profile), "png", False)
    from skytile.images.formats import tiff

    return TileImage(tiff.encode(pixels, traits, transform), "tif", lossless)
