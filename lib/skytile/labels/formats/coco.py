"""COCO. The driver only sorts annotations by image; each image's are parsed on its worker."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from skytile.core.errors import BadFileError
from skytile.core.header import Header
from skytile.core.objects import Outline
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.masks import mask_outline
from skytile.labels.records import NOT_LABELS, UNUSABLE_OUTLINES, Draft, Format, Shared, error_at
from skytile.labels.shapes import NO_CORNERS, ObjectList, turned_box, usable_rings

_Id = int | float | str | None
_UNIT = "annotation"


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str
    width: Any = None
    height: Any = None


class _Category(msgspec.Struct, gc=False):
    id: _Id
    name: str | int
    supercategory: Any = None


class _Link(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: Any = None


class _Mask(msgspec.Struct, gc=False):
    counts: str | list[int]


class _Annotation(msgspec.Struct, gc=False):
    category_id: _Id
    bbox: list[float] | None = None
    bbox_mode: Any = None  # Detectron2's, where 0 means two corners
    segmentation: Any = None
    iscrowd: bool | None = None
    ignore: bool | None = None
    difficult: bool | None = None
    attributes: Any = None


_ANNOTATION = msgspec.json.Decoder(_Annotation, strict=False)


@dataclass(frozen=True, slots=True)
class _Classes:
    names: tuple[str, ...]
    index: dict[str, int]  # by category id


@dataclass(frozen=True, slots=True)
class _Slice:
    path: str
    classes: _Classes
    image: _Image
    positions: list[int]
    annotations: list[bytes]

    def draft(self, header: Header) -> Draft:
        shapes = ObjectList()
        category = []
        unusable = 0
        for position, raw in zip(self.positions, self.annotations, strict=True):
            try:
                annotation = _ANNOTATION.decode(raw)
                category.append(self._category(annotation))
                unusable += _add(shapes, annotation, header)
            except (ValueError, RecursionError) as error:
                raise error_at(self.path, _UNIT, position, f"{error}; correct it") from None
        return Draft(
            self.path,
            shapes.objects(category),
            self.classes.names,
            self.positions,
            _UNIT,
            listed=True,
            size=self._size(),
            notes={UNUSABLE_OUTLINES: unusable},
        )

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


@dataclass(frozen=True, slots=True)
class _Clash:
    message: str

    def draft(self, header: Header) -> Draft:
        raise BadFileError(self.message)


class _Slices(Mapping[str, _Slice | _Clash]):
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

    def __getitem__(self, name: str) -> _Slice | _Clash:
        images = self._images[name]
        keys = {_key(image.id) for image in images}
        used = [key for key in keys if key in self._rows]
        if any(len(self._owners[key]) > 1 for key in used):
            return _Clash(f"{self._path}: {quoted(name)} has another image's id; give each its own")
        if len(used) > 1:
            return _Clash(f"{self._path}: lists {quoted(name)} twice, with annotations; remove one")
        if self.strays and self.strays == len(self._raw):
            return _Clash(f"{self._path}: no annotation's image_id is in 'images'; correct the ids")
        rows = sorted(self._rows[used[0]]) if used else []
        annotations = [bytes(self._raw[row - 1]) for row in rows]
        return _Slice(self._path, self._classes, images[0], rows, annotations)

    def __iter__(self) -> Iterator[str]:
        return iter(self._images)

    def __len__(self) -> int:
        return len(self._images)


def read(file: LabelFile) -> Shared | None:
    if {"images", "categories"} <= file.json.keys() <= {"images", "categories", "info", "licenses"}:
        return NOT_LABELS  # the image list of a test set
    if "images" not in file.json or "annotations" not in file.json:
        return None
    links: list[_Link] = file.member("annotations", list[_Link])
    used = set(map(_key, {link.category_id for link in links if isinstance(link.category_id, _Id)}))
    if used == {"None"} and b'"caption"' in file.data:
        return NOT_LABELS
    classes, remarks = _classes(file.member("categories", list[_Category] | None) or [], used)
    slices = _Slices(file, links, classes)
    if slices.strays:
        remarks.append(f"has annotations whose image_id is not in 'images': {slices.strays:,}")
    return Shared(file.path, "coco", entries=slices, remarks=remarks)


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
    position = {name: index for index, name in enumerate(dict.fromkeys(by_id.values()))}
    return _Classes(tuple(position), {key: position[name] for key, name in by_id.items()}), remarks


def _key(given: _Id) -> str:
    """Tools mix 1, 1.0 and "1"."""
    return str(given).removesuffix(".0")


def _add(shapes: ObjectList, annotation: _Annotation, header: Header) -> bool:
    """Add one object. Return whether it had an outline that could not be used."""
    ignored = bool(annotation.iscrowd or annotation.ignore)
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
    elif bbox or not outline:
        raise ValueError(f"bbox is {quoted(bbox)}, and should be [x, y, width, height]")
    shapes.add(
        xyxy,
        outline=outline,
        corners=corners,
        ignored=ignored,
        difficult=bool(annotation.difficult),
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
