"""What a row's four numbers are, where the headings leave that open."""

from collections.abc import Sequence
from typing import Literal

from skytile.core.arrays import Floats
from skytile.labels.label_file import LabelFile
from skytile.labels.tables.columns import Geometry

BoxMode = Literal["xyxy", "xywh", "centre"]

_BY_HEADING: dict[Geometry, BoxMode] = {"corner": "xywh", "centre": "centre"}
_BY_SETTING: dict[str | None, BoxMode] = {"table-xywh": "xywh", "table-centre": "centre"}
# Were the last two numbers sizes, some of this many boxes would end before they start.
_ENOUGH_ROWS = 20


def box_mode(file: LabelFile, kind: Geometry, boxes: Floats) -> BoxMode:
    """Go by the headings, then the setting, then what a sample of the numbers, (n, 4), proves."""
    if kind in _BY_HEADING:
        return _BY_HEADING[kind]
    if kind not in ("xywh", "box"):
        if len(boxes) >= _ENOUGH_ROWS and _share_backward(boxes) > 0.5:
            raise file.error(
                None,
                "most of its boxes end before they start, so its columns are not two corners; "
                "head them as what they are, such as left, top, width and height",
            )
        return "xyxy"
    if file.hint in _BY_SETTING:
        return _BY_SETTING[file.hint]
    if not len(boxes):
        return "xywh" if kind == "xywh" else "xyxy"
    if kind == "box" and _are_two_corners(file, boxes):
        return "xyxy"
    return _corner_or_centre(file, boxes)


def corners_of(box: Sequence[float], mode: BoxMode) -> Sequence[float]:
    x, y, width, height = box
    if mode == "centre":
        x, y = x - width / 2, y - height / 2
    return box if mode == "xyxy" else (x, y, x + width, y + height)


def _share_backward(xyxy: Floats) -> float:
    return float((xyxy[:, 2:] < xyxy[:, :2]).any(axis=1).mean())


def _are_two_corners(file: LabelFile, boxes: Floats) -> bool:
    backward = _share_backward(boxes)
    if file.hint == "table-xyxy" or (backward < 0.05 and len(boxes) >= _ENOUGH_ROWS):
        return True
    if backward < 0.5:
        raise file.error(
            None,
            "its boxes may be two corners, a corner and a size, or a centre and a size; "
            "choose with --label-format table-xyxy or table-xywh or table-centre",
        )
    return False


def _corner_or_centre(file: LabelFile, xywh: Floats) -> BoxMode:
    xy, sizes = xywh[:, :2], xywh[:, 2:]
    # A box that starts at the image's edge has a corner at 0, and never its centre.
    corners = bool(((xy == 0) & (sizes > 2)).any())
    # Boxes on whole pixels have centres that end in .5 exactly where their sides are odd.
    centres = bool((xy % 1).any() and not (sizes % 1).any() and not ((xy - sizes / 2) % 1).any())
    if corners == centres:
        raise file.error(
            None,
            "x and y may be a box's top left corner or its centre; "
            "choose with --label-format table-xywh or table-centre",
        )
    return "xywh" if corners else "centre"
