"""What is accepted, what is left to a decoder, and what is damage."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms

from skytile.core.errors import BadFileError
from skytile.images import decode as decode_strictly
from skytile.images.jpeg import cut_jpeg, cutter, dc_luma
from skytile.images.jpeg.regions import group_windows
from support.jpegs import (
    Style,
    decode,
    encode,
    inner_error,
    pillow_jpeg,
    scene,
    segment,
    stream_start,
)

PIXELS = scene(np.random.default_rng(0), 96, 80)
PLAIN = pillow_jpeg(PIXELS, quality=95)
RESTARTS = pillow_jpeg(PIXELS, quality=95, restart_marker_blocks=4)  # 8 intervals
PROGRESSIVE = pillow_jpeg(PIXELS, quality=95, progressive=True)
WINDOWS = np.array([[16, 16, 64, 48], [5, 9, 64, 48]])
NO_WINDOWS = np.zeros((0, 4), np.int64)
EOI = b"\xff\xd9"


def files(data):
    return [bytes(tile.data) for tile in cut_jpeg(data, WINDOWS, 1, 95)]


def in_stream(data, old, new):
    start = stream_start(data)
    assert old in data[start:]
    return data[:start] + data[start:].replace(old, new)


def in_frame(offset, value):
    at = PLAIN.index(b"\xff\xc0") + offset
    return PLAIN[:at] + value + PLAIN[at + len(value) :]


def with_symbols(*symbols, at=1):
    return encode(
        PIXELS, Style(), lambda intervals: intervals[0].__setitem__(slice(at, at), symbols)
    )


ACCEPTED = {
    "restart markers": RESTARTS,
    "fill bytes before restarts": in_stream(RESTARTS, b"\xff\xd2", b"\xff\xff\xff\xd2"),
    "fill bytes before the end": PLAIN[:-2] + b"\xff" * 99 + EOI,
    "fill bytes before a stuffed zero": in_stream(PLAIN, b"\xff\0", b"\xff\xff\0"),
    "fill bytes in the header": PLAIN.replace(b"\xff\xdb", b"\xff\xff\xdb"),
    "stray bytes in the header": PLAIN.replace(b"\xff\xc0", b"\0\1\xff\xc0"),
    "zeros before the end": PLAIN[:-2] + bytes(4000) + EOI,
    "another byte repeated before the end": PLAIN[:-2] + b"\x55" * 500 + EOI,
    "a loose word before the end": PLAIN[:-2] + b"\x12\x34\x56" + EOI,
    "zeros before a restart": in_stream(RESTARTS, b"\xff\xd2", b"\0\0\xff\xd2"),
    "a trailing restart marker": RESTARTS[:-2] + b"\xff\xd7" + EOI,
    "a trailing restart marker of any number": RESTARTS[:-2] + b"\xff\xd0" + EOI,
    "no end marker": PLAIN[:-2],
    "half an end marker": PLAIN[:-1],
    "restarts and no end marker": RESTARTS[:-2],
    "a thumbnail and no end marker": PLAIN[:2] + segment(0xE1, PLAIN) + PLAIN[2:-2],
    "progressive": PROGRESSIVE,
    "progressive with no end marker": PROGRESSIVE[:-2],
    "segments after the stream": PLAIN[:-2] + segment(0xFE, b"note") + EOI,
    "bytes after the end": PLAIN + b"anything \xff\xd0\xff",
    "mpo": pillow_jpeg(
        PIXELS, quality=95, format="MPO", save_all=True, append_images=[Image.new("RGB", (9, 9))]
    ),
    "no huffman tables": PLAIN[: PLAIN.index(b"\xff\xc4")] + PLAIN[PLAIN.index(b"\xff\xda") :],
    "a thumbnail": PLAIN[:2] + segment(0xE1, b"Exif\0\0" + pillow_jpeg(PIXELS[:8, :8])) + PLAIN[2:],
    "exif, xmp and a comment": pillow_jpeg(
        PIXELS, quality=95, exif=b"Exif\0\0GPS", xmp=b"<x/>", comment="pilot", dpi=(300, 300)
    ),
    "a bytearray": bytearray(PLAIN),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_cameras_write_gives_the_tiles_and_pixels_of_a_plain_file(name):
    assert files(ACCEPTED[name]) == files(PLAIN)
    if name != "fill bytes before a stuffed zero":  # not in the standard, and libjpeg misreads it
        np.testing.assert_array_equal(decode_strictly(ACCEPTED[name]), decode(PLAIN))


DECLINED = {
    "cmyk": pillow_jpeg(PIXELS, "CMYK"),
    "arithmetic": in_frame(1, b"\xc9"),
    "lossless": in_frame(1, b"\xc3"),
    "12 bits": in_frame(4, b"\x0c"),
    "height given after the stream": in_frame(5, b"\0\0"),
    "sampling of 3 to 2": in_frame(11, b"\x31\0\2\x21"),
    "too many blocks in an mcu": in_frame(11, b"\x44"),
    "a scan for each component": PLAIN[: PLAIN.index(b"\xff\xda")] + segment(0xDA, b"\1\1\0\0?\0"),
    "png": pillow_jpeg(PIXELS, format="PNG"),
    "empty": b"",
}


@pytest.mark.parametrize("name", DECLINED)
def test_other_kinds_are_left_to_a_decoder(name):
    assert cut_jpeg(DECLINED[name], WINDOWS, 1, 95) is None
    assert dc_luma(DECLINED[name]) is None


DAMAGED = {
    "cut and closed": (PLAIN[:-300] + EOI, "ends early"),
    "zeros in place of the end": (PLAIN[:-300] + bytes(300), "ends early"),
    "no stream": (PLAIN[: stream_start(PLAIN)] + EOI, "ends early"),
    "a vast size": (in_frame(5, b"\xff\xff\xff\xff"), "ends early"),
    "a row too few": (in_frame(5, b"\0\x60"), "ends early"),
    "a row too many": (in_frame(5, b"\0\x40"), "runs on"),
    "a long interval": (in_stream(RESTARTS, b"\xff\xd2", b"\x12\x34\xff\xd2"), "runs on"),
    "a lost restart marker": (in_stream(RESTARTS, b"\xff\xd2", b""), "restart markers"),
    "a repeated restart": (in_stream(RESTARTS, b"\xff\xd2", b"\xff\xd2" * 2), "restart markers"),
    "lost intervals": (RESTARTS[: RESTARTS.index(b"\xff\xd5")] + EOI, "ends early"),
    "all ones": (PLAIN[:-900] + b"\xff\0" * 8 + PLAIN[-900:], "invalid code"),
    "65 coefficients": (with_symbols(*[(16, 0xF1, "1")] * 4), "invalid code"),
    "an ac value of 11 bits": (with_symbols((16, 11, "1" * 11)), "invalid code"),
    "a dc step of 12 bits": (with_symbols((0, 12, "1" * 12), at=0), "invalid code"),
    "no quantisation table": (PLAIN.replace(b"\xff\xdb", b"\xff\xfe"), "header is incomplete"),
    "no frame": (in_frame(1, b"\xfe"), "header is incomplete"),
    "too many short codes": (PLAIN.replace(b"\0\0\1\5\1", b"\0\3\1\2\1"), "Huffman table"),
    "brighter than white": (
        encode(PIXELS, Style(), lambda intervals: intervals[0].__setitem__(0, (0, 11, "1" * 11))),
        "brightness",
    ),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_named_even_without_windows(name):
    data, cause = DAMAGED[name]
    with pytest.raises(BadFileError, match=cause):
        cut_jpeg(data, NO_WINDOWS, 1, 95)


CUT_SHORT = {
    "plain": {},
    "restarts": {"restart_marker_blocks": 1},
    "progressive": {"progressive": True},
}


@pytest.mark.parametrize("name", CUT_SHORT)
def test_a_file_cut_at_any_byte_is_noticed(name):
    data = pillow_jpeg(PIXELS[:32, :48], quality=95, **CUT_SHORT[name])
    assert cut_jpeg(data, NO_WINDOWS, 1, 95) == []
    for length in range(2, len(data) - len(EOI)):
        with pytest.raises(BadFileError):
            decode_strictly(data[:length])
        if name == "progressive" and length >= stream_start(data):
            assert cut_jpeg(data[:length], NO_WINDOWS, 1, 95) is None
        else:
            with pytest.raises(BadFileError, match="ends early"):
                cut_jpeg(data[:length], NO_WINDOWS, 1, 95)


@pytest.mark.parametrize("tables", ["optimised", "long"])
def test_a_missing_last_block_is_noticed(tables):
    def without_last_block(intervals):
        starts = [i for i, (table, _, _) in enumerate(intervals[0]) if table < 16]
        del intervals[0][starts[-1] :]

    data = encode(np.zeros_like(PIXELS), Style(tables=tables), without_last_block)[:-2]
    for read in (files, decode_strictly):
        with pytest.raises(BadFileError):
            read(data)


def test_zeros_do_not_pass_for_the_last_blocks():
    for lost in range(3, 200):
        for read in (files, decode_strictly):
            with pytest.raises(BadFileError):
                read(PLAIN[:-lost] + bytes(lost))


@pytest.mark.parametrize("window", [(-16, 0, 8, 8), (0, 0, 0, 8), (48, 0, 49, 8), (0, 0, 8, 81)])
def test_a_window_outside_the_frame_is_refused(window):
    with pytest.raises(BadFileError, match="96x80"):
        cut_jpeg(PLAIN, np.array([window]), 1, 95)


@pytest.mark.parametrize(
    ("origins", "expected"),
    [
        ([(0, 0), (512, 0), (0, 512), (512, 512)], [[0, 1, 2, 3]]),
        ([(512, 0), (3072, 2048), (0, 0)], [[2, 0], [1]]),
        ([(0, 0), (3072, 0)], [[0], [1]]),
    ],
    ids=["a block of windows", "neighbours and one apart", "far apart in a row"],
)
def test_only_windows_near_each_other_share_a_patch(origins, expected):
    windows = np.array([(*origin, 640, 640) for origin in origins])
    groups = group_windows(windows, list(range(len(windows))), np.array([16, 8]), 4, 10**6)
    assert [members for _, members in groups] == expected


def test_patches_keep_to_the_limit_on_blocks(monkeypatch):
    windows = np.array([[1, 1, 48, 48], [17, 1, 48, 48]])
    together = cut_jpeg(PLAIN, windows, 1, 95)
    monkeypatch.setattr(cutter, "MOST_BLOCKS", 9 * 6)
    assert cut_jpeg(PLAIN, windows, 1, 95) == together
    monkeypatch.setattr(cutter, "MOST_BLOCKS", 9 * 6 - 1)
    assert cut_jpeg(PLAIN, windows, 1, 95) is None


@pytest.mark.parametrize("padding", [0, 70_000], ids=["one segment", "two segments"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_tiles_keep_the_colour_profile_and_no_exif(orientation, padding):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() + bytes(padding)
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = pillow_jpeg(PIXELS, icc_profile=profile, exif=exif)
    for tile in cut_jpeg(data, WINDOWS, orientation, 95):
        image = Image.open(io.BytesIO(tile.data))
        assert image.info["icc_profile"] == profile
        assert not image.getexif()


ADOBE_RGB = pillow_jpeg(PIXELS, keep_rgb=True)
COLOUR_HINTS = {
    "adobe says rgb": encode(PIXELS, Style("444", rgb=True)),
    "ids say rgb": ADOBE_RGB.replace(b"Adobe", b"Other"),
    "jfif overrules adobe": ADOBE_RGB[:2] + PLAIN[2:20] + ADOBE_RGB[2:],
    "nothing says": encode(PIXELS, Style("444")),
}


@pytest.mark.parametrize("name", COLOUR_HINTS)
def test_tiles_decode_in_the_colours_of_their_source(name):
    spliced, shifted = files(COLOUR_HINTS[name])
    source = decode(COLOUR_HINTS[name])
    assert inner_error(spliced, source[16:64, 16:80]) == 0
    assert abs(decode(shifted) - source[9:57, 5:69]).mean() < 3
