"""Tiles off the MCU grid are as faithful as those of a plain decode and encode."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from skytile.images.jpeg import cut_jpeg
from support.jpegs import (
    SAMPLINGS,
    UPRIGHT,
    Style,
    crop,
    decode,
    encode,
    pillow_jpeg,
    plain_psnr,
    psnr,
    random_style,
    scene,
)


@pytest.mark.parametrize("quality", [60, 95])
@pytest.mark.parametrize("sampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_every_phase_is_as_faithful_as_decoding_and_encoding(sampling, quality):
    data = pillow_jpeg(scene(np.random.default_rng(1), 143, 143), quality=92, subsampling=sampling)
    source = decode(data)
    windows = np.array(
        [(x, y, 128, 128) for i in range(1, 16) for x, y in {(i, 0), (0, i), (i, 16 - i)}]
    )
    for window, tile in zip(windows, cut_jpeg(data, windows, 1, quality), strict=True):
        expected = crop(source, window)
        theirs = plain_psnr(expected, quality=quality, subsampling=sampling)
        assert psnr(decode(tile.data), expected) > theirs - 0.1, window


@pytest.mark.parametrize("orientation", UPRIGHT)
@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_neither_luma_nor_chroma_moves(sampling, orientation):
    """A shift shows as an error in proportion to the picture's slope."""
    rng = np.random.default_rng([orientation, *sampling.encode()])
    style = random_style(rng, sampling=sampling, step=1)
    data = encode(scene(rng, *rng.integers(120, 150, 2), grain=2), style)
    upright = UPRIGHT[orientation](decode(data))
    size = np.array(upright.shape[1::-1])
    origins = np.array([rng.integers(1, 20, 2), size - 96, (0, 0)])
    windows = np.hstack([origins, np.full((3, 2), 96)])
    to_luma_and_chroma = np.array(
        [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]
    )
    for window, tile in zip(windows, cut_jpeg(data, windows, orientation, 98), strict=True):
        pixels, expected = decode(tile.data), crop(upright, window)
        assert psnr(pixels, expected) > 25
        for weights in to_luma_and_chroma[: len(style.factors)]:
            # Blurred, since decoders draw coarse chroma as steps, which lie on the tile's grid.
            plane = gaussian_filter(expected @ weights, 3)
            error = gaussian_filter(pixels @ weights, 3) - plane
            for slope in np.gradient(plane):
                shift_px = (error * slope).sum() / (slope * slope).sum()
                assert abs(shift_px) < 0.1


@pytest.mark.parametrize("rgb", [False, True])
def test_shifted_components_use_the_steps_of_the_quality(rgb):
    pixels = scene(np.random.default_rng(2), 64, 64)
    (tile,) = cut_jpeg(encode(pixels, Style("444", rgb=rgb)), np.array([[3, 5, 40, 40]]), 1, 77)
    libjpeg = Image.open(io.BytesIO(pillow_jpeg(pixels, quality=77, keep_rgb=rgb)))
    assert Image.open(io.BytesIO(tile.data)).quantization == libjpeg.quantization
    assert psnr(decode(tile.data), crop(pixels, (3, 5, 40, 40))) > 29


def test_luma_on_its_own_grid_is_kept():
    def luma(data):
        image = Image.open(io.BytesIO(data))
        image.draft("L", None)
        return np.asarray(image)

    data = encode(scene(np.random.default_rng(3), 64, 64), Style("420"))
    (tile,) = cut_jpeg(data, np.array([[8, 24, 40, 40]]), 1, 30)
    assert (luma(tile.data) == luma(data)[24:, 8:48]).all()


@pytest.mark.parametrize("quality", [1, 100])
def test_black_and_white_noise_stays_within_the_codes(quality):
    pixels = 255 * np.random.default_rng(4).integers(0, 2, (80, 80, 3), np.uint8)
    pixels[:24, :40], pixels[:24, 40:] = 0, 255
    data = pillow_jpeg(pixels, quality=100, subsampling=0)
    (tile,) = cut_jpeg(data, np.array([[5, 3, 72, 72]]), 1, quality)
    expected = crop(decode(data), (5, 3, 72, 72))
    theirs = plain_psnr(expected, quality=quality, subsampling=0)
    assert psnr(decode(tile.data), expected) > theirs - 0.1
