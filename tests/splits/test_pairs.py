"""Two pictures: whether they match, and where."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from skytile.core.blob import MemoryBlob
from skytile.images import probe
from skytile.overlap.description import Description, describe_file
from skytile.overlap.graph import mapped, probes
from skytile.overlap.verification import verify
from support import pictures
from support.surveys import jpeg, texture

SIZE = (400, 300)
LAND = texture(0, (900, 700))
LOGO = texture(99, (130, 80), contrast=120)


def described(file):
    blob = MemoryBlob(file if isinstance(file, bytes) else jpeg(file))
    return Description.from_bytes(describe_file(blob, probe(blob)).to_bytes())


def view(matrix):
    """The matrix leads from the view's pixels to the land's."""
    return LAND.transform(SIZE, Image.PERSPECTIVE, np.ravel(matrix)[:8], Image.Resampling.BICUBIC)


def with_logo(image):
    image, logo = image.copy(), ImageOps.scale(LOGO, image.width / SIZE[0])
    image.paste(logo, (image.width - logo.width - 8, image.height - logo.height - 8))
    return image


FIRST = np.array([[1, 0, 250], [0, 1, 200], [0, 0, 1]])
VIEWS = {
    "the same": FIRST,
    "the next frame": [[1, 0, 330], [0, 1, 200], [0, 0, 1]],
    "a corner, from the other side": [[-1, 0, 440], [0, -1, 350], [0, 0, 1]],
    "turned, and higher": [[1.1, -0.9, 380], [0.9, 1.1, 10], [0, 0, 1]],
    "oblique": [[1.2, 0.4, 210], [0, 1.6, 150], [0, 0.0011, 1]],
}


@pytest.mark.parametrize("stamp", [lambda image: image, with_logo], ids=["plain", "with a logo"])
@pytest.mark.parametrize("matrix", VIEWS.values(), ids=VIEWS)
def test_the_homography_is_the_true_one(matrix, stamp):
    dusk = view(matrix).point(lambda level: 160 * (level / 255) ** 1.5)
    found, error = verify(described(stamp(view(FIRST))), described(stamp(dusk)))
    unit = np.diag([*SIZE, 1])
    truth = np.linalg.inv(matrix @ unit) @ FIRST @ unit
    ours, true = (np.vstack(mapped(each[None], probes(12))) for each in (found, truth))
    shared = (abs(true - 0.5) < 0.5).all(0)
    assert abs(ours - true)[:, shared].max() < 0.01
    assert error < 0.03


def _letterboxed(image, number):
    return ImageOps.pad(image.resize((400, 200)), (400, 400))


def _framed(image, number):
    frame = texture(98, SIZE, contrast=120)
    frame.paste(image.resize((350, 250)), (25, 25))
    return frame


def _captioned(image, number):
    ImageDraw.Draw(image).rectangle([0, 255, 400, 300], fill=0)
    text = f"{'1' * number}2024-06-1{number} North Block, 42 m"
    ImageDraw.Draw(image).text((10, 265), text, fill=255, font_size=22)
    return image


STAMPS = {
    "a logo": lambda image, number: with_logo(image),
    "a logo on water": lambda image, number: with_logo(Image.new("L", SIZE, 60 + 9 * number)),
    "a logo at other sizes": lambda image, number: with_logo(
        image.resize([(400, 300), (280, 210), (640, 360), (300, 400), (1000, 750)][number])
    ),
    "bars": _letterboxed,
    "a border": _framed,
    "a caption that moves": _captioned,
}


@pytest.mark.parametrize("stamp", STAMPS.values(), ids=STAMPS)
def test_what_is_drawn_over_unrelated_pictures_is_not_ground(stamp):
    every = [described(stamp(texture(1 + number, SIZE), number)) for number in range(5)]
    assert [(a, b) for a in range(5) for b in range(a) if verify(every[a], every[b])] == []


@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), ("TIFF", {"compression": "tiff_lzw"})],
    ids=["DC coefficients", "DC scans", "TIFF"],
)
def test_a_large_picture_matches_a_small_copy(kind, options):
    large = np.asarray(view(FIRST).resize((3200, 2400)))
    found, _ = verify(described(pictures.saved(large, kind, **options)), described(view(FIRST)))
    assert found / found[2, 2] == pytest.approx(np.eye(3), abs=0.01)


@pytest.mark.parametrize("size", [(1, 1), (40, 30), (3000, 48), (48, 48)], ids=str)
def test_a_picture_with_nothing_to_match_is_plain(size):
    description = described(Image.new("L", size, 90))
    assert description.is_plain
    assert verify(description, description) is None
    assert not described(view(FIRST)).is_plain
