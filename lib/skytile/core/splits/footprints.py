"""The ground that a source shows, as the manifest keeps it. docs/splits.md gives the format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skytile.core.arrays import Floats
from skytile.core.hashing import rank
from skytile.core.header import Geotag, Header

Places = NDArray[np.complex128]  # east + i * north

# A footprint is a row of numbers: these three, then x and y of four corners.
KIND, MARGIN, PLANE = range(3)
CORNERS = slice(3, 11)
FOOTPRINT_LENGTH = 11
# The kinds, from the best known to the least
RASTER, PLACED, HALF_TURN, DISC, GUESS = range(5)

METRES_PER_DEGREE = 111_320
POLE_DEG = 89.9
# Twice what a wide lens sees from the usual legal ceiling of 120 m
GUESS_M = 300
NADIR_DEG = 10  # a camera tilted less than this counts as looking straight down
# For the errors of a receiver, and of a compass, a gimbal and uneven ground
_MARGIN_M, _MARGIN_SHARE = 1.5, 0.025
_RASTER_MARGIN_PX = 16
_LEAST_HEIGHT_M = 2  # lower, the ground is surely not level with the take-off
_FARTHEST_HEIGHTS = 6  # beyond this, ground is too foreshortened to be known again
_UNIT_CORNERS = np.array([-1 + 1j, 1 + 1j, 1 - 1j, -1 - 1j]) / 2


@dataclass(frozen=True, slots=True)
class Correction:
    """What a flight's pixels say about its headers."""

    scale: float = 1
    kind: int = PLACED  # the best that its headings deserve
    scatter_m: float = 0  # by how much neighbours miss where their geotags put them


def stated_width_m(tag: Geotag) -> float | None:
    """Ground along the long side, were the camera looking straight down."""
    level = tag.pitch_deg == 0  # also what some gimbals write when they know nothing
    if level or not tag.spread or (tag.height_m or 0) < _LEAST_HEIGHT_M:
        return None
    return tag.spread * (tag.height_m or 0)


def tilt_deg(tag: Geotag) -> float:
    return tag.pitch_deg + 90 if tag.pitch_deg and tag.spread else 0


def footprints_of(
    headers: Sequence[Header], width_m: float | None = None, correction: Correction | None = None
) -> Floats:
    """A row each, of NaN for a source with no position. `width_m` overrides the headers."""
    footprints = np.full((len(headers), FOOTPRINT_LENGTH), np.nan)
    cameras = [
        (
            *(row, tag.longitude, tag.latitude, header.width, header.height),
            *(width_m or stated_width_m(tag), tag.heading_deg, tilt_deg(tag), tag.spread or 1),
        )
        for row, header in enumerate(headers)
        if (tag := header.geotag)
    ]
    if cameras:
        rows, *columns = np.array(cameras, np.float64).T
        footprints[rows.astype(np.int64)] = _frames(columns, correction)
    for row, header in enumerate(headers):
        if header.georeference:
            footprints[row] = _raster(header)
    return footprints


def _frames(columns: Sequence[Floats], correction: Correction | None) -> Floats:
    longitude, latitude, width, height, width_m, heading, tilt, spread = columns
    kind = np.where(np.isnan(heading), DISC, PLACED)
    if correction is None:
        kind[np.isnan(width_m)] = GUESS
    correction = correction or Correction()
    kind = np.maximum(kind, correction.kind)
    width_m = np.nan_to_num(width_m, nan=GUESS_M) * correction.scale

    # Each corner's ray, in heights: across and up the picture, and down toward the ground.
    sides = np.stack([width, height]) * spread / np.maximum(width, height)
    across, up = sides[0, :, None] * _UNIT_CORNERS.real, sides[1, :, None] * _UNIT_CORNERS.imag
    sine, cosine = np.sin(np.radians(tilt))[:, None], np.cos(np.radians(tilt))[:, None]
    corners = (across + 1j * (up * cosine + sine)) / np.maximum(cosine - up * sine, 1e-3)
    reach = abs(corners).max(1)
    # A tilted view of no sure heading, or of the horizon, is a disc around the camera.
    oblique = abs(tilt) > NADIR_DEG
    endless = oblique & (reach > _FARTHEST_HEIGHTS)
    any_way = endless | (oblique & (kind != PLACED))
    corners[any_way] = np.minimum(reach, _FARTHEST_HEIGHTS)[any_way, None] * _UNIT_CORNERS * 2**0.5
    kind[any_way] = np.maximum(kind[any_way], DISC)
    corners *= (width_m / spread * np.exp(-1j * np.radians(np.nan_to_num(heading))))[:, None]

    # A disc has room to spare wherever the frame has no corner.
    share = np.where(kind < DISC, _MARGIN_SHARE, 0)
    margin = np.maximum(
        _MARGIN_M + share * abs(corners[:, 1] - corners[:, 0]), correction.scatter_m
    )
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
    return np.asarray(np.cos(np.radians(np.clip(latitude, -POLE_DEG, POLE_DEG))))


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


def project(corners: Places, u: ArrayLike, v: ArrayLike) -> Places:
    """Where a point of a picture lies, given as shares across and down. Corners are (..., 4)."""
    # The homography from the unit square; `(a.conj() * b).imag` is the cross product of a and b.
    first, second, third, fourth = np.moveaxis(corners, -1, 0)
    skew, right, bottom = (first - second) + (third - fourth), second - third, fourth - third
    area = (right.conj() * bottom).imag
    g, h = (skew.conj() * bottom).imag / area, (right.conj() * skew).imag / area
    offset = (1 + g) * (second - first) * u + (1 + h) * (fourth - first) * v
    return np.asarray(first + offset / (g * u + h * v + 1))
