"""From the detections of overlapping windows to one for each object.

Suppression alone leaves a false detection for each piece of an object that a window's edge cuts,
and never finds an object that no window shows whole.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.core.groups import connect
from skytile.detection.boxes import intersection, iou, least_rectangle, touching
from skytile.detection.detections import Detections
from skytile.detection.suppression import suppressed

# A box that ends this close to a window's edge may go on beyond it.
EDGE_PX = 6
_SAME_IOU = 0.5


def merge_windows(
    found: Sequence[Detections], windows: Floats, size: tuple[int, int]
) -> Detections:
    """`found` is in each window's own pixels; `windows` and the result are in the image's."""
    window = np.arange(len(found)).repeat(list(map(len, found)))
    seen = Detections.joined(found).moved(shift=windows[window, :2])
    # The image's own border cuts nothing that another window could show.
    at_border = np.hstack([windows[:, :2] <= 0, windows[:, 2:] >= size])
    interiors = windows + np.where(at_border, -1, EDGE_PX) * (1, 1, -1, -1)

    box, other = touching(seen.xyxy, interiors)
    clear = (intersection(seen.xyxy[box], interiors[other]) == seen.xyxy[box]).all(axis=1)
    rows = np.arange(len(seen))
    whole = np.isin(rows, box[clear & (other == window[box])])
    # A piece that lies clear of another window's edges is that window's to judge.
    cut = ~np.isin(rows, box[clear])
    joined = united(seen[cut], matching_pieces(seen[cut], window[cut], windows))
    # Within a window, what overlaps is the model's own business.
    origin = np.append(window[whole], -1 - np.arange(len(joined)))
    return suppressed(Detections.joined([seen[whole], joined]), origin=origin)


def matching_pieces(pieces: Detections, window: Ints, windows: Floats) -> Ints:
    """A group for each. Two are one object if they agree on the ground that both windows show."""
    a, b = touching(pieces.xyxy, pieces.xyxy)
    common = intersection(windows[window[a]], windows[window[b]])
    agreement = iou(intersection(pieces.xyxy[a], common), intersection(pieces.xyxy[b], common))
    alike = (window[a] != window[b]) & (pieces.category[a] == pieces.category[b])
    alike &= agreement > _SAME_IOU
    order = np.argsort(-(agreement * pieces.score[a] * pieces.score[b])[alike], kind="stable")
    a, b = a[alike][order], b[alike][order]
    # Only mutual favourites join, or faint boxes would chain neighbouring objects together.
    favourite = np.zeros(len(a), bool)
    favourite[np.unique(a * len(windows) + window[b], return_index=True)[1]] = True
    a, b = a[favourite], b[favourite]
    mutual = np.isin(a << 32 | b, b << 32 | a)
    return connect(np.arange(len(pieces)), a[mutual], b[mutual])


def united(pieces: Detections, groups: Ints) -> Detections:
    """One detection for each group, in the groups' order, with the best of its scores."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    count = len(first)
    low, high, score = np.full((count, 2), np.inf), np.zeros((count, 2)), np.zeros(count)
    np.minimum.at(low, group, pieces.xyxy[:, :2])
    np.maximum.at(high, group, pieces.xyxy[:, 2:])
    np.maximum.at(score, group, pieces.score)
    corners = None
    if pieces.corners is not None:
        corners = pieces.corners[first]
        for row in np.flatnonzero(np.bincount(group) > 1):
            corners[row] = least_rectangle(pieces.corners[group == row])
    return replace(pieces[first], xyxy=np.hstack([low, high]), score=score, corners=corners)
