"""A tile as a row of a Ray dataset, and back.

A row has the columns of the tiles manifest and the fields of the record, side by side. Those of
`objects` are columns too, with an entry for each object, so `objects` itself stays their number.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from skytile.core.blob import MemoryBlob
from skytile.core.errors import BadFileError
from skytile.dataset.columns import plain_columns
from skytile.dataset.features import RECORD
from skytile.dataset.ground_columns import GROUND
from skytile.dataset.manifests import TILES
from skytile.dataset.reader import split_named
from skytile.dataset.sample import Record, Sample, Tile
from skytile.geometry.objects import DECIMALS, as_xywh, as_xyxy
from skytile.images import Encoding, TileImage, probe
from skytile.images.encoding import encode_tile
from skytile.images.pictures import BandInfo
from skytile.loading.targets import Target, as_column
from skytile.recipe import UNLABELLED, Recipe

_RENAMED = {"bbox": "boxes", "category": "labels", "id": "ids"}
# The column of each field of `objects`
_OBJECTS = {_RENAMED.get(each.name, each.name): each for each in RECORD.field("objects").type}
_FIELDS = [field for field in RECORD if field.name not in ("objects", "ignored")]
# These are NumPy arrays in a row, as in a batch.
_ARRAYS = ("boxes", "labels", "ignored")
_OWN = {"image", "ignored", "first_label", *TILES.names, *_OBJECTS, *(f.name for f in _FIELDS)}
_EXTENSIONS = {"jpeg": "jpg", "png": "png", "tiff": "tif"}
_KEY = re.compile(r"[A-Za-z0-9_-]{1,95}")


def row_of(tile: Tile, first_label: int) -> dict[str, Any]:
    record = tile.record
    row = {field.name: getattr(record, field.name) for field in _FIELDS}
    row |= {name: getattr(record.objects, field.name) for name, field in _OBJECTS.items()}
    return row | {
        "image": tile.data,
        "boxes": as_xyxy(tile.boxes),
        "labels": tile.categories + first_label,
        "ignored": as_xyxy(tile.ignored),
    }


def whole_target(tile: Tile, first_label: int) -> Target:
    """With every shape that a row has, for augmentation to move."""
    objects = tile.record.objects
    corners = [each or [np.nan] * 8 for each in objects.corners or ()]
    return Target.of(tile, first_label)._replace(
        rows=np.arange(len(objects.id)),
        outlines=as_column(objects.segmentation) if objects.segmentation else None,
        corners=np.reshape(corners, (-1, 4, 2)) if corners else None,
        points=tile.points if objects.point else None,
    )


def with_target(row: dict[str, Any], target: Target) -> dict[str, Any]:
    changed: dict[str, Any] = {name: getattr(target, name) for name in _ARRAYS}
    if target.rows is not None:
        lists = (name for name in _OBJECTS if name not in _ARRAYS and row[name])
        changed |= {name: [row[name][i] for i in target.rows] for name in lists}
    if target.outlines is not None:
        changed["segmentation"] = target.outlines.tolist()
    for name, xy in (("corners", target.corners), ("point", target.points)):
        if xy is not None:
            changed[name] = [[] if np.isnan(each).any() else each.ravel().tolist() for each in xy]
    return row | changed


def block_of(manifest: pa.Table, rows: Sequence[Mapping[str, Any]], first_label: int) -> pa.Table:
    """From `row_of` for each of the manifest's rows."""
    from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray

    values = {name: [row[name] for row in rows] for name in rows[0]}
    images = values["image"]
    columns = dict(zip(manifest.column_names, manifest.columns, strict=True))
    is_stored = isinstance(images[0], bytes)
    columns["image"] = pa.array(images) if is_stored else ArrowTensorArray.from_numpy(images)
    columns["objects"] = pa.array(map(len, values["labels"]), TILES.field("objects").type)
    columns |= {name: ArrowVariableShapedTensorArray.from_numpy(values[name]) for name in _ARRAYS}
    lists = {name: field for name, field in _OBJECTS.items() if name not in _ARRAYS}
    columns |= {name: pa.array(values[name], field.type) for name, field in lists.items()}
    columns |= {f.name: pa.array(values[f.name], f.type) for f in _FIELDS if f.name not in columns}
    if first_label:  # so that `sample_of` can take it off again
        columns["first_label"] = pa.array([first_label] * len(rows))
    return pa.table(columns)


def sample_of(row: Mapping[str, Any], classes: Sequence[str], recipe: Recipe) -> tuple[str, Sample]:
    """The split, and the tile as a shard takes it. ValueError says what is wrong with the row."""
    needed = ["key", "split", "image", *_ARRAYS, "ids", "visible"]
    needed += [f.name for f in msgspec.structs.fields(Record) if f.required and f.name != "objects"]
    if missing := [name for name in dict.fromkeys(needed) if row.get(name) is None]:
        raise ValueError(f"it has no {', '.join(missing)}; keep the columns that data.ray() gives")
    if not _KEY.fullmatch(str(row["key"])):
        raise ValueError("a key is up to 95 letters, digits, _ and -")
    split, record = split_named(row["split"]), _record_of(row)
    if unknown := set(record.objects.category).difference(range(len(classes))):
        raise ValueError(f"it has the label {min(unknown)}, and `like` has {len(classes)} classes")
    if split == UNLABELLED and record.objects.id:
        raise ValueError("it has objects, and its split is unlabelled; set `split` too")
    image, size = _image_of(row, recipe)
    if size != (record.width, record.height):
        raise ValueError(
            f"its image is {size[0]}x{size[1]}, but `width` and `height` say "
            f"{record.width}x{record.height}; change them, and the boxes, with the image"
        )
    return split, Sample(row["key"], record, *image, _ground_of(row))


def _ground_of(row: Mapping[str, Any]) -> tuple[Any, ...]:
    ground = {name: _plain(row.get(name)) for name in GROUND}
    if ground["captured_at"] is not None:
        ground["captured_at"] = int(np.datetime64(row["captured_at"], "ms").astype(np.int64))
    return tuple(ground.values())


def _record_of(row: Mapping[str, Any]) -> Record:
    objects = {field.name: _plain(row.get(name)) for name, field in _OBJECTS.items()}
    objects["bbox"] = _xywh(row["boxes"])
    objects["category"] = [label - (row.get("first_label") or 0) for label in objects["category"]]
    for name, field in _OBJECTS.items():
        if (values := objects[field.name]) is not None and len(values) != len(objects["bbox"]):
            raise ValueError(
                f"it has {len(objects['bbox'])} boxes, and {len(values)} entries in `{name}`; "
                "add or drop an object in every column that lists them"
            )
    fields = {field.name: _plain(row.get(field.name)) for field in _FIELDS}
    fields |= {"objects": objects, "ignored": {"bbox": _xywh(row["ignored"])}}
    record = msgspec.convert(fields, Record, strict=False)
    added = {name: value for name, value in row.items() if name not in _OWN}
    record.columns = plain_columns(added, Record.__struct_fields__) or None
    return record


def _plain(value: Any) -> Any:
    """Ray turns lists into arrays, and missing numbers into NaN, on the way through a function."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if value != value else value


def _xywh(xyxy: Any) -> Any:
    boxes = as_xywh(np.array(_plain(xyxy), np.float64).reshape(-1, 4).round(DECIMALS))
    if not (np.isfinite(boxes).all() and (boxes[:, 2:] >= 0).all()):
        raise ValueError("a box is not x0, y0, x1, y1 with x0 <= x1 and y0 <= y1")
    return boxes.round(DECIMALS).tolist()


def _image_of(row: Mapping[str, Any], recipe: Recipe) -> tuple[TileImage, tuple[int, int]]:
    image = row["image"]
    if isinstance(image, bytes):
        try:
            header = probe(MemoryBlob(image))
        except BadFileError as error:
            raise ValueError(f"its image cannot be read: {error}") from error
        if header.format not in _EXTENSIONS:
            raise ValueError(f"its image is {header.format}; give JPEG, PNG, TIFF or an array")
        # Bytes of another length are no longer those that were cut.
        lossless = bool(row.get("lossless")) and _plain(row.get("size")) in (None, len(image))
        return TileImage(image, _EXTENSIONS[header.format], lossless), header.size
    pixels = np.atleast_3d(image)
    if pixels.ndim != 3 or pixels.dtype.kind not in "uif":
        raise ValueError("its image is neither a file's bytes nor a (height, width, bands) array")
    encoding = Encoding(recipe.codec, recipe.quality)
    encoded = encode_tile(np.ascontiguousarray(pixels), BandInfo(converted=True), encoding, None)
    return encoded, (pixels.shape[1], pixels.shape[0])
