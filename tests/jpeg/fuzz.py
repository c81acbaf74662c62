"""Cuts mutated files with bounds checks on. `test_bounds.py` runs it in a process of its own."""

import json
from collections import Counter
from contextlib import suppress
from unittest import mock

import numpy as np

from skytile.core.errors import BadFileError
from skytile.images.jpeg import cut_jpeg, dc_luma, entropy_encoder, scan, splice, transcode
from skytile.images.jpeg.geometry import Orientation
from skytile.images.jpeg.header import read_header
from support.jpegs import (
    crop,
    decode,
    encode,
    inner_error,
    pillow_jpeg,
    random_style,
    random_windows,
    scene,
    stream_start,
)


def sources(rng):
    files = [encode(scene(rng, *rng.integers(1, 70, 2)), random_style(rng)) for _ in range(60)]
    noise = 255 * rng.integers(0, 2, (64, 64, 3), np.uint8)
    busy_then_blank = np.vstack([noise, np.zeros((448, 64, 3), np.uint8)])
    return [
        *files,
        pillow_jpeg(noise, quality=100, subsampling=0),
        pillow_jpeg(busy_then_blank, quality=100, optimize=True),
        pillow_jpeg(scene(rng, 400, 300), quality=99),
    ]


def mutate(rng, data):
    data = bytearray(data)
    start = stream_start(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at = rng.integers(start if len(data) > start and rng.random() < 0.6 else 2, len(data))
        count = rng.choice([1, 2, 9, 300])
        match rng.integers(8):
            case 0 | 1 | 2:
                data[at] ^= 1 << rng.integers(8)
            case 3:
                data[at : at + count] = rng.bytes(count)
            case 4:
                data[at:at] = [b"\0", b"\xff", b"\xff\0", b"\xfe"][rng.integers(4)] * count
            case 5:
                del data[at + 1 : at + 1 + count]
            case 6:
                data[at:at] = bytes([0xFF, rng.integers(0xD0, 0xDB)])
            case 7:
                data[at:] = b"\xff\xd9"
    return bytes(data)


def cut(rng, data):
    """Whatever is not called damage must give tiles that show what a decoder shows."""
    try:
        if not (header := read_header(data)):
            return "declined"
        geometry, orientation = header[0].geometry, rng.integers(1, 9)
        windows = random_windows(rng, Orientation.of(orientation).upright(geometry.size), 2)
        if (recoded := cut_jpeg(data, windows, orientation, 100)) is None:
            return "declined"
    except BadFileError:
        return "damaged"
    dc_luma(data)
    assert [decode(tile.data).shape[1::-1] for tile in recoded] == [(*w[2:],) for w in windows]
    (window,) = random_windows(rng, geometry.size, 1, geometry.mcu_size)
    (tile,) = cut_jpeg(data, window[None], 1, 100)
    with suppress(OSError):  # Pillow refuses some headers for parts that tiles do not use.
        assert inner_error(tile.data, crop(decode(data), window)) == 0
    return "cut"


def fuzz(rng, files, count):
    return Counter(cut(rng, mutate(rng, files[i % len(files)])) for i in range(count))


def fuzz_progressive(rng, count):
    """One changed byte each, as few files survive more."""
    pixels = rng.integers(90, 140, (40, 56, 3), np.uint8)
    files = [pillow_jpeg(pixels, progressive=True, restart_marker_blocks=n) for n in (0, 5)]
    outcomes = Counter()
    for number in range(count):
        data = bytearray(files[number % 2])
        data[rng.integers(170, len(data))] = rng.integers(256)  # after the picture's size
        outcomes[cut(rng, bytes(data))] += 1
    return outcomes


def is_caught(module, name, value, rng, files):
    with mock.patch.object(module, name, value):
        try:
            fuzz(rng, files, 500)
        except IndexError as error:
            return "went out of bounds" in str(error)
    return False


def fill_the_buffers(rng):
    """More blocks in a restart interval than a lane can note, and unlikely large tiles."""
    pixels = np.zeros((5120, 5120), np.uint8)
    pixels[-64:, -64:] = rng.integers(0, 256, (64, 64))
    data = pillow_jpeg(pixels, quality=100, optimize=True, restart_marker_rows=40)
    for tile in cut_jpeg(data, np.array([[5056, 5056, 64, 64]] * 9), 1, 100):
        assert inner_error(tile.data, pixels[-64:, -64:, None].repeat(3, 2)) <= 2


def main():
    rng = np.random.default_rng(0)
    files = sources(rng)
    assert {cut(rng, data) for data in files for _ in range(5)} == {"cut"}
    fill_the_buffers(rng)
    margins = {
        "after a stream": (scan, "SLACK", 0),
        "for a tile": (splice, "scratch", lambda *_: np.empty(200, np.uint8)),
        "after a row of blocks": (transcode, "READ_AT_ONCE", 0),
        "for a region": (entropy_encoder, "LONGEST_BLOCK_BYTES", 1),
    }
    outcomes = fuzz(rng, files, 5000)
    progressive = fuzz_progressive(rng, 2000)
    caught = {name: is_caught(*margin, rng, files) for name, margin in margins.items()}
    print(json.dumps({"outcomes": outcomes, "progressive": progressive, "caught": caught}))


if __name__ == "__main__":
    main()
