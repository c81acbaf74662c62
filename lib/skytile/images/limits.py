"""Limits on dimensions. A few bytes of header can claim any size, so these are checked first."""

import numpy as np

from skytile.core.errors import BadFileError
from skytile.sources.header import Header

MAX_WHOLE_PIXELS = 400_000_000
MAX_WHOLE_BYTES = 2 << 30
MAX_WINDOWED_PIXELS = 100_000_000_000
MAX_SIDE_PX = 1_000_000
MAX_BANDS = 512


def pixel_bytes(header: Header) -> int:
    return header.bands * np.dtype(header.dtype).itemsize


def decoded_bytes(header: Header) -> int:
    return header.width * header.height * pixel_bytes(header)


def within_limits(header: Header) -> Header:
    pixels = header.width * header.height
    claim = f"the image is {header.width}x{header.height}"
    if min(header.width, header.height, header.bands) < 1:
        raise BadFileError(f"{claim} with {header.bands} bands, so it is empty; copy it again")
    if header.bands > MAX_BANDS:
        raise BadFileError(
            f"the image has {header.bands} bands, and the limit is {MAX_BANDS}; keep fewer"
        )
    if max(header.size) > MAX_SIDE_PX or pixels > MAX_WINDOWED_PIXELS:
        raise BadFileError(
            f"{claim}, and the limit is {MAX_SIDE_PX:,} px a side and "
            f"{MAX_WINDOWED_PIXELS // 10**9} gigapixels; split it into several files"
        )
    if not header.windowed and (
        pixels > MAX_WHOLE_PIXELS or decoded_bytes(header) > MAX_WHOLE_BYTES
    ):
        raise BadFileError(
            f"{claim}, and the limit for decoding at once is {MAX_WHOLE_PIXELS // 10**6} "
            f"megapixels and {MAX_WHOLE_BYTES >> 30} GiB; save it as a tiled TIFF, which is read "
            "by window (gdal_translate -of COG)"
        )
    return header
