import numpy as np
import pytest
import shapely

from skytile.geometry.objects import Objects
from support.planning import planned, source

SIZE = (1152, 640)
PLAIN = {"overlap": 128, "min_visible": 0.3, "rescue": False, "background": "all"}


def tiles_of(*rings, oriented=False, **settings):
    points = np.concatenate(rings).reshape(-1, 2)
    box = [*points.min(axis=0), *points.max(axis=0)]
    shape = {"corners": rings} if oriented else {"outlines": [[list(ring) for ring in rings]]}
    return planned([source(SIZE, Objects.of([box], **shape))], **PLAIN | settings)[1]


def area_of(outline):
    return sum(shapely.Polygon(np.reshape(ring, (-1, 2))).area for ring in outline)


def test_an_oriented_box_keeps_its_corners_inside_the_tile():
    left, right = tiles_of([600, 100, 660, 160, 600, 220, 540, 160], oriented=True)
    assert (left.objects.bbox, right.objects.bbox) == (
        [[540, 100, 100, 120]],
        [[28, 100, 120, 120]],
    )
    assert left.objects.corners == [[600, 100, 640, 160, 600, 220, 540, 160]]
    assert right.objects.corners == [[88, 100, 148, 160, 88, 220, 28, 160]]
    assert left.objects.visible == [pytest.approx(1 - 400 / 7200, abs=1e-6)]


def test_visibility_is_by_the_outline_and_not_by_its_box():
    left, right = tiles_of([540, 100, 740, 0, 740, 200])  # half of its box, a quarter of itself
    assert (left.objects.bbox, left.ignored.bbox) == ([], [[540, 50, 100, 100]])
    assert right.objects.segmentation == [[[28, 100, 228, 0, 228, 200]]]


def test_an_object_cut_into_parts_stays_one_object():
    horseshoe = [560, 0, 660, 0, 660, 100, 560, 100, 560, 80, 650, 80, 650, 20, 560, 20]
    left, _ = tiles_of(horseshoe)
    [outline] = left.objects.segmentation
    assert (left.objects.id, len(outline), area_of(outline)) == ([0], 2, 2 * 80 * 20)


def test_a_window_that_meets_only_the_box_does_not_show_the_object():
    left, _ = tiles_of([600, 700, 700, 600, 700, 700], [650, 10, 660, 10, 660, 20])
    assert (left.objects.bbox, left.ignored.bbox) == ([], [])


@pytest.mark.parametrize(
    "ring",
    [[600, 0, 700, 100, 700, 0, 600, 100], [600, 0, 700, 100, 650, 50], [600, 0, 700, 100]],
    ids=["crossing itself", "a line", "two points"],
)
def test_a_bad_outline_is_still_one_object(ring):
    left, right = tiles_of(ring)
    assert (left.objects.bbox[0][0], right.objects.bbox) == (600, [[88, 0, 100, 100]])
    assert max(left.objects.segmentation[0][0][::2]) == 640


@pytest.mark.parametrize("seed", range(10))
def test_pieces_add_up_to_the_whole(seed):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 12))
    ring = (500 + 300j + rng.uniform(20, 250, 12) * np.exp(1j * angles)).view(float).clip(0, 630)
    records = tiles_of(ring, tile=128, overlap=0, min_visible=0)
    pieces = [record.objects for record in records if record.objects.id]
    assert sum(piece.visible[0] for piece in pieces) == pytest.approx(1, abs=1e-4)
    whole = shapely.make_valid(shapely.Polygon(ring.reshape(-1, 2))).area
    assert sum(area_of(piece.segmentation[0]) for piece in pieces) == pytest.approx(whole)
    assert all(0 <= value <= 128 for p in pieces for ring in p.segmentation[0] for value in ring)
