import numpy as np
import pytest

from skytile.geometry.windows import grid
from skytile.recipe import PRESETS, recipe_from

GRIDS = {
    "evenly spaced": ((1200, 720), {}, [0, 288, 560], [0, 80]),
    "no repeat and no sliver": ((1152, 640), {}, [0, 512], [0]),
    "one pixel more": ((641, 640), {}, [0, 1], [0]),
    "snap rounds the last up": ((1200, 725), {"edge": "snap"}, [0, 288, 560], [0, 96]),
    "drop": ((1200, 720), {"edge": "drop"}, [0, 512], [0]),
    "pad": ((1200, 720), {"edge": "pad"}, [0, 512, 1024], [0, 512]),
    "pad adds nothing to an exact fit": ((1152, 640), {"edge": "pad"}, [0, 512], [0]),
    "oblong tiles": ((1000, 500), {"tile": "600x300", "overlap": 0}, [0, 400], [0, 200]),
    "patch": ((1920, 1080), PRESETS["patch"], [0, 640, 1280], [0, 440]),
    "yolox": ((2720, 1530), PRESETS["yolox"], range(0, 2049, 256), range(0, 769, 256)),
}


@pytest.mark.parametrize(("size", "settings", "xs", "ys"), GRIDS.values(), ids=GRIDS)
def test_origins(size, settings, xs, ys):
    windows = grid(size, recipe_from(settings))
    assert windows[:, :2].tolist() == [[x, y] for y in ys for x in xs]


@pytest.mark.parametrize("edge", ["spread", "snap", "drop", "pad"])
def test_a_small_source_gives_one_tile(edge):
    sides = [640, 640] if edge == "pad" else [300, 200]
    assert grid((300, 200), recipe_from({"edge": edge})).tolist() == [[0, 0, *sides]]


@pytest.mark.parametrize("edge", ["spread", "snap", "pad"])
def test_every_pixel_is_covered_with_the_least_overlap(edge):
    rng = np.random.default_rng(0)
    for _ in range(1500):
        side, length = int(rng.integers(4, 700)), int(rng.integers(1, 5000))
        overlap = int(rng.integers(0, side))
        recipe = recipe_from({"tile": side, "overlap": overlap, "edge": edge})
        x, _, width, _ = grid((length, 1), recipe).T
        assert x[0] == 0
        assert (np.diff(x) > 0).all()
        assert (np.diff(x) <= side - overlap).all()
        assert (width > 0).all()
        if edge == "pad":
            assert x[-1] < length <= x[-1] + side
            continue
        assert x[-1] + width[-1] == length
        assert (width >= min(side, length) - (15 if edge == "snap" else 0)).all()
        if side - overlap >= 16:
            assert not (x[: None if edge == "snap" else -1] % 16).any()
        if (side - overlap) % 16 == 0:
            assert len(x) == 1 + max(0, -(-(length - side) // (side - overlap)))
