"""The ground under drawn surveys, and photographs of it. No part of one land is like another."""

import os
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np

GROUNDS = ("real", "generated", "crops", "faint")
METRES_A_PIXEL = 0.2
_PATCH_PX = 384
_OBJECTS_A_HECTARE = 8
_CELL_PX = 8  # a photograph's rays are traced at this step, and interpolated


def usual_ground():
    return "real" if "SKYTILE_TEST_DATA" in os.environ else "generated"


@cache
def _real_patches():
    """At half size, where a full frame is sharp."""
    patches = []
    for path in sorted((Path(os.environ["SKYTILE_TEST_DATA"]) / "frames").iterdir()):
        image = cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_2)
        corners = product(*(range(0, side - _PATCH_PX + 1, _PATCH_PX) for side in image.shape[:2]))
        patches += [image[y : y + _PATCH_PX, x : x + _PATCH_PX] for y, x in corners]
    return patches


def _noise(random, shape, step):
    coarse = random.standard_normal((shape[0] // step + 2, shape[1] // step + 2), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _generated_patch(random, contrast=1.0):
    """A field with detail at every scale, bushes and tracks."""
    shape = (_PATCH_PX, _PATCH_PX)
    levels = sum(_noise(random, shape, step) for step in (3, 7, 17, 41)) * random.uniform(4, 11)
    for x, y, radius in random.integers([0, 0, 2], [*shape, 11], (random.integers(30), 3)).tolist():
        cv2.circle(levels, (x, y), radius, random.normal(-25, 25), -1)
    for ends in random.integers(0, _PATCH_PX, (random.integers(3), 2, 2)).tolist():
        cv2.line(levels, *ends, random.normal(30, 10), 4)
    colour = np.float32([85, 125, 115] + random.normal(0, 12, 3) * contrast)
    return cv2.convertScaleAbs(cv2.blur(levels, (2, 2))[..., None] * contrast + colour)


def _plant_crops(random, field):
    """Rows and plants at fixed spacings, so that a shift by one plant nearly matches too."""
    down, across = np.ogrid[: field.shape[0], : field.shape[1]]
    turn = np.exp(1j * random.uniform(0, np.pi))
    place = np.complex64(turn) * (across.astype("f4") + 1j * down.astype("f4"))
    plants = np.cos(place.real * (2 * np.pi / 13)) + 0.6 * np.cos(place.imag * (2 * np.pi / 9))
    vigour = 1 + 0.2 * _noise(random, field.shape[:2], 9)
    levels = (plants.clip(0) * vigour)[..., None] * np.float32([-40, -15, -55])
    field[:] = cv2.convertScaleAbs(levels + field * np.float32(0.25) + np.float32([70, 95, 115]))


@cache
def _grain():
    return _noise(np.random.default_rng(0), (2048, 2048), 2)


class Land:
    """Patches of ground over `bounds`, with generated objects, a field of crops and a lake.

    "real" takes the frames of SKYTILE_TEST_DATA, and goes on with generated patches at the rim
    when those run out. "crops" is all rows, and "faint" has a fifth of the usual contrast.
    """

    def __init__(self, bounds, seed, ground):
        random = np.random.default_rng([seed, 1])
        self._corner = np.array([bounds[0, 0], bounds[1, 1]])
        extent = (bounds[1] - bounds[0]) / METRES_A_PIXEL
        columns, rows = np.ceil(extent / _PATCH_PX).astype(int)
        self._pixels = np.zeros((rows * _PATCH_PX, columns * _PATCH_PX, 4), np.uint8)
        real = _real_patches() if ground == "real" else []
        unused = random.permutation(len(real)).tolist()
        middle = complex(rows - 1, columns - 1) / 2
        places = product(range(rows), range(columns))
        for row, column in sorted(places, key=lambda place: abs(complex(*place) - middle)):
            if unused:
                patch = np.rot90(real[unused.pop()], random.integers(4))
            else:
                patch = _generated_patch(random, 0.2 if ground == "faint" else 1)
            self._part(np.array([column, row]) * _PATCH_PX, (_PATCH_PX, _PATCH_PX))[:] = patch

        field = np.minimum([750, 550], extent * 0.4)
        if ground == "crops":
            _plant_crops(random, self._pixels[..., :3])
        else:
            _plant_crops(random, self._part(random.uniform(0, extent - field), field))
        self._add_objects(random, bounds)
        # The fourth band marks water.
        centre, radii = random.uniform(0.15, 0.85, 2) * extent, np.minimum([330, 240], extent / 6)
        lake = (centre.tolist(), (2 * radii).tolist(), random.uniform(0, 180))
        cv2.ellipse(self._pixels, lake, (95, 75, 45, 255), -1)

    def _part(self, corner, size):
        (x, y), (width, height) = np.int64(corner), np.int64(size)
        return self._pixels[y : y + height, x : x + width, :3]

    def _place(self, ground):
        return (ground - self._corner) * [1, -1] / METRES_A_PIXEL

    def _add_objects(self, random, bounds):
        count = int(np.prod(bounds[1] - bounds[0]) / 1e4 * _OBJECTS_A_HECTARE)
        self._objects = random.uniform(*bounds, (count, 2))
        self._classes = random.choice(3, count, p=[0.6, 0.3, 0.1])
        self._sides_m = random.uniform(1, 2, count) * (1 + self._classes)
        for place, side in zip(self._place(self._objects), self._sides_m, strict=True):
            shape = (place.tolist(), np.array([1, 0.6]) * side / METRES_A_PIXEL, place[0] * 50)
            cv2.ellipse(self._pixels, shape, (*random.uniform(20, 240, 3).tolist(), 0), -1)

    def labels(self, camera):
        """YOLO rows for the objects whose centres are in the picture."""
        low, high = camera.bounds()
        near = np.flatnonzero((self._objects[:, 0] > low[0]) & (self._objects[:, 0] < high[0]))
        halves = self._sides_m[near, None, None] / 2 * [[1, 0], [0, 1], [-1, 0], [0, -1]]
        ends = camera.to_pixels(self._objects[near, None] + halves) / camera.size
        seen = (abs(ends.mean(1) - 0.5) < 0.5).all(1)
        low, high = ends[seen].min(1).clip(0, 1), ends[seen].max(1).clip(0, 1)
        boxes = np.hstack([(low + high) / 2, high - low])
        return "".join(
            f"{kind} {' '.join(f'{value:.5f}' for value in box)}\n"
            for kind, box in zip(self._classes[near][seen], boxes, strict=True)
        )

    def photograph(self, camera, random, gamma=1.0):
        """BGR. Exposure, cloud shadows, grain and the waves on the lake differ each time."""
        width, height = camera.size
        cells = (np.arange(-1, side // _CELL_PX + 2) + 0.5 for side in camera.size)
        places = self._place(camera.to_ground(np.stack(np.meshgrid(*cells), -1) * _CELL_PX))
        places = cv2.resize(places.astype(np.float32), None, fx=_CELL_PX, fy=_CELL_PX)
        places = places[_CELL_PX : _CELL_PX + height, _CELL_PX : _CELL_PX + width]
        seen = cv2.remap(self._pixels, places, None, cv2.INTER_LINEAR)

        light = random.normal(random.uniform(0.8, 1.15), 0.07, (3, 4)).astype(np.float32)
        light[::2, ::3] *= 0.85  # vignetting
        light = cv2.resize(light, camera.size, interpolation=cv2.INTER_CUBIC)
        y, x = random.integers(0, np.subtract(_grain().shape, (height, width)))
        grain = _grain()[y : y + height, x : x + width][:: random.choice([1, -1])]
        light += grain * (seen[..., 3] * np.float32(0.1 / 255) + np.float32(0.008))
        curve = np.uint8(255 * np.linspace(0, 1, 256) ** (gamma * random.uniform(0.92, 1.08)))
        image = cv2.LUT(cv2.cvtColor(seen, cv2.COLOR_BGRA2BGR), curve)
        return cv2.multiply(image, cv2.merge([light] * 3), dtype=cv2.CV_8U)
