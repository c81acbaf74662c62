"""Sources that are removed and put back, renamed or replaced, and splits that the user gave."""

from dataclasses import replace

import pytest

import skytile
from support.flights import put, source_rows
from support.surveys import jpeg, judge, split, survey, texture, without_height, write

ROW = b"0 0.5 0.5 0.1 0.1\n"


def come_back(sources):
    return [replace(source, footprint=None, fingerprint=None) for source in sources]


def sources_of(shots):
    return [shot.source for shot in shots]


def standing(sources):
    return [(each.split, each.status, each.zones) for each in sources]


def scene(name, seed, brighter=0):
    image = texture(seed, (320, 240)).point(lambda level: level + brighter)
    return {f"{name}.jpg": jpeg(image), f"{name}.txt": ROW}


@pytest.mark.parametrize(
    "says", [None, lambda tag: replace(tag, heading_deg=None)], ids=["outlines", "discs"]
)
def test_ground_that_was_taken_meanwhile_is_withheld(says):
    first = survey("may", 8, 20, says=says)
    drawn, _ = split(sources_of(first))
    second = survey("june", 8, 20, at=(90, 0), heading=10, says=says)
    later, _ = split(sources_of(second), seed=5)
    assert judge(first + second, drawn + later).leak > 0.2
    back, _ = split(come_back(drawn), later)
    assert [each.split for each in back] == [each.split for each in drawn]
    assert judge(first + second, back + later).leak == 0
    assert any(each.status == "tiled" for each in back)


def test_a_renamed_survey_loses_nothing():
    drawn, _ = split(sources_of(survey("may", 8, 20)))
    assert standing(split(come_back(drawn))[0]) == standing(drawn)


def test_a_survey_with_no_heights_is_measured_again(tmp_path):
    source, dest = tmp_path / "in", tmp_path / "out"
    write(survey("may", 3, 24, size=(640, 480), says=without_height), source)
    skytile.tile(source, dest, tile=320)
    before = source_rows(dest)
    assert {"train", "val"} <= {row["split"] for row in before.values()}
    (source / "may").rename(source / "spring")
    skytile.tile(source, dest, allow_shrink=True)
    after = source_rows(dest)
    assert [row["status"] for row in after.values()] == [row["status"] for row in before.values()]


@pytest.mark.parametrize(("how", "seed"), [("put back", 0), ("replaced", 7)])
def test_a_near_copy_of_another_split_is_withheld(tmp_path, how, seed):
    source, dest = tmp_path / "in", tmp_path / "out"
    put(source, scene("a/0", 0) | scene("a/1", 1) | scene("a/2", 2))
    skytile.tile(source, dest, split="train=1")
    if how == "put back":
        (source / "a/0.jpg").unlink()
    put(source, scene("b/val/0", seed, brighter=5))
    skytile.tile(source, dest)
    put(source, scene("a/0", seed) | scene("a/1", 1, brighter=5))
    skytile.tile(source, dest)
    put(source, scene("c/1", 1))
    skytile.tile(source, dest, split="val=1")
    assert {path: (row["split"], row["status"]) for path, row in source_rows(dest).items()} == {
        "a/0.jpg": ("train", "buffer"),
        "a/1.jpg": ("train", "tiled"),
        "a/2.jpg": ("train", "tiled"),
        "b/val/0.jpg": ("val", "tiled"),
        "c/1.jpg": ("train", "tiled"),
    }


@pytest.mark.parametrize("runs", [1, 2], ids=["together", "later"])
def test_a_near_copy_follows_the_users_folders(tmp_path, runs):
    source, dest = tmp_path / "in", tmp_path / "out"
    put(source, scene("old/val/0", 0) | scene("old/train/1", 1))
    if runs == 2:
        skytile.tile(source, dest)
    put(source, scene("new/0", 0, brighter=5) | scene("new/1", 1, brighter=5))
    skytile.tile(source, dest)
    rows = source_rows(dest)
    assert [rows[f"new/{n}.jpg"]["split"] for n in range(2)] == ["val", "train"]
