"""From the detections of overlapping windows to one for each object.

Suppression alone leaves a false detection for each piece of an object that a window's edge cuts,
and never finds an object that no window shows whole.
"""

from collections.abc import Sequence

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skytile.core.arrays import Floats, Ints
from skytile.core.objects import area
from skytile.detection.detections import Detections
from skytile.detection.settings import NMS_IOU

# A box that ends this close to a window's edge may go on beyond it.
EDGE_PX = 6
_SAME_IOU = 0.5


def merge_windows(
    found: Sequence[Detections], windows: Floats, size: tuple[int, int]
) -> Detections:
    """`found` is in each window's own pixels; `windows` and the result are in the image's."""
    window = np.arange(len(found)).repeat(list(map(len, found)))
    local = Detections.joined(found)
    seen = Detections(local.xyxy + np.tile(windows[window, :2], 2), local.score, local.category)
    # The image's own border cuts nothing that another window could show.
    at_border = np.hstack([windows[:, :2] <= 0, windows[:, 2:] >= size])
    interiors = windows + np.where(at_border, -1, EDGE_PX) * (1, 1, -1, -1)

    box, other = _touching(seen.xyxy, interiors)
    clear = (_shared(seen.xyxy[box], interiors[other]) == seen.xyxy[box]).all(axis=1)
    rows = np.arange(len(seen))
    whole = np.isin(rows, box[clear & (other == window[box])])
    # A piece that lies clear of another window's edges is that window's to judge.
    cut = ~np.isin(rows, box[clear])
    joined = _joined_pieces(seen[cut], window[cut], windows)
    return suppressed(Detections.joined([seen[whole], joined]))


def _joined_pieces(pieces: Detections, window: Ints, windows: Floats) -> Detections:
    """Two pieces are one object if they agree on the ground that both windows show."""
    a, b = _touching(pieces.xyxy, pieces.xyxy)
    common = _shared(windows[window[a]], windows[window[b]])
    iou = _iou(_shared(pieces.xyxy[a], common), _shared(pieces.xyxy[b], common))
    alike = (
        (window[a] != window[b]) & (pieces.category[a] == pieces.category[b]) & (iou > _SAME_IOU)
    )
    order = np.argsort(-(iou * pieces.score[a] * pieces.score[b])[alike], kind="stable")
    a, b = a[alike][order], b[alike][order]
    # Only mutual favourites join, or faint boxes would chain neighbouring objects together.
    favourite = np.zeros(len(a), bool)
    favourite[np.unique(a * len(windows) + window[b], return_index=True)[1]] = True
    links = coo_array((np.ones(favourite.sum()), (a[favourite], b[favourite])), (len(pieces),) * 2)
    count, group = connected_components(links.multiply(links.T), directed=False)

    low, high, score = np.full((count, 2), np.inf), np.zeros((count, 2)), np.zeros(count)
    np.minimum.at(low, group, pieces.xyxy[:, :2])
    np.maximum.at(high, group, pieces.xyxy[:, 2:])
    np.maximum.at(score, group, pieces.score)
    first = np.unique(group, return_index=True)[1]
    return Detections(np.hstack([low, high]), score, pieces.category[first])


def suppressed(found: Detections) -> Detections:
    """Non-maximum suppression by class that compares only neighbours, as a mosaic has millions."""
    found = found[np.argsort(-found.score, kind="stable")]
    a, b = _touching(found.xyxy, found.xyxy)
    rivals = (a < b) & (found.category[a] == found.category[b])
    rivals &= _iou(found.xyxy[a], found.xyxy[b]) > NMS_IOU
    kept = np.ones(len(found), bool)
    for better, worse in sorted(zip(a[rivals].tolist(), b[rivals].tolist(), strict=True)):
        kept[worse] &= not kept[better]
    return found[kept]


def _touching(a: Floats, b: Floats) -> Ints:
    """(2, n) positions in each of the pairs that meet."""
    return np.asarray(shapely.STRtree(shapely.box(*b.T)).query(shapely.box(*a.T)))


def _shared(a: Floats, b: Floats) -> Floats:
    low = np.maximum(a[:, :2], b[:, :2])
    return np.hstack([low, np.maximum(low, np.minimum(a[:, 2:], b[:, 2:]))])


def _iou(a: Floats, b: Floats) -> Floats:
    shared = area(_shared(a, b))
    return shared / (area(a) + area(b) - shared + 1e-9)
