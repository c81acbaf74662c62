"""Which pixels of a tile to blank, for a format that cannot say "ignore"."""

from collections.abc import Iterator
from math import ceil, floor

import numpy as np
from PIL import Image, ImageDraw

from skytile.core.arrays import Bools
from skytile.dataset.sample import Record
from skytile.dataset.shapes import outlines_of
from skytile.geometry.objects import Objects, Outline, as_xyxy
from skytile.geometry.windows import SLACK_PX

# Pillow rounds a polygon's corners, so a line along it covers the pixels that it only touches.
_EDGE_PX = 5


def mask_of(regions: Objects, record: Record, shapes: str) -> Bools:
    """(height, width): the regions, less whatever a label of this kind of shape covers."""
    mask = Image.new("1", (record.width, record.height))
    draw = ImageDraw.Draw(mask)
    for box, outline in zip(regions.xyxy.tolist(), _outlines(regions), strict=True):
        _cover(draw, box, outline, 1)
    boxes = as_xyxy(np.reshape(record.objects.bbox, (-1, 4))).tolist()
    outlines = [[] for _ in boxes] if shapes == "boxes" else outlines_of(record, shapes)
    for box, outline in zip(boxes, outlines, strict=True):
        _cover(draw, box, outline, 0)
    return np.asarray(mask)


def _outlines(objects: Objects) -> Iterator[Outline]:
    for i in range(len(objects)):
        if objects.outlines is not None and objects.outlines[i]:
            yield objects.outlines[i]
        elif objects.corners is not None and np.isfinite(objects.corners[i, 0]):
            yield [objects.corners[i].tolist()]
        else:
            yield []


def _cover(draw: ImageDraw.ImageDraw, xyxy: list[float], outline: Outline, value: int) -> None:
    """Set each pixel that the outline touches, or the box if there is none."""
    for ring in outline:
        draw.polygon(ring, value)
        draw.line(ring + ring[:4], value, _EDGE_PX, joint="curve")
    if not outline:
        left, top = (floor(edge + SLACK_PX) for edge in xyxy[:2])
        right, bottom = (ceil(edge - SLACK_PX) - 1 for edge in xyxy[2:])
        draw.rectangle((left, top, max(left, right), max(top, bottom)), value)
