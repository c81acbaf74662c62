import io
import math
from itertools import combinations

import numpy as np
import pytest

from skytile.core.blob import MemoryBlob
from skytile.demo import draw_flights
from skytile.images import decode, probe


@pytest.fixture(scope="module")
def files():
    return draw_flights()


@pytest.fixture(scope="module")
def flights(files):
    """For each flight, its frames as header, file, classes and xywh boxes about their centres."""
    found = {}
    for path, data in files.items():
        if path.endswith(".JPG"):
            header = probe(MemoryBlob(data))
            labels = files[path.replace("images", "labels").replace(".JPG", ".txt")]
            rows = np.loadtxt(io.BytesIO(labels))
            frame = (header, data, rows[:, 0].astype(int), rows[:, 1:] * np.tile(header.size, 2))
            found.setdefault(path.split("/images/")[0], []).append(frame)
    return list(found.values())


def on_the_ground(header, points, longitude=0):
    """Metres east and north, from nothing but the geotag."""
    tag = header.geotag
    right, down = (
        (points - np.divide(header.size, 2)) * tag.height_m * tag.spread / header.width
    ).T
    camera = complex(
        (tag.longitude - longitude) * math.cos(math.radians(tag.latitude)), tag.latitude
    )
    return camera * 111_320 + (right - 1j * down) * np.exp(-1j * math.radians(tag.heading_deg))


def test_the_same_files_are_drawn_every_time(files):
    assert draw_flights() == files
    assert len(set(files.values())) == len(files) == 1 + 2 * 24


def test_every_flight_has_every_class_at_a_learnable_size(files, flights):
    assert files["classes.txt"].split() == [b"cow", b"sheep", b"car"]
    for frames in flights:
        assert set(np.concatenate([classes for _, _, classes, _ in frames])) == {0, 1, 2}
        sides = np.concatenate([boxes[:, 2:].max(axis=1) for *_, boxes in frames])
        assert 15 < sides.min() < sides.max() < 50


def test_labels_lie_on_what_is_drawn(flights):
    for _, data, classes, boxes in (frame for frames in flights for frame in frames):
        x, y = boxes[:, :2].astype(int).T
        centres = decode(data)[y, x].astype(int)
        assert (centres[classes == 1] > 180).all()  # wool
        assert (np.ptp(centres[classes == 2], axis=1) > 100).all()  # paint


def test_geotags_put_an_object_in_one_place_from_every_frame(flights):
    for frames in flights:
        meridian = frames[0][0].geotag.longitude
        places = [on_the_ground(header, boxes[:, :2], meridian) for header, *_, boxes in frames]
        for first, second in combinations(places, 2):
            nearest_m = np.abs(first[:, None] - second).min(axis=1)
            assert not ((nearest_m > 0.1) & (nearest_m < 1)).any()
        seen = np.concatenate(places)
        assert ((np.abs(seen[:, None] - seen) < 0.1).sum(axis=1) > 1).mean() > 0.5


def test_flights_are_far_apart(flights):
    sites = [on_the_ground(frames[0][0], np.zeros(2)) for frames in flights]
    assert len(sites) == 6
    assert min(abs(first - second) for first, second in combinations(sites, 2)) > 1000
