"""GeoJSON: a collection of features, or a single one."""

import re
from typing import Any

import msgspec

from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.layers import LONGITUDE_LATITUDE, Feature, Geometry, read_layer
from skytile.labels.records import NOT_LABELS, Format, ParsedFile


class _CrsName(msgspec.Struct):
    name: str


class _Crs(msgspec.Struct):
    properties: _CrsName


def read(file: LabelFile) -> ParsedFile | None:
    if "stac_version" in file.json:
        return NOT_LABELS  # a catalogue's entry for the raster, with its footprint
    if "features" in file.json and "type" in file.json:
        features: list[Feature] = file.member("features", list[Feature])
    elif "geometry" in file.json and "properties" in file.json:
        properties = file.member("properties", dict[str, Any] | None)
        features = [Feature(file.member("geometry", Geometry | None), properties)]
    else:
        return None
    return read_layer(file, features, _crs(file))


def _crs(file: LabelFile) -> str | None:
    """Only a code is passed on: GDAL would open a path or a URL given in its place."""
    crs: _Crs | None = file.member("crs", _Crs | None)
    if crs is None:
        return None
    name = crs.properties.name.strip().upper()
    if name.endswith("CRS84"):
        return LONGITUDE_LATITUDE
    if code := re.search(r"\b(EPSG|ESRI)\b.*[:/](\d{1,9})$", name[:200]):
        return f"{code[1]}:{code[2]}"
    raise file.error(None, f"its CRS, {quoted(name)}, is not known; give an EPSG code")


FORMAT = Format((".geojson", ".json"), read)
