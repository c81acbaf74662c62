"""The ground that a header says its source shows. docs/splits.md gives the stored format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.hashing import rank
from skytile.overlap import camera
from skytile.overlap.graph import CORNERS as UNIT_CORNERS
from skytile.overlap.graph import mapped
from skytile.sources.header import Geotag, Header

Places = NDArray[np.complex128]  # east + i * north

# A footprint is a row of numbers: these three, then x and y of four corners.
KIND, MARGIN, PLANE = range(3)
CORNERS = slice(3, 11)
FOOTPRINT_LENGTH = 11
# The kinds, from the best known to the least. Earlier releases wrote 2, which is read as a disc.
RASTER, PLACED, DISC, GUESS = 0, 1, 3, 4

METRES_PER_DEGREE = 111_320
_POLE_DEG = 89.9
_GUESS_M = 300  # twice what a wide lens sees from the usual legal ceiling of 120 m
_NADIR_DEG = 10  # a camera tilted less than this counts as looking straight down
# For the errors of a receiver, and of a compass, a gimbal and uneven ground
_MARGIN_M, _MARGIN_SHARE = 1.5, 0.025
_RASTER_MARGIN_PX = 16
_LEAST_HEIGHT_M = 2  # lower, the ground is surely not level with the take-off
_FARTHEST_HEIGHTS = 6  # beyond this, ground is too foreshortened to be known again
SQUARE = np.array([-1 + 1j, 1 + 1j, 1 - 1j, -1 - 1j]) / 2  # clockwise from the top left
_PLANES_APART = 1e8  # A CRS that gives no longitude has a far-off part of the map to itself.


def footprints_of(headers: Sequence[Header | None], width_m: float | None = None) -> Floats:
    """A row each, of NaN for a source with no position. `width_m` overrides the heights."""
    footprints = np.full((len(headers), FOOTPRINT_LENGTH), np.nan)
    cameras = {}
    for row, header in enumerate(headers):
        if header and header.georeference:
            footprints[row] = _raster(header)
        elif header and (tag := header.geotag):
            # Some gimbals write a pitch of 0 when they know nothing.
            pitch = tag.pitch_deg if tag.pitch_deg and tag.spread else -90
            lens = (*header.size, tag.spread or 1, width_m or _stated_width_m(tag))
            pose = (tag.longitude, tag.latitude, tag.heading_deg, pitch, tag.roll_deg)
            cameras[row] = (*lens, *pose)
    if cameras:
        footprints[list(cameras)] = _frames(np.array(list(cameras.values()), np.float64))
    return footprints


def _stated_width_m(tag: Geotag) -> float | None:
    """Ground along the long side, were the camera looking straight down."""
    if tag.pitch_deg == 0 or not tag.spread or (tag.height_m or 0) < _LEAST_HEIGHT_M:
        return None
    return tag.spread * (tag.height_m or 0)


def _frames(cameras: Floats) -> Floats:
    sizes, (spread, width_m, longitude, latitude, yaw, pitch, roll) = cameras[:, :2], cameras.T[2:]
    kind = np.select([np.isnan(width_m), np.isnan(yaw)], [GUESS, DISC], PLACED)
    turn = camera.rotation(np.nan_to_num(yaw), pitch, roll)
    sides = sizes * (spread / sizes.max(1))[:, None]
    east, north = mapped(camera.to_ground(turn, sides), UNIT_CORNERS)
    corners = east + 1j * north
    # A tilted view of no sure heading, or of the horizon, is a disc around the camera.
    reach = abs(corners).max(1)
    any_way = (abs(pitch + 90) > _NADIR_DEG) & ((reach > _FARTHEST_HEIGHTS) | (kind != PLACED))
    corners[any_way] = np.minimum(reach, _FARTHEST_HEIGHTS)[any_way, None] * SQUARE * 2**0.5
    kind[any_way] = np.maximum(kind[any_way], DISC)
    corners *= (np.nan_to_num(width_m, nan=_GUESS_M) / spread)[:, None]

    # A disc has room to spare wherever the frame has no corner.
    margin = _MARGIN_M + (kind == PLACED) * _MARGIN_SHARE * abs(corners[:, 1] - corners[:, 0])
    corners /= METRES_PER_DEGREE
    xs = longitude[:, None] + corners.real / shrinkage(latitude)[:, None]
    degrees = np.stack([xs, latitude[:, None] + corners.imag], axis=2).reshape(-1, 8)
    return np.column_stack([kind, margin, np.zeros(len(kind)), degrees])


def _raster(header: Header) -> list[float]:
    assert header.georeference is not None
    if header.georeference.corners:
        plane, corners = 0, np.array(header.georeference.corners, np.float64).reshape(4, 2)
        if 180 < np.ptp(corners[:, 0]) < 360:  # it lies across the date line
            corners[:, 0] %= 360
        unit = np.array([shrinkage(corners[0, 1]), 1]) * METRES_PER_DEGREE
    else:
        plane, unit = 1 + rank(0, header.georeference.crs) % 2**32, np.ones(2)
        pixels = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * header.size
        transform = np.reshape(header.georeference.transform, (2, 3))
        corners = pixels @ transform[:, :2].T + transform[:, 2]
    pixel = np.hypot(*(corners[1] - corners[0]) * unit) / header.width
    return [RASTER, _RASTER_MARGIN_PX * pixel, plane, *corners.ravel()]


def shrinkage(latitude: ArrayLike) -> Floats:
    """How long a degree of longitude is, in degrees of latitude."""
    return np.asarray(np.cos(np.radians(np.clip(latitude, -_POLE_DEG, _POLE_DEG))))


def wrapped(degrees: Floats) -> Floats:
    return (degrees + 180) % 360 - 180


def as_stored(footprints: Floats) -> list[tuple[float, ...] | None]:
    return [None if math.isnan(row[KIND]) else tuple(row) for row in footprints.tolist()]


def corners_of(footprints: Floats) -> Places:
    """(n, 4), in the footprints' own coordinates."""
    return np.ascontiguousarray(footprints[:, CORNERS]).view(np.complex128)


def ground_corners(footprint: ArrayLike) -> Floats:
    """(..., 4, 2) longitude and latitude, of one footprint or many. NaN on a site's own grid."""
    rows = np.asarray(footprint, np.float64)
    corners = np.where(rows[..., PLANE, None] == 0, rows[..., CORNERS], np.nan)
    return corners.reshape(*rows.shape[:-1], 4, 2)


def homography_onto(corners: Places) -> Floats:
    """(..., 3, 3) from unit coordinates to the plane in which a picture has these four corners."""
    # `(a.conj() * b).imag` is the cross product of a and b.
    first, second, third, fourth = np.moveaxis(corners, -1, 0)
    skew, right, bottom = (first - second) + (third - fourth), second - third, fourth - third
    area = (right.conj() * bottom).imag
    g, h = (skew.conj() * bottom).imag / area, (right.conj() * skew).imag / area
    rows = np.stack([second - first + g * second, fourth - first + h * fourth, first], -1)
    return np.stack([rows.real, rows.imag, np.stack([g, h, np.ones_like(g)], -1)], -2)


def project(corners: Places, u: ArrayLike, v: ArrayLike) -> Places:
    """Where a point of a picture lies, given as shares across and down. Corners are (..., 4)."""
    matrix = homography_onto(corners - corners[..., :1])
    x, y, depth = (a * u + b * v + c for a, b, c in np.moveaxis(matrix, (-2, -1), (0, 1)))
    return np.asarray(corners[..., 0] + (x + 1j * y) / depth)


@dataclass(frozen=True, slots=True, eq=False)
class Outlines:
    """Footprints on Mercator's map, where discs stay round. NaN for a source with no position."""

    kind: Floats  # (n,)
    corners: Places  # (n, 4)
    margin: Floats

    @classmethod
    def of(cls, footprints: Floats) -> Self:
        corners, margin = corners_of(footprints).copy(), footprints[:, MARGIN].copy()
        plane = footprints[:, PLANE]
        # The map has no poles, and so no true outline for what reaches one.
        polar = (plane == 0) & (abs(corners.imag) > _POLE_DEG).any(1)
        longitude = corners[plane == 0].real
        latitude = corners[plane == 0].imag.clip(-_POLE_DEG, _POLE_DEG)
        first = longitude[:, :1]
        east = np.radians(wrapped(first - _middle(first)) + (longitude - first))
        north = np.arctanh(np.sin(np.radians(latitude)))
        corners[plane == 0] = (east + 1j * north) * np.degrees(METRES_PER_DEGREE)
        margin[plane == 0] /= shrinkage(latitude[:, 0])
        others = np.unique(plane[plane > 0], return_inverse=True)[1]
        corners[plane > 0] += _PLANES_APART * (1 + others[:, None])
        return cls(np.maximum(footprints[:, KIND], polar * DISC), corners, margin)

    @property
    def placed(self) -> Bools:
        return ~np.isnan(self.kind)

    @property
    def centre(self) -> Places:
        return np.asarray(self.corners.mean(1))

    @property
    def radius(self) -> Floats:
        return np.asarray(abs(self.corners - self.centre[:, None]).max(1))

    def between(self, first: Ints, second: Ints) -> Floats:
        """The homographies that level ground would give."""
        origin = self.corners[first, :1]
        ours, theirs = (homography_onto(self.corners[rows] - origin) for rows in (first, second))
        return np.asarray(np.linalg.solve(theirs, ours))


def _middle(longitudes: Floats) -> float:
    """A meridian for the middle of the map, such that its edge cuts through no site."""
    used = np.unique(np.append(np.floor(longitudes / 10), 0) % 36) * 10 + 5
    gaps = np.diff(used, append=used[0] + 360)
    return float(used[gaps.argmax()] + gaps.max() / 2 - 180)
