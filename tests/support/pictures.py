"""Generated pictures in every format, and blobs that watch how they are read."""

import io

import numpy as np
import tifffile
from PIL import ExifTags, Image

from skytile.core.blob import MemoryBlob
from skytile.core.errors import StorageError
from skytile.images import Encoding, cut, probe


def scene(width=200, height=100, bands=3, dtype="uint8", seed=0):
    """Smooth enough to survive JPEG, and different everywhere. One band gives (height, width)."""
    random = np.random.default_rng(seed)
    coarse = random.uniform(0.1, 0.9, (bands, height // 24 + 2, width // 24 + 2)).astype("float32")
    planes = [
        np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR))
        for plane in coarse
    ]
    white = 1 if np.dtype(dtype).kind == "f" else min(np.iinfo(dtype).max, 65535)
    pixels = (np.dstack(planes) * white).astype(dtype)
    return pixels[..., 0] if bands == 1 else pixels


def saved(picture, kind, **options):
    """An array or a Pillow image as a file."""
    file = io.BytesIO()
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    image.save(file, kind, **options)
    return file.getvalue()


def tiff(pixels, **options):
    file = io.BytesIO()
    if pixels.ndim == 3:
        options = {"photometric": "rgb", "planarconfig": "contig", **options}
    tifffile.imwrite(file, pixels, metadata=None, **options)
    return file.getvalue()


def geotiff(pixels, mask=None, overviews=(), tags=None, **options):
    """Written by GDAL, at 10 cm a pixel in UTM zone 33 unless the options say otherwise."""
    import rasterio

    bands = np.moveaxis(np.atleast_3d(pixels), 2, 0)
    count, height, width = bands.shape
    options = {
        "driver": "GTiff",
        "crs": "EPSG:32633",
        "transform": rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 5_000_000),
        **options,
    }
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.MemoryFile() as file:
        with file.open(
            width=width, height=height, count=count, dtype=bands.dtype, **options
        ) as raster:
            raster.update_tags(**tags or {})
            raster.write(bands)
            if mask is not None:
                raster.write_mask(mask)
            if overviews:
                raster.build_overviews(overviews, rasterio.enums.Resampling.average)
        return file.read()


def exif(orientation=None, gps=None, camera=None):
    """Take tags by name."""
    tags = Image.Exif()
    if orientation is not None:
        tags[ExifTags.Base.Orientation] = orientation
    if gps:
        tags[ExifTags.IFD.GPSInfo] = {ExifTags.GPS[name]: value for name, value in gps.items()}
    if camera:
        tags[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in camera.items()}
    return tags.tobytes()


def tiles_of(data, windows=None, scale=1, codec="auto"):
    """Probe and cut a file; by default, into one tile of all of it."""
    header = probe(MemoryBlob(data))
    windows = np.array([(0, 0, *header.size)] if windows is None else windows).reshape(-1, 4)
    return cut(MemoryBlob(data), header, windows, scale, Encoding(codec))


def mean_error(first, second):
    assert np.shape(first) == np.shape(second)
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


class WatchedBlob:
    """Notes each read, and fails from the one numbered `fails_at` on."""

    def __init__(self, data, fails_at=None):
        self.data, self.size, self.fails_at = data, len(data), fails_at
        self.reads = []
        self.failure = StorageError("the store is down")

    def read(self, start=0, stop=None):
        if len(self.reads) == self.fails_at:
            raise self.failure
        self.reads.append((start, self.size if stop is None else stop))
        return self.data[start:stop]

    @property
    def bytes_read(self):
        return sum(stop - start for start, stop in self.reads)
