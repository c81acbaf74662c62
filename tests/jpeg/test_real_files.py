import io
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from skytile.core.errors import BadFileError
from skytile.images.jpeg import cut_jpeg, dc_luma
from skytile.images.jpeg.header import read_header
from support.jpegs import UPRIGHT, crop, decode, inner_error, plain_psnr, psnr

LEFT_TO_A_DECODER = ("cmyk", "testimgari", "monkey12")


def jpegs(folder):
    paths = sorted(folder.rglob("*"))
    found = [path for path in paths if path.suffix.lower() in (".jpg", ".jpeg", ".mpo")]
    assert found
    return found


@pytest.mark.parametrize("folder", ["oddities", "frames"])
def test_every_real_jpeg(real_data, folder):
    for path in jpegs(real_data / folder):
        data = path.read_bytes()
        if any(word in path.name for word in LEFT_TO_A_DECODER):
            assert cut_jpeg(data, np.array([[0, 0, 8, 8]]), 1, 95) is None, path
            continue
        image = Image.open(io.BytesIO(data))
        orientation = image.getexif().get(0x0112, 1)
        upright = UPRIGHT[orientation](np.asarray(image.convert("RGB")))
        size = np.array(upright.shape[1::-1])
        side = min(640, *size - 35)
        origins = [(0, 0), (size - side) // 32 * 32, size - side, (size - side) // 2 | 1]
        windows = np.array([(*origin, side, side) for origin in origins])
        tiles = cut_jpeg(data, windows, orientation, 95)
        assert [tile.lossless for tile in tiles[:2]] == [True, True], path
        for window, tile in zip(windows, tiles, strict=True):
            expected = crop(upright, window).astype(int)
            if tile.lossless:
                assert inner_error(tile.data, expected) <= (0 if orientation == 1 else 5), path
            elif image.layer[0][1] == 4:  # Tiles keep chroma this coarse, and Pillow cannot.
                assert psnr(decode(tile.data), expected) > 30, path
            else:
                assert psnr(decode(tile.data), expected) > plain_psnr(expected, quality=95), path
        end = data.index(b"\xff\xd9", read_header(data)[1])
        assert cut_jpeg(data[:end], windows, orientation, 95) == tiles, path
        with suppress(BadFileError):  # A progressive file is left for the decoder to refuse.
            assert cut_jpeg(data[: end - 20] + b"\xff\xd9", windows, orientation, 95) is None
            assert "progressive" in path.name


def test_dc_luma_is_libjpegs_eighth(real_data):
    for path in jpegs(real_data / "frames"):
        image = Image.open(path)
        image.draft("L", (1, 1))
        assert (dc_luma(path.read_bytes()) == np.asarray(image)).all(), path
