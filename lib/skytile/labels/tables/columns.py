"""What the headings of a label table mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# "corner" and "centre" come with a width and a height. "point" does too, and may be either.
# "bounds", "box" and "shape" are one column.
Geometry = Literal["xyxy", "corner", "centre", "point", "quad", "bounds", "box", "shape"]

# In each list, earlier spellings win. Case, spaces, punctuation and units do not count.
_IMAGE = (
    "imagepath imagefile imagefilename imagename filename filepath imgpath imgname imgfile image "
    "img file path photo picture imageurl imageid imgid images frame"
)
_CLASS = (
    "classname labelname categoryname label class category species classlabel objectclass "
    "classes labels cls"
)
_CLASS_NUMBER = "classid categoryid labelid typeid"
_VAGUE_CLASS = "name type object objectname objecttype tag"
_SIZE = "{x}, {y}, width w, height h"
_GEOMETRY: dict[Geometry, str] = {
    "quad": "x1, y1, x2, y2, x3, y3, x4, y4",
    "xyxy": (
        "xmin minx left xtl xleft x0 x1, ymin miny top ytl ytop y0 y1, "
        "xmax maxx right xbr xright x2 x1, ymax maxy bottom ybr ybottom y2 y1"
    ),
    "centre": _SIZE.format(
        x="xcenter xcentre centerx centrex cx xc", y="ycenter ycentre centery centrey cy yc"
    ),
    "corner": _SIZE.format(x="xmin minx left xtl x0 x1", y="ymin miny top ytl y0 y1"),
    "point": _SIZE.format(x="x", y="y"),
    "shape": "geometry wkt geom polygon polygonwktpix pixelwkt polygonwkt ring points segmentation",
    "bounds": "bounds boundsimcoords xyxy",
    "box": "bbox box boundingbox",
}
_BOX_PREFIX = re.compile(r"^(?:boundingbox|bndbox|bbox|box)")
_OF_A_LOG = re.compile(
    r"(?:z|lat|lon|lng|alt)(?:m|deg|est)?$|latitude|longitude|altitude|elevation|easting|gps|yaw"
    r"|pitch|roll|omega|exposure|focal|iso$"
)


@dataclass(frozen=True, slots=True)
class Columns:
    """Positions in a row."""

    count: int
    kind: Geometry
    geometry: tuple[int, ...]
    image: int | None
    label: int | None
    width: int | None  # of the image
    height: int | None
    crowd: int | None
    difficult: int | None

    @property
    def used(self) -> set[int]:
        others = self.image, self.label, self.width, self.height, self.crowd, self.difficult
        return {*self.geometry, *(each for each in others if each is not None)}


def find_columns(headings: Sequence[str]) -> Columns | None:
    """None if the headings hold no box or shape."""
    keys = [_key(heading) for heading in headings]
    bare = [_BOX_PREFIX.sub("", key) or key for key in keys]
    # Beside `bbox_width`, a plain `width` is the image's.
    prefixed = {short for key, short in zip(keys, bare, strict=True) if key != short}
    box_keys = ["" if key in prefixed else short for key, short in zip(keys, bare, strict=True)]
    for kind, spellings in _GEOMETRY.items():
        found = tuple(_find(box_keys, each) for each in spellings.split(","))
        geometry = tuple(dict.fromkeys(each for each in found if each is not None))
        if len(geometry) < len(found):
            continue
        label = _find(keys, f"{_CLASS} {_VAGUE_CLASS} {_CLASS_NUMBER}")
        if kind == "point" and hint_at_log(keys) and _find(keys, _CLASS) is None:
            return None  # the cameras' positions, and their images' sizes
        rest = ["" if index in geometry else key for index, key in enumerate(keys)]
        columns = Columns(
            len(keys),
            _kind_by_tool(keys) if kind == "point" else kind,
            geometry,
            image=_find(keys, _IMAGE),
            label=label,
            width=_find(rest, "imagewidth imgwidth imgw width"),
            height=_find(rest, "imageheight imgheight imgh height"),
            crowd=_find(keys, "iscrowd isgroupof ignore"),
            difficult=_find(keys, "difficult"),
        )
        for index in columns.used:
            if keys.count(keys[index]) > 1:
                raise ValueError(f"has two columns called {headings[index]!r}; remove one")
        return columns
    return None


def _kind_by_tool(keys: Sequence[str]) -> Geometry:
    """What `x` and `y` are in Roboflow's predictions, and in the exports of Make Sense."""
    if "detectionid" in keys:
        return "centre"
    return "corner" if {"labelname", "bboxx", "imagename"}.issubset(keys) else "point"


def hint_at_points(headings: Sequence[str]) -> bool:
    keys = list(map(_key, headings))
    named = _find(keys, _IMAGE) is not None or _find(keys, _CLASS) is not None
    return named and {"x", "y"}.issubset(keys) and not hint_at_log(keys)


def hint_at_labels(headings: Sequence[str]) -> bool:
    """Whether a table with no usable box is still likely to be labels."""
    keys = [_BOX_PREFIX.sub("", _key(heading)) for heading in headings]
    edges = {"xmin", "ymin", "xmax", "ymax", "x1", "y1", "x2", "y2"}.intersection(keys)
    masks = {"encodedpixels", "rle"}.intersection(keys)
    return bool(masks) or len(edges) > 1 or hint_at_points(keys)


def hint_at_log(headings: Sequence[str]) -> bool:
    return any(_OF_A_LOG.match(_key(heading)) for heading in headings)


def class_column(headings: Sequence[str], vague: bool = False) -> str | None:
    spellings = _VAGUE_CLASS if vague else f"{_CLASS} {_CLASS_NUMBER}"
    index = _find([_key(heading) for heading in headings], spellings)
    return None if index is None else headings[index]


def _key(heading: str) -> str:
    return re.sub(r"[(\[]?(?<![a-z])(?:px|pixels?)[)\]]?$|[\W_]", "", heading.strip().lower())


def _find(keys: Sequence[str], spellings: str) -> int | None:
    return next((keys.index(each) for each in spellings.split() if each in keys), None)
