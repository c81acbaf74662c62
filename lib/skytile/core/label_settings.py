"""The values of `--label-format`, `--columns` and `--point-size`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from skytile.core.errors import UsageError
from skytile.core.settings import items, metres, number

# A format's name, then which way to read it, if it has several.
LABEL_FORMATS = (
    *("yolo", "yolo-obb", "yolo-polygon", "yolo-pose"),
    *("coco", "voc", "dota", "visdrone", "labelme", "geojson"),
    *("cvat", "label-studio", "createml", "ndjson", "mot", "dotdotgoose"),
    *("table", "table-xyxy", "table-xywh", "table-centre"),
    "points",
)

# The roles that place an object, by what they make. `left` and `top` stand for `xmin` and `ymin`.
GEOMETRY_ROLES = {
    "xyxy": ("xmin", "ymin", "xmax", "ymax"),
    "corner": ("xmin", "ymin", "width", "height"),
    "centre": ("x_center", "y_center", "width", "height"),
    "xywh": ("x", "y", "width", "height"),
    "point": ("x", "y"),
}
_NAMING_ROLES = ("image", "frame", "class")
_SYNONYMS = {"left": "xmin", "top": "ymin", "x_centre": "x_center", "y_centre": "y_center"}
_SKIPPED = "_"
POINT_SIZE_PX = 32


class ColumnRoles(NamedTuple):
    by_position: tuple[str, ...] = ()
    by_heading: Mapping[str, str] = {}  # each role's heading


class Length(NamedTuple):
    value: float
    on_ground: bool  # in metres, rather than pixels


def as_typed(value: Any) -> str:
    """A list or a mapping, from Python or YAML, in the form that its flag takes."""
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    return ",".join(map(str, items(value)))


def column_roles(text: str | None) -> ColumnRoles:
    given = [item.partition("=") for item in items(text or "")]
    roles = [_SYNONYMS.get(role := name.strip().lower(), role) for name, _, _ in given]
    headings = [heading.strip() for _, _, heading in given]
    used = [role for role in roles if role != _SKIPPED]
    placing = set(used).difference(_NAMING_ROLES)
    known = {role for each in GEOMETRY_ROLES.values() for role in each}
    if len(set(used)) < len(used) or not placing <= known:
        raise ValueError
    if "=" in (text or "") and not all(headings):
        raise ValueError
    # A heading's own `width` and `height`, or its whole box, need not be named again.
    implied = (set(), {"width", "height"}) if any(headings) else (set(),)
    complete = any(placing | more == set(r) for r in GEOMETRY_ROLES.values() for more in implied)
    if given and not (complete or (any(headings) and not placing)):
        raise UsageError(
            f"--columns is {text!r}, which places no object; name xmin, ymin, xmax and ymax; or "
            "width and height, with left and top or x_center and y_center; or a point's x and y"
        )
    if any(headings):
        return ColumnRoles(by_heading=dict(zip(roles, headings, strict=True)))
    return ColumnRoles(by_position=tuple(roles))


def point_sizes(text: str) -> dict[str, Length]:
    """By class. The empty name stands for the classes that are not named."""
    given = (item.rpartition("=") for item in items(text))
    sizes = {name.strip(): _length(size.strip().lower()) for name, _, size in given}
    return {"": Length(POINT_SIZE_PX, False)} | sizes


def _length(text: str) -> Length:
    if text.endswith("m"):
        return Length(metres(text), True)
    return Length(number(1, 100_000)(text.removesuffix("px")), False)
