import numpy as np
import pytest

from skytile.detection.detections import Detections
from skytile.detection.seams import merge_windows
from skytile.detection.suppression import suppressed
from skytile.geometry.objects import area, as_xyxy
from skytile.geometry.windows import grid
from skytile.recipe import Recipe

SIZE = (1664, 1152)  # windows at x 0, 512 and 1024, and at y 0 and 512
WINDOWS = as_xyxy(grid(SIZE, Recipe()))


def seen_by_each_window(boxes):
    """By a perfect detector, which also reports every piece that it sees."""
    for window in WINDOWS:
        low, high = np.tile(window[:2], 2), np.tile(window[2:], 2)
        pieces = np.reshape(boxes, (-1, 4)).clip(low, high) - low
        yield Detections.of(pieces[area(pieces) > 0], 0.9)


CASES = {
    "nothing": [],
    "in one window": [[100, 100, 150, 150]],
    "whole in two": [[550, 100, 600, 150]],
    "whole in four": [[550, 550, 600, 600]],
    "cut in one, whole in the next": [[620, 100, 700, 150]],
    "a sliver in one": [[638, 100, 700, 150]],
    "at the image's corners": [[0, 0, 30, 30], [1630, 1120, 1664, 1152]],
    "whole in none": [[450, 100, 700, 150]],
    "across three windows": [[300, 100, 1400, 150]],
    "across all six": [[300, 300, 1400, 900]],
    "two long ones side by side": [[450, 100, 700, 130], [440, 130, 720, 160]],
    "two long ones end to end": [[200, 100, 570, 130], [575, 100, 900, 130]],
    "a small one on a long one": [[450, 100, 700, 200], [560, 120, 590, 150]],
}


@pytest.mark.parametrize("boxes", CASES.values(), ids=CASES)
def test_each_object_is_found_once_and_whole(boxes):
    merged = merge_windows(list(seen_by_each_window(boxes)), WINDOWS, SIZE)
    assert sorted(merged.xyxy.tolist()) == sorted(boxes)


@pytest.mark.parametrize("seed", range(10))
def test_a_crowd_of_objects_of_any_size_is_found_exactly(seed):
    rng = np.random.default_rng(seed)
    cell = int(rng.choice([40, 150, 380]))
    corners = np.mgrid[: SIZE[0] // cell, : SIZE[1] // cell].reshape(2, -1).T * cell
    inset = rng.integers(0, cell // 3, (len(corners), 4))
    boxes = np.hstack([corners + inset[:, :2], corners + cell - inset[:, 2:]])
    merged = merge_windows(list(seen_by_each_window(boxes)), WINDOWS, SIZE)
    assert sorted(merged.xyxy.tolist()) == sorted(boxes.tolist())


def test_a_piece_that_is_taken_for_another_class_goes_too():
    found = list(seen_by_each_window([[600, 100, 800, 150]]))
    found[0] = Detections.of(found[0].xyxy, 0.99, category=1)
    merged = merge_windows(found, WINDOWS, SIZE)
    assert (merged.xyxy.tolist(), merged.category.tolist()) == ([[600, 100, 800, 150]], [0])


def test_a_faint_box_does_not_chain_two_objects_together():
    boxes = [[450, 100, 700, 130], [450, 130, 700, 160]]
    found = list(seen_by_each_window(boxes))
    found[0] = Detections.joined([found[0], Detections.of([450, 102, 640, 158], 0.02)])
    merged = merge_windows(found, WINDOWS, SIZE)
    assert sorted(merged[merged.score > 0.5].xyxy.tolist()) == boxes


def test_suppression_agrees_with_torchvision():
    ops, torch = pytest.importorskip("torchvision.ops"), pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 60, (500, 2))
    found = Detections.of(
        np.hstack([corners, corners + 40]), rng.random(500), rng.integers(0, 2, 500)
    )
    kept = ops.batched_nms(*map(torch.tensor, (found.xyxy, found.score, found.category)), 0.65)
    assert len(kept) < 200
    assert suppressed(found).score.tolist() == found.score[kept].tolist()
