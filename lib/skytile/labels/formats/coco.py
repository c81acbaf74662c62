"""COCO. The driver only sorts annotations by image; each image's are parsed on its worker."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from skytile.core.arrays import Floats
from skytile.core.errors import BadFileError
from skytile.geometry.objects import Outline, as_xyxy
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import (
    NOT_LABELS,
    UNUSABLE_OUTLINES,
    DeferredError,
    Format,
    ParsedFile,
    RawLabels,
    check_object_count,
    error_at,
    is_ignore_class,
)
from skytile.labels.rle import mask_outline
from skytile.labels.shapes import NO_CORNERS, ObjectList, turned_box, usable_rings
from skytile.sources.header import Header

_Id = int | float | str | None
_Flag = bool | float | None
_Px = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
_UNIT = "annotation"
# Camera-trap files mark an empty image with such a category.
_NOTHING = re.compile(r"empty|blank", re.IGNORECASE)


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str
    width: Any = None
    height: Any = None
    reviewed: Any = None  # as `untile` lists the only ground that was labelled


class _Category(msgspec.Struct, gc=False):
    id: _Id
    name: str | int
    supercategory: Any = None


class _Link(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: Any = None


class _Boxed(msgspec.Struct, gc=False):
    category_id: Any = None
    bbox: Any = None


class _Mask(msgspec.Struct, gc=False):
    counts: str | list[int]


class _Annotation(msgspec.Struct, gc=False):
    category_id: _Id
    bbox: list[float] | None = None
    point: list[float] | None = None  # as skytile's own exports mark a point
    bbox_mode: Any = None  # Detectron2's, where 0 means two corners
    segmentation: Any = None
    iscrowd: _Flag = None
    ignore: _Flag = None
    difficult: _Flag = None
    attributes: Any = None


_ANNOTATION = msgspec.json.Decoder(_Annotation, strict=False)


@dataclass(frozen=True, slots=True)
class _Classes:
    names: tuple[str, ...]
    index: dict[str, int]  # by category id; -1 for ignore regions
    nothing: frozenset[str] = frozenset()  # ids that, without a box, say that the image is empty


@dataclass(frozen=True, slots=True)
class _Slice:
    path: str
    classes: _Classes
    image: _Image
    positions: list[int]
    annotations: list[bytes]

    def parse(self, header: Header) -> RawLabels:
        shapes = ObjectList()
        category, positions = [], []
        unusable = 0
        for position, raw in zip(self.positions, self.annotations, strict=True):
            try:
                annotation = _ANNOTATION.decode(raw)
                has_shape = annotation.bbox or annotation.segmentation or annotation.point
                if not has_shape and _key(annotation.category_id) in self.classes.nothing:
                    continue
                category.append(self._category(annotation))
                positions.append(position)
                unusable += _add(shapes, annotation, header, is_region=category[-1] < 0)
            except (ValueError, RecursionError) as error:
                message = str(error) if ";" in str(error) else f"{error}; correct it"
                raise error_at(self.path, _UNIT, position, message) from None
        return RawLabels(
            self.path,
            shapes.objects(category),
            self.classes.names,
            positions,
            _UNIT,
            listed=True,
            size=self._size(),
            notes={UNUSABLE_OUTLINES: unusable},
            reviewed=self._reviewed(),
        )

    def _reviewed(self) -> Floats | None:
        if not isinstance(self.image.reviewed, list):  # other tools keep a flag under this name
            return None
        try:
            xywh = msgspec.convert(self.image.reviewed, list[tuple[_Px, _Px, _Px, _Px]])
        except msgspec.ValidationError:
            raise BadFileError(
                f"{self.path}: 'reviewed' should list rectangles as [x, y, width, height]"
            ) from None
        return as_xyxy(np.array(xywh, np.float64).reshape(-1, 4))

    def _category(self, annotation: _Annotation) -> int:
        key = _key(annotation.category_id)
        if key not in self.classes.index:
            raise ValueError(f"category_id {quoted(key)} has no name, or two, in 'categories'")
        return self.classes.index[key]

    def _size(self) -> tuple[float, float]:
        image = self.image
        try:
            return float(image.width or 0), float(image.height or 0)
        except (TypeError, ValueError, OverflowError):
            size = quoted(f"{image.width}x{image.height}")
            raise BadFileError(f"{self.path}: {size} is not an image's size; correct it") from None


class _Slices(Mapping[str, _Slice | DeferredError]):
    """Copies an image's annotations out of the file only when they are asked for."""

    def __init__(self, file: LabelFile, links: list[_Link], classes: _Classes) -> None:
        self._path = file.path
        self._classes = classes
        self._raw: list[msgspec.Raw] = file.member("annotations", list[msgspec.Raw], [])
        self._images: dict[str, list[_Image]] = defaultdict(list)
        self._owners: dict[str, set[str]] = defaultdict(set)
        for image in file.member("images", list[_Image]):
            self._images[image.file_name].append(image)
            self._owners[_key(image.id)].add(image.file_name)
        rows: dict[_Id, list[int]] = defaultdict(list)
        for row, link in enumerate(links, 1):
            rows[link.image_id].append(row)
        self._rows: dict[str, list[int]] = defaultdict(list)
        for image_id, found in rows.items():
            self._rows[_key(image_id)] += found
        self.strays = sum(
            len(found) for key, found in self._rows.items() if key not in self._owners
        )

    def __getitem__(self, name: str) -> _Slice | DeferredError:
        images = self._images[name]
        keys = {_key(image.id) for image in images}
        used = [key for key in keys if key in self._rows]
        if any(len(self._owners[key]) > 1 for key in used):
            return self._refusal(f"{quoted(name)} has another image's id; give each its own")
        if len(used) > 1:
            return self._refusal(f"lists {quoted(name)} twice, with annotations; remove one")
        if self.strays and self.strays == len(self._raw):
            return self._refusal("no annotation's image_id is in 'images'; correct the ids")
        rows = sorted(self._rows[used[0]]) if used else []
        try:
            check_object_count(self._path, len(rows))
        except BadFileError as error:
            return DeferredError(error)
        annotations = [bytes(self._raw[row - 1]) for row in rows]
        return _Slice(self._path, self._classes, images[0], rows, annotations)

    def _refusal(self, message: str) -> DeferredError:
        return DeferredError(BadFileError(f"{self._path}: {message}"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._images)

    def __len__(self) -> int:
        return len(self._images)


def read(file: LabelFile) -> ParsedFile | None:
    if {"images", "categories"} <= file.json.keys() <= {"images", "categories", "info", "licenses"}:
        return NOT_LABELS  # the image list of a test set
    if "images" not in file.json or "annotations" not in file.json:
        return None
    links: list[_Link] = file.member("annotations", list[_Link])
    used = set(map(_key, {link.category_id for link in links if isinstance(link.category_id, _Id)}))
    if used == {"None"} and b'"caption"' in file.data:
        return NOT_LABELS
    categories = file.member("categories", list[_Category] | None) or []
    classes, remarks = _classes(categories, used)
    if classes.nothing:
        classes = _without_unboxed(classes, file.member("annotations", list[_Boxed]))
    slices = _Slices(file, links, classes)
    strays = f"has annotations whose image_id is not in 'images': {slices.strays:,}"
    unused = [strays] if slices.strays else []
    return ParsedFile(file.path, "coco", entries=slices, remarks=remarks, unused=unused)


def _classes(categories: list[_Category], used: set[str]) -> tuple[_Classes, list[str]]:
    if not categories:
        numbers = tuple(sorted(used - {"None"}))
        return _Classes(numbers, {key: index for index, key in enumerate(numbers)}), []
    # Roboflow adds a category that stands for the whole project, as the parent of the real ones.
    children: dict[str, set[_Id]] = defaultdict(set)
    for each in categories:
        children[str(each.supercategory)].add(each.id)
    named: dict[str, set[str]] = defaultdict(set)
    remarks = []
    for each in categories:
        name = str(each.name).strip()
        is_parent = each.supercategory != each.name and children[str(each.name)] - {each.id}
        if is_parent and _key(each.id) not in used:
            remarks.append(f"has {quoted(name)} only as a parent category, so that is no class")
        elif name:
            named[_key(each.id)].add(name)
    by_id = {key: min(names) for key, names in named.items() if len(names) == 1}
    nothing = frozenset(key for key, name in by_id.items() if _NOTHING.fullmatch(name))
    regions = {key for key, name in by_id.items() if is_ignore_class(name)}
    return _numbered(by_id, regions, nothing & used), remarks


def _numbered(by_id: dict[str, str], regions: set[str], nothing: frozenset[str]) -> _Classes:
    names = tuple(dict.fromkeys(name for key, name in by_id.items() if key not in regions))
    position = {name: index for index, name in enumerate(names)}
    index = {key: -1 if key in regions else position[name] for key, name in by_id.items()}
    return _Classes(names, index, nothing)


def _without_unboxed(classes: _Classes, annotations: list[_Boxed]) -> _Classes:
    """`empty` stays a class only where it has boxes, as it has among parking spaces."""
    unboxed = classes.nothing - {_key(each.category_id) for each in annotations if each.bbox}
    names = (*classes.names, "")
    by_id = {key: names[index] for key, index in classes.index.items() if key not in unboxed}
    return _numbered(by_id, {key for key, name in by_id.items() if not name}, unboxed)


def _key(given: _Id) -> str:
    """Tools mix 1, 1.0 and "1"."""
    return str(given).removesuffix(".0")


def _is_crowd(annotation: _Annotation) -> bool:
    """CVAT sets `iscrowd` on every mask that is drawn with its brush, and adds `attributes`."""
    attributes = annotation.attributes
    if isinstance(attributes, dict) and isinstance(annotation.segmentation, dict):
        return bool(attributes.get("is_crowd") or attributes.get("iscrowd"))
    return bool(annotation.iscrowd)


def _add(shapes: ObjectList, annotation: _Annotation, header: Header, is_region: bool) -> bool:
    """Add one object. Return whether it had an outline that could not be used."""
    # X-AnyLabeling writes its `difficult` as `ignore: 1`, and pycocotools scores such an object.
    # Sets that mark regions, as TinyPerson does, write `ignore: true`.
    ignored = is_region or _is_crowd(annotation) or annotation.ignore is True
    if annotation.point and len(annotation.point) == 2:
        shapes.add(point=annotation.point, ignored=ignored, difficult=bool(annotation.difficult))
        return False
    bbox = annotation.bbox
    traced = bool(annotation.segmentation) and not (ignored and bbox)
    outline = _outline(annotation.segmentation, header) if traced else []
    xyxy: tuple[float, ...] = ()
    corners: Any = NO_CORNERS
    if bbox and len(bbox) == 4:
        x, y, width, height = bbox
        xyxy = tuple(bbox) if annotation.bbox_mode == 0 else (x, y, x + width, y + height)
        # CVAT gives a turned rectangle as the unturned box and an angle.
        attributes = annotation.attributes
        if isinstance(attributes, dict) and (degrees := attributes.get("rotation")):
            radians = math.radians(msgspec.convert(degrees, float, strict=False))
            xyxy, corners = (), turned_box(xyxy, radians)
    elif bbox and len(bbox) == 5:
        raise ValueError(
            f"bbox is {quoted(bbox)}, whose fifth number may be an angle; "
            "give each turned box as its four corners in `segmentation`, with no bbox"
        )
    elif bbox or not outline:
        raise ValueError(f"bbox is {quoted(bbox)}, and should be [x, y, width, height]")
    shapes.add(
        xyxy,
        outline=outline,
        corners=corners,
        ignored=ignored,
        difficult=bool(annotation.difficult or (annotation.ignore and not ignored)),
    )
    return traced and not outline


def _outline(segmentation: Any, header: Header) -> Outline:
    try:
        if isinstance(segmentation, dict):
            return mask_outline(msgspec.convert(segmentation, _Mask).counts, header.size)
        if isinstance(segmentation, list) and not isinstance(segmentation[0], list):
            segmentation = [segmentation]
        parts = msgspec.convert(segmentation, list[list[float]], strict=False)
    except msgspec.ValidationError:
        return []
    return usable_rings(parts)


FORMAT = Format((".json",), read)
