"""BMP and WebP, through Pillow."""

import io

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ImageFile import ImageFile
from PIL.WebPImagePlugin import WebPImageFile

from skytile.core.blob import Blob
from skytile.images.blob_file import BlobFile
from skytile.images.damage import damage_reported
from skytile.images.exif import Exif
from skytile.images.pictures import BandInfo, DecodedPicture, Patch, decoded_picture, upright_header
from skytile.sources.header import Header

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def probe(file: BlobFile) -> Header:
    return _open(file)[1]


def open_picture(blob: Blob, scale: float) -> DecodedPicture:
    image, header = _open(io.BytesIO(blob.read()))
    mode = _MODES[header.bands]
    with damage_reported():
        image.load()  # or NumPy would swallow some of its errors
        pixels = np.array(image if image.mode == mode else image.convert(mode))
    band_info = BandInfo(alpha=mode == "RGBA", profile=image.info.get("icc_profile") or b"")
    return decoded_picture(Patch(pixels), band_info, header.orientation)


def _open(file: BlobFile | io.BytesIO) -> tuple[ImageFile, Header]:
    # Image.open would apply Pillow's size limit, which can be raised only for the whole process.
    name, plugin = ("bmp", BmpImageFile) if file.read(2) == b"BM" else ("webp", WebPImageFile)
    file.seek(0)
    with damage_reported():
        image = plugin(file)  # type: ignore[arg-type]
    bands = {"1": 1, "L": 1, "RGBA": 4}.get(image.mode, 3)
    stored = Header(name, *image.size, bands=bands)
    exif, xmp = image.info.get("exif") or b"", image.info.get("xmp") or b""
    return image, upright_header(stored, Exif.of(exif), xmp)
