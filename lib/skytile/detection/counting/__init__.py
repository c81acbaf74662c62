"""Each object of a flight once, however many images show it, and its place on the map.

`ground` lays the images on a plane, by the overlap graph and `cameras`. `sightings` joins the
detections of images that share ground.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.core.blob import Blob
from skytile.core.groups import least_of_each, members
from skytile.detection.boxes import centres, touching
from skytile.detection.counting.ground import Ground, ground_of
from skytile.detection.counting.sightings import objects_among
from skytile.detection.counting.ties import ties_of
from skytile.detection.inference import Detected
from skytile.overlap.description import Description, describe_file
from skytile.overlap.footprints import METRES_PER_DEGREE, Places, footprints_of, shrinkage, wrapped
from skytile.overlap.graph import Graph, pair_keys
from skytile.overlap.homography import single_threaded_blas
from skytile.overlap.search import Pictures, find_pairs
from skytile.overlap.verification import DOUBTFUL, verify_pairs
from skytile.sources.header import Header

_NEIGHBOURS = 20  # of an image, so that a hover does not cost the square of its frames


@dataclass(frozen=True, slots=True, eq=False)
class Counted:
    """Columns have a row for each detection, image by image. What is not known is NaN."""

    ground: Ground
    image: Ints
    places: Places  # on the ground's plane
    object: Ints  # from 0, in order of first sighting
    degrees: Floats  # (n, 2) longitude and latitude
    spread_m: Floats  # between its object's two farthest sightings
    spread_px: Floats  # the most that one sighting missed another by, in an image
    unmatched: list[str]  # frames with detections, which share no matched ground with any other


def count(images: Sequence[Detected]) -> Counted:
    counts = np.array([len(image.found) for image in images])
    owner = np.arange(len(images)).repeat(counts)
    pixels = np.vstack([centres(image.found.xyxy) for image in images])
    ground, graph = laid_out(images, owner, pixels)
    places, heights = ground.located(owner, pixels)
    # A pair's own homography serves, unless the poses and the terrain know better.
    matched = graph[graph.error.sum(1) < ground.between(graph.first, graph.second).error.sum(1)]
    near = np.vstack(
        [_neighbours(ground, owner, places), np.column_stack([graph.first, graph.second])]
    )
    posed = ground.between(*near.T).best()
    objects, spread_px = objects_among(
        images,
        matched,
        posed[~np.isin(posed.keys, matched.keys)],
        lambda rows, image: ground.pixels(image, places[rows], heights[rows]),
    )
    degrees = ground.degrees(owner, pixels, places)
    is_lone = np.bincount(np.append(graph.first, graph.second), minlength=len(images)) == 0
    frames = [row for row, image in enumerate(images) if image.description]
    unmatched = [images[row].path for row in frames if is_lone[row] and counts[row]]
    spread_m = _spread_m(degrees, objects)[objects]
    return Counted(
        ground,
        owner,
        places,
        objects,
        degrees,
        spread_m,
        spread_px[objects],
        unmatched if len(frames) > 1 else [],
    )


def description_of(blob: Blob, header: Header) -> bytes:
    """An orthomosaic needs none, as its transform places it."""
    return b"" if header.georeference else describe_file(blob, header).to_bytes()


def laid_out(images: Sequence[Detected], owner: Ints, pixels: Floats) -> tuple[Ground, Graph]:
    """With most care where these points are, each of which lies in its `owner`."""
    headers = [image.header for image in images]
    descriptions = {
        row: Description.from_bytes(image.description)
        for row, image in enumerate(images)
        if image.description
    }
    with single_threaded_blas():
        ties = ties_of(_overlap_graph(images, descriptions), descriptions)
        ground = ground_of(headers, ties)
        # The search leaves out pairs that chains place well enough for a split, but not for this.
        near = _neighbours(ground, owner, ground.located(owner, pixels)[0])
        untried = near[~np.isin(pair_keys(*near.T), ties.graph.keys)]
        if len(more := _matched(ground, untried, descriptions)):
            ties = ties.joined(ties_of(more, descriptions))
            ground = ground_of(headers, ties)
    return ground, ties.graph


def _overlap_graph(images: Sequence[Detected], descriptions: dict[int, Description]) -> Graph:
    if len(descriptions) < 2:
        return Graph.joined([])
    frames, described = [images[row] for row in descriptions], list(descriptions.values())
    pictures = Pictures(
        [frame.path for frame in frames],
        np.array([frame.header.captured_at for frame in frames], np.float64),
        footprints_of([frame.header for frame in frames]),
        [each.signatures() for each in described],
        np.ones(len(frames), bool),
    )
    by_position = dict(enumerate(described))
    found = find_pairs(pictures, Graph.joined([]), lambda pairs: verify_pairs(by_position, pairs))
    return found[found.is_measured].renumbered(np.array(list(descriptions)))


def _neighbours(ground: Ground, owner: Ints, places: Places) -> Ints:
    """(n, 2) images whose detections lie near each other's."""
    known = np.flatnonzero(~np.isnan(places))
    rows, starts = np.unique(owner[known], return_index=True)
    points = places[known].view(np.float64).reshape(-1, 2)
    low, high = (ufunc.reduceat(points, starts) for ufunc in (np.minimum, np.maximum))
    slack = ground.slack[rows, None]
    boxes = np.hstack([low - slack, high + slack])
    first, second = rows[touching(boxes, boxes)]
    near = (first != second) & (ground.site[first] == ground.site[second])
    first, second = first[near], second[near]
    nearest = least_of_each(first, abs(ground.centre[first] - ground.centre[second]), _NEIGHBOURS)
    keys = np.unique(pair_keys(first[nearest], second[nearest]))
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def _matched(ground: Ground, pairs: Ints, descriptions: dict[int, Description]) -> Graph:
    matched = verify_pairs(descriptions, pairs[np.isin(pairs, list(descriptions)).all(1)])
    return matched[(matched.error.sum(1) < DOUBTFUL) & ground.agrees_with(matched)]


def _spread_m(degrees: Floats, objects: Ints) -> Floats:
    spread = np.full(objects.max() + 1, np.nan)
    placed = np.flatnonzero(~np.isnan(degrees[:, 0]))
    spread[objects[placed]] = 0
    for rows in members(objects, placed[np.bincount(objects)[objects[placed]] > 1]):
        east, north = wrapped(degrees[rows] - degrees[rows[0]]).T * METRES_PER_DEGREE
        points = east * shrinkage(degrees[rows[0], 1]) + 1j * north
        spread[objects[rows[0]]] = abs(points - points[:, None]).max()
    return spread
