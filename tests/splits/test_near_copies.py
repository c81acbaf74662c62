import struct
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from skytile.core.blob import MemoryBlob
from skytile.core.errors import StorageError
from skytile.images import probe
from skytile.overlap.fingerprints import fingerprint_of
from support import pictures
from support.surveys import jpeg, labelled, split, split_files, texture

SIZE = (320, 240)


def saved(folder, images):
    sources = []
    for path, image in images.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(data := jpeg(image))
        sources.append(labelled(path, header=probe(MemoryBlob(data))))
    return sources


def with_boxes(image, random, count):
    for x, y in random.integers(0, 220, (count, 2)).tolist():
        ImageDraw.Draw(image).rectangle([x, y, x + 24, y + 14], fill=255)
    return image


def video(scene, frames, pan_px=1):
    land, random = texture(scene, (1000, 240)), np.random.default_rng(scene)
    views = (land.crop((n * pan_px, 0, n * pan_px + 320, 240)) for n in range(frames))
    return [with_boxes(view, random, 4) for view in views]


def splits_of(sources):
    return {source.split for source in sources}


@pytest.mark.parametrize("pan_px", [1, 45], ids=["hovering", "moving"])
def test_frames_of_a_video_stay_together(tmp_path, pan_px):
    images = {
        f"{scene}_{n}.jpg": frame
        for scene in range(10)
        for n, frame in enumerate(video(scene, 6, pan_px))
    }
    sources, _ = split_files(saved(tmp_path, images), tmp_path)
    assert all(len(splits_of(sources[start : start + 6])) == 1 for start in range(0, 60, 6))
    assert Counter(source.split for source in sources) == {"train": 48, "val": 6, "test": 6}


def test_a_near_copy_follows_a_settled_source_without_reading_it(tmp_path):
    old, new = (
        saved(tmp_path, {f"{name}/{n}.jpg": video(n, 2)[at] for n in range(40)})
        for at, name in enumerate(["old", "new"])
    )
    old, _ = split_files(old, tmp_path)
    for source in old:
        (tmp_path / source.path).unlink()
    new, _ = split_files(new, tmp_path, old, seed=9)
    assert [source.split for source in new] == [source.split for source in old]


def _vignetted(random):
    y, x = np.ogrid[-1:1:240j, -1:1:320j]
    levels = random.uniform(120, 180) - 45 * (x * x + y * y) + random.normal(0, 3, (240, 320))
    return Image.fromarray(levels.astype(np.uint8))


DISTINCT = {
    "flat colours": lambda random: Image.new("RGB", SIZE, tuple(random.integers(256, size=3))),
    "noise": lambda random: Image.fromarray(random.integers(256, size=(240, 320), dtype=np.uint8)),
    "boxes on one grey": lambda random: with_boxes(Image.new("L", SIZE, 90), random, 3),
    "faint fields": lambda random: texture(random.integers(1 << 30), SIZE, contrast=3),
    "water through one lens": _vignetted,
}


@pytest.mark.parametrize("draw", DISTINCT.values(), ids=DISTINCT)
def test_distinct_plain_pictures_are_not_glued(tmp_path, draw):
    random = np.random.default_rng(0)
    sources = saved(tmp_path, {f"{n:02d}.jpg": draw(random) for n in range(60)})
    sources, remarks = split_files(sources, tmp_path)
    assert Counter(source.split for source in sources) == {"train": 48, "val": 6, "test": 6}
    assert [remark.partition(" may ")[0] for remark in remarks] == ["Sources with no GPS position"]


def test_roboflow_copies_stay_together_and_follow_the_users_split():
    sources = [labelled(f"img{n}_jpg.rf.{copy:032x}.jpg") for n in range(20) for copy in range(3)]
    sources[0] = replace(sources[0], given_split="test")
    drawn, _ = split(sources)
    assert all(len(splits_of(drawn[start : start + 3])) == 1 for start in range(0, 60, 3))
    assert splits_of(drawn[:3]) == {"test"}
    assert splits_of(drawn) == {"train", "val", "test"}


def test_a_copy_of_sources_in_two_splits_is_withheld():
    given = ["train", "val", None]
    sources = [labelled(f"a_jpg.rf.{n}.jpg", given_split=name) for n, name in enumerate(given)]
    assert [source.status for source in split(sources)[0]] == ["tiled", "tiled", "buffer"]


def test_a_bad_file_has_no_fingerprint_and_a_failing_store_fails_the_run(tmp_path):
    sources = saved(tmp_path, {"a.jpg": texture(1, SIZE), "b.jpg": texture(2, SIZE)})
    (tmp_path / "a.jpg").write_bytes(b"damaged")
    drawn, _ = split_files(sources, tmp_path)
    assert [source.fingerprint is None for source in drawn] == [True, False]
    (tmp_path / "a.jpg").unlink()
    with pytest.raises(StorageError):
        split_files(sources, tmp_path)


def with_thumbnail(image, thumbnail, stated_size, orientation=1):
    def entry(tag, value):
        return struct.pack("<HHII", tag, 4, 1, value)

    first = b"\2\0" + entry(0x112, orientation) + entry(0x8769, 38) + bytes(4)
    camera = b"\2\0" + entry(0xA002, stated_size[0]) + entry(0xA003, stated_size[1]) + bytes(4)
    return jpeg(image, exif=b"Exif\0\0II*\0\x08\0\0\0" + first + camera + jpeg(thumbnail))


def different_bits(first, second):
    blobs = map(MemoryBlob, (first, second))
    a, b = (np.frombuffer(fingerprint_of(blob, probe(blob)), np.uint8) for blob in blobs)
    return np.bitwise_count(a ^ b).sum() / 1024


THUMBNAILS = {
    "stretched": (lambda image: image.resize((160, 120)), 1),
    "between bars": (lambda image: ImageOps.pad(image, (160, 120)), 1),
    "turned": (lambda image: ImageOps.pad(image, (160, 120)), 6),
}


@pytest.mark.parametrize(("shrink", "orientation"), THUMBNAILS.values(), ids=THUMBNAILS)
def test_a_thumbnail_stands_for_the_pixels(shrink, orientation):
    image = texture(1, (640, 360))
    # The pixels are blank, so that only the thumbnail can give the likeness.
    file = with_thumbnail(Image.new("L", image.size), shrink(image), image.size, orientation)
    upright = image.rotate(-90, expand=True) if orientation == 6 else image
    assert different_bits(file, jpeg(upright)) < 0.15


def test_the_thumbnail_of_an_edited_picture_is_not_believed():
    image = texture(1, SIZE)
    assert (
        different_bits(with_thumbnail(image, texture(2, (160, 120)), (640, 480)), jpeg(image)) == 0
    )


def test_the_four_videos_of_cars(real_data):
    files = sorted((real_data / "cars").glob("*.jpg"))
    sources = [labelled(f.name, header=probe(MemoryBlob(f.read_bytes()))) for f in files]
    drawn, _ = split_files(sources, real_data / "cars")
    # Three of them show one junction, in different light and from opposite sides.
    assert {(source.path.rpartition("-")[0], source.split) for source in drawn} == {
        ("DJI-00760", "train"),
        ("DJI_0005", "train"),
        ("DJI_0013", "train"),
        ("DJI_0762", "val"),
    }


@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), ("TIFF", {"compression": "tiff_lzw"})],
    ids=["DC coefficients", "DC scans", "some rows"],
)
def test_a_cheap_look_at_a_large_picture_stands_for_all_its_pixels(kind, options):
    image = texture(1, (400, 250)).resize((4000, 2500))

    def bits(data):
        blob = MemoryBlob(data)
        return np.unpackbits(np.frombuffer(fingerprint_of(blob, probe(blob)), np.uint8))

    pixels = np.asarray(image)
    assert (
        bits(pictures.saved(pixels, kind, **options)) != bits(pictures.saved(pixels, "BMP"))
    ).mean() < 0.05
