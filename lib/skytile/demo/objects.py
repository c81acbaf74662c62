"""The demo's labelled objects: herds in some pastures, and cars on the track."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from skytile.core.arrays import Bools, Floats, Ints
from skytile.demo.landscape import Landscape
from skytile.demo.sprites import draw_car, draw_cow, draw_sheep, place, rotated

_DRAW = {"cow": draw_cow, "sheep": draw_sheep, "car": draw_car}
CLASSES = tuple(_DRAW)
HERDS = ("cow", "sheep", "cow", "sheep")  # the other fields stay empty, for background
HERD_SIZE = 18
CARS = 22  # along the whole track, about half of which is in view
GAP_PX = 5


def add_objects(landscape: Landscape, frames: Ints, random: Generator) -> Ints:
    """Draw them, and return class, left, top, right, bottom. No frame's edge cuts one."""
    objects, sprites = np.empty((0, 5), np.int64), []
    for name, centre, degrees in _candidates(landscape, random):
        sprite = rotated(_DRAW[name](random), degrees)
        x, y = centre.astype(int).tolist()
        corner = np.array(sprite.corner(x, y))
        box = np.hstack([corner, corner + sprite.picture.size])
        whole_in = ((box[:2] >= frames[:, :2]) & (box[2:] <= frames[:, 2:])).all(axis=1)
        uncut = whole_in.any() and (whole_in == _touches(box, frames)).all()
        if uncut and not _touches(box, objects[:, 1:]).any():
            objects = np.vstack([objects, [CLASSES.index(name), *box]])
            sprites.append((sprite, x, y))
    place(landscape.picture, sprites, shadow_px=4)
    return objects


def _candidates(landscape: Landscape, random: Generator) -> Iterator[tuple[str, Floats, float]]:
    middle = np.divide(landscape.picture.size, 2)
    nearest = sorted(landscape.pastures, key=lambda field: np.hypot(*field.mean(axis=0) - middle))
    for name, (a, b, c, d) in zip(HERDS, nearest, strict=False):
        facing = random.uniform(0, 360)
        for u, v in 0.18 + 0.64 * random.beta(2, 2, (HERD_SIZE, 2)):  # clear of the hedges
            centre = (a + (b - a) * u) * (1 - v) + (d + (c - d) * u) * v
            yield name, centre, random.normal(facing, 60)
    for along in random.uniform(0, len(landscape.track) - 1, CARS):
        start, end = landscape.track[int(along) : int(along) + 2]
        right, down = end - start
        degrees = np.degrees(np.arctan2(-down, right)) + 180 * random.integers(2)
        yield "car", start + (end - start) * (along % 1), degrees


def _touches(box: Ints, others: Ints) -> Bools:
    near = (box[:2] < others[:, 2:] + GAP_PX) & (box[2:] > others[:, :2] - GAP_PX)
    return np.asarray(near.all(axis=1))
