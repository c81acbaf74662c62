"""A tile's objects as one kind of shape, whatever each was labelled with."""

from collections.abc import Iterator

import numpy as np

from skytile.dataset.sample import Record
from skytile.geometry.objects import Outline


def outlines_of(record: Record, kind: str) -> Iterator[Outline]:
    """Each object as polygons, or as the four corners of an oriented box."""
    objects = record.objects
    for i, box in enumerate(objects.bbox):
        outline = objects.segmentation[i] if objects.segmentation else []
        corners = objects.corners[i] if objects.corners else []
        if outline and kind == "polygons":
            yield outline
        elif outline and not corners:
            yield [_oriented_box(outline, record) or rectangle(box)]
        else:
            yield [corners or rectangle(box)]


def rectangle(xywh: list[float]) -> list[float]:
    x, y, width, height = xywh
    return [x, y, x + width, y, x + width, y + height, x, y + height]


def _oriented_box(outline: Outline, record: Record) -> list[float]:
    """Empty for an outline with no area."""
    import shapely

    box = shapely.oriented_envelope(shapely.multipoints(np.concatenate(outline).reshape(-1, 2)))
    corners = shapely.get_coordinates(box)[:4].clip(0, (record.width, record.height))
    return corners.ravel().tolist() if box.area else []
