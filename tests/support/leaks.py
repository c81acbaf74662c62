"""Judges of a dataset's splits. They read its public tables, and share no matching with skytile.

survey, data = tile_drawn("valley", folder)
judge(data, TrueGeometry(survey))

data = tile_real(real_data / "surveys/copr", folder)
judge(data, Sift(folder / "in"))
"""

import io
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from PIL import Image

import skytile
from skytile.geometry.windows import grid
from support.drawn import draw, settings_for
from support.flights import some_boxes, yolo

HELD_OUT = ("val", "test")
REAL_SURVEYS = ("caliterra", "garfield", "copr", "brighton_beach")
_PROBES_A_SIDE = 100
_SIFT_PX = 800
_CELL_PX, _KEYPOINTS_A_CELL = 50, 16
_LEAST_INLIERS = 12


@dataclass(frozen=True)
class Verdict:
    leaked: dict  # by held-out split: the share of its tiles' pixels that another split's show
    withheld: float  # share of the windows; it needs `--background all`
    tiles: dict  # each split's share

    @property
    def leak(self):
        return max(self.leaked.values())


class TrueGeometry:
    def __init__(self, survey):
        self._cameras = {path: shot.camera for path, shot in survey.shots.items()}
        self._paths = np.array(list(self._cameras))
        self._bounds = np.array([camera.bounds() for camera in self._cameras.values()])

    def sightings(self, source, pixels, others):
        """Some of `others`, each with where it shows these pixels of `source`."""
        ground = self._cameras[source].to_ground(pixels)
        near = (self._bounds[:, 0] < ground.max(0)) & (self._bounds[:, 1] > ground.min(0))
        for other in self._paths[near.all(1)].tolist():
            if other in others:
                yield other, self._cameras[other].to_pixels(ground)


class Sift:
    """Every pair is tried, on the full sources, so it also sees through withheld windows."""

    def __init__(self, folder):
        self._folder = folder

    def sightings(self, source, pixels, others):
        ours = _keypoints((self._folder / source).read_bytes())
        for other in sorted(others):
            matrix = _homography(ours, _keypoints((self._folder / other).read_bytes()))
            if matrix is not None:
                mapped = pixels @ matrix[:, :2].T + matrix[:, 2]
                yield other, np.where(mapped[:, 2:] > 0, mapped[:, :2] / mapped[:, 2:], -1)


@dataclass(frozen=True, eq=False)
class _Keypoints:
    points: np.ndarray  # in the source's pixels
    descriptors: np.ndarray
    scale: float
    shading: np.ndarray  # at a quarter of `scale`, and without fine detail


@cache
def _keypoints(file):
    grey = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_GRAYSCALE)
    scale = _SIFT_PX / max(grey.shape)
    method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=method)
    # Without equalising, dark grass and sand give almost no keypoints.
    grey = cv2.createCLAHE(2, (4, 4)).apply(grey)
    sift, cells = cv2.SIFT_create(contrastThreshold=0.01), defaultdict(list)
    # The best of each cell: the best of the picture are all in treetops, which match nothing.
    for each in sorted(sift.detect(grey), key=lambda each: -each.response * each.size):
        cells[each.pt[0] // _CELL_PX, each.pt[1] // _CELL_PX].append(each)
    chosen = [each for cell in cells.values() for each in cell[:_KEYPOINTS_A_CELL]]
    found, descriptors = sift.compute(grey, chosen)
    descriptors = np.zeros((0, 128), np.float32) if descriptors is None else descriptors
    points = (np.array([each.pt for each in found]).reshape(-1, 2) + 0.5) / scale
    small = cv2.resize(grey, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA).astype("f4")
    shading = cv2.GaussianBlur(small, (0, 0), 2) - cv2.GaussianBlur(small, (0, 0), 8)
    root_sift = np.sqrt(descriptors / descriptors.sum(1, keepdims=True))
    return _Keypoints(points, root_sift, scale, shading)


def _correlation(ours, theirs, matrix, inliers):
    """Rows of crops match at many shifts. The shading over them matches only at the true one."""
    to_ours, to_theirs = (np.diag([each.scale / 4, each.scale / 4, 1]) for each in (ours, theirs))
    small = to_theirs @ matrix @ np.linalg.inv(to_ours)
    warped = cv2.warpPerspective(
        ours.shading, small, theirs.shading.shape[::-1], borderValue=float("nan")
    )
    near = np.zeros(warped.shape, np.uint8)
    for x, y in np.int32(inliers * theirs.scale / 4).tolist():
        cv2.circle(near, (x, y), 16, 1, -1)
    shared = np.isfinite(warped) & (near > 0)
    return np.corrcoef(warped[shared], theirs.shading[shared])[0, 1] if shared.sum() > 9 else 0


@cache
def _homography(ours, theirs):
    if min(len(ours.points), len(theirs.points)) < _LEAST_INLIERS:
        return None
    likeness, rows = ours.descriptors @ theirs.descriptors.T, np.arange(len(ours.points))
    best = likeness.argmax(1)
    nearest = 1 - likeness[rows, best]
    likeness[rows, best] = -1
    good = np.flatnonzero(nearest < 0.8**2 * (1 - likeness.max(1)))
    good = good[np.unique(theirs.points[best[good]].round(), axis=0, return_index=True)[1]]
    if len(good) < _LEAST_INLIERS:
        return None
    start, end = ours.points[good], theirs.points[best[good]]
    matrix, inliers = cv2.findHomography(start, end, cv2.USAC_ACCURATE, 4 / theirs.scale)
    if matrix is None or inliers.sum() < _LEAST_INLIERS:
        return None
    inliers = inliers.ravel() > 0
    matrix = matrix / (matrix[2] @ [*start[inliers].mean(0), 1])
    area_ratio = np.linalg.det(matrix) * (theirs.scale / ours.scale) ** 2
    sound = 1 / 16 < area_ratio < 16 and _correlation(ours, theirs, matrix, end[inliers]) > 0.4
    return matrix if sound else None


def _tiles_over(pixels, windows):
    """How many of the windows hold each pixel."""
    x, y, (left, top, width, height) = pixels[:, :1], pixels[:, 1:], windows.T
    return ((x >= left) & (x < left + width) & (y >= top) & (y < top + height)).sum(1)


def judge(data, geometry, against=("train", "val", "test")):
    sources = {row["source"]: row for row in data.sources.to_pylist()}
    windows = defaultdict(lambda: defaultdict(list))
    for tile in data.tiles.to_pylist():
        window = [tile[name] / tile["scale"] for name in ("x", "y", "width", "height")]
        windows[tile["split"]][tile["source"]].append(window)

    leaked = {}
    for split in HELD_OUT:
        others = defaultdict(list)
        for name in set(against) - {split}:
            for source, theirs in windows[name].items():
                others[source] += theirs
        shown = total = 0
        for source, ours in windows[split].items():
            size = sources[source]["width"], sources[source]["height"]
            step = max(size) / _PROBES_A_SIDE
            pixels = np.mgrid[step / 2 : size[0] : step, step / 2 : size[1] : step].reshape(2, -1).T
            weights = _tiles_over(pixels, np.array(ours)) * step**2
            pixels, weights = pixels[weights > 0], weights[weights > 0]
            seen = np.zeros(len(pixels), bool)
            for other, there in geometry.sightings(source, pixels, others):
                seen[~seen] = _tiles_over(there[~seen], np.array(others[other])) > 0
                if seen.all():
                    break
            shown, total = shown + weights[seen].sum(), total + weights.sum()
        leaked[split] = float(shown / total) if total else 0.0

    tiles = Counter(data.tiles["split"].to_pylist())
    shares = {split: tiles[split] / max(len(data), 1) for split in ("train", *HELD_OUT)}
    return Verdict(leaked, _withheld(data, sources), shares)


def _withheld(data, sources):
    """Rescue windows lie off the grid, and do not count."""
    cut = {(tile["source"], tile["x"], tile["y"]) for tile in data.tiles.to_pylist()}
    missing = [
        (path, x, y) not in cut
        for path, source in sources.items()
        if source["status"] not in ("duplicate", "set_aside")
        for x, y, _, _ in grid((source["width"], source["height"]), data.recipe).tolist()
    ]
    return float(np.mean(missing))


def _tiled(folder, **settings):
    skytile.tile(str(folder / "in"), str(folder / "out"), **settings)
    return skytile.open(str(folder / "out"))


def tile_drawn(kind, folder, settings=(), **drawing):
    """Draws in `folder`/in, and tiles into `folder`/out."""
    survey = draw(kind, folder / "in", **drawing)
    data = _tiled(folder, **survey.settings | dict(settings))
    if kind == "second_flight":
        survey.fly_again({t["source"] for t in data.tiles.to_pylist() if t["split"] == "val"})
        data = _tiled(folder)
    return survey, data


def without_metadata(jpeg):
    """The same coefficients."""
    while jpeg[3] >> 4 == 0xE:
        jpeg = jpeg[:2] + jpeg[4 + int.from_bytes(jpeg[4:6]) :]
    return jpeg


def tile_real(frames, folder, settings=(), *, seed=0, metadata=True):
    """Copies a real survey to `folder`/in with generated labels, and tiles it into `folder`/out."""
    (folder / "in").mkdir(parents=True)
    for frame in sorted(frames.iterdir()):
        file, path = frame.read_bytes(), folder / "in" / frame.name
        size = Image.open(io.BytesIO(file)).size
        path.write_bytes(file if metadata else without_metadata(file))
        path.with_suffix(".txt").write_bytes(yolo(some_boxes((seed, frame.name), size, 6), size))
    return _tiled(folder, **settings_for(size[0]) | dict(settings))
