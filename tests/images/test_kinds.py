"""Every kind of file gives tiles with its own samples, upright and in true colours."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from skytile.core.blob import MemoryBlob
from skytile.images import (
    as_rgb8,
    decode,
    decode_rgb,
    probe,
    read_rgb,
)
from skytile.sources.suffixes import is_image, is_unsupported_image
from support.pictures import exif, mean_error, saved, scene, tiff, tiles_of

RGB, GREY, RGBA, GREY_ALPHA = (scene(bands=bands) for bands in (3, 1, 4, 2))
GREY16, RGB16 = scene(bands=1, dtype="uint16"), scene(dtype="uint16")
FIVE = scene(bands=5, dtype="uint16")
FLOAT, SIGNED = scene(bands=1, dtype="float32"), scene(dtype="int16") - 9000
PALETTE = Image.fromarray(RGB).quantize(16)
PAINTED = np.asarray(PALETTE.convert("RGB"))
BITS = GREY > 128
CMYK = Image.frombytes("CMYK", (200, 100), (RGBA // 2).tobytes())
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
WINDOWS = [(0, 0, 64, 64), (37, 21, 96, 48), (136, 36, 64, 64)]


def planes(pixels):
    return np.moveaxis(pixels, 2, 0)


# The file, the pixels that it holds, and the extension of its tiles
LOSSLESS = {
    "png": (saved(RGB, "PNG"), RGB, "png"),
    "png grey": (saved(GREY, "PNG"), GREY, "png"),
    "png alpha": (saved(RGBA, "PNG"), RGBA, "png"),
    "png grey alpha": (saved(GREY_ALPHA, "PNG"), GREY_ALPHA, "png"),
    "png 16-bit grey": (saved(GREY16, "PNG"), GREY16, "png"),
    "png 16-bit colour": (imagecodecs.png_encode(RGB16), RGB16, "png"),
    "png palette": (saved(PALETTE, "PNG"), PAINTED, "png"),
    "png palette with a clear entry": (
        saved(PALETTE, "PNG", transparency=3),
        np.dstack([PAINTED, np.uint8(255) * (np.asarray(PALETTE) != 3)]),
        "png",
    ),
    "png with a clear colour": (saved(RGB, "PNG", transparency=(0, 0, 0)), RGB, "png"),
    "png 1-bit": (saved(BITS, "PNG"), BITS * np.uint8(255), "png"),
    "png with bytes after it": (saved(RGB, "PNG") + b"trailer", RGB, "png"),
    "animated png": (saved(RGB, "PNG", append_images=[Image.fromarray(~RGB)]), RGB, "png"),
    "bmp": (saved(RGB, "BMP"), RGB, "png"),
    "bmp grey": (saved(GREY, "BMP"), GREY, "png"),
    "bmp palette": (saved(PALETTE, "BMP"), PAINTED, "png"),
    "webp": (saved(RGB, "WEBP", lossless=True, method=0), RGB, "png"),
    "webp alpha": (saved(RGBA, "WEBP", lossless=True, method=0), RGBA, "png"),
    "tiff": (tiff(RGB), RGB, "png"),
    "tiff lzw": (tiff(RGB, compression="lzw", predictor=True, rowsperstrip=7), RGB, "png"),
    "tiff lzw tiled": (tiff(RGB16, compression="lzw", tile=(48, 32), byteorder=">"), RGB16, "png"),
    "tiff lzw palette": (saved(PALETTE, "TIFF", compression="tiff_lzw"), PAINTED, "png"),
    "tiff packbits": (tiff(GREY, compression="packbits"), GREY, "png"),
    "tiff zstd": (tiff(RGB, compression="zstd", tile=(32, 32)), RGB, "png"),
    "bigtiff": (tiff(RGB, bigtiff=True), RGB, "png"),
    "tiff big-endian": (tiff(GREY16, byteorder=">"), GREY16, "png"),
    "tiff by planes": (tiff(planes(RGB), planarconfig="separate", rowsperstrip=9), RGB, "png"),
    "tiff alpha": (tiff(RGBA, extrasamples=["unassalpha"]), RGBA, "png"),
    "tiff infrared": (tiff(RGBA, extrasamples=["unspecified"]), RGBA, "tif"),
    "tiff two bands": (tiff(GREY_ALPHA, photometric="minisblack"), GREY_ALPHA, "tif"),
    "tiff five bands": (tiff(FIVE, photometric="minisblack"), FIVE, "tif"),
    "tiff a page a band": (
        tiff(planes(FIVE), photometric="minisblack", planarconfig=None),
        FIVE,
        "tif",
    ),
    "tiff float": (tiff(FLOAT, compression="zlib", predictor=True), FLOAT, "tif"),
    "tiff double": (tiff(FLOAT.astype(float)), FLOAT.astype(float), "tif"),
    "tiff signed": (tiff(SIGNED), SIGNED, "tif"),
    "tiff palette": (saved(PALETTE, "TIFF"), PAINTED, "png"),
    "tiff white is zero": (tiff(~GREY, photometric="miniswhite"), GREY, "png"),
    "tiff fax": (saved(BITS, "TIFF", compression="group4"), BITS * np.uint8(255), "png"),
}
JPEGS = {
    "baseline": saved(RGB, "JPEG", quality=95),
    "progressive": saved(RGB, "JPEG", quality=95, progressive=True),
    "grey": saved(GREY, "JPEG", quality=95),
    "cmyk": saved(CMYK, "JPEG", quality=95),
    "mpo": saved(RGB, "MPO", quality=95, save_all=True, append_images=[Image.fromarray(~RGB)]),
    "bytes after the end": saved(RGB, "JPEG", quality=95) + b"\xff\xd8 trailer",
}


def crop(pixels, window):
    x, y, width, height = window
    return pixels[y : y + height, x : x + width]


def read_back(tile):
    """By a reader that shares no code with the writer."""
    read = tifffile.imread if tile.extension == "tif" else lambda f: imagecodecs.imread(f.read())
    return read(io.BytesIO(tile.data))


@pytest.mark.parametrize("codec", ["auto", "tiff"])
@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_sources_keep_their_samples(name, codec):
    data, pixels, extension = LOSSLESS[name]
    header = probe(MemoryBlob(data))
    assert (header.height, header.width, header.bands) == np.atleast_3d(pixels).shape
    assert header.dtype == pixels.dtype
    np.testing.assert_array_equal(decode(data), pixels, strict=True)
    for window, tile in zip(WINDOWS, tiles_of(data, WINDOWS, codec=codec), strict=True):
        assert (tile.extension, tile.lossless) == (extension if codec == "auto" else "tif", True)
        np.testing.assert_array_equal(read_back(tile), crop(pixels, window), strict=True)
        np.testing.assert_array_equal(decode_rgb(tile.data), crop(as_rgb8(pixels), window))


@pytest.mark.parametrize("name", LOSSLESS)
def test_forced_codecs_convert_by_the_rule_and_say_so(name):
    data, pixels, extension = LOSSLESS[name]
    [jpeg], [png] = tiles_of(data, codec="jpeg"), tiles_of(data, codec="png")
    assert (jpeg.extension, jpeg.lossless) == ("jpg", False)
    assert mean_error(decode_rgb(jpeg.data), as_rgb8(pixels)) < 6
    assert (png.extension, png.lossless) == ("png", extension == "png")
    np.testing.assert_array_equal(decode_rgb(png.data), as_rgb8(pixels))


@pytest.mark.parametrize("name", JPEGS)
def test_jpeg_sources_give_jpeg_in_true_colours(name):
    pixels = np.asarray(Image.open(io.BytesIO(JPEGS[name])).convert("RGB"))
    assert mean_error(decode_rgb(JPEGS[name]), pixels) < 0.6
    for window, tile in zip(WINDOWS, tiles_of(JPEGS[name], WINDOWS), strict=True):
        assert tile.extension == "jpg"
        shown = Image.open(io.BytesIO(tile.data))
        assert shown.mode == ("L" if name == "grey" else "RGB")
        assert mean_error(shown.convert("RGB"), crop(pixels, window)) < 2.5


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk_tiles_are_converted_and_lose_the_cmyk_profile(kind):
    [tile] = tiles_of(saved(CMYK, kind, icc_profile=b"inks" * 40), codec="png")
    shown = Image.open(io.BytesIO(tile.data))
    assert mean_error(shown, CMYK.convert("RGB")) < 2
    assert not tile.lossless
    assert "icc_profile" not in shown.info


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiles_are_upright_and_untagged(kind, orientation):
    stored = decode(saved(RGB, kind))
    tagged = Image.open(io.BytesIO(saved(stored, "PNG", exif=exif(orientation))))
    expected = np.asarray(ImageOps.exif_transpose(tagged))
    data = saved(RGB, kind, exif=exif(orientation))
    header = probe(MemoryBlob(data))
    assert (header.size, header.orientation) == (expected.shape[1::-1], orientation)
    np.testing.assert_array_equal(decode(data), expected)
    window = (9, 14, 80, 60)
    np.testing.assert_array_equal(
        read_rgb(MemoryBlob(data), header, window), crop(expected, window)
    )
    for codec in ("auto", "jpeg", "tiff"):
        shown = Image.open(io.BytesIO(tiles_of(data, window, codec=codec)[0].data))
        assert shown.getexif().get(0x0112) is None
        assert mean_error(shown, crop(expected, window)) < 2.5


@pytest.mark.parametrize("codec", ["jpeg", "png", "tiff"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("profile", [SRGB, SRGB + bytes(150_000)], ids=["small", "in parts"])
def test_tiles_keep_the_colour_profile_and_no_position(kind, codec, profile):
    position = exif(gps={"GPSLatitude": (50, 0, 0), "GPSLongitude": (8, 0, 0)})
    data = saved(RGB, kind, icc_profile=profile, exif=position)
    assert probe(MemoryBlob(data)).geotag.latitude == 50
    for tile in tiles_of(data, [(0, 0, 64, 64), (160, 0, 64, 64)], codec=codec):
        assert Image.open(io.BytesIO(tile.data)).info["icc_profile"] == profile
        assert probe(MemoryBlob(bytes(tile.data))).geotag is None


@pytest.mark.parametrize(
    "data",
    [LOSSLESS["png"][0], LOSSLESS["tiff five bands"][0], JPEGS["mpo"]],
    ids=["png", "tiff", "jpeg"],
)
def test_windows_past_the_edge_are_padded_with_zeros(data):
    windows = [(168, 68, 64, 64), (160, 64, 64, 64), (0, 0, 64, 64), (0, 0, 256, 128)]
    padded = np.pad(decode(data), ((0, 64), (0, 64), (0, 0)))
    for window, tile in zip(windows, tiles_of(data, windows), strict=True):
        assert mean_error(decode(tile.data), crop(padded, window)) <= 2 * (tile.extension == "jpg")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("size", [(1, 1), (1, 40), (300, 1)])
def test_a_source_smaller_than_a_tile_gives_its_own_size(kind, size):
    data = saved(scene(*size), kind)
    assert decode(tiles_of(data)[0].data).shape == (*size[::-1], 3)
    assert decode(tiles_of(data, (0, 0, 1, 1), scale=0.1)[0].data).shape == (1, 1, 3)
    assert tiles_of(data, []) == []


def test_threads_give_the_same_bytes():
    files = [JPEGS["progressive"], JPEGS["cmyk"], *(data for data, *_ in LOSSLESS.values())]

    def cut_all(_):
        return [bytes(tile.data) for data in files for tile in tiles_of(data, WINDOWS)]

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(cut_all, range(3))
    assert others == [first, first]


@pytest.mark.parametrize(
    ("dtype", "values", "levels"),
    [
        ("uint8", [0, 7, 255], [0, 7, 255]),
        ("uint16", [0, 1000, 40000, 65535], [0, 89, 235, 255]),
        ("uint16", [200, 600, 2047, 4095], [38, 71, 116, 143]),
        ("int16", [-9999, 0, 1000], [0, 0, 89]),
        ("uint32", [1000, 4_000_000_000], [89, 255]),
        ("float32", [np.nan, -1, 0.1, 1, 255, np.inf], [0, 0, 42, 78, 166, 255]),
    ],
)
def test_one_fixed_curve_shows_any_depth(dtype, values, levels):
    assert as_rgb8(np.array([values], dtype)).tolist() == [[[level] * 3 for level in levels]]


@pytest.mark.parametrize(
    ("bands", "shown"), [(1, [1, 1, 1]), (2, [1, 1, 1]), (4, [1, 2, 3]), (7, [1, 2, 3])]
)
def test_the_first_bands_are_shown(bands, shown):
    assert as_rgb8(np.arange(1, bands + 1, dtype=np.uint8)[None, None]).tolist() == [[shown]]


@pytest.mark.parametrize(
    ("path", "readable", "unsupported"),
    [
        ("a/A.JPG", True, False),
        ("a.v1.jpeg", True, False),
        ("é 田.TiFf", True, False),
        ("a.MPO", True, False),
        ("a.jpg.txt", False, False),
        ("a.tif.aux.xml", False, False),
        ("a.tif.ovr", False, False),
        ("Thumbs.db", False, False),
        ("jpg", False, False),
        ("DJI_0001.DNG", False, True),
        ("IMG_1.HEIC", False, True),
    ],
)
def test_images_are_known_by_suffix(path, readable, unsupported):
    assert (is_image(path), is_unsupported_image(path)) == (readable, unsupported)


def test_importing_loads_nothing_heavy():
    code = "import sys, skytile.images; print(*sys.modules)"
    path = f"import sys; sys.path[:] = {sys.path!r}; "
    loaded = subprocess.check_output([sys.executable, "-c", path + code], text=True).split()
    assert "skytile.images" in loaded
    assert not {"numba", "rasterio", "tifffile", "shapely", "PIL"} & set(loaded)
