"""Both presets against plain loops that share no code with the planner."""

import math

import numpy as np
import pytest

from skytile.recipe import PRESETS
from support.planning import planned, random_boxes, source


def shown(boxes, x, y, width, height):
    """The visible share and the clipped box of each object that the window meets."""
    for x0, y0, x1, y1 in boxes:
        left, top, right, bottom = max(x0, x), max(y0, y), min(x1, x + width), min(y1, y + height)
        if right > left and bottom > top:
            share = (right - left) * (bottom - top) / ((x1 - x0) * (y1 - y0))
            yield share, pytest.approx([left - x, top - y, right - left, bottom - top], abs=1e-5)


def patch_origins(length):
    if length <= 640:
        return [0]
    count = math.ceil(length / 640)
    even = [i * (length - 640) / (count - 1) for i in range(count - 1)]
    return [16 * math.ceil(each / 16) for each in even] + [length - 640]


def scene(seed):
    rng = np.random.default_rng(seed)
    size = [(1920, 1080), (2720, 1530), tuple(rng.integers(520, 4200, 2).tolist())][min(seed, 2)]
    return size, random_boxes(rng, size, int(rng.integers(1, 12)), 200)


def windows_of(records):
    return {(r.x, r.y, r.width, r.height): r.objects.bbox for r in records}


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("seed", range(15))
def test_patch(seed, split):
    size, boxes = scene(seed)
    expected = {}
    for y in patch_origins(size[1]):
        for x in patch_origins(size[0]):
            window = (x, y, min(640, size[0]), min(640, size[1]))
            expected[window] = [box for share, box in shown(boxes, *window) if share == 1]
    _, records = planned([source(size, boxes, split)], **PRESETS["patch"])
    assert windows_of(records) == expected


@pytest.mark.parametrize("split", ["train", "val", "test"])
@pytest.mark.parametrize("seed", range(15))
def test_yolox(seed, split):
    size, boxes = scene(seed)
    labelled, empty = {}, set()
    for y in range(0, size[1] - 511, 256):
        for x in range(0, size[0] - 511, 256):
            pieces = list(shown(boxes, x, y, 512, 512))
            if kept := [box for share, box in pieces if share >= (0.5 if split == "train" else 1)]:
                labelled[x, y, 512, 512] = kept
            elif split == "train" and not pieces and x % 512 == y % 512 == 0:
                empty.add((x, y, 512, 512))
    _, records = planned([source(size, boxes, split)], **PRESETS["yolox"])
    found = windows_of(records)
    background = {window for window, listed in found.items() if not listed}
    assert {window: found[window] for window in found.keys() - background} == labelled
    assert background <= empty
    assert len(background) == min(len(empty), round(0.3 * len(labelled)))
