"""A source that has been opened, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Ints
from skytile.images.exif import Exif
from skytile.images.geotags import read_geotag
from skytile.images.limits import within_limits
from skytile.sources.header import Header

Pixels = NDArray[Any]
TiffTag = tuple[int, int, int, Any]  # code, type, count, value


@dataclass(frozen=True, slots=True)
class BandInfo:
    """What the samples mean, which tiles must carry on saying."""

    alpha: bool = False  # the last band is opacity
    nodata: float | None = None
    profile: bytes = b""  # ICC
    converted: bool = False  # the samples are no longer the file's own
    geokeys: Sequence[TiffTag] = ()


class Patch(NamedTuple):
    pixels: Pixels  # (height, width, bands)
    valid: Bools | None = None  # False on no-data; None where the source has no such thing


class Picture(Protocol):
    @property
    def band_info(self) -> BandInfo: ...

    @property
    def extent(self) -> tuple[float, float]:
        """Upright width and height. A reduced copy may end part of the way through a pixel."""

    @property
    def pixel_bytes(self) -> int: ...

    def read(self, xyxy: Ints) -> list[Patch]: ...


@dataclass(frozen=True, slots=True)
class DecodedPicture:
    whole: Patch
    band_info: BandInfo
    reduced_extent: tuple[float, float] | None = None

    @property
    def extent(self) -> tuple[float, float]:
        height, width = self.whole.pixels.shape[:2]
        return self.reduced_extent or (width, height)

    @property
    def pixel_bytes(self) -> int:
        return int(self.whole.pixels[0, 0].nbytes)

    def read(self, xyxy: Ints) -> list[Patch]:
        pixels, valid = self.whole
        parts = [np.s_[top:bottom, left:right] for left, top, right, bottom in xyxy.tolist()]
        return [Patch(pixels[part], None if valid is None else valid[part]) for part in parts]


def decoded_picture(stored: Patch, band_info: BandInfo, orientation: int) -> DecodedPicture:
    pixels, valid = stored
    if valid is None and band_info.alpha:
        valid = pixels[..., -1] > 0
    turned = Patch(
        upright(np.atleast_3d(pixels), orientation),
        None if valid is None else upright(valid, orientation),
    )
    return DecodedPicture(turned, band_info)


def upright(stored: Pixels, orientation: int) -> Pixels:
    view = stored.swapaxes(0, 1) if orientation > 4 else stored
    return view[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def contiguous(pixels: Pixels) -> Pixels:
    """A turned view is copied pixel by pixel, which is much quicker than sample by sample."""
    if pixels.strides[2] != pixels.itemsize:
        return np.ascontiguousarray(pixels)
    whole = pixels.view(np.dtype((np.void, pixels.shape[2] * pixels.itemsize)))
    return np.ascontiguousarray(whole).view(pixels.dtype)


def upright_header(stored: Header, exif: Exif, xmp: bytes) -> Header:
    """Complete the header of the pixels as stored with what the camera noted."""
    within_limits(stored)
    width, height = stored.size[::-1] if exif.orientation > 4 else stored.size
    geotag = read_geotag(exif, xmp, stored.size)
    turned = replace(stored, width=width, height=height, orientation=exif.orientation)
    return replace(turned, geotag=geotag, captured_at=exif.captured_at)
