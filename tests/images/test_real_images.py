import io

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps

from skytile.core.blob import MemoryBlob
from skytile.images import decode, decode_rgb, probe, read_rgb
from skytile.sources.suffixes import is_image
from support.pictures import mean_error, tiles_of

BEYOND_PILLOW = {"monkey12.jpg", "sample_geotiff.tif", "tiff_16bit_RGB.tiff"}


def images_in(folder):
    paths = [path for path in sorted(folder.rglob("*")) if is_image(path.name)]
    assert paths
    return paths


@pytest.mark.parametrize("folder", ["oddities", "formats", "frames"])
def test_real_files_decode_as_pillow_shows_them_and_are_cut(real_data, folder):
    for path in images_in(real_data / folder):
        data = path.read_bytes()
        header, pixels = probe(MemoryBlob(data)), decode(data)
        assert np.atleast_3d(pixels).shape == (header.height, header.width, header.bands), path
        assert pixels.dtype == header.dtype, path
        x, y, width, height = window = (
            5,
            3,
            min(header.width - 5, 640),
            min(header.height - 3, 640),
        )
        part = pixels[y : y + height, x : x + width]
        if path.name not in BEYOND_PILLOW:
            shown = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
            shown = shown.crop((x, y, x + width, y + height))
            assert (
                mean_error(part, shown.convert("RGB") if shown.mode == "CMYK" else shown) < 0.6
            ), path
        [exact], [usual] = tiles_of(data, window, codec="png"), tiles_of(data, window)
        np.testing.assert_array_equal(decode(exact.data), part, err_msg=path.name)
        assert usual.extension == ("jpg" if header.format == "jpeg" else "png"), path
        assert mean_error(decode_rgb(usual.data), decode_rgb(exact.data)) < 7, path


def test_every_orientation_shows_the_same_picture(real_data):
    upright = decode((real_data / "oddities/pillow/hopper.jpg").read_bytes())
    for orientation in range(2, 9):
        path = real_data / f"oddities/pillow/hopper_orientation_{orientation}.jpg"
        assert mean_error(decode(tiles_of(path.read_bytes())[0].data), upright) < 8


@pytest.mark.parametrize(
    ("survey", "place", "spread", "height_m"),
    [
        ("brighton_beach", (46.843, -91.994), 6.17 / 3.61, 40),
        ("caliterra", (30.171, -98.09), 6.17 / 4.5, None),
        ("garfield", (41.429, -81.606), 6.17 / 4.88, None),
    ],
)
def test_surveys_are_placed(real_data, survey, place, spread, height_m):
    for path in images_in(real_data / "surveys" / survey):
        tag = probe(MemoryBlob(path.read_bytes())).geotag
        assert (tag.latitude, tag.longitude) == pytest.approx(place, abs=0.005), path
        assert tag.spread == pytest.approx(spread, rel=0.02), path
        assert tag.height_m == (height_m and pytest.approx(height_m, abs=1)), path
        assert (tag.heading_deg is None) == (height_m is None), path


@pytest.mark.parametrize("name", ["spacenet/sample_geotiff.tif", "deepforest/OSBS_029.tif"])
def test_real_geotiffs_are_placed_and_can_be_seen(real_data, name):
    blob = MemoryBlob((real_data / "formats" / name).read_bytes())
    header = probe(blob)
    with rasterio.open(real_data / "formats" / name) as raster:
        assert header.georeference.crs == raster.crs.to_string()
        assert header.georeference.transform == tuple(raster.transform)[:6]
        np.testing.assert_array_equal(decode(blob.data), np.dstack(raster.read()).squeeze())
    shown = read_rgb(blob, header, longest_side=200)
    assert 50 < shown.mean() < 200
    assert shown.std() > 12
