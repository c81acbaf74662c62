"""What the headings of a label table mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, cast

from skytile.core.label_settings import GEOMETRY_ROLES, ColumnRoles

# "corner" and "centre" come with a width and a height. "xywh" does too, and may be either.
# "bounds", "box" and "shape" are one column.
Geometry = Literal["xyxy", "corner", "centre", "xywh", "quad", "bounds", "box", "shape", "point"]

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
_CROWD = "iscrowd isgroupof ignore"
_BESIDE_POINTS = (
    "id score confidence count difficult width height imagewidth imageheight imgwidth imgheight"
)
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
    "xywh": _SIZE.format(x="x", y="y"),
    "shape": (
        "geometry wkt geom polygon polygonwktpix pixelwkt polygonwkt ring points segmentation point"
    ),
    "bounds": "bounds boundsimcoords xyxy",
    "box": "bbox box boundingbox",
    "point": "x pointx, y pointy",
}
_SPELLINGS = {
    "image": _IMAGE,
    "class": f"{_CLASS} {_VAGUE_CLASS} {_CLASS_NUMBER}",
    "width": "width w",
    "height": "height h",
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
    image: int | None = None
    label: int | None = None
    width: int | None = None  # of the image
    height: int | None = None
    crowd: int | None = None
    difficult: int | None = None
    frame: int | None = None
    chosen: bool = False  # by --columns

    @property
    def used(self) -> set[int]:
        others = (
            self.image,
            self.frame,
            self.label,
            self.width,
            self.height,
            self.crowd,
            self.difficult,
        )
        return {*self.geometry, *(each for each in others if each is not None)}


def find_columns(headings: Sequence[str]) -> Columns | None:
    """None if the headings hold no box, shape or point."""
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
        label = _find(keys, _SPELLINGS["class"])
        if kind == "point" and not _are_objects(keys):
            return None
        if kind == "xywh" and hint_at_log(keys) and _find(keys, _CLASS) is None:
            return None  # the cameras' positions, and their images' sizes
        rest = ["" if index in geometry else key for index, key in enumerate(keys)]
        columns = Columns(
            len(keys),
            _kind_by_tool(keys) if kind == "xywh" else kind,
            geometry,
            image=_find(keys, _IMAGE),
            label=label,
            width=_find(rest, "imagewidth imgwidth imgw width"),
            height=_find(rest, "imageheight imgheight imgh height"),
            crowd=_find(keys, _CROWD),
            difficult=_find(keys, "difficult"),
        )
        for index in columns.used:
            if keys.count(keys[index]) > 1:
                raise ValueError(f"has two columns called {headings[index]!r}; remove one")
        return columns
    return None


def columns_by_heading(headings: Sequence[str], roles: ColumnRoles) -> Columns | None:
    """None unless the table has every heading that --columns names. The rest are found."""
    exact, keys = [each.strip() for each in headings], list(map(_key, headings))
    chosen = {}
    for role, heading in roles.by_heading.items():
        if heading not in exact and keys.count(_key(heading)) != 1:
            return None
        chosen[role] = exact.index(heading) if heading in exact else keys.index(_key(heading))
    if not chosen:
        return None
    found = {role: i for i, role in roles_by_heading(headings).items() if i not in chosen.values()}
    if "x" in chosen:  # Beside a point, a width and a height are something else's.
        found = {role: found[role] for role in found.keys() - {"width", "height"}}
    given = found | chosen
    placed = _placed(len(headings), given) or find_columns(headings)
    if placed is None:
        return None
    naming = {"image": given.get("image"), "label": given.get("class"), "frame": given.get("frame")}
    flags = {"crowd": _find(keys, _CROWD), "difficult": _find(keys, "difficult")}
    return replace(placed, **naming, **flags, chosen=True)  # type: ignore[arg-type]


def columns_by_position(roles: ColumnRoles) -> Columns | None:
    return _placed(len(roles.by_position), {role: i for i, role in enumerate(roles.by_position)})


def _placed(count: int, given: Mapping[str, int]) -> Columns | None:
    for kind, roles in GEOMETRY_ROLES.items():
        if given.keys() >= set(roles):
            geometry = tuple(given[role] for role in roles)
            image, label, frame = map(given.get, ("image", "class", "frame"))
            return Columns(
                count, cast(Geometry, kind), geometry, image, label, frame=frame, chosen=True
            )
    return None


def roles_by_heading(headings: Sequence[str]) -> dict[int, str]:
    """The columns of the image, the class, the width and the height, where they are plain."""
    keys = list(map(_key, headings))
    found = {role: _find(keys, spellings) for role, spellings in _SPELLINGS.items()}
    return {index: role for role, index in found.items() if index is not None}


def is_known_heading(heading: str) -> bool:
    known = f"{_IMAGE} {_SPELLINGS['class']} {_CROWD} {_BESIDE_POINTS}".split()
    return _key(heading) in known or hint_at_log([heading])


def _are_objects(keys: Sequence[str]) -> bool:
    """Cameras and control points have an x and a y too, and a control point has a `label`."""
    image, kind = _find(keys, _IMAGE), _find(keys, _CLASS)
    if hint_at_log(keys):
        return image is not None and kind is not None and keys[kind] != "label"
    return image is not None or kind is not None


def _kind_by_tool(keys: Sequence[str]) -> Geometry:
    """What `x` and `y` are in Roboflow's predictions, and in the exports of Make Sense."""
    if "detectionid" in keys:
        return "centre"
    return "corner" if {"labelname", "bboxx", "imagename"}.issubset(keys) else "xywh"


def hint_at_labels(headings: Sequence[str]) -> bool:
    """Whether a table with no usable box is still likely to be labels."""
    keys = [_BOX_PREFIX.sub("", _key(heading)) for heading in headings]
    edges = {"xmin", "ymin", "xmax", "ymax", "x1", "y1", "x2", "y2"}.intersection(keys)
    masks = {"encodedpixels", "rle"}.intersection(keys)
    return bool(masks) or len(edges) > 1


def hint_at_log(headings: Sequence[str]) -> bool:
    return any(_OF_A_LOG.match(_key(heading)) for heading in headings)


def describe_camera(headings: Sequence[str]) -> bool:
    return hint_at_log(headings) or _find(list(map(_key, headings)), _IMAGE) is not None


def class_column(headings: Sequence[str], vague: bool = False) -> str | None:
    spellings = _VAGUE_CLASS if vague else f"{_CLASS} {_CLASS_NUMBER}"
    index = _find([_key(heading) for heading in headings], spellings)
    return None if index is None else headings[index]


def _key(heading: str) -> str:
    return re.sub(r"[(\[]?(?<![a-z])(?:px|pixels?)[)\]]?$|[\W_]", "", heading.strip().lower())


def _find(keys: Sequence[str], spellings: str) -> int | None:
    return next((keys.index(each) for each in spellings.split() if each in keys), None)
