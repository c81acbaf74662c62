"""Clipping outlines and oriented boxes, and keeping holes. Plain boxes never come here."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from skytile.core.arrays import Floats
from skytile.geometry.objects import DECIMALS, Objects, Outline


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
                    cut = list(map(ring_of, parts))
                    rings = rings and cut
                    if quad is not None:
                        quad[:] = _shrunk(quad, np.concatenate(cut))
        if quad is not None:
            quad[:] = quad.clip(0, sides)
        if outlines is not None:
            outlines[i] = _flat([ring.clip(0, sides) for ring in rings])
    return replace(shown, xyxy=xyxy, outlines=outlines, corners=corners), visible


def ring_of(polygon: Any) -> Floats:
    """(n, 2): a shapely polygon, holes and all."""
    outer, *holes = (shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(polygon))
    return with_holes(outer, holes)


def with_holes(outer: Floats, holes: Sequence[Floats]) -> Floats:
    """One keyhole polygon: it reaches each hole by a bridge of no width, and goes round it the
    other way. COCO and YOLO have no holes, but fill and measure such a ring rightly."""
    ring = outer
    # Each bridge runs left from a hole's leftmost vertex, and so crosses no hole still to come.
    for hole in sorted(holes, key=lambda hole: hole[:, 0].min()):
        hole = hole[::-1] if _signed_area(hole) * _signed_area(outer) > 0 else hole
        hole = np.roll(hole, -hole[:, 0].argmin(), axis=0)
        (x, y), ys = hole[0], np.append(ring[:, 1], ring[0, 1])
        edges = np.flatnonzero(((ys[:-1] - y) * (ys[1:] - y) <= 0) & (ys[:-1] != ys[1:]))
        (x0, y0), (x1, y1) = ring[edges].T, ring[(edges + 1) % len(ring)].T
        met = x0 + (y - y0) / (y1 - y0) * (x1 - x0)
        if (is_left := met <= x + 1e-9).any():  # Otherwise the hole is not inside.
            nearest = np.where(is_left, met, -np.inf).argmax()
            foot, after = [[met[nearest], y]], edges[nearest] + 1
            ring = np.concatenate([ring[:after], foot, hole, hole[:1], foot, ring[after:]])
    return ring


def _signed_area(ring: Floats) -> float:
    x, y = (ring - ring[0]).T
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def valid_polygon(ring: Floats) -> Any:
    """Outlines drawn by hand cross themselves, and those with holes touch themselves."""
    polygon = shapely.Polygon(ring)
    if polygon.is_valid:
        return polygon
    edges = {(a, b) for a, b in pairwise(map(tuple, ring.tolist())) if a != b}
    has_bridge = any((b, a) in edges for a, b in edges)
    # The default method takes ground that bridges and holes enclose for one more hole.
    return shapely.make_valid(polygon, method="structure" if has_bridge else "linework")


def _polygon(rings: list[Floats]) -> Any:
    """The parts of an outline may overlap."""
    polygons = [valid_polygon(ring) for ring in rings if len(ring) > 2]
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
