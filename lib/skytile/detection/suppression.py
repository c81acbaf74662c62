"""Non-maximum suppression that compares only neighbours, as a mosaic has millions of boxes."""

import numpy as np
import shapely

from skytile.core.arrays import Ints
from skytile.detection.boxes import iou, oriented_iou
from skytile.detection.detections import Detections
from skytile.detection.settings import NMS_IOU

# Boxes that look for rivals together. Raw outputs lie in heaps, whose pairs would fill memory.
_AT_ONCE = 128


def suppressed(
    found: Detections, most_iou: float = NMS_IOU, origin: Ints | None = None, fast: bool = False
) -> Detections:
    """By class, and best first. Boxes of one `origin` leave each other alone.

    In Fast NMS, a box that is suppressed still suppresses others.
    """
    order = np.argsort(-found.score, kind="stable")
    found, origin = found[order], order if origin is None else origin[order]
    shapes = shapely.box(*found.xyxy.T)
    tree, kept = shapely.STRtree(shapes), np.ones(len(found), bool)
    for start in range(0, len(found), _AT_ONCE):
        rows = start + np.flatnonzero(kept[start : start + _AT_ONCE] | fast)
        at, b = tree.query(shapes[rows])
        a = rows[at]
        alike = (a < b) & kept[b] & (found.category[a] == found.category[b])
        alike &= origin[a] != origin[b]
        a, b = a[alike], b[alike]
        if found.corners is None:
            rivals = iou(found.xyxy[a], found.xyxy[b]) > most_iou
        else:
            rivals = oriented_iou(found.corners[a], found.corners[b]) > most_iou
        betters, starts = np.unique(a[rivals], return_index=True)
        for better, worse in zip(betters, np.split(b[rivals], starts)[1:], strict=True):
            kept[worse] &= not (fast or kept[better])
    return found[kept]
