"""GeoTIFF tags: CRS, affine transform and no-data value."""

import io
import math
from collections.abc import Sequence

import numpy as np
import tifffile
from tifffile import DATATYPE, TiffPage

from skytile.core.errors import SkytileError
from skytile.images.damage import damage_reported, damaged
from skytile.images.pictures import TiffTag
from skytile.sources.header import Georeference

_PIXEL_SCALE, _TIEPOINTS, _MATRIX = 33550, 33922, 34264
_KEYS, _KEY_NUMBERS, _KEY_TEXTS = 34735, 34736, 34737
_NODATA = 42113
_PLACING = (_PIXEL_SCALE, _TIEPOINTS, _MATRIX, _KEYS, _KEY_NUMBERS, _KEY_TEXTS)
TAGS = (*_PLACING, _NODATA)
_RASTER_TYPE_KEY, _PIXEL_IS_AREA = 1025, 1


def is_georeferenced(page: TiffPage) -> bool:
    return _MATRIX in page.tags or (_TIEPOINTS in page.tags and _PIXEL_SCALE in page.tags)


def read_georeference(page: TiffPage) -> Georeference | None:
    """GDAL interprets the tags. It gets them in a one-pixel file, so it can open nothing else."""
    if not is_georeferenced(page):
        return None
    try:
        import rasterio
    except ImportError:
        raise SkytileError(
            "GeoTIFF sources need rasterio to read their map coordinates; "
            'run `pip install ".[geo]"` in the skytile checkout, on every machine'
        ) from None
    tags = _copy_tags(page, *_PLACING)
    stand_in = io.BytesIO()
    pixel, extras = np.zeros((1, 1), np.uint8), [(*tag, True) for tag in tags]
    with damage_reported():
        tifffile.imwrite(stand_in, pixel, extratags=extras)
    with (
        damage_reported(),
        rasterio.Env(),
        rasterio.MemoryFile(stand_in.getvalue()) as file,
        file.open(driver="GTiff") as raster,
    ):
        crs, affine = raster.crs, raster.transform
        name = crs.to_string() if crs else ""
    transform = tuple(affine)[:6]
    if not all(map(math.isfinite, transform)) or affine.is_degenerate or affine.is_identity:
        return None
    width, height = page.imagewidth, page.imagelength
    corners = np.array([[0, width, width, 0], [0, 0, height, height], [1, 1, 1, 1]])
    xs, ys = np.reshape(transform, (2, 3)) @ corners
    with rasterio.Env():
        return Georeference(name, transform, _degrees(crs, xs, ys))


def _degrees(crs: object, xs: Sequence[float], ys: Sequence[float]) -> tuple[float, ...] | None:
    from rasterio.warp import transform

    try:
        degrees = transform(crs, "EPSG:4326", xs, ys)
    except Exception:  # a site's own grid, or no CRS; GDAL's error types are private
        return None
    places = np.array(degrees).T
    return tuple(places.ravel().tolist()) if (abs(places) <= (360, 90)).all() else None


def read_nodata(page: TiffPage) -> float | None:
    """The no-data value, if a sample can hold it."""
    dtype = np.dtype(page.dtype)
    text = page.tags.valueof(_NODATA)
    try:
        value = float(text.replace(",", ".") if isinstance(text, str) else "")
    except ValueError:
        return None
    if dtype.kind == "f":  # the lowest float is often written with too few digits
        most = float(np.finfo(dtype).max)
        return float(dtype.type(np.clip(value, -most, most))) if math.isfinite(value) else value
    if dtype.kind == "b" or not np.iinfo(dtype.name).min <= value <= np.iinfo(dtype.name).max:
        return None
    return int(value) if value.is_integer() else None


def read_geokeys(page: TiffPage) -> list[TiffTag]:
    """The CRS as the source states it, for tiles whose transforms count from pixel corners."""
    tags = _copy_tags(page, _KEYS, _KEY_NUMBERS, _KEY_TEXTS)
    for code, _, _, values in tags:
        if code == _KEYS:
            for entry in range(4, len(values) - 3, 4):
                if values[entry] == _RASTER_TYPE_KEY:
                    values[entry + 3] = _PIXEL_IS_AREA
    return tags


def placement_tags(transform: Sequence[float]) -> list[TiffTag]:
    a, b, c, d, e, f = transform
    if b == d == 0 and a > 0 > e:  # the form that every reader knows
        return [
            (_PIXEL_SCALE, DATATYPE.DOUBLE, 3, (a, -e, 0)),
            (_TIEPOINTS, DATATYPE.DOUBLE, 6, (0, 0, 0, c, f, 0)),
        ]
    return [(_MATRIX, DATATYPE.DOUBLE, 16, (a, b, 0, c, d, e, 0, f, *[0] * 7, 1))]


def nodata_tag(nodata: float) -> TiffTag:
    return _NODATA, DATATYPE.ASCII, 0, repr(nodata)


def _copy_tags(page: TiffPage, *codes: int) -> list[TiffTag]:
    tags: list[TiffTag] = []
    for code in codes:
        if (value := page.tags.valueof(code)) is None:
            continue
        if code == _KEY_TEXTS:
            if not isinstance(value, str | bytes):
                raise damaged(f"the TIFF's tag {code} is not text")
            text = value.encode() if isinstance(value, str) else value
            tags.append((code, DATATYPE.ASCII, 0, text))
        else:
            if np.ravel(value).dtype.kind not in "uif":
                raise damaged(f"the TIFF's tag {code} is not numbers")
            kind, dtype = (DATATYPE.SHORT, "u2") if code == _KEYS else (DATATYPE.DOUBLE, "f8")
            values = np.ravel(value).astype(dtype).tolist()
            tags.append((code, kind, len(values), values))
    return tags
