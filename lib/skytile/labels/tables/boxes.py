"""What a row's four numbers are, where the headings leave that open."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from skytile.core.arrays import Floats
from skytile.labels.label_file import LabelFile
from skytile.labels.tables.columns import Kind

# "likely xywh" holds until an image's size suggests centres.
Reading = Literal["xyxy", "xywh", "centre", "likely xywh"]

CORNER_OR_CENTRE = (
    "x and y may be a box's top left corner or its centre; "
    "choose with --label-format table-xywh or table-centre"
)
_BY_HEADING: dict[Kind, Reading] = {"corner": "xywh", "centre": "centre"}
_BY_SETTING: dict[str | None, Reading] = {"table-xywh": "xywh", "table-centre": "centre"}
# Were the last two numbers sizes, some of this many boxes would end before they start.
_ENOUGH_ROWS = 20
# Fewer boxes than this may meet the image's edge by chance.
_ENOUGH_AT_EDGE = 3
_SLACK_PX = 1


def reading_of(file: LabelFile, kind: Kind, boxes: Floats, fractions: bool) -> Reading:
    """Go by the headings, then the setting, then a sample of the numbers, (n, 4)."""
    if kind not in ("point", "box"):
        return _BY_HEADING.get(kind, "xyxy")
    if file.hint in _BY_SETTING:
        return _BY_SETTING[file.hint]
    if not len(boxes):
        return "xywh" if kind == "point" else "xyxy"
    if kind == "box" and _are_two_corners(file, boxes):
        return "xyxy"
    if fractions:  # as YOLO's are, whose x and y are the centre
        raise file.error(None, CORNER_OR_CENTRE)
    return "centre" if _are_centres(boxes) else "likely xywh"


def corners_of(box: Sequence[float], reading: Reading) -> Sequence[float]:
    x, y, width, height = box
    if reading == "centre":
        x, y = x - width / 2, y - height / 2
    return box if reading == "xyxy" else (x, y, x + width, y + height)


def fit_only_as_centres(xywh: Floats, size: tuple[int, int]) -> bool:
    """Whether some of the boxes leave an image of this size, though none would as centres."""
    xy, half, limit = xywh[:, :2], xywh[:, 2:] / 2, np.add(size, _SLACK_PX)
    fit = (xy - half > -_SLACK_PX).all() and (xy + half < limit).all()
    return bool(fit and (xy + 2 * half > limit).any())


def outermost(xywh: Floats) -> Floats:
    """The few boxes that give `fit_only_as_centres` the same answer as all of them."""
    xy, half = xywh[:, :2], xywh[:, 2:] / 2
    reaches = np.hstack([half - xy, xy + half, xy + 2 * half])
    return np.asarray(xywh[reaches.argmax(axis=0)])


def _are_two_corners(file: LabelFile, boxes: Floats) -> bool:
    backward = (boxes[:, 2:] < boxes[:, :2]).any(axis=1).mean()
    if file.hint == "table-xyxy" or (backward < 0.05 and len(boxes) >= _ENOUGH_ROWS):
        return True
    if backward < 0.5:
        raise file.error(
            None,
            "its boxes may be two corners, or a corner and a size; "
            "choose with --label-format table-xyxy or table-xywh",
        )
    return False


def _are_centres(xywh: Floats) -> bool:
    """Whether taking half of each size from x and y gives what corners are usually like."""
    xy, sizes = xywh[:, :2], xywh[:, 2:]
    starts = xy - sizes / 2
    # Boxes are drawn on whole pixels, so the centre of an odd side ends in .5.
    if (xy % 1).any() and not (starts % 1).any():
        return True
    # Boxes stop at the image's edge. One at both edges is likelier a round number: 50 50 100 100.
    at_edge = abs(starts) <= _SLACK_PX / 2
    at_edge &= ~at_edge.all(axis=1, keepdims=True)
    return len(np.unique(sizes[at_edge])) >= _ENOUGH_AT_EDGE and bool((starts > -_SLACK_PX).all())
