"""One level of a TIFF's pyramid: its bands and its mask."""

from dataclasses import dataclass

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffPage

from skytile.core.arrays import Bools, Ints
from skytile.images.damage import damaged
from skytile.images.formats.geotiff import read_geokeys, read_nodata
from skytile.images.formats.tiff_blocks import Blocks
from skytile.images.formats.tiff_pages import unreadable
from skytile.images.pictures import BandInfo, Patch, Pixels
from skytile.images.tone_mapping import cmyk_as_rgb

_COLOUR_MODELS = (
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


@dataclass(frozen=True, slots=True)
class Level:
    pages: list[Blocks]  # several when each band has a page of its own
    mask: Blocks | None
    band_info: BandInfo
    main: TiffPage  # overviews leave out what it says of colours

    @property
    def extent(self) -> tuple[int, int]:
        page = self.pages[0].page
        return page.imagewidth, page.imagelength

    @property
    def layout(self) -> tuple[int, str]:
        """The bands and type of what `read` gives."""
        stored = np.zeros((1, 1, self.main.samplesperpixel * len(self.pages)), self.main.dtype)
        shown = _apply_photometric(stored, self.main)
        return shown.shape[2], shown.dtype.name

    @property
    def pixel_bytes(self) -> int:
        bands, dtype = self.layout
        return bands * np.dtype(dtype).itemsize

    @property
    def has_nodata(self) -> bool:
        return self.mask is not None or self.band_info.alpha or read_nodata(self.main) is not None

    def read(self, xyxy: Ints) -> list[Patch]:
        nodata = read_nodata(self.main)
        by_page = [blocks.read(xyxy, nodata or 0) for blocks in self.pages]
        masks = self.mask.read(xyxy, 0) if self.mask else None
        patches = []
        for index, bands in enumerate(zip(*by_page, strict=True)):
            stored = bands[0] if len(bands) == 1 else np.dstack(bands)
            valid = self._valid(stored, masks[index] if masks else None, nodata)
            patches.append(Patch(_apply_photometric(stored, self.main), valid))
        return patches

    def _valid(self, stored: Pixels, mask: Pixels | None, nodata: float | None) -> Bools | None:
        valid = None if mask is None else mask[..., 0] != 0
        if self.band_info.alpha:
            valid = _both(valid, stored[..., -1] > 0)
            stored = stored[..., :-1]
        if nodata is not None:
            holds_data = np.zeros(stored.shape[:2], bool)
            for band in np.moveaxis(stored, 2, 0):
                holds_data |= ~np.isnan(band) if np.isnan(nodata) else band != nodata
            valid = _both(valid, holds_data)
        return valid


def _both(first: Bools | None, second: Bools) -> Bools:
    return second if first is None else first & second


def read_band_info(page: TiffPage) -> BandInfo:
    _refuse_unreadable(page)
    inks = page.photometric == PHOTOMETRIC.SEPARATED
    recoloured = inks or page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.MINISWHITE)
    profile = page.iccprofile
    return BandInfo(
        alpha=page.samplesperpixel > 1 and any(kind in _ALPHA for kind in page.extrasamples[-1:]),
        nodata=None if recoloured or page.bitspersample < 8 else read_nodata(page),
        profile=profile if isinstance(profile, bytes) and not inks else b"",
        converted=inks,
        geokeys=read_geokeys(page),
    )


def _refuse_unreadable(page: TiffPage) -> None:
    decoded_as_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG
    if page.photometric not in _COLOUR_MODELS and not decoded_as_rgb:
        feature = f"colour model {getattr(page.photometric, 'name', page.photometric)}"
    elif page.compression not in TIFF.DECOMPRESSORS:
        feature = f"compression {getattr(page.compression, 'name', page.compression)}"
    elif page.dtype is None or page.dtype.kind not in "buif" or page.imagedepth != 1:
        feature = "type of sample"
    elif not isinstance(page.bitspersample, int):
        feature = "packing of samples"
    elif page.photometric == PHOTOMETRIC.SEPARATED and not _is_cmyk(page):
        feature = "set of inks"
    else:
        return
    raise unreadable(feature)


def _is_cmyk(page: TiffPage) -> bool:
    return page.samplesperpixel >= 4 and np.dtype(page.dtype).kind == "u"


def _apply_photometric(stored: Pixels, page: TiffPage) -> Pixels:
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        indices = stored[..., 0]
        is_table = palette.shape[1:] == (3,) and palette.dtype.kind == "u"
        if not is_table or indices.dtype.kind not in "bu" or indices.max() >= len(palette):
            raise damaged("the TIFF's palette does not hold its colours")
        # The standard asks for 16-bit colours, and some programs write 8.
        colours = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        return np.dstack([colours.take(indices, axis=0), stored[..., 1:].astype(np.uint8)])
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return np.dstack([cmyk_as_rgb(~stored[..., :4]), stored[..., 4:]])
    if page.bitspersample < 8:
        stored = (stored.astype(np.uint16) * 255 // (2**page.bitspersample - 1)).astype(np.uint8)
    if page.photometric == PHOTOMETRIC.MINISWHITE and stored.dtype.kind == "u":
        stored[..., 0] = 2 ** max(page.bitspersample, 8) - 1 - stored[..., 0]
    return stored
