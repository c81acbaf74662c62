"""Resized tiles lie exactly where scaled labels expect them."""

import numpy as np
import pytest
from PIL import Image

from skytile.core.blob import MemoryBlob
from skytile.images import decode, probe, read_rgb, resampling
from skytile.sources.header import scaled_size
from support.pictures import exif, geotiff, mean_error, saved, scene, tiff, tiles_of


def centre_of_light(pixels):
    light = np.where(pixels > 12, pixels, 0).astype(float)
    rows, columns = np.indices(light.shape) + 0.5
    return np.array([(columns * light).sum(), (rows * light).sum()]) / light.sum()


@pytest.mark.parametrize("scale", [0.12, 0.25, 0.33, 0.5, 0.75, 1.5, 2])
@pytest.mark.parametrize(
    ("kind", "size", "orientation"),
    [
        ("PNG", (803, 601), 1),
        ("JPEG", (800, 608), 1),
        *(("JPEG", (803, 601), orientation) for orientation in (1, 3)),
        *(("JPEG", (803, 608), orientation) for orientation in (2, 4, 5, 6, 7, 8)),
    ],
)
def test_an_object_lands_where_its_scaled_label_is(kind, size, orientation, scale):
    pixels = np.zeros(size[::-1], np.uint8)
    pixels[470:531, 690:741] = 255
    data = saved(pixels, kind, quality=98, exif=exif(orientation))
    upright = decode(data)
    full = upright.shape[::-1]
    expected = centre_of_light(upright) * scaled_size(full, scale) / full
    origin = np.maximum(expected - 80, 0).astype(int)
    [tile] = tiles_of(data, (*origin, 160, 160), scale, "png")
    assert not tile.lossless
    np.testing.assert_allclose(centre_of_light(decode(tile.data)) + origin, expected, atol=0.06)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
def test_reduction_averages_by_area(dtype):
    pixels = np.random.default_rng(0).integers(0, 256, (60, 90, 5)).astype(dtype)
    [tile] = tiles_of(tiff(pixels), (0, 0, 60, 40), 2 / 3)
    means = pixels.repeat(2, 0).repeat(2, 1).reshape(40, 3, 60, 3, 5).mean(axis=(1, 3))
    assert decode(tile.data).dtype == dtype
    np.testing.assert_allclose(decode(tile.data), means, atol=0.001 if dtype == "float32" else 0.5)


@pytest.mark.parametrize("scale", [0.3, 1.7])
def test_a_window_is_the_same_however_the_work_is_divided(scale, monkeypatch):
    data = saved(scene(400, 300), "PNG")
    whole = decode(tiles_of(data, (0, 0, *scaled_size((400, 300), scale)), scale)[0].data)
    monkeypatch.setattr(resampling, "PIECE_BYTES", 2000)
    monkeypatch.setattr(resampling, "BATCH_BYTES", 9000)
    first, second = tiles_of(data, [(50, 31, 70, 59), (3, 0, 40, 40)], scale)
    np.testing.assert_array_equal(decode(first.data), whole[31:90, 50:120])
    np.testing.assert_array_equal(decode(second.data), whole[:40, 3:43])


@pytest.mark.parametrize("nodata", [-9999, np.nan])
def test_nodata_does_not_bleed_into_resized_data(nodata):
    heights = np.full((40, 80), 120, np.float32)
    heights[:, 41:] = nodata
    edge, outside = tiles_of(geotiff(heights, nodata=nodata), [(10, 0, 20, 20), (25, 0, 9, 9)], 0.5)
    np.testing.assert_array_equal(decode(edge.data)[0], [120] * 11 + [nodata] * 9)
    assert outside is None


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "overviews"])
@pytest.mark.parametrize(
    ("window", "longest_side", "size"),
    [
        (None, None, (801, 603)),
        (None, 100, (100, 75)),
        (None, 5000, (801, 603)),
        ((400, 200, 200, 400), 100, (50, 100)),
        ((701, 503, 640, 640), None, (100, 100)),
    ],
)
def test_read_rgb_gives_part_or_all_at_any_size(kind, window, longest_side, size):
    pixels = scene(801, 603)
    data = (
        geotiff(pixels, overviews=[2, 4])
        if kind == "overviews"
        else saved(pixels, kind, quality=95, compress_level=0)
    )
    x, y, width, height = window or (0, 0, 801, 603)
    expected = Image.fromarray(pixels[y : y + height, x : x + width]).resize(
        size, Image.Resampling.BOX
    )
    blob = MemoryBlob(data)
    assert mean_error(read_rgb(blob, probe(blob), window, longest_side), expected) < 3
