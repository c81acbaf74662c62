"""Videos, copies and plain pictures, with no GPS."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

import skytile
from support.drawn import Pilot, Survey, stripped
from support.flights import put, source_rows
from support.leaks import TrueGeometry, judge
from support.surveys import jpeg, labelled_files, texture, video

pytestmark = pytest.mark.slow

SIZE = (320, 240)


def videos(count, **options):
    return {k: v for n in range(count) for k, v in video(f"v{n:02d}", n, **options).items()}


@pytest.fixture
def tiled(tmp_path):
    """Adds files, tiles, and gives each source's split, or "buffer"."""

    def run(files, **settings):
        skytile.tile(put(tmp_path / "in", files), tmp_path / "out", **settings)
        return {
            path: "buffer" if row["status"] == "buffer" else row["split"]
            for path, row in source_rows(tmp_path / "out").items()
        }

    return run


def by_flight(splits):
    found = {(path.partition("/")[0], split) for path, split in splits.items()}
    assert len(dict(found)) == len(found)
    return dict(found)


@pytest.mark.parametrize("pan_px", [1, 45], ids=["hovering", "moving"])
def test_scenes_that_are_numbered_straight_through_go_whole(tiled, pan_px):
    frames = (
        texture(n // 6, (600, 240)).crop((n % 6 * pan_px, 0, n % 6 * pan_px + 320, 240))
        for n in range(60)
    )
    splits = list(
        tiled(labelled_files({f"{n:03d}": each for n, each in enumerate(frames)})).values()
    )
    assert all(len(set(splits[start : start + 6])) == 1 for start in range(0, 60, 6))
    assert Counter(splits) == {"train": 48, "val": 6, "test": 6}


VIEWS = {
    "from the other side": ({}, {"turn": 180}),
    "across, and half of it": ({}, {"turn": 90, "start_px": 150}),
    "late in a moving video": ({"frames": 12, "pan_px": 45}, {"turn": 180, "start_px": 600}),
}


@pytest.mark.parametrize(("first", "second"), VIEWS.values(), ids=VIEWS)
def test_videos_of_one_place_share_a_split(tiled, first, second):
    files = video("a", 1, **first) | video("b", 1, **second) | video("c", 2)
    splits = by_flight(tiled(files, split="train=0.8,val=0.2"))
    assert splits == {"a": "train", "b": "train", "c": "val"}


def test_a_later_video_follows_its_ground(tiled):
    before = by_flight(tiled(videos(3)))
    [scene] = [n for n in range(3) if before[f"v{n:02d}"] == "test"]
    assert by_flight(tiled(video("later", scene, turn=180))) == before | {"later": "test"}


def test_a_video_of_the_ground_of_two_splits_is_withheld(tiled):
    before = by_flight(tiled(video("a", 1) | video("b", 1, start_px=400)))
    assert set(before.values()) == {"train", "val"}
    assert by_flight(tiled(video("c", 1, turn=180, start_px=200))) == before | {"c": "buffer"}


def _with_boxes(random):
    image = Image.new("L", SIZE, 90)
    for x, y in random.integers(0, 220, (3, 2)).tolist():
        ImageDraw.Draw(image).rectangle([x, y, x + 24, y + 14], fill=255)
    return image


def _vignetted(random):
    y, x = np.ogrid[-1:1:240j, -1:1:320j]
    levels = random.uniform(120, 180) - 45 * (x * x + y * y) + random.normal(0, 3, (240, 320))
    return Image.fromarray(levels.astype(np.uint8))


DISTINCT = {
    "flat colours": lambda random: Image.new("RGB", SIZE, tuple(random.integers(256, size=3))),
    "noise": lambda random: Image.fromarray(random.integers(256, size=(240, 320), dtype=np.uint8)),
    "boxes on one grey": _with_boxes,
    "faint fields": lambda random: texture(random.integers(1 << 30), SIZE, contrast=3),
    "water through one lens": _vignetted,
}


@pytest.mark.parametrize("draw", DISTINCT.values(), ids=DISTINCT)
def test_distinct_plain_pictures_are_not_tied(tiled, draw):
    random = np.random.default_rng(0)
    splits = tiled(labelled_files({f"{n:02d}": draw(random) for n in range(40)}))
    assert Counter(splits.values()) == {"train": 32, "val": 4, "test": 4}


def test_what_cannot_be_checked_is_named_and_not_held_out(tmp_path):
    fields = {f"land/{n:02d}": texture(n, SIZE) for n in range(20)}
    water = {f"sea/{n:02d}": Image.new("L", SIZE, 40 + n) for n in range(20)}
    outcome = skytile.tile(put(tmp_path / "in", labelled_files(fields | water)), tmp_path / "out")
    assert outcome.unchecked_sources == tuple(f"{name}.jpg" for name in water)
    rows = source_rows(tmp_path / "out").values()
    assert Counter((row["flight"], row["split"]) for row in rows if row["split"] != "train") == {
        ("land", "val"): 4,
        ("land", "test"): 4,
    }


@pytest.mark.parametrize("seed", range(3))
def test_frames_that_match_nothing_keep_val_away_from_their_part_of_a_flight(tiled, seed):
    files = video("a", 1, frames=20, pan_px=110)
    lost = {f"a/{n:02d}.jpg": jpeg(texture(100 + n, SIZE)) for n in (0, 1, 9)}
    splits = list(tiled(files | lost, split="train=0.9,val=0.1", seed=seed).values())
    held_out = {n for n, split in enumerate(splits) if split == "val"}
    assert held_out
    assert held_out.isdisjoint(range(12))


def test_mirrored_copies_stay_together_by_roboflows_names(tiled):
    images = {f"img{n}_jpg.rf.a": texture(n, SIZE) for n in range(10)}
    images |= {f"{name}b": ImageOps.mirror(image) for name, image in images.items()}
    splits = list(tiled(labelled_files(images)).values())
    assert splits[::2] == splits[1::2]
    assert Counter(splits) == {"train": 16, "val": 2, "test": 2}


def test_the_four_videos_of_cars(real_data, tmp_path):
    skytile.tile(real_data / "cars", tmp_path, background=0)
    # Three of them show one junction, in different light and from opposite sides.
    assert {(p.rpartition("-")[0], row["split"]) for p, row in source_rows(tmp_path).items()} == {
        ("DJI-00760", "train"),
        ("DJI_0005", "train"),
        ("DJI_0013", "train"),
        ("DJI_0762", "val"),
    }


@pytest.mark.parametrize("ground", ["faint", "crops"])
def test_lines_that_hardly_match_one_another_do_not_leak(tmp_path, ground):
    pilot = Pilot(np.random.default_rng(1), 70, (400, 300))
    survey = Survey(stripped(pilot.survey(overlap=(0.6, 0.25))), tmp_path / "in", pilot, 1, ground)
    skytile.tile(tmp_path / "in", tmp_path / "out", **survey.settings)
    verdict = judge(skytile.open(tmp_path / "out"), TrueGeometry(survey))
    assert verdict.leak < 0.02
    assert verdict.tiles["val"] > 0.07
