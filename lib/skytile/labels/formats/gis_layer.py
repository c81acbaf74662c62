"""Shapefiles and GeoPackages, through pyogrio. GDAL is given bytes, and never a path."""

import io
import struct
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from skytile.core.errors import BadFileError
from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.layers import Feature, Geometry, class_key, class_of, read_layer
from skytile.labels.limits import MAX_TABLE_ROWS
from skytile.labels.records import NOT_LABELS, Format, ParsedFile
from skytile.labels.tables.columns import describe_camera
from skytile.sources.suffixes import SHAPEFILE_PARTS

# GDAL goes by content, and some of its formats are lists of other files and addresses.
_SIGNATURES = {".shp": b"\0\0\x27\x0a", ".gpkg": b"SQLite format 3\0"}
_NEEDED = (".shx", ".dbf")
_GEOMETRY = msgspec.json.Decoder(Geometry)


class _Table(NamedTuple):
    name: str
    crs: str | None
    keys: list[str]
    features: list[Feature]


def read(file: LabelFile) -> ParsedFile | None:
    try:
        tables = list(_tables(file))
    except BadFileError:
        if paths.is_boundary(file.path):
            return NOT_LABELS
        raise
    if len(tables) == 1:
        return read_layer(file, tables[0].features, tables[0].crs)
    tables = [table for table in tables if table.features and _may_be_labels(table)]
    if len({table.crs for table in tables}) > 1:
        raise file.error(None, "its layers are in different CRSs; save them all in one")
    features = [feature for table in tables for feature in _classed(table)]
    return read_layer(file, features, tables[0].crs) if tables else NOT_LABELS


def _may_be_labels(table: _Table) -> bool:
    of_survey = paths.is_boundary(table.name) or paths.is_survey_record(table.name)
    return bool(class_key(table.features, table.keys)) or not (
        of_survey or describe_camera(table.keys)
    )


def _classed(table: _Table) -> Iterator[Feature]:
    """Among several layers, one with no class column is a class of its own."""
    key = class_key(table.features, table.keys)
    for each in table.features:
        yield Feature(each.geometry, {"class": class_of(each, key) if key else table.name})


def _tables(file: LabelFile) -> Iterator[_Table]:
    suffix = paths.suffix_of(file.path)
    if not file.data.startswith(_SIGNATURES[suffix]):
        raise file.error(None, f"does not start as a {suffix} file does; export it again")
    data = _zipped(file) if suffix == ".shp" else file.data
    try:
        import pyogrio
    except ImportError:
        advice = 'run `pip install ".[geo]"` in the skytile checkout'
        raise file.error(None, f"to read it, {advice}") from None
    from shapely.errors import ShapelyError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the name that the bytes have in GDAL's memory
            layers = [name for name, shapes in pyogrio.list_layers(data) if shapes]
            tables = [_table(file, pyogrio, data, name) for name in layers]
    except (RuntimeError, ValueError, LookupError, ShapelyError) as error:
        cause = quoted(str(error).rpartition("/vsimem/")[2])
        raise file.error(None, f"is damaged or cut short ({cause}); export it again") from None
    yield from tables


def _table(file: LabelFile, pyogrio: Any, data: bytes, name: str) -> _Table:
    import shapely

    count = pyogrio.read_info(data, layer=name, force_feature_count=True)["features"]
    if count > MAX_TABLE_ROWS:
        raise file.error(None, f"is over the limit of {MAX_TABLE_ROWS:,} features; divide it")
    about, _, shapes, columns = pyogrio.raw.read(
        data, layer=name, force_2d=True, datetime_as_string=True
    )
    keys = about["fields"].tolist()
    texts = shapely.to_geojson(shapely.from_wkb(shapes, on_invalid="fix")).tolist()
    rows = zip(texts, *(column.tolist() for column in columns), strict=True)
    features = [
        # A number that was left empty comes as NaN.
        Feature(
            _GEOMETRY.decode(text) if text else None,
            {key: value for key, value in zip(keys, values, strict=True) if value == value},
        )
        for text, *values in rows
    ]
    return _Table(name, about["crs"], keys, features)


def _zipped(file: LabelFile) -> bytes:
    """A shapefile is several files."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("layer.shp", _whole(file, file))
        for suffix in SHAPEFILE_PARTS:
            if (part := file.sidecar(suffix)) is not None:
                archive.writestr(f"layer{suffix}", _whole(file, part))
            elif suffix in _NEEDED:
                raise file.error(None, f"has no {suffix} file beside it; copy all of its files")
    return buffer.getvalue()


def _whole(file: LabelFile, part: LabelFile) -> bytes:
    """Of a part that is cut short, GDAL would give features with no shape or no class."""
    data, suffix = part.data, paths.suffix_of(part.path)
    stated = max(100, 2 * int.from_bytes(data[24:28])) if suffix in (".shp", ".shx") else 0
    if suffix == ".dbf":
        rows, heading, row = struct.unpack("<IHH", data[4:12].ljust(8, b"\0"))
        stated = max(32, heading + rows * row)
    if len(data) < stated:
        raise file.error(None, f"its {suffix} file is cut short; copy it again from the original")
    return data


FORMAT = Format(tuple(_SIGNATURES), read)
