from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from skytile.geometry.grid import Grid
from skytile.geometry.objects import Objects
from skytile.sources.source import ALL_WITHHELD
from support.planning import planned, random_boxes, source

TWO_WINDOWS = (1152, 640)
PLAIN = {"overlap": 128, "min_visible": 0.3, "rescue": False, "background": "all"}

# A box, then what the windows at x 0 and x 512 list and ignore of it.
SEAMS = {
    "in one window": ([828, 128, 900, 192], ([], []), ([[316, 128, 72, 64]], [])),
    "clipped": ([600, 100, 700, 200], ([[600, 100, 40, 100]], []), ([[88, 100, 100, 100]], [])),
    "a sliver": ([630, 100, 730, 200], ([], [[630, 100, 10, 100]]), ([[118, 100, 100, 100]], [])),
    "touching is not meeting": ([640, 0, 650, 10], ([], []), ([[128, 0, 10, 10]], [])),
    "fractions stay": ([2.6, 2.6, 7.6, 7.6], ([[2.6, 2.6, 5, 5]], []), ([], [])),
}


@pytest.mark.parametrize(("box", "left", "right"), SEAMS.values(), ids=SEAMS)
def test_seams(box, left, right):
    _, records = planned([source(TWO_WINDOWS, [box])], **PLAIN)
    assert [(each.objects.bbox, each.ignored.bbox) for each in records] == [left, right]


@pytest.mark.parametrize(
    "objects",
    [
        Objects.of([[630, 100, 730, 200]]),
        Objects.of([[700, 0, 720, 9], [0, 0, 9, 9]], ignored=[0, 1]),
    ],
    ids=["a sliver", "an ignore region"],
)
def test_a_window_that_touches_something_is_not_background(objects):
    _, records = planned([source(TWO_WINDOWS, objects)], **PLAIN | {"background": 5})
    assert [record.x for record in records] == [512]


LOSSES = {
    "larger than a tile": ((4000, 3000), [1000, 500, 3000, 2500], {}),
    "beyond the last window": ((1100, 640), [1000, 0, 1050, 50], {"edge": "drop"}),
    "cut by every window": (TWO_WINDOWS, [500, 0, 700, 50], {"min_visible": 1}),
}


@pytest.mark.parametrize(("reason", "case"), LOSSES.items(), ids=LOSSES)
def test_a_lost_object_is_counted_with_its_reason(reason, case):
    size, box, settings = case
    [result], _ = planned([source(size, [box])], **PLAIN | settings)
    assert [(text[: len(reason)], count) for text, count in result.lost.items()] == [(reason, 1)]


@pytest.mark.parametrize("seed", range(40))
def test_boxes_map_back_and_rescue_shows_each_whole(seed):
    rng = np.random.default_rng(seed)
    size, tile = tuple(rng.integers(100, 1500, 2).tolist()), int(rng.integers(64, 400))
    boxes = np.array(random_boxes(rng, size, 60, 1.2 * tile))
    settings = {"tile": tile, "overlap": rng.choice([0, 0.1, 0.3]), "min_visible": rng.random()}
    settings["edge"] = ["spread", "snap", "drop", "pad"][seed % 4]
    [result], records = planned([source(size, boxes)], **settings)

    whole, seen = set(), set()
    for record in records:
        low = np.array([record.x, record.y] * 2)
        clipped = boxes.clip(low, low + [record.width, record.height] * 2)
        areas = [(each[:, 2:] - each[:, :2]).prod(axis=1) for each in (clipped, boxes)]
        visible = areas[0] / areas[1]
        listed = np.flatnonzero((visible >= settings["min_visible"]) & (visible > 0))
        assert record.objects.id == listed.tolist()
        assert len(record.ignored.bbox) == np.count_nonzero(visible) - len(listed)
        shown = np.reshape(record.objects.bbox, (-1, 4))
        shown[:, 2:] += shown[:, :2]
        np.testing.assert_allclose(shown + low, clipped[listed], atol=1e-5)
        np.testing.assert_allclose(record.objects.visible, visible[listed], atol=1e-5)
        whole.update(np.flatnonzero(visible == 1).tolist())
        seen.update(record.objects.id)
    fits = (np.ceil(boxes[:, 2:]) - np.floor(boxes[:, :2]) <= tile).all(axis=1)
    assert whole >= set(np.flatnonzero(fits).tolist())
    assert len(seen) + sum(result.lost.values()) == len(boxes)
    assert len({(record.x, record.y) for record in records}) == len(records)


def test_a_rescue_window_can_be_cut_losslessly_and_is_only_for_train():
    box = [500, 10, 700, 50]
    for split, origins in (("train", [0, 512, 288]), ("val", [0, 512])):
        _, records = planned([source(TWO_WINDOWS, [box], split)], background="all")
        assert [record.x for record in records] == origins


def sparse_flight(count, objects=3):
    rng = np.random.default_rng(1)
    size = (4000, 3000)
    return [
        source(size, random_boxes(rng, size, objects, 50), path=f"{i}.jpg") for i in range(count)
    ]


def background_of(records):
    return [record for record in records if not record.objects.bbox]


@pytest.mark.parametrize("ratio", [0, 0.1, 0.3, 1.5])
def test_background_meets_its_budget_spread_out_and_apart(ratio):
    _, records = planned(sparse_flight(12), background=ratio)
    empty = background_of(records)
    assert len(empty) == round(ratio * (len(records) - len(empty)))
    assert not any(record.ignored.bbox for record in empty)
    by_source = Counter(record.source for record in empty)
    counts = [by_source[f"{i}.jpg"] for i in range(12)]
    assert max(counts) - min(counts) <= 1
    for a, b in combinations(empty, 2):
        assert a.source != b.source or abs(a.x - b.x) >= 640 or abs(a.y - b.y) >= 640


def test_background_follows_the_seed_and_grows_without_moving():
    def chosen(**settings):
        _, records = planned(sparse_flight(12), **settings)
        return {(r.source, r.x, r.y) for r in background_of(records) if not r.ignored.bbox}

    assert chosen() != chosen(seed=1)
    assert chosen(background=0.2) < chosen(background=0.3) < chosen(background=50)
    assert chosen(background=50) == chosen(background="all")


def test_a_flight_of_empty_labels_gives_one_tile_a_source():
    _, records = planned(sparse_flight(5, objects=0))
    assert sorted(record.source for record in records) == [f"{i}.jpg" for i in range(5)]


def test_val_keeps_every_window():
    _, records = planned([source((4000, 3000), [[0, 0, 9, 9]], "val")])
    assert len(records) == 8 * 6


def test_a_window_lies_in_one_zone():
    zones = Grid.of(np.array([[1, 1, 0, 2, 2]]))
    boxes = [[10, 0, 20, 9], [240, 0, 260, 9], [410, 0, 420, 9]]
    mosaic = source((500, 100), boxes, "mixed", zones=zones)
    [result], records = planned([mosaic], tile=100, overlap=0, edge="drop", background="all")
    assert [record.x for record in records] == [0, 100, 300, 400]
    assert result.tally == {"train": {0: 1}, "val": {0: 1}}
    assert result.lost == {"withheld to keep the splits' ground apart": 1}


def test_a_source_with_nothing_left_is_a_buffer():
    [result], records = planned([source(TWO_WINDOWS, [[0, 0, 9, 9]], zones=ALL_WITHHELD)])
    assert (result.status, records) == ("buffer", [])


def test_labels_scale_with_the_image():
    boxes = [[100, 200, 140, 260]]
    _, records = planned([source((1280, 1280), boxes)], scales="1,0.5", background=0)
    assert [(each.scale, each.objects.bbox) for each in records] == [
        (1, [[100, 200, 40, 60]]),
        (0.5, [[50, 100, 20, 30]]),
    ]


def test_padding_is_recorded():
    _, [record] = planned([source((300, 200), [[1, 2, 3, 4]])], edge="pad")
    assert (record.width, record.padding, record.objects.bbox) == (640, [340, 440], [[1, 2, 2, 2]])


def test_a_crowded_source():
    size = (8000, 6000)
    boxes = random_boxes(np.random.default_rng(0), size, 20_000, 40)
    [result], records = planned([source(size, boxes)])
    assert result.lost == {}
    assert {i for record in records for i in record.objects.id} == set(range(20_000))
