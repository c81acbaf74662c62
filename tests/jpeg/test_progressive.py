"""Progressive JPEGs keep their very coefficients, so their tiles are lossless."""

import numpy as np
import pytest

from skytile.images import decode
from skytile.images.jpeg import cut_jpeg
from support.pictures import exif, saved, scene, tiles_of

NOISE = np.random.default_rng(0).integers(0, 256, (75, 131, 3), np.uint8)
PICTURES = {
    "smooth": scene(203, 117),
    "noise": NOISE,
    "speckles": np.where(NOISE > 253, 255, 0).astype(np.uint8),
    "flat": np.full((1500, 1500), 200, np.uint8),  # longer than the longest run of empty blocks
    "one pixel": NOISE[:1, :1],
}
OPTIONS = {
    "4:2:0": {},
    "4:2:2": {"subsampling": 1, "quality": 90},
    "4:4:4 at best": {"subsampling": 0, "quality": 100},
    "at worst": {"quality": 1},
    "restarts": {"restart_marker_blocks": 7, "quality": 95},
    "rgb": {"keep_rgb": True},
}


def as_baseline(data):
    height, width = decode(data).shape[:2]
    tiles = cut_jpeg(data, np.array([[0, 0, width, height]]), 1, 95)
    return tiles and bytes(tiles[0].data)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("picture", PICTURES)
def test_the_baseline_file_decodes_to_the_same_pixels(picture, options, monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.MAXBLOCK", 1 << 20)
    data = saved(PICTURES[picture], "JPEG", progressive=True, **OPTIONS[options])
    baseline = as_baseline(data)
    assert b"\xff\xc2" not in baseline
    np.testing.assert_array_equal(decode(baseline), decode(data))


def test_real_progressive_files_are_cut(real_data):
    paths = list(real_data.glob("oddities/go/*progressive*"))
    assert len(paths) == 2
    for data in (path.read_bytes() for path in paths):
        np.testing.assert_array_equal(decode(as_baseline(data)), decode(data))


@pytest.mark.parametrize("orientation", [1, 6])
def test_tiles_on_the_grid_are_lossless(orientation):
    data = saved(scene(208, 160), "JPEG", progressive=True, exif=exif(orientation))
    [tile] = tiles_of(data, (32, 48, 90, 70))
    assert tile.lossless
    expected = decode(data)[48:118, 32:122][2:-2, 2:-2]
    np.testing.assert_allclose(decode(tile.data)[2:-2, 2:-2], expected, atol=3 * (orientation > 1))


def test_a_file_without_its_last_scans_is_left_to_the_decoder():
    data = saved(scene(), "JPEG", progressive=True)
    coarse = data[: data.rindex(b"\xff\xc4")] + b"\xff\xd9"
    assert as_baseline(coarse) is None
    assert not tiles_of(coarse)[0].lossless
