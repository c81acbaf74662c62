"""TIFF, BigTIFF and GeoTIFF, of any size."""

import io
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import imagecodecs
import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PREDICTOR, TiffPage

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.images.blob_file import BlobFile
from skytile.images.damage import damaged
from skytile.images.exif import Exif
from skytile.images.formats import geotiff
from skytile.images.formats.tiff_blocks import Blocks
from skytile.images.formats.tiff_levels import Level, read_band_info
from skytile.images.formats.tiff_nodata import find_nodata
from skytile.images.formats.tiff_pages import read_pages
from skytile.images.limits import decoded_bytes
from skytile.images.pictures import (
    BandInfo,
    Patch,
    Picture,
    Pixels,
    decoded_picture,
    upright_header,
)
from skytile.sources.header import Header

WINDOWED_BYTES = 192 << 20  # decoded; more than any drone's frame
MAX_BLOCK_BYTES = 128 << 20
MAX_PAGES = 64
_DECIMATED_BELOW = 0.05  # a scale at which only a fingerprint is wanted
_ORIENTATION, _XMP = 274, 700

# With no handler, its remarks on odd tags would be printed across the progress bar.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def probe(file: BlobFile) -> Header:
    with _pages_of(file) as pages:
        levels = _levels(file.blob, pages)
        header = _header(levels[0], Exif.read(file.at))
        return replace(
            header,
            georeference=geotiff.read_georeference(pages[0]),
            blank=find_nodata(levels, header, file.blob.size),
        )


def open_picture(blob: Blob, scale: float) -> Picture:
    with _pages_of(BlobFile(blob)) as pages:
        levels = _levels(blob, pages)
        header = _header(levels[0], Exif())
    width = levels[0].extent[0]
    level = [levels[0], *(each for each in levels if each.extent[0] >= scale * width)][-1]
    if header.windowed:
        return level
    if scale < _DECIMATED_BELOW and level is levels[0] and level.pages[0].size[1] <= 1 / scale:
        return decoded_picture(_decimated(level, scale), level.band_info, header.orientation)
    [whole] = level.read(np.array([[0, 0, *level.extent]]))
    return decoded_picture(whole, level.band_info, header.orientation)


def _decimated(level: Level, scale: float) -> Patch:
    """Only as many rows as the small picture has, which leaves most strips undecoded."""
    width, height = level.extent
    count = math.ceil(height * scale)
    rows = (np.arange(count) * 2 + 1) * height // (2 * count)
    lines = level.read(np.array([[0, row, width, row + 1] for row in rows]))
    return Patch(np.concatenate([line.pixels for line in lines]))


def encode(pixels: Pixels, band_info: BandInfo, transform: Sequence[float] | None) -> bytes:
    from skytile.images.formats import deflate

    bands = pixels.shape[2]
    colours = 3 if bands - band_info.alpha >= 3 else 1
    extras = [EXTRASAMPLE.UNSPECIFIED] * (bands - colours - band_info.alpha)
    tags = [*band_info.geokeys, *geotiff.placement_tags(transform)] if transform else []
    if band_info.nodata is not None:
        tags.append(geotiff.nodata_tag(band_info.nodata))
    predictor, residuals = _predicted(pixels)
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        iter([deflate.compress(residuals.view(np.uint8))]),
        shape=pixels.shape if bands > 1 else pixels.shape[:2],
        dtype=pixels.dtype,
        photometric="rgb" if colours == 3 else "minisblack",
        planarconfig="contig" if bands > 1 else None,
        extrasamples=extras + [EXTRASAMPLE.UNASSALPHA] * band_info.alpha,
        compression="adobe_deflate",
        predictor=predictor,
        rowsperstrip=len(pixels),
        iccprofile=band_info.profile or None,
        extratags=[(*tag, True) for tag in tags],
        metadata=None,
        software=False,
    )
    return file.getvalue()


def _predicted(pixels: Pixels) -> tuple[PREDICTOR, Pixels]:
    """TIFF's predictor for these samples, and what it leaves of them."""
    if pixels.dtype.kind == "f":
        residuals = imagecodecs.floatpred_encode(np.ascontiguousarray(pixels), axis=1)
        return PREDICTOR.FLOATINGPOINT, residuals
    residuals = pixels.copy()
    if pixels.itemsize == 8:
        return PREDICTOR.NONE, residuals
    residuals[:, 1:] -= pixels[:, :-1]
    return PREDICTOR.HORIZONTAL, residuals


@contextmanager
def _pages_of(file: BlobFile) -> Iterator[list[TiffPage]]:
    try:
        yield read_pages(file, MAX_PAGES + 1)
    finally:
        if file.failure:
            raise file.failure


def _levels(blob: Blob, pages: list[TiffPage]) -> list[Level]:
    """Full size first, then ever smaller overviews."""
    if len(pages) > MAX_PAGES:
        raise BadFileError(
            f"the TIFF is a stack of more than {MAX_PAGES} pages; save one picture to a file, "
            "with its bands as samples"
        )
    main = pages[0]
    band_info = read_band_info(main)
    masks = {page.shaped[2:4]: page for page in pages[1:] if page.is_mask}

    def level(*band_pages: TiffPage) -> Level:
        mask = masks.get(band_pages[0].shaped[2:4])
        blocks = [Blocks.of(blob, page) for page in band_pages]
        return Level(blocks, None if mask is None else Blocks.of(blob, mask), band_info, main)

    alike = [
        page
        for page in pages[1:]
        if not page.is_mask
        and (page.samplesperpixel, page.dtype) == (main.samplesperpixel, main.dtype)
    ]
    # OpenCV and Ultralytics store the bands of a multispectral picture as pages.
    if main.samplesperpixel == 1 and (bands := [p for p in alike if p.shape == main.shape]):
        return [level(main, *bands)]
    overviews = [
        page
        for page in alike
        if page.is_reduced
        and _is_reduced_copy(page, main)
        and (page.shaped[2:4] in masks) == (main.shaped[2:4] in masks)
    ]
    return [level(main), *map(level, sorted(overviews, key=lambda page: -page.imagewidth))]


def _is_reduced_copy(page: TiffPage, main: TiffPage) -> bool:
    """A thumbnail may be padded to another shape."""
    height = main.imagelength * page.imagewidth / main.imagewidth
    slack = 1 + main.imagelength / main.imagewidth
    return 0 < page.imagewidth < main.imagewidth and abs(page.imagelength - height) <= slack


def _header(level: Level, exif: Exif) -> Header:
    tags = level.main.tags
    # Maps ignore the tag, and their transform describes the pixels as stored.
    turned = 1 if geotiff.is_georeferenced(level.main) else tags.valueof(_ORIENTATION, 1)
    exif.numbers["Orientation"] = (turned if isinstance(turned, int) else 1,)
    bands, dtype = level.layout
    stored = Header("tiff", *level.extent, bands=bands, dtype=dtype)
    block_bytes = max(blocks.decoded_bytes for blocks in level.pages)
    if block_bytes > max(MAX_BLOCK_BYTES, 2 * decoded_bytes(stored)):
        raise damaged("the TIFF's blocks are far larger than its picture")
    windowed = (
        decoded_bytes(stored) > WINDOWED_BYTES
        and block_bytes <= MAX_BLOCK_BYTES
        and exif.orientation == 1
    )
    xmp = tags.valueof(_XMP)
    xmp = xmp.encode() if isinstance(xmp, str) else xmp if isinstance(xmp, bytes) else b""
    return upright_header(replace(stored, windowed=windowed), exif, xmp)
