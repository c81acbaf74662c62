"""A bad file gives a message, quickly: never a traceback, and never a tile that is filled in."""

import io
import struct
import zlib
from contextlib import suppress

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from skytile.core.blob import MemoryBlob
from skytile.core.errors import BadFileError
from skytile.images import decode, probe
from support.pictures import exif, geotiff, mean_error, saved, scene, tiff, tiles_of

PIXELS = scene(96, 64)
FILES = {
    "jpeg": saved(PIXELS, "JPEG", exif=exif(6)),
    "progressive": saved(PIXELS, "JPEG", progressive=True),
    "cmyk": saved(Image.fromarray(PIXELS).convert("CMYK"), "JPEG"),
    "12-bit": imagecodecs.jpeg8_encode(PIXELS.astype(np.uint16) * 16, 90, bitspersample=12),
    "png": saved(scene(96, 64, 4), "PNG", exif=exif(3)),
    "palette png": saved(Image.fromarray(PIXELS).quantize(16), "PNG"),
    "bmp": saved(PIXELS, "BMP"),
    "webp": saved(PIXELS, "WEBP"),
    "tiff": tiff(PIXELS),
    "lzw tiff": tiff(PIXELS, compression="lzw", rowsperstrip=16),
    "tiff with its tags last": saved(PIXELS, "TIFF", compression="tiff_adobe_deflate"),
    "jpeg tiff": tiff(PIXELS, compression="jpeg", tile=(32, 32)),
    "cog": geotiff(PIXELS, driver="COG", blocksize=128, nodata=0, compress="deflate"),
}


@pytest.mark.parametrize("codec", ["auto", "png"])
@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_short_is_refused_unless_no_pixel_is_missing(name, codec):
    data = FILES[name]
    whole = decode(tiles_of(data, codec=codec)[0].data)
    with pytest.raises(BadFileError, match=r"cut short|damaged|ends"):
        tiles_of(data[: len(data) * 3 // 4], codec=codec)
    for length in {*range(0, len(data), len(data) // 40), *range(len(data) - 16, len(data))}:
        with suppress(BadFileError):
            assert mean_error(decode(tiles_of(data[:length], codec=codec)[0].data), whole) < 1


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize("name", FILES)
def test_a_mutated_file_gives_tiles_or_a_message(name):
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(150):
        data = np.frombuffer(FILES[name], np.uint8).copy()
        near_an_end = random.integers(-200, 500, 2) % len(data)  # where the headers are
        data[[*near_an_end, random.integers(len(data))]] = random.choice([0, 1, 3, 16, 255], 3)
        try:
            header = probe(MemoryBlob(data.tobytes()))
            window = (0, 0, min(header.width, 32), min(header.height, 32))
            [tile] = tiles_of(data.tobytes(), window)
        except BadFileError:
            refused += 1
        else:
            assert tile is None or decode(tile.data).shape[1::-1] == window[2:]
    assert refused


@pytest.mark.parametrize(
    "layout", [{"rowsperstrip": 16}, {"tile": (32, 32)}], ids=["strips", "tiles"]
)
@pytest.mark.parametrize("compression", ["lzw", "zlib", "zstd", "packbits", "jpeg"])
def test_a_tiff_block_that_was_never_filled_in_is_refused(compression, layout):
    data = bytearray(tiff(PIXELS, compression=compression, **layout))
    page = tifffile.TiffFile(io.BytesIO(data)).pages.first
    start, length = page.dataoffsets[1], page.databytecounts[1]
    data[start + length // 4 : start + length] = bytes(length - length // 4)
    with pytest.raises(BadFileError, match="damaged"):
        tiles_of(bytes(data))


def png_claiming(width, height):
    data = FILES["png"]
    fields = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + fields + zlib.crc32(fields).to_bytes(4) + data[33:]


def jpeg_claiming(width, height):
    return FILES["jpeg"].replace(struct.pack(">HH", 64, 96), struct.pack(">HH", height, width))


def tiff_claiming(**tags):
    data = bytearray(tiff(PIXELS, compression="zlib", tile=(64, 96)))
    codes = {
        "width": 256,
        "height": 257,
        "compression": 259,
        "block_width": 322,
        "block_height": 323,
    }
    for name, value in tags.items():
        entry = next(
            at
            for at in range(10, 300, 12)
            if data[at : at + 2] == codes[name].to_bytes(2, "little")
        )
        struct.pack_into("<HII", data, entry + 2, 4, 1, value)
    return bytes(data)


REFUSALS = {
    "empty": (b"", "empty"),
    "zeros": (bytes(5000), "does not start as"),
    "error page": (b"\n<!DOCTYPE html>", "HTML"),
    "vrt": (b"<VRTDataset><SourceFilename>other.tif", "XML"),
    "lfs pointer": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "heic": (b"\0\0\0\x18ftypheic", "HEIC"),
    "png past the limit": (png_claiming(50_000, 50_000), "50000x50000.*400 megapixels"),
    "png with too few bytes": (png_claiming(15_000, 15_000), "cannot hold"),
    "png of no width": (png_claiming(0, 64), "empty"),
    "jpeg past the limit": (jpeg_claiming(65_000, 65_000), "400 megapixels"),
    "jpeg with too few bytes": (jpeg_claiming(15_000, 15_000), "cannot hold"),
    "bmp past the limit": (
        FILES["bmp"][:18] + struct.pack("<II", 90_000, 90_000) + FILES["bmp"][26:],
        "400 megapixels",
    ),
    "tiff with too few blocks": (tiff_claiming(width=90_000, height=90_000), "too few blocks"),
    "tiff in one huge block": (
        tiff_claiming(width=90_000, height=90_000, block_width=90_000, block_height=90_000),
        "tiled TIFF",
    ),
    "small tiff in a huge block": (
        tiff_claiming(block_width=90_000, block_height=90_000),
        "larger",
    ),
    "tiff of unknown compression": (tiff_claiming(compression=40_000), "compression 40000"),
    "lab tiff": (tiff(PIXELS, photometric="cielab"), "CIELAB"),
    "complex tiff": (tiff(PIXELS[..., 0].astype("complex64")), "type of sample"),
    "stack of pages": (
        tiff(np.zeros((70, 8, 5), np.uint8), photometric="minisblack", planarconfig=None),
        "stack",
    ),
}


@pytest.mark.parametrize(("data", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_the_probe_refuses_with_a_cause(data, cause):
    with pytest.raises(BadFileError, match=cause):
        probe(MemoryBlob(data))


JPEG = saved(PIXELS, "JPEG")
SCAN = JPEG.index(b"\xff\xda")
QUIRKS = {
    "filler before the end": JPEG[:-2] + bytes(300) + JPEG[-2:],
    "stray bytes between segments": JPEG[:SCAN] + b"\0\0\0" + JPEG[SCAN:],
    "fill bytes before a marker": JPEG[:SCAN] + b"\xff\xff" + JPEG[SCAN:],
    "unknown JFIF version": JPEG.replace(b"JFIF\0\x01", b"JFIF\0\x07"),
    "zeros for the scan's range": JPEG[: SCAN + 12] + b"\0" + JPEG[SCAN + 13 :],
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_harmless_quirks_of_cameras_are_not_damage(quirk):
    np.testing.assert_array_equal(decode(QUIRKS[quirk]), decode(JPEG))
    assert mean_error(decode(tiles_of(QUIRKS[quirk])[0].data), decode(JPEG)) < 1.5


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["cut short", "closed again"])
@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_quirk_does_not_hide_damage(quirk, ending):
    with pytest.raises(BadFileError):
        decode(QUIRKS[quirk][: SCAN + 200] + ending)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_196_megapixels_are_within_the_limits(kind):
    image = Image.new("L" if kind == "JPEG" else "1", (14_000, 14_000))
    image.paste(255, (13_600, 13_600, 14_000, 14_000))
    [tile] = tiles_of(saved(image, kind, compress_level=1), (13_360, 13_360, 640, 640), codec="png")
    assert decode(tile.data)[[0, -1], [0, -1]].tolist() == [0, 255]
