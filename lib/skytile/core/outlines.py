"""Clipping outlines and oriented boxes. Plain boxes never come here."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from skytile.core.arrays import Floats
from skytile.core.objects import DECIMALS, Objects, Outline


def clip_shapes(shown: Objects, visible: Floats, frames: Floats) -> tuple[Objects, Floats]:
    """Take pieces whose boxes are clipped but whose shapes are still whole, in source pixels."""
    xyxy, visible = shown.xyxy.copy(), visible.copy()
    outlines = None if shown.outlines is None else shown.outlines.copy()
    corners = None if shown.corners is None else shown.corners - np.tile(frames[:, :2], 4)
    for i, frame in enumerate(frames):
        sides = frame[2:] - frame[:2]
        outline = [] if outlines is None else outlines[i]
        rings = [np.reshape(ring, (-1, 2)) - frame[:2] for ring in outline]
        quad = None if corners is None or np.isnan(corners[i, 0]) else corners[i].reshape(4, 2)
        shape = rings or ([] if quad is None else [quad])
        if any(ring.min() < 0 or (ring > sides).any() for ring in shape) or visible[i] < 1:
            whole = _polygon(shape)
            if whole.area > 0:
                parts = _parts(whole.intersection(shapely.box(0, 0, *sides)))
                # A shape may reach past its box, where that was clipped to the image.
                if visible[i] < 1:
                    visible[i] = min(1, sum(part.area for part in parts) / whole.area)
                    xyxy[i] = shapely.total_bounds(parts) if parts else xyxy[i]
                if parts:
                    cut = [shapely.get_coordinates(part.exterior)[:-1] for part in parts]
                    rings = rings and cut
                    if quad is not None:
                        quad[:] = _shrunk(quad, np.concatenate(cut))
        if quad is not None:
            quad[:] = quad.clip(0, sides)
        if outlines is not None:
            outlines[i] = _flat([ring.clip(0, sides) for ring in rings])
    return replace(shown, xyxy=xyxy, outlines=outlines, corners=corners), visible


def _polygon(rings: list[Floats]) -> Any:
    """Outlines drawn by hand cross themselves, and their parts overlap."""
    polygons = [shapely.make_valid(shapely.Polygon(ring)) for ring in rings if len(ring) > 2]
    return polygons[0] if len(polygons) == 1 else shapely.union_all(polygons)


def _parts(geometry: Any) -> list[Any]:
    return [part for part in shapely.get_parts(shapely.get_parts(geometry)) if part.area > 1e-9]


def _shrunk(quad: Floats, points: Floats) -> Floats:
    """The box around these points that has the quad's heading and order of corners."""
    axes = np.array([quad[1] - quad[0], quad[3] - quad[0]])
    along = (points - quad[0]) @ np.linalg.pinv(axes)
    (u0, v0), (u1, v1) = along.min(axis=0), along.max(axis=0)
    return np.asarray(quad[0] + np.array([[u0, v0], [u1, v0], [u1, v1], [u0, v1]]) @ axes)


def _flat(rings: list[Floats]) -> Outline:
    return [ring.round(DECIMALS).ravel().tolist() for ring in rings]
