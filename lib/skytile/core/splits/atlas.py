"""Footprints from anywhere on one flat map, and which of them lie near one another."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import connect
from skytile.core.splits.footprints import (
    DISC,
    KIND,
    MARGIN,
    METRES_PER_DEGREE,
    PLANE,
    POLE_DEG,
    RASTER,
    Places,
    corners_of,
    shrinkage,
    wrapped,
)

_PLANES_APART = 1e8  # A CRS that gives no longitude has a far-off part of the map to itself.
# Sites are told apart before any footprint is checked against pixels, so with room for error.
_SITE_SHARE, _SITE_M = 0.25, 25
# Squares of the map grow until footprints touch no more than this many, in all or on average.
_SQUARES, _SQUARES_EACH = 500_000, 12.5


@dataclass(frozen=True, slots=True, eq=False)
class Atlas:
    """Mercator's map, on which discs stay round. A source with no position has NaN throughout."""

    kind: Floats  # (n,)
    corners: Places  # (n, 4)
    centre: Places
    radius: Floats
    margin: Floats
    metre: Floats  # the map's scale there

    @classmethod
    def of(cls, footprints: Floats) -> Self:
        corners, metre = corners_of(footprints).copy(), np.ones(len(footprints))
        plane = footprints[:, PLANE]
        # The map has no poles, and so no true outline for what reaches one.
        polar = (plane == 0) & (abs(corners.imag) > POLE_DEG).any(1)
        kind = np.maximum(footprints[:, KIND], polar * DISC)
        longitude = corners[plane == 0].real
        latitude = corners[plane == 0].imag.clip(-POLE_DEG, POLE_DEG)
        first = longitude[:, :1]
        east = np.radians(wrapped(first - _middle(first)) + (longitude - first))
        north = np.arctanh(np.sin(np.radians(latitude)))
        corners[plane == 0] = (east + 1j * north) * np.degrees(METRES_PER_DEGREE)
        metre[plane == 0] = 1 / shrinkage(latitude[:, 0])
        others = np.unique(plane[plane > 0], return_inverse=True)[1]
        corners[plane > 0] += _PLANES_APART * (1 + others[:, None])
        centre = corners.mean(1)
        radius = abs(corners - centre[:, None]).max(1)
        margin = footprints[:, MARGIN] * metre
        return cls(kind, corners, centre, radius, margin, metre)

    @property
    def placed(self) -> Bools:
        return ~np.isnan(self.kind)

    def extent(self, rows: Ints, direction: complex) -> tuple[Floats, Floats]:
        """The least and the most that each one reaches in a direction."""
        corners = (self.corners[rows] / direction).real.T
        centre, radius = (self.centre[rows] / direction).real, self.radius[rows]
        is_disc = self.kind[rows] >= DISC
        low = np.where(is_disc, centre - radius, np.minimum.reduce(list(corners)))
        return low, np.where(is_disc, centre + radius, np.maximum.reduce(list(corners)))

    def sites(self, groups: Ints) -> Ints:
        """The groups, joined wherever their ground may meet."""
        rows = np.flatnonzero(self.placed)
        room = _SITE_SHARE * self.radius + _SITE_M * self.metre
        owner, square = self._squares(rows, np.where(self.kind == RASTER, 0, room)[rows])
        order = np.argsort(square)
        owner, shared = rows[owner[order]], np.diff(square[order]) == 0
        return connect(groups, owner[:-1][shared], owner[1:][shared])

    def meeting(self, first: Ints, second: Ints) -> tuple[Ints, Ints]:
        """Those of each that may come within the margins of the other."""
        if not (len(first) and len(second)):
            return first[:0], second[:0]
        rows = np.concatenate([first, second])
        owner, square = self._squares(rows, np.zeros(len(rows)))
        square = np.unique(square, return_inverse=True)[1]  # numbered from 0
        side = (owner >= len(first)).astype(np.int64)
        seen = np.zeros((2, square.max() + 1), bool)
        seen[side, square] = True
        met = np.bincount(owner[seen[1 - side, square]], minlength=len(rows)) > 0
        return first[met[: len(first)]], second[met[len(first) :]]

    def _squares(self, rows: Ints, room: Floats) -> tuple[Ints, Ints]:
        """Pairs of a position in `rows` and a square of the map that it touches."""
        if not len(rows):
            return rows, rows
        low, high = np.stack([self.extent(rows, 1), self.extent(rows, 1j)], axis=1)
        low, high = low - self.margin[rows] - room, high + self.margin[rows] + room
        side = np.median(high - low) / 8
        while True:
            first = np.floor(low / side)
            counts = np.floor(high / side) - first + 1
            if counts.prod(0).sum() <= max(_SQUARES, _SQUARES_EACH * len(rows)):
                break
            side *= 1.4
        (left, top), (columns, lines) = first.astype(np.int64), counts.astype(np.int64)
        owner = np.repeat(np.arange(len(rows)), columns * lines)
        place = np.arange(len(owner)) - (np.cumsum(columns * lines) - columns * lines)[owner]
        down, across = np.divmod(place, columns[owner])
        return owner, ((left[owner] + across) << 32) + top[owner] + down


def within_reach(many: Floats, few: Floats) -> Bools:
    """A quick sieve: of many footprints, those in the band of the world where a few others lie."""
    few = few[~np.isnan(few[:, KIND])]
    near = np.zeros(len(many), bool)
    for plane in np.unique(few[:, PLANE]):
        ours, theirs = corners_of(few[few[:, PLANE] == plane]), corners_of(many)
        room = 2 * abs(ours[:, 2] - ours[:, 0]).max() + 2 * abs(theirs[:, 2] - theirs[:, 0])
        room += (plane == 0) * 4 * _SITE_M / METRES_PER_DEGREE
        north = theirs[:, 0].imag
        in_band = (north > ours.imag.min() - room) & (north < ours.imag.max() + room)
        near |= in_band & (many[:, PLANE] == plane)
    return near


def _middle(longitudes: Floats) -> float:
    """A meridian for the middle of the map, such that its edge cuts through no site."""
    used = np.unique(np.append(np.floor(longitudes / 10), 0) % 36) * 10 + 5
    gaps = np.diff(used, append=used[0] + 360)
    return float(used[gaps.argmax()] + gaps.max() / 2 - 180)
