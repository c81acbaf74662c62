"""Labels that were made on some tiles of a source say nothing of the rest of it."""

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.geometry.objects import Labels, as_xyxy

_SLACK_PX = 0.02  # Rectangles are written to two decimals.


def covered(rectangles: Floats, xyxy: Floats) -> Bools:
    """Which boxes lie wholly on the union of the rectangles."""
    import shapely

    ground = shapely.union_all(shapely.box(*(rectangles + np.repeat([-1, 1], 2) * _SLACK_PX).T))
    shapely.prepare(ground)
    return np.asarray(
        shapely.covers(ground, shapely.envelope(shapely.multipoints(xyxy.reshape(-1, 2, 2))))
    )


def is_reviewed(labels: Labels | None, xyxy: Floats) -> Bools:
    if labels is None or labels.reviewed is None or not len(xyxy):
        return np.ones(len(xyxy), bool)
    return covered(labels.reviewed, xyxy)


def reviewed_windows(
    labels: Labels | None, xywh: Ints, size: tuple[int, int], source_size: tuple[int, int]
) -> Bools:
    """Of windows in a source that is resized to `size`."""
    if labels is None or labels.reviewed is None:
        return np.ones(len(xywh), bool)
    return is_reviewed(labels, on_source(xywh, size, source_size))


def on_source(xywh: Ints, size: tuple[int, int], source_size: tuple[int, int]) -> Floats:
    """Windows as xyxy in the source's own pixels, less any padding."""
    return np.asarray(
        np.minimum(as_xyxy(xywh), size * 2) * np.tile(np.divide(source_size, size), 2)
    )
