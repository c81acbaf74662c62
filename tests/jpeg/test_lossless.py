"""Tiles on the MCU grid have the source's own coefficients."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skytile.images.jpeg import cut_jpeg, dc_luma
from support.jpegs import (
    SAMPLINGS,
    UPRIGHT,
    Style,
    crop,
    decode,
    encode,
    inner_error,
    pillow_jpeg,
    random_style,
    random_windows,
    scene,
)

UNDO = {2: 2, 3: 3, 4: 4, 5: 5, 6: 8, 7: 7, 8: 6}


def assert_exact(data, windows):
    source = decode(data)
    for window, tile in zip(windows, cut_jpeg(data, windows, 1, 95), strict=True):
        assert (tile.extension, tile.lossless) == ("jpg", True)
        assert inner_error(tile.data, crop(source, window)) == 0


@pytest.mark.parametrize("tables", ["optimised", "long", "crowded", "alike", "separate"])
@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_tiles_equal_the_decoded_source(sampling, tables):
    rng = np.random.default_rng(list(f"{sampling} {tables}".encode()))
    for restart in (0, 1, 3, 8):
        style = random_style(rng, sampling=sampling, tables=tables, restart=restart)
        size = rng.integers(1, 120, 2)
        assert_exact(encode(scene(rng, *size), style), random_windows(rng, size, 5, style.mcu_size))


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"quality": 90}, id="standard tables"),
        pytest.param({"quality": 100, "subsampling": 0}, id="blocks without an end code"),
        pytest.param({"quality": 5, "optimize": True}, id="tiny blocks"),
        pytest.param({"quality": 98, "restart_marker_blocks": 2}, id="short intervals"),
        pytest.param({"quality": 98, "restart_marker_rows": 1}, id="an interval a row"),
        pytest.param({"quality": 98, "restart_marker_rows": 23}, id="intervals across pieces"),
        pytest.param({"quality": 95, "keep_rgb": True}, id="rgb"),
    ],
)
def test_streams_of_many_pieces(options):
    rng = np.random.default_rng(1)
    data = pillow_jpeg(scene(rng, 1001, 803), **options)
    assert_exact(data, np.array([[0, 0, 1001, 803], *random_windows(rng, (1001, 803), 4, 16)]))


def test_a_busy_corner_of_a_blank_frame():
    """The tiles are far larger than their share of the file."""
    pixels = np.full((800, 800), 90, np.uint8)
    pixels[-64:, -64:] = np.random.default_rng(2).integers(0, 256, (64, 64))
    data = pillow_jpeg(pixels, "L", quality=100, optimize=True)
    for tile in cut_jpeg(data, np.array([[736, 736, 64, 64]] * 9), 1, 95):
        assert (
            decode(tile.data) == decode(pillow_jpeg(pixels[-64:, -64:], "L", quality=100))
        ).all()


def test_rows_that_jump_from_black_to_white():
    """The optimised table of a smooth ramp has no code for so large a DC step."""
    ramp = np.linspace(0, 255, 512).astype(np.uint8)
    pixels = np.tile(np.r_[ramp, ramp[::-1]], (32, 1))
    data = pillow_jpeg(pixels, "L", quality=100, optimize=True)
    assert_exact(data, np.array([[0, 0, 512, 32], [512, 8, 512, 24]]))


@pytest.mark.parametrize("orientation", UNDO)
@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_turned_tiles_lose_nothing(sampling, orientation):
    """Turned back, a tile decodes to exactly the source's pixels.

    Upright, it differs from the turned pixels only in how a decoder rounds: a level or two in each
    component, which is 5 at most in RGB.
    """
    rng = np.random.default_rng([orientation, *sampling.encode()])
    style = random_style(rng, sampling=sampling)
    data = encode(scene(rng, *style.mcu_size * rng.integers(2, 6, 2)), style)
    upright = UPRIGHT[orientation](decode(data))
    grid = style.mcu_size[::-1] if orientation > 4 else style.mcu_size
    windows = random_windows(rng, upright.shape[1::-1] // grid, 4) * np.tile(grid, 2)
    for window, tile in zip(windows, cut_jpeg(data, windows, orientation, 50), strict=True):
        assert tile.lossless
        assert inner_error(tile.data, crop(upright, window)) <= 5
        stored = UPRIGHT[UNDO[orientation]](crop(upright, window))
        whole = np.array([[0, 0, *stored.shape[1::-1]]])
        (back,) = cut_jpeg(tile.data, whole, UNDO[orientation], 50)
        assert inner_error(back.data, stored) == 0


@pytest.mark.parametrize(
    ("orientation", "origin", "lossless"),
    [
        pytest.param(1, (16, 32), True, id="on the grid"),
        pytest.param(1, (16, 8), False, id="on luma's grid only"),
        pytest.param(2, (16, 16), False, id="mirroring moves the grid"),
        pytest.param(2, (6, 16), True, id="on the mirrored grid"),
        pytest.param(5, (16, 16), True, id="swapping axes does not move it"),
        pytest.param(6, (11, 16), True, id="turned right"),
        pytest.param(8, (16, 6), True, id="turned left"),
    ],
)
def test_where_the_grid_of_an_odd_size_lies(orientation, origin, lossless):
    data = encode(scene(np.random.default_rng(3), 70, 75), Style())
    (tile,) = cut_jpeg(data, np.array([[*origin, 30, 30]]), orientation, 95)
    assert tile.lossless is lossless
    if lossless:
        expected = crop(UPRIGHT[orientation](decode(data)), (*origin, 30, 30))
        assert inner_error(tile.data, expected) <= 5


def test_a_tile_depends_on_nothing_but_its_source_and_window():
    rng = np.random.default_rng(4)
    jobs = []
    for orientation in [1, 1, *UPRIGHT]:
        data = encode(scene(rng, 90, 90), random_style(rng))
        windows = random_windows(rng, (90, 90), 6)
        windows[:3, :2] = windows[:3, :2] % 32  # Others of the same phase share their patch.
        neighbours = windows[:3] * (1, 1, 0, 0) + (0, 0, 50, 50)
        jobs.append((data, np.vstack([windows, neighbours, [0, 0, 90, 90]]), orientation))

    def files(data, windows, orientation):
        return [bytes(tile.data) for tile in cut_jpeg(data, windows, orientation, 90)]

    alone = [[files(data, [w], turn)[0] for w in windows] for data, windows, turn in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(files, *zip(*jobs * 5, strict=True))) == alone * 5


def test_tiles_outlive_the_next_cut():
    rng = np.random.default_rng(5)
    first, second = (encode(scene(rng, 64, 64), Style()) for _ in range(2))
    windows = np.array([[0, 0, 32, 32], [3, 3, 32, 32]])
    tiles = cut_jpeg(first, windows, 1, 95)
    before = [bytes(tile.data) for tile in tiles]
    cut_jpeg(second, windows, 1, 95)
    assert [bytes(tile.data) for tile in tiles] == before


@pytest.mark.parametrize("sampling", [name for name in SAMPLINGS if name != "coarse luma"])
def test_dc_luma_is_the_mean_of_each_block(sampling):
    pixels = scene(np.random.default_rng(6), 88, 56)
    means = (pixels @ (0.299, 0.587, 0.114)).reshape(7, 8, 11, 8).mean((1, 3))
    coarse = dc_luma(encode(pixels, Style(sampling, restart=2)))
    assert coarse.dtype == np.uint8
    assert abs(coarse - means).max() < 1.5


@pytest.mark.parametrize("style", [Style("444", rgb=True), Style("coarse luma")])
def test_no_dc_luma_without_luma_at_full_size(style):
    assert dc_luma(encode(scene(np.random.default_rng(7), 32, 32), style)) is None
