"""Map layers: polygons and points in map coordinates, placed by each raster's georeference."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.core.errors import BadFileError
from skytile.labels import paths
from skytile.labels.label_file import LabelFile
from skytile.labels.records import (
    LINES,
    NOT_LABELS,
    OUTSIDE,
    UNNAMED_CLASS,
    ParsedFile,
    RawLabels,
    UnclearFileError,
    are_ids,
    error_at,
    index_names,
)
from skytile.labels.shapes import ObjectList
from skytile.labels.tables.columns import class_column, describe_camera
from skytile.sources.header import Georeference, Header

LONGITUDE_LATITUDE = "EPSG:4326"
_UNIT = "feature"
_FEW_CLASSES = 50

_Ring = list[list[float]]


class Geometry(msgspec.Struct, gc=False):
    """As GeoJSON spells it."""

    type: str
    coordinates: msgspec.Raw = msgspec.Raw(b"[]")
    geometries: list["Geometry"] = []


class Feature(msgspec.Struct, gc=False):
    geometry: Geometry | None = None
    properties: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class _Layer:
    path: str
    crs: str | None
    vertices: Floats  # (n, 2), ring after ring. A point is a ring of one.
    ring_starts: Ints  # in `vertices`, with the end last
    object_starts: Ints  # in the rings, with the end last
    positions: list[int]
    given: list[str]  # each object's class
    names: tuple[str, ...]
    lines: int
    surely_labels: bool  # rather than a flight plan or a boundary
    whole: bool = True  # all meant for one raster

    def parse(self, header: Header) -> RawLabels | None:
        if header.georeference is None:
            # Camera frames often lie beside the orthomosaic that was made from them.
            if self.surely_labels and header.geotag is None:
                raise UnclearFileError(
                    f"{self.path}: is placed by a georeference, and the image has none; for map "
                    "coordinates use a GeoTIFF of it or add its world file, and export pixel "
                    "coordinates as COCO or a CSV table"
                )
            return None
        if self.lines and not self.given:
            message = "has only lines, which are not read; buffer them into polygons"
            raise UnclearFileError(f"{self.path}: {message}")
        pixels = self._in_pixels(header.georeference)
        rows = self._rows_over(pixels, header)
        if not rows and not self.whole:
            return None
        if not rows and self.given:
            raise UnclearFileError(
                f"{self.path}: no feature lies on the image; check that its coordinates are in "
                f"{self.crs or 'longitude and latitude':.60}, or state its 'crs'"
            )
        shapes = ObjectList()
        for row in rows:
            rings = range(*self.object_starts[row : row + 2])
            spans = (slice(*self.ring_starts[ring : ring + 2]) for ring in rings)
            parts = [pixels[span].ravel().tolist() for span in spans]
            if len(parts[0]) == 2:
                shapes.add(point=parts[0])
            else:
                shapes.add(outline=parts)
        index = {name: index for index, name in enumerate(self.names)}
        lost = {OUTSIDE: len(self.given) - len(rows), LINES: self.lines}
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
        starts = self.ring_starts[self.object_starts[:-1]]
        low, high = np.minimum.reduceat(pixels, starts), np.maximum.reduceat(pixels, starts)
        reaches = (high > 0) | (low == 0) & (high == 0)
        return np.flatnonzero((reaches & (low < header.size)).all(axis=1)).tolist()

    def _in_pixels(self, georeference: Georeference) -> Floats:
        # GeoJSON is in degrees unless it says otherwise, but many tools write the raster's metres.
        degrees = (np.abs(self.vertices) <= (180, 90)).all()
        crs = self.crs or (LONGITUDE_LATITUDE if degrees else georeference.crs)
        points = self.vertices
        if georeference.crs not in ("", crs) and len(points):
            points = reprojected(self.path, points, crs, georeference.crs)
        a, b, c, d, e, f = georeference.transform
        inverse = np.array([[e, -d], [-b, a]]) / (a * e - b * d)
        # Rounded so that an edge drawn between two pixels stays there.
        return np.asarray((points - (c, f)) @ inverse).round(4)


def reprojected(path: str, points: Floats, source: str, target: str) -> Floats:
    try:
        import rasterio.warp
    except ImportError:
        advice = 'run `pip install ".[geo]"` in the skytile checkout'
        raise BadFileError(f"{path}: to reproject it, {advice}") from None
    with rasterio.Env(PROJ_NETWORK="OFF"):
        try:
            return np.transpose(rasterio.warp.transform(source, target, *points.T))
        except Exception as error:  # rasterio has no public base for GDAL's errors
            cause = f"cannot be reprojected from {source:.60} ({error!s:.150})"
            raise UnclearFileError(f"{path}: {cause}; save it in the raster's CRS") from None


def read_layer(file: LabelFile, features: Sequence[Feature], crs: str | None) -> ParsedFile:
    keys = list({key: None for each in features for key in each.properties or ()})
    layer = _layer(file, features, keys, crs)
    only_points = len(layer.vertices) == len(layer.given)
    of_cameras = only_points and (paths.is_survey_record(file.path) or describe_camera(keys))
    if not layer.surely_labels and (not layer.given or of_cameras or paths.is_boundary(file.path)):
        return NOT_LABELS  # a flight's path or area, control points, or the cameras' positions
    if layer.names != (UNNAMED_CLASS,):
        return _parsed(layer)
    parsed = _parsed(layer, "has no class property, so its objects are all 'object'")
    if (name := paths.class_named_by(file.path)) is None:
        return parsed
    named = replace(layer, given=[name] * len(layer.given), names=(name,))
    remark = f"is one of several layers with no class property, so its objects are all {name!r}"
    return replace(parsed, as_one_class=_parsed(named, remark))


def _parsed(layer: _Layer, *remarks: str) -> ParsedFile:
    return ParsedFile(
        layer.path,
        "geojson",
        entry=layer,
        mapped=replace(layer, whole=False),
        remarks=remarks,
        features=len(layer.given) + layer.lines if layer.surely_labels else 0,
    )


def class_key(features: Sequence[Feature], keys: Sequence[str]) -> str | None:
    """`name` or `type` is the class if every feature has one of a few, rather than "plot 17"."""
    if sure := class_column(keys):
        return sure
    key = class_column(keys, vague=True)
    values = {class_of(feature, key) for feature in features}
    if UNNAMED_CLASS in values or len(values) > _FEW_CLASSES or re.search(r"\d", "".join(values)):
        return None
    return key


def class_of(feature: Feature, key: str | None) -> str:
    value = (feature.properties or {}).get(key or "")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (str(value).strip() if isinstance(value, str | int | float) else "") or UNNAMED_CLASS


def _layer(
    file: LabelFile, features: Sequence[Feature], keys: list[str], crs: str | None
) -> _Layer:
    key = class_key(features, keys)
    rings: list[_Ring] = []
    object_starts, positions, given = [0], [], []
    for position, feature in enumerate(features, 1):
        try:
            objects = _objects(feature.geometry)
        except (ValueError, RecursionError) as error:
            raise error_at(file.path, _UNIT, position, f"{error}; correct its geometry") from None
        for found in objects:
            rings += found
            object_starts.append(len(rings))
            positions.append(position)
            given.append(class_of(feature, key))
    return _Layer(
        path=file.path,
        crs=crs,
        vertices=np.array([point[:2] for ring in rings for point in ring]).reshape(-1, 2),
        ring_starts=np.cumsum([0, *map(len, rings)]),
        object_starts=np.array(object_starts),
        positions=positions,
        given=given,
        names=index_names(given)[0],
        lines=len(features) - len(set(positions)),
        surely_labels=file.own or class_column(keys) is not None or paths.says_labels(file.path),
    )


def _objects(geometry: Geometry | None) -> list[list[_Ring]]:
    """A feature's polygons are one object. Without any, each of its points is one."""
    if rings := _polygon_rings(geometry):
        return [rings]
    points = _parts(geometry, "point", list[float])
    if any(len(point) == 1 for point in points):
        raise ValueError("a point has one coordinate")
    return [[[point]] for point in points if point]


def _parts(geometry: Geometry | None, kind: str, coordinates: Any) -> list[Any]:
    """The coordinates of each of its parts of one kind."""
    if geometry is None:
        return []
    if geometry.type.lower() == kind:
        return [msgspec.json.decode(geometry.coordinates, type=coordinates, strict=False)]
    if geometry.type.lower() == f"multi{kind}":
        return msgspec.json.decode(geometry.coordinates, type=list[coordinates], strict=False)
    return [part for each in geometry.geometries for part in _parts(each, kind, coordinates)]


def _polygon_rings(geometry: Geometry | None) -> list[_Ring]:
    """One ring for each polygon, which takes in its holes."""
    return [_one_ring(*rings) for rings in _parts(geometry, "polygon", list[_Ring]) if rings]


def _one_ring(*rings: _Ring) -> _Ring:
    if any(len(ring) < 3 or min(map(len, ring)) < 2 for ring in rings):
        raise ValueError("a ring has under three points")
    rings = tuple(ring[:-1] if len(ring) > 3 and ring[0] == ring[-1] else ring for ring in rings)
    if len(rings) == 1:
        return rings[0]
    from skytile.geometry.outlines import with_holes

    outer, *holes = (np.array([point[:2] for point in ring]) for ring in rings)
    joined: _Ring = with_holes(outer, holes).tolist()
    return joined
