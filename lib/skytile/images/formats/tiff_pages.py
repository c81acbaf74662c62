"""A TIFF's pages, checked so that our own code can rely on what tifffile says of them."""

import struct
from itertools import islice
from numbers import Integral

import tifffile
from tifffile import TiffPage

from skytile.core.errors import BadFileError
from skytile.images.blob_file import BlobFile
from skytile.images.damage import damage_reported, damaged
from skytile.images.formats import geotiff

_VITAL_TAGS = {258, 273, 279, 320, 324, 325, 338, 339, 347, *geotiff.TAGS}  # depth, blocks, colours
# tifffile gives each whatever type its tag claims to have: a tuple, a float or a text.
_WHOLE_NUMBERS = (
    *("imagewidth", "imagelength", "imagedepth", "tilewidth", "tilelength", "rowsperstrip"),
    *("samplesperpixel", "subfiletype", "compression", "photometric", "predictor", "fillorder"),
)
_TUPLES = ("dataoffsets", "databytecounts", "extrasamples")


def unreadable(feature: str) -> BadFileError:
    return BadFileError(
        f"the TIFF's {feature} cannot be read; save it as RGB or grey, with Deflate"
    )


def read_pages(file: BlobFile, most: int) -> list[TiffPage]:
    with damage_reported():
        # Microscopy dialects would have it walk the whole file, or look for others.
        tiff = tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)  # type: ignore[arg-type]
        pages = [page.aspage() for page in islice(tiff.pages, most)]
    if not pages:
        raise damaged("no picture follows the TIFF header")
    if not _has_vital_tags(file, pages[0]):
        raise damaged("some of the TIFF's tags lie past the end of the file")
    for page in pages:
        for names, kind in ((_WHOLE_NUMBERS, Integral), (_TUPLES, tuple)):
            if odd := [name for name in names if not isinstance(getattr(page, name), kind)]:
                raise damaged(f"the TIFF's {odd[0]} has the wrong type")
    if min(*pages[0].shaped, pages[0].samplesperpixel) < 1:
        raise damaged("the TIFF's picture has no size")
    return pages


def _has_vital_tags(file: BlobFile, page: TiffPage) -> bool:
    """tifffile leaves out a tag whose value it cannot reach, and assumes a default."""
    layout = page.parent.tiff
    [count] = struct.unpack(layout.tagnoformat, file.at(page.offset, layout.tagnosize))
    entries = file.at(page.offset + layout.tagnosize, count * layout.tagsize)
    codes = {code for code, *_ in struct.iter_unpack(layout.tagheaderformat, entries)}
    return all(code in page.tags for code in codes if code in _VITAL_TAGS)
