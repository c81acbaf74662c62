"""What each window shows of each object."""

from dataclasses import dataclass, replace

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.geometry.objects import Objects, area, as_xyxy
from skytile.geometry.windows import SLACK_PX

# Windows compared with the objects at once. Neighbours, so a mosaic's far objects drop out early.
_WINDOWS_AT_ONCE = 64


@dataclass(frozen=True, slots=True, eq=False)
class Pieces:
    """One row for each window and object that meet, ordered by window."""

    window: Ints
    row: Ints  # of the object, in what was clipped
    shown: Objects  # in tile pixels
    visible: Floats  # share of the object's area

    def listed(self, min_visible: float | Floats) -> Bools:
        return ~self.shown.ignored & (self.visible >= min_visible - 1e-9)

    def followed_by(self, other: "Pieces", first_window: int) -> "Pieces":
        """With the pieces of further windows, which are numbered from `first_window`."""
        return Pieces(
            np.concatenate([self.window, other.window + first_window]),
            np.concatenate([self.row, other.row]),
            self.shown.followed_by(other.shown),
            np.concatenate([self.visible, other.visible]),
        )


def clip(objects: Objects, windows: Ints) -> Pieces:
    frames = as_xyxy(windows)
    window, row = meetings(frames, objects.xyxy)
    whole, frames = objects[row], frames[window]
    origins = frames[:, [0, 1, 0, 1]]
    xyxy = whole.xyxy.clip(origins, frames[:, [2, 3, 2, 3]])
    pieces = Pieces(window, row, replace(whole, xyxy=xyxy - origins), area(xyxy) / area(whole.xyxy))
    if whole.points is not None:
        pieces = _with_points(pieces, whole.points - frames[:, :2], windows[window, 2:])
    if objects.outlines is None and objects.corners is None:
        return pieces
    from skytile.geometry.outlines import clip_shapes

    shown, visible = clip_shapes(pieces.shown, pieces.visible, frames)
    met = visible > 0
    return Pieces(window[met], row[met], shown[met], visible[met])


def _with_points(pieces: Pieces, points: Floats, sides: Ints) -> Pieces:
    """A point is whole in the windows that hold it. In others, what shows of its box is ignored."""
    shown = replace(pieces.shown, points=points)
    inside = ((points >= 0) & (points < sides)).all(axis=1)
    shown = replace(shown, ignored=shown.ignored | (shown.is_point & ~inside))
    return replace(pieces, shown=shown, visible=np.where(inside, 1, pieces.visible))


def meetings(frames: Floats, xyxy: Floats) -> tuple[Ints, Ints]:
    """The positions of each frame and box that overlap."""
    windows, rows = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for start in range(0, len(frames) if len(xyxy) else 0, _WINDOWS_AT_ONCE):
        some = frames[start : start + _WINDOWS_AT_ONCE]
        hull = np.concatenate([some[:, :2].min(axis=0), some[:, 2:].max(axis=0)])
        near = np.flatnonzero(_meet(hull[None], xyxy)) if len(frames) > len(some) else None
        window, row = np.nonzero(_meet(some, xyxy if near is None else xyxy[near]))
        windows.append(window + start)
        rows.append(row if near is None else near[row])
    return np.concatenate(windows), np.concatenate(rows)


def _meet(frames: Floats, xyxy: Floats) -> Bools:
    left, top, right, bottom = frames.T[:, :, None]
    x0, y0, x1, y1 = np.ascontiguousarray(xyxy.T)
    return np.asarray(
        (x1 > left + SLACK_PX)
        & (x0 < right - SLACK_PX)
        & (y1 > top + SLACK_PX)
        & (y0 < bottom - SLACK_PX)
    )


def resized(objects: Objects, before: tuple[int, int], after: tuple[int, int]) -> Objects:
    if before == after:
        return objects
    ratio = np.divide(after, before)
    outlines = objects.outlines
    if outlines is not None:
        scaled = ([_scaled(ring, ratio).tolist() for ring in outline] for outline in outlines)
        outlines = np.fromiter(scaled, object, len(outlines))
    corners = None if objects.corners is None else _scaled(objects.corners, ratio)
    points = None if objects.points is None else _scaled(objects.points, ratio)
    xyxy = _scaled(objects.xyxy, ratio)
    return replace(objects, xyxy=xyxy, outlines=outlines, corners=corners, points=points)


def _scaled(points: Floats | list[float], ratio: Floats) -> Floats:
    return np.reshape(np.reshape(points, (-1, 2)) * ratio, np.shape(points))
