"""Our own Deflate, LZW and PNG filters, against zlib, libpng, libtiff and Pillow."""

import io
import os
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from skytile.core.errors import BadFileError
from skytile.images import decode
from skytile.images.formats import deflate, png, tiff
from skytile.images.pictures import BandInfo

SIZE = 200_003
LAYOUTS = [(bands, dtype) for bands in (1, 2, 3, 4) for dtype in (np.uint8, np.uint16)]


def photograph(bands, dtype, height=331, width=403):
    noise = np.random.default_rng(0).normal(0, 4, (height, width, bands))
    return (noise.cumsum(0) + noise.cumsum(1) + 120).astype(np.int64).astype(dtype)


def unsampled_noise(rng):
    """Every byte outside the sample has the longest code."""
    data = rng.integers(100, 256, 1 << 20)
    data.reshape(16, -1)[:, :2048] = rng.integers(0, 16, (16, 2048))
    return data


STREAMS = {
    "uniform noise": lambda rng: rng.integers(0, 256, SIZE),
    "residuals": lambda rng: rng.laplace(0, 5, SIZE).round(),
    "two values": lambda rng: rng.integers(0, 2, SIZE),
    "steeply rarer values": lambda rng: rng.geometric(0.5, SIZE),
    "unlike its sample": unsampled_noise,
    "zeros": lambda rng: np.zeros(SIZE),
    "one byte": lambda rng: np.ones(1),
}


@pytest.mark.parametrize("name", STREAMS)
def test_zlib_reads_what_is_compressed(name):
    whole = STREAMS[name](np.random.default_rng(0)).astype(np.int64).astype(np.uint8)
    for spare in range(min(4, len(whole))):
        data = whole[spare:]
        assert zlib.decompress(deflate.compress(data)) == data.tobytes()


def test_noise_comes_near_its_entropy_and_repeats_are_still_found():
    noise = np.random.default_rng(0).laplace(0, 5, SIZE).round().astype(np.int8).view(np.uint8)
    shares = np.unique(noise, return_counts=True)[1] / SIZE
    assert len(deflate.compress(noise)) < 1.02 * SIZE * -(shares * np.log2(shares)).sum() / 8
    assert len(deflate.compress(np.tile(noise[:200], 1000))) < 10_000


@pytest.mark.parametrize(("bands", "dtype"), LAYOUTS)
def test_libpng_reads_our_tiles(bands, dtype):
    for pixels in (photograph(bands, dtype), photograph(bands, dtype, 1, 1)):
        decoded = imagecodecs.png_decode(png.encode(pixels[::-1], b""))
        assert np.array_equal(np.atleast_3d(decoded), pixels[::-1])


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "i8", "f4", "f8"])
def test_libtiff_reads_our_tiles(dtype):
    pixels = photograph(5, dtype)[:, ::-1]
    assert np.array_equal(imagecodecs.tiff_decode(tiff.encode(pixels, BandInfo(), None)), pixels)


def chunk(kind, body):
    return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)


def png_of_noise(bands=3, dtype=np.uint8, filters=5, height=150, spare_rows=0, between=b""):
    """Any bytes are a picture. Each row has its own filter, and the stream is in two chunks."""
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    filtered = rng.integers(0, 256, (height + spare_rows, 1 + 131 * bands * size), np.uint8)
    filtered[:, 0] = rng.integers(0, filters, len(filtered))
    stream = zlib.compress(filtered.tobytes(), 1)
    head = struct.pack(">IIBB3x", 131, height, 8 * size, {1: 0, 2: 4, 3: 2, 4: 6}[bands])
    pixels = chunk(b"IDAT", stream[:99]) + between + chunk(b"IDAT", stream[99:])
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + pixels + chunk(b"IEND", b"")


@pytest.mark.parametrize("height", [150, 151])
@pytest.mark.parametrize(("bands", "dtype"), LAYOUTS)
def test_every_filter_is_undone_as_libpng_does(bands, dtype, height, monkeypatch):
    data = png_of_noise(bands, dtype, height=height)
    expected = imagecodecs.png_decode(data)
    monkeypatch.setattr(imagecodecs, "png_decode", None)
    decoded = decode(data)
    assert decoded.dtype == expected.dtype
    assert np.array_equal(decoded, expected)


@pytest.mark.parametrize("shape", [(1, 20_000), (20_001, 1), (7000, 3)])
def test_a_single_row_or_column_comes_back(shape):
    pixels = photograph(3, np.uint8, *shape)
    assert np.array_equal(decode(png.encode(pixels, b"")), pixels)


def test_what_only_libpng_takes_is_still_read():
    pixels = photograph(3, np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", transparency=(1, 2, 3))
    assert np.array_equal(decode(file.getvalue()), pixels)
    spare_rows = png_of_noise(spare_rows=1)
    assert np.array_equal(decode(spare_rows), imagecodecs.png_decode(spare_rows))


DAMAGED = {
    "an unknown filter": png_of_noise(filters=6),
    "too few rows": png_of_noise(spare_rows=-1),
    "a chunk among the pixels": png_of_noise(between=chunk(b"tEXt", b"a\0b")),
    "a wrong checksum": png_of_noise()[:-16] + bytes(4) + png_of_noise()[-12:],
    "cut short": png_of_noise()[:-2000],
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_reported(name):
    with pytest.raises(BadFileError, match="damaged"):
        decode(DAMAGED[name])


def lzw_tiff(pixels, **options):
    file = io.BytesIO()
    options |= {"compression": "lzw", "photometric": "rgb"}
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
@pytest.mark.parametrize("predictor", [False, True])
@pytest.mark.parametrize("rows", [1, 50, 400])
def test_lzw_strips_are_decoded(dtype, predictor, rows, monkeypatch):
    pixels = photograph(3, dtype)
    pixels[100:200] = 7  # whose strings are long, and each made of the last
    order = ">" if dtype == ">u2" else "<"
    data = lzw_tiff(pixels, predictor=predictor, rowsperstrip=rows, byteorder=order)
    monkeypatch.setattr(imagecodecs, "tiff_decode", None)
    assert np.array_equal(decode(data), pixels)


def test_changed_lzw_gives_what_libtiff_gives_or_is_damage():
    file, rng = io.BytesIO(), np.random.default_rng(0)
    Image.fromarray(photograph(3, np.uint8, 130, 130) // 8).save(
        file, "TIFF", compression="tiff_lzw"
    )
    outcomes = []
    for _ in range(200):
        data = bytearray(file.getvalue())
        data[rng.integers(8, len(data) - 400)] = rng.integers(256)
        try:
            expected = imagecodecs.tiff_decode(data)
        except imagecodecs.TiffError:
            with pytest.raises(BadFileError, match="damaged"):
                decode(data)
            outcomes.append("damaged")
        else:
            assert np.array_equal(decode(data), expected)
            outcomes.append("decoded")
    assert min(outcomes.count("damaged"), outcomes.count("decoded")) > 20


def test_the_kernels_stay_within_bounds():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not within_bounds"]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
