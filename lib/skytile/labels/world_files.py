"""World files, which put a plain JPEG, PNG or TIFF on the map."""

import math
import re

import numpy as np

from skytile.labels import paths
from skytile.labels.label_file import LabelFile
from skytile.labels.layers import LONGITUDE_LATITUDE, reprojected
from skytile.sources.header import Georeference, Header

# Nothing else is passed on: GDAL would open a path or a URL given in its place.
_WKT = re.compile(r"(?:PROJ|GEOG|GEOD|COMPD_|COMPOUND)CR?S\[")


def world_file_names(image: str) -> tuple[list[str], list[str]]:
    """The paths that its world file may have, and those of the file that gives the CRS."""
    stem, _, suffix = image.rpartition(".")
    endings = (f"{suffix[0]}{suffix[-1]}w", f"{suffix}w", "wld")
    return [f"{stem}.{each}" for each in endings], [f"{stem}.prj", f"{image}.aux.xml"]


def read_world_file(file: LabelFile, crs_file: LabelFile | None) -> Georeference:
    """Without a CRS, the image is taken to be in that of its labels."""
    try:
        a, d, b, e, x, y = map(float, file.rows.values())
        if not (math.isfinite(a + b + d + e + x + y) and a * e - b * d):
            raise ValueError
    except ValueError:
        message = "is not a world file; give six numbers, one to a line, with decimal points"
        raise file.error(None, message) from None
    # Its x and y are of the first pixel's centre.
    transform = a, b, x - (a + b) / 2, d, e, y - (d + e) / 2
    return Georeference(_crs(crs_file) if crs_file else "", transform)


def with_corners(path: str, place: Georeference, header: Header) -> Georeference:
    """The corners give the ground resolution."""
    if not place.crs:
        return place
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * header.size
    matrix = np.reshape(place.transform, (2, 3))
    on_map = corners @ matrix[:, :2].T + matrix[:, 2]
    degrees = reprojected(path, on_map, place.crs, LONGITUDE_LATITUDE)
    return Georeference(place.crs, place.transform, tuple(degrees.ravel().tolist()))


def _crs(file: LabelFile) -> str:
    is_xml = paths.suffix_of(file.path) == ".xml"
    text = (file.xml.findtext("srs", "") if is_xml else file.text).strip()
    if text and not _WKT.match(text):
        raise file.error(None, "does not give its CRS as WKT; write it again, or remove it")
    return text
