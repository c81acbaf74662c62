"""Where each image of a flight lies on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import by_key, members
from skytile.detection.counting.cameras import Cameras, on_plane, refined_cameras
from skytile.detection.counting.terrain import Terrain
from skytile.detection.counting.ties import Ties
from skytile.overlap.footprints import (
    METRES_PER_DEGREE,
    Places,
    homography_onto,
    shrinkage,
    wrapped,
)
from skytile.overlap.graph import CENTRE, Graph, mapped, probes
from skytile.sources.header import Georeference, Header

EARTH = -1  # the site of every image that is on the map
_RADIUS_M = np.degrees(METRES_PER_DEGREE)
# How far a point may lie from where a pose puts it: beside matched neighbours, and by GPS alone
_MATCHED_SHARE, _STATED_SHARE, _STATED_M = 0.008, 0.02, 1.5
_RASTER_PX = 4
_ORTHOGRAPHIC_HEIGHT = 1e15
_FARTHEST_WIDTHS = 6  # from the middle of a view; nearer the horizon, a place means nothing


@dataclass(frozen=True, slots=True)
class _Mercator:
    """In metres near its origin. It keeps shapes, so a far-off image is only off in scale."""

    longitude: float
    latitude: float

    def places(self, degrees: Floats) -> Places:
        east = np.radians(wrapped(degrees[..., 0] - self.longitude))
        north = np.arctanh(np.sin(np.radians(degrees[..., 1].clip(-89.9, 89.9))))
        return np.asarray((east + 1j * north) * _RADIUS_M * shrinkage(self.latitude))

    def degrees(self, places: Places) -> Floats:
        radians = places / (_RADIUS_M * shrinkage(self.latitude))
        longitude = wrapped(np.degrees(radians.real) + self.longitude)
        return np.column_stack([longitude, np.degrees(np.arcsin(np.tanh(radians.imag)))])


@dataclass(frozen=True, eq=False)
class Ground:
    """A row for each image. Images that nothing puts on the map share a plane by `site`."""

    headers: Sequence[Header]
    cameras: Cameras
    terrain: Terrain
    site: Ints
    group: Ints  # of matched frames
    projection: _Mercator

    @cached_property
    def matrix(self) -> Floats:
        return self.cameras.matrix

    @cached_property
    def sizes(self) -> Ints:
        return np.array([header.size for header in self.headers])

    @cached_property
    def centre(self) -> Places:
        x, y = mapped(self.matrix, CENTRE)
        return np.asarray(x + 1j * y)[:, 0]

    @cached_property
    def width(self) -> Floats:
        """Of the long side, at the scale of the image's nearer edge."""
        x, y = mapped(self.matrix, np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1.0]]))
        edges = abs(np.diff((x + 1j * y).reshape(-1, 2, 2)))[..., 0].min(1)
        return np.asarray(edges * self.sizes.max(1) / self.sizes[:, 0])

    @cached_property
    def slack(self) -> Floats:
        """How far from its own detections an image may find another's sightings of them."""
        return np.asarray(0.05 * self.width)

    def located(self, rows: Ints, pixels: Floats) -> tuple[Places, Floats]:
        """Places on the ground, and their heights above the plane."""
        points = np.column_stack([pixels / self.sizes[rows], np.ones(len(rows))])
        places = on_plane(self.matrix[rows], points[..., None])[:, 0]
        near = abs(places - self.centre[rows]) < _FARTHEST_WIDTHS * self.width[rows]
        return self.terrain.followed(rows, np.where(near, places, np.nan))

    def pixels(self, row: int, places: Places, heights: Floats) -> Floats:
        [seen] = self.cameras.unit_coordinates(np.array([row]), places[None], heights[None])
        return np.asarray(
            np.nan_to_num(np.column_stack([seen.real, seen.imag]), nan=-9) * self.sizes[row]
        )

    def degrees(self, rows: Ints, pixels: Floats, places: Places) -> Floats:
        degrees = self.projection.degrees(places)
        degrees[(self.site[rows] != EARTH) | np.isnan(places)] = np.nan
        for some in members(rows, np.flatnonzero(self.site[rows] == EARTH)):
            if raster := self.headers[rows[some[0]]].georeference:
                degrees[some] = _by_transform(raster, pixels[some])
        return degrees

    def between(self, first: Ints, second: Ints) -> Graph:
        is_raster = np.array([bool(header.georeference) for header in self.headers])
        stated = _STATED_SHARE + _STATED_M / self.width
        alone = np.where(is_raster, _RASTER_PX / self.sizes.max(1), stated)
        error = alone[np.column_stack([first, second])]
        error[self.group[first] == self.group[second]] = _MATCHED_SHARE
        matrix = np.linalg.inv(self.matrix[second]) @ self.matrix[first]
        return Graph(first, second, matrix, error)

    def agrees_with(self, pairs: Graph) -> Bools:
        """Rows of crops can match one row off, or a field away."""
        posed = self.between(pairs.first, pairs.second)
        (x, y), (posed_x, posed_y) = (mapped(each.matrix, probes(3)) for each in (pairs, posed))
        return np.asarray(np.hypot(x - posed_x, y - posed_y).min(1) < 4 * posed.error.sum(1))


def ground_of(headers: Sequence[Header], ties: Ties) -> Ground:
    fixes = np.array([_fix(header) for header in headers])
    known = fixes[~np.isnan(fixes[:, 0])]
    projection = _Mercator(known[0, 0], np.median(known[:, 1])) if len(known) else _Mercator(0, 0)
    stretch = shrinkage(projection.latitude) / shrinkage(fixes[:, 1])
    group = ties.graph.components(len(headers))
    cameras, placed = refined_cameras(headers, projection.places(fixes), stretch, ties, group)
    matrix, site = cameras.matrix, np.where(placed, EARTH, group)

    grids = by_key(header.georeference and header.georeference.crs for header in headers)
    for row, header in enumerate(headers):
        if (raster := header.georeference) and raster.corners:
            corners = projection.places(np.reshape(raster.corners, (4, 2)))
            matrix[row], site[row] = homography_onto(corners), EARTH
        elif raster:  # on a site's own grid
            transform = np.reshape([*raster.transform, 0, 0, 1], (3, 3))
            matrix[row], site[row] = transform * [*header.size, 1], grids[row]
        if raster:
            cameras.height[row] = _ORTHOGRAPHIC_HEIGHT
    return Ground(headers, cameras, Terrain(cameras, ties, group), site, group, projection)


def _fix(header: Header) -> tuple[float, float]:
    if header.georeference and (corners := header.georeference.corners):
        return corners[0], corners[1]
    return (header.geotag.longitude, header.geotag.latitude) if header.geotag else (np.nan, np.nan)


def _by_transform(raster: Georeference, pixels: Floats) -> Floats:
    from rasterio.warp import transform

    xs, ys = np.reshape(raster.transform, (2, 3)) @ np.vstack([pixels.T, np.ones(len(pixels))])
    return np.column_stack(transform(raster.crs, "EPSG:4326", xs, ys))
