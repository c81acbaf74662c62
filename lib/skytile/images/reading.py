"""Decoding to pixel arrays, for loaders, prediction, reports and feature matching."""

from collections.abc import Sequence

import numpy as np

from skytile.core.arrays import Bytes
from skytile.core.blob import Blob, MemoryBlob
from skytile.images.formats import open_picture
from skytile.images.limits import within_limits
from skytile.images.pictures import Pixels, upright
from skytile.images.resampling import patches
from skytile.images.tone_mapping import as_rgb8
from skytile.sources.header import Header, scaled_size


def decode(data: bytes) -> Pixels:
    """Upright, with the file's own bands and depth: (height, width) or (height, width, bands)."""
    picture = open_picture(MemoryBlob(bytes(data)))
    width, height = map(int, picture.extent)
    within_limits(Header("", width, height, bands=1))
    pixels = picture.read(np.array([[0, 0, width, height]]))[0].pixels
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def decode_rgb(data: bytes) -> Bytes:
    return as_rgb8(decode(data))


def read_small(blob: Blob, header: Header, least_px: int, decoded_px: int) -> Bytes:
    """The whole picture, upright, for matching. It may be grey, and have any size from `least_px`.

    A large JPEG's DC coefficients take a quarter of the time of the cheapest decoding.
    """
    if header.format == "jpeg" and max(header.size) >= 8 * least_px:
        from skytile.images.jpeg import dc_luma

        if (means := dc_luma(blob.read())) is not None:
            return upright(means, header.orientation)
    return read_rgb(blob, header, longest_side=decoded_px)


def read_rgb(
    blob: Blob, header: Header, window: Sequence[int] | None = None, longest_side: int | None = None
) -> Bytes:
    """The part of x, y, width, height that is in the upright source, never enlarged."""
    x, y, width, height = map(int, (0, 0, *header.size) if window is None else window)
    width, height = min(width, header.width - x), min(height, header.height - y)
    if min(x, y) < 0 or min(width, height) < 1:
        raise ValueError(f"the window {window} starts outside {header.width}x{header.height}")
    scale = min(1, longest_side / max(width, height)) if longest_side else 1
    size, shown = scaled_size(header.size, scale), scaled_size((width, height), scale)
    within_limits(Header(header.format, *shown, bands=header.bands, dtype=header.dtype))
    origin = np.minimum(np.rint([x * scale, y * scale]), np.subtract(size, shown)).astype(np.int64)
    [patch] = patches(open_picture(blob, scale), np.array([[*origin, *shown]]), size)
    return as_rgb8(patch.pixels)
