"""GeoJSON polygons in map coordinates, placed by the raster's own georeference."""

import re
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.core.errors import BadFileError
from skytile.core.header import Georeference, Header
from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import (
    NOT_LABELS,
    OUTSIDE,
    POINTS_AND_LINES,
    UNNAMED_CLASS,
    Format,
    ParsedFile,
    RawLabels,
    UnclearFileError,
    are_ids,
    error_at,
    index_names,
)
from skytile.labels.shapes import ObjectList
from skytile.labels.tables.columns import class_column

_UNIT = "feature"
_NO_POLYGONS = "has only points or lines, which are not read; buffer them into polygons"
_FEW_CLASSES = 50
_LONGITUDE_LATITUDE = "EPSG:4326"

_Ring = list[list[float]]


class _Geometry(msgspec.Struct, gc=False):
    type: str
    coordinates: msgspec.Raw = msgspec.Raw(b"[]")
    geometries: list["_Geometry"] = []


class _Feature(msgspec.Struct, gc=False):
    geometry: _Geometry | None = None
    properties: dict[str, Any] | None = None


class _CrsName(msgspec.Struct):
    name: str


class _Crs(msgspec.Struct):
    properties: _CrsName


@dataclass(frozen=True, slots=True, eq=False)
class _Layer:
    path: str
    crs: str | None
    points: Floats  # (n, 2), ring after ring
    ring_starts: Ints  # in `points`, with the end last
    feature_starts: Ints  # in the rings, with the end last
    positions: list[int]
    given: list[str]  # each feature's class
    names: tuple[str, ...]
    without_area: int
    surely_labels: bool  # rather than a flight plan or a boundary
    whole: bool = True  # all meant for one raster

    def parse(self, header: Header) -> RawLabels | None:
        if header.georeference is None:
            # Camera frames often lie beside the orthomosaic that was made from them.
            if self.surely_labels and header.geotag is None:
                raise UnclearFileError(
                    f"{self.path}: is placed by a georeference, and the image has none in its own "
                    "file (world files are not read); for map coordinates use a GeoTIFF of it, "
                    "and export pixel coordinates as COCO or a CSV table"
                )
            return None
        if self.without_area and not self.given:
            raise UnclearFileError(f"{self.path}: {_NO_POLYGONS}")
        pixels = self._in_pixels(header.georeference)
        rows = self._rows_over(pixels, header)
        if not rows and not self.whole:
            return None
        if not rows and self.given:
            raise UnclearFileError(
                f"{self.path}: no feature lies on the image; check that its coordinates are in "
                f"{self.crs or 'longitude and latitude'}, or state its 'crs'"
            )
        shapes = ObjectList()
        for row in rows:
            rings = range(*self.feature_starts[row : row + 2])
            spans = (slice(*self.ring_starts[ring : ring + 2]) for ring in rings)
            shapes.add(outline=[pixels[span].ravel().tolist() for span in spans])
        index = {name: index for index, name in enumerate(self.names)}
        lost = {OUTSIDE: len(self.given) - len(rows), POINTS_AND_LINES: self.without_area}
        return RawLabels(
            self.path,
            shapes.objects([index[self.given[row]] for row in rows]),
            self.names,
            [self.positions[row] for row in rows],
            _UNIT,
            numbered=are_ids(self.names),
            lost=lost if self.whole else {},
        )

    def _rows_over(self, pixels: Floats, header: Header) -> list[int]:
        starts = self.ring_starts[self.feature_starts[:-1]]
        low, high = np.minimum.reduceat(pixels, starts), np.maximum.reduceat(pixels, starts)
        return np.flatnonzero(((high > 0) & (low < header.size)).all(axis=1)).tolist()

    def _in_pixels(self, georeference: Georeference) -> Floats:
        # GeoJSON is in degrees unless it says otherwise, but many tools write the raster's metres.
        degrees = (np.abs(self.points) <= (180, 90)).all()
        crs = self.crs or (_LONGITUDE_LATITUDE if degrees else georeference.crs)
        points = self.points
        if crs != georeference.crs and len(points):
            points = self._reproject(crs, georeference.crs)
        a, b, c, d, e, f = georeference.transform
        inverse = np.array([[e, -d], [-b, a]]) / (a * e - b * d)
        # Rounded so that an edge drawn between two pixels stays there.
        return np.asarray((points - (c, f)) @ inverse).round(4)

    def _reproject(self, source: str, target: str) -> Floats:
        try:
            import rasterio.warp
            from rasterio._err import CPLE_BaseError
        except ImportError:
            advice = 'run `pip install ".[geo]"` in the skytile checkout'
            raise BadFileError(f"{self.path}: to reproject it, {advice}") from None
        try:
            with rasterio.Env(PROJ_NETWORK="OFF"):
                return np.transpose(rasterio.warp.transform(source, target, *self.points.T))
        except (ValueError, CPLE_BaseError) as error:
            message = f"cannot be reprojected from {source} ({error}); save it in the raster's CRS"
            raise UnclearFileError(f"{self.path}: {message}") from None


def read(file: LabelFile) -> ParsedFile | None:
    if "stac_version" in file.json:
        return NOT_LABELS  # a catalogue's entry for the raster, with its footprint
    if "features" in file.json and "type" in file.json:
        features: list[_Feature] = file.member("features", list[_Feature])
    elif "geometry" in file.json and "properties" in file.json:
        properties = file.member("properties", dict[str, Any] | None)
        features = [_Feature(file.member("geometry", _Geometry | None), properties)]
    else:
        return None
    layer = _layer(file, features)
    if not layer.surely_labels and (not layer.given or paths.is_boundary(file.path)):
        return NOT_LABELS  # a flight's path or area, or the cameras' positions
    remarks = ["has no class property, so its objects are all 'object'"]
    return ParsedFile(
        file.path,
        "geojson",
        entry=layer,
        mapped=replace(layer, whole=False),
        remarks=remarks if layer.names == (UNNAMED_CLASS,) else (),
        features=len(features) if layer.surely_labels else 0,
    )


def _layer(file: LabelFile, features: list[_Feature]) -> _Layer:
    keys = list({key: None for each in features for key in each.properties or ()})
    sure_key = class_column(keys)
    key = sure_key or _vague_class_key(features, keys)
    rings: list[_Ring] = []
    feature_starts, positions, given = [0], [], []
    for position, feature in enumerate(features, 1):
        try:
            found = _outer_rings(feature.geometry)
        except (ValueError, RecursionError) as error:
            raise error_at(file.path, _UNIT, position, f"{error}; correct its geometry") from None
        if found:
            rings += found
            feature_starts.append(len(rings))
            positions.append(position)
            given.append(_class_of(feature, key))
    return _Layer(
        path=file.path,
        crs=_crs(file),
        points=np.array([point[:2] for ring in rings for point in ring]).reshape(-1, 2),
        ring_starts=np.cumsum([0, *map(len, rings)]),
        feature_starts=np.array(feature_starts),
        positions=positions,
        given=given,
        names=index_names(given)[0],
        without_area=len(features) - len(given),
        surely_labels=file.own or sure_key is not None or paths.says_labels(file.path),
    )


def _vague_class_key(features: list[_Feature], keys: list[str]) -> str | None:
    """`name` or `type` is the class if every feature has one of a few, rather than "plot 17"."""
    key = class_column(keys, vague=True)
    values = {_class_of(feature, key) for feature in features}
    if UNNAMED_CLASS in values or len(values) > _FEW_CLASSES or re.search(r"\d", "".join(values)):
        return None
    return key


def _outer_rings(geometry: _Geometry | None) -> list[_Ring]:
    if geometry is None:
        return []
    match geometry.type.lower():
        case "polygon":
            polygons = [msgspec.json.decode(geometry.coordinates, type=list[_Ring], strict=False)]
        case "multipolygon":
            polygons = msgspec.json.decode(
                geometry.coordinates, type=list[list[_Ring]], strict=False
            )
        case _:
            return [ring for part in geometry.geometries for ring in _outer_rings(part)]
    rings = [polygon[0] for polygon in polygons if polygon]
    if any(len(ring) < 3 or min(map(len, ring)) < 2 for ring in rings):
        raise ValueError("a ring has under three points")
    return [ring[:-1] if len(ring) > 3 and ring[0] == ring[-1] else ring for ring in rings]


def _class_of(feature: _Feature, key: str | None) -> str:
    value = (feature.properties or {}).get(key or "")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (str(value).strip() if isinstance(value, str | int | float) else "") or UNNAMED_CLASS


def _crs(file: LabelFile) -> str | None:
    """Only a code is passed on: GDAL would open a path or a URL given in its place."""
    crs: _Crs | None = file.member("crs", _Crs | None)
    if crs is None:
        return None
    name = crs.properties.name.strip().upper()
    if name.endswith("CRS84"):
        return _LONGITUDE_LATITUDE
    if code := re.search(r"\b(EPSG|ESRI)\b.*[:/](\d{1,9})$", name[:200]):
        return f"{code[1]}:{code[2]}"
    raise file.error(None, f"its CRS, {quoted(name)}, is not known; give an EPSG code")


FORMAT = Format((".geojson", ".json"), read)
