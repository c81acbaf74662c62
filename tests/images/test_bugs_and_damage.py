"""Damage sets a source aside, whatever a decoder raises for it. A bug of ours fails the run.

SKYTILE_TEST_CORRUPTIONS sets how many damaged copies of each file are tried.
"""

import io
import os
import struct
import traceback
from collections import Counter
from copy import copy
from importlib import import_module

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import skytile
from skytile.core.blob import MemoryBlob
from skytile.core.errors import BadFileError
from skytile.images import Encoding, cut, probe, read_small
from support.flights import SMALL, flight, put, source_rows
from support.pictures import exif, geotiff, saved, scene, tiff, tiles_of

CORRUPTIONS = int(os.environ.get("SKYTILE_TEST_CORRUPTIONS", 200))
PIXELS, GREY = scene(48, 32), scene(48, 32, 1)
IMAGE = Image.fromarray(PIXELS)
NOTES = {
    "exif": exif(
        6,
        {"GPSLatitude": (1, 2, 3), "GPSLongitude": (4, 5, 6), "GPSLatitudeRef": "S"},
        {
            "FocalLength": 4.5,
            "FocalLengthIn35mmFilm": 24,
            "DateTimeOriginal": "2024:05:06 07:08:09",
        },
    ),
    "icc_profile": b"a profile",
}
FILES = {
    "jpeg": saved(PIXELS, "JPEG", restart_marker_blocks=2, **NOTES),
    "progressive jpeg": saved(PIXELS, "JPEG", progressive=True),
    "cmyk jpeg": saved(IMAGE.convert("CMYK"), "JPEG"),
    "12-bit jpeg": imagecodecs.jpeg8_encode(PIXELS.astype(np.uint16) * 16, 90, bitspersample=12),
    "png": saved(scene(48, 32, 4), "PNG", **NOTES),
    "palette png": saved(IMAGE.quantize(16), "PNG", transparency=1),
    "bmp": saved(IMAGE.quantize(16), "BMP"),
    "webp": saved(scene(48, 32, 4), "WEBP", **NOTES),
    "plain tiff": saved(PIXELS, "TIFF", **NOTES),
    "lzw tiff": tiff(scene(48, 32, 4), compression="lzw", rowsperstrip=16, extrasamples=[2]),
    "jpeg tiff": tiff(PIXELS, compression="jpeg", tile=(16, 16)),
    "palette tiff": saved(IMAGE.quantize(16), "TIFF"),
    "cmyk tiff": saved(IMAGE.convert("CMYK"), "TIFF"),
    "1-bit tiff": tiff(GREY > 128),
    "planar big tiff": tiff(PIXELS.T.copy(), planarconfig="separate", bigtiff=True),
    "paged tiff": saved(GREY, "TIFF", save_all=True, append_images=[Image.fromarray(GREY)]),
    "float geotiff": geotiff(GREY.astype("float32"), nodata=-1, compress="deflate", predictor=3),
    "masked geotiff": geotiff(PIXELS, mask=GREY > 99, overviews=[2], compress="deflate"),
}
NUMBERS = [0, 1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 127, 255]


def with_bytes_changed(data, random):
    changed = bytearray(data)
    for _ in range(random.integers(1, 4)):
        at = random.integers(min(random.choice([40, 400, len(data)]), len(data)))
        changed[at] = random.choice([*NUMBERS, *random.integers(0, 256, 6)])
    return changed


def with_a_span_lost(data, random):
    start = random.integers(min(random.choice([400, len(data)]), len(data)))
    stop = start + random.choice([1, 4, 64, len(data)])
    return data[:start] + bytes(len(data[start:stop]) * random.integers(2)) + data[stop:]


def with_tags_changed(data, random):
    """The code, type, count or value of one or two, which a changed byte seldom hits."""
    file, changed = tifffile.TiffFile(io.BytesIO(data)), bytearray(data)
    tags = [tag for page in file.pages for tag in page.aspage().tags]
    wide = "<Q" if file.is_bigtiff else "<I"
    most = 256 ** struct.calcsize(wide) - 1
    fields = [
        (0, "<H", [254, 262, 266, 274, 284, 317, 320, 322, 338, 339, 700, 32997, 34675, 42113]),
        (2, "<H", range(1, 19)),
        (4, wide, [0, 1, 2, 3, 4, 9, 1025, most]),
        (4 + struct.calcsize(wide), wide, [*NUMBERS, 65535, 1 << 31, most]),
    ]
    for _ in range(random.integers(1, 3)):
        offset, layout, values = fields[random.integers(len(fields))]
        at = tags[random.integers(len(tags))].offset + offset
        struct.pack_into(layout, changed, at, values[random.integers(len(values))])
    return changed


def use(data):
    """As a run does: probe, look at it for overlap, and cut it in each way."""
    blob = MemoryBlob(bytes(data))
    header = probe(blob)
    windows = np.array([[0, 0, min(header.width, 32), min(header.height, 32)]])
    if max(header.size) < 2000:  # the rest would only take long
        cut(blob, header, windows, 1, Encoding("auto"))
        read_small(blob, header, 4, 2)
        cut(blob, header, windows // 2 + (0, 0, 1, 1), 0.5, Encoding("png"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FILES)
def test_corruption_raises_nothing_but_bad_file(name):
    use(FILES[name])
    harms = [with_bytes_changed, with_a_span_lost, *[with_tags_changed] * 4 * ("tiff" in name)]
    refused, escaped = 0, Counter()
    for seed in range(CORRUPTIONS):
        data = harms[seed % len(harms)](FILES[name], np.random.default_rng(seed))
        try:
            use(data)
        except BadFileError:
            refused += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "/skytile/" in frame.filename][-1]
            escaped[f"{ours.name}:{ours.lineno} {error!r:.70}"] += 1
    assert not escaped, "\n".join(escaped)
    assert 0 < refused < CORRUPTIONS


def failing(error):
    def call(*arguments, **options):
        raise copy(error)

    return call


def patch(monkeypatch, target, error):
    module, _, attribute = target.partition(":")
    owner, *names = import_module(module), *attribute.split(".")
    for name in names[:-1]:
        owner = getattr(owner, name)
    monkeypatch.setattr(owner, names[-1], failing(error))


@pytest.mark.parametrize("error", [AttributeError, KeyError, ValueError])
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("jpeg", "pictures:read_geotag"),
        ("jpeg", "formats.jpeg:decoded_picture"),
        ("png", "formats.png:_profile"),
        ("bmp", "formats.bitmaps:decoded_picture"),
        ("bmp", "blob_file:BlobFile.seek"),
        ("plain tiff", "formats.tiff_blocks:Blocks.fetch"),
        ("plain tiff", "formats.tiff_levels:Level._valid"),
        ("float geotiff", "formats.geotiff:_copy_tags"),
    ],
)
def test_a_bug_of_ours_is_not_damage(monkeypatch, name, target, error):
    patch(monkeypatch, f"skytile.images.{target}", error("a bug"))
    with pytest.raises(error, match="a bug"):
        tiles_of(FILES[name], codec="png")


@pytest.mark.parametrize("name", ["bmp", "plain tiff"])
def test_a_bug_in_what_a_decoder_calls_back_is_not_damage(monkeypatch, name):
    real = import_module("skytile.images.blob_file").BlobFile.at

    def at(file, start, count):
        return real(file, start, count) if start == 0 else None  # which `read` then trips over

    monkeypatch.setattr("skytile.images.blob_file.BlobFile.at", at)
    with pytest.raises(TypeError, match="NoneType"):
        probe(MemoryBlob(FILES[name]))


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("cmyk jpeg", "simplejpeg:decode_jpeg"),
        ("12-bit jpeg", "imagecodecs:jpeg8_decode"),
        ("png", "imagecodecs:png_decode"),
        ("bmp", "PIL.BmpImagePlugin:BmpImageFile._open"),
        ("webp", "PIL.WebPImagePlugin:WebPImageFile.load"),
        ("lzw tiff", "imagecodecs:tiff_decode"),
        ("plain tiff", "tifffile:TiffPage.decode"),
        ("plain tiff", "tifffile:TiffFile"),
        ("float geotiff", "rasterio:MemoryFile"),
    ],
)
def test_any_error_of_a_decoder_is_damage(monkeypatch, name, target):
    patch(monkeypatch, target, AttributeError("odd bytes"))
    with pytest.raises(BadFileError, match=r"damaged or cut short \(odd bytes\)"):
        tiles_of(FILES[name])


def test_a_bug_fails_the_run_and_sticks_to_no_source(tmp_path, monkeypatch):
    source = put(tmp_path / "in", flight("north", 3))
    with monkeypatch.context() as broken:
        patch(broken, "skytile.images.pictures:read_geotag", AttributeError("a bug"))
        with pytest.raises(AttributeError, match="a bug"):
            skytile.tile(source, tmp_path / "out", **SMALL)
    assert skytile.tile(source, tmp_path / "out", **SMALL).snapshot == 1
    assert {row["status"] for row in source_rows(tmp_path / "out").values()} == {"tiled"}
