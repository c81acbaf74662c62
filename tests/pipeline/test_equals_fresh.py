"""Histories after which a dataset must be what a first run would make."""

import os

import pytest

import skytile
from skytile.labels import reading
from support.flights import SMALL, contents, flight, picture, put, source_rows, yolo

ALL_TRAIN = {"split": "train=1"}
TABLE = "image,xmin,ymin,xmax,ymax,label\n"


def assert_as_if_fresh(site, **settings):
    fresh = site.dest.with_name("fresh")
    skytile.tile(site.source, fresh, **SMALL | ALL_TRAIN | settings)
    assert source_rows(site.dest) == source_rows(fresh)
    assert contents(site.dest) == contents(fresh)
    assert skytile.open(site.dest).classes == skytile.open(fresh).classes


def trade_names(one, other):
    spare = one.with_name("spare")
    one.rename(spare), other.rename(one), spare.rename(other)


def test_a_row_waits_for_its_flight(site):
    site.put({"june/a.jpg": picture("june"), "t.csv": f"{TABLE}may/a.jpg,5,5,25,25,cow".encode()})
    site.tile(**ALL_TRAIN)
    assert site.splits()["june/a.jpg"] == "unlabelled"
    site.put({"may/a.jpg": picture("may")})
    site.tile()
    assert (site.splits()["june/a.jpg"], site.splits()["may/a.jpg"]) == ("unlabelled", "train")
    assert not any(path.startswith("north/0") for path in site.reads)
    assert_as_if_fresh(site)


RIVALS = {
    "for a row": ({"t.csv": f"{TABLE}a.jpg,5,5,25,25,cow".encode()}, "west/a.jpg"),
    "for a file": (
        {"east/a.txt": yolo([(0, 5, 5, 25, 25)]), "east/classes.txt": b"cow"},
        "east/a.png",
    ),
}


@pytest.mark.parametrize(("files", "rival"), RIVALS.values(), ids=RIVALS)
def test_a_rival_sets_a_source_aside_only_while_it_is_there(site, files, rival):
    site.put(files | {"east/a.jpg": picture("east")})
    assert site.tile(**ALL_TRAIN).set_aside == 0
    site.put({rival: picture("rival")})
    assert site.tile().set_aside == 2
    (site.source / rival).unlink()
    assert site.tile().set_aside == 0
    assert_as_if_fresh(site)


@pytest.mark.parametrize("suffix", ["txt", "bmp"])
def test_files_of_equal_size_and_time_that_trade_names(site, suffix):
    site.put({f"north/{name}.bmp": picture(name, kind="BMP") for name in "ab"})
    site.put({"north/a.txt": b"0 .2 .2 .1 .1", "north/b.txt": b"1 .7 .7 .1 .1"})
    pair = [site.source / f"north/{name}.{suffix}" for name in "ab"]
    for path in pair:
        os.utime(path, (1e9, 1e9))
    site.tile(**ALL_TRAIN)
    trade_names(*pair)
    assert site.tile().shards_written
    assert_as_if_fresh(site)


def test_new_permissions_cost_no_shard(site):
    site.tile()
    for path in site.source.rglob("*.*"):
        path.chmod(0o640)
    assert site.tile().shards_written == 0


@pytest.mark.parametrize("late", [["north", "south"], ["south"]])
def test_a_class_list_that_arrives_late_leaves_no_numbered_class(site, late):
    for name in late:
        (site.source / name / "classes.txt").unlink()
    assert site.tile(**ALL_TRAIN).classes[-2:] == ("0", "1")
    site.put({f"{name}/classes.txt": b"cow\ncar" for name in late})
    assert site.tile().classes == ("cow", "car")
    assert_as_if_fresh(site)


def test_numbered_classes_stay_while_another_flight_has_them(site):
    for name in ("north", "south"):
        (site.source / name / "classes.txt").unlink()
    site.tile()
    site.put({"south/classes.txt": b"cow\ncar"})
    assert site.tile().classes == ("0", "1", "cow", "car")


def test_a_new_recipe_while_a_flight_waits(site):
    site.put({"north/.done": b"", "south/.done": b""})
    site.tile(ready_marker=".done", **ALL_TRAIN)
    (site.source / "south/.done").unlink()
    (site.source / "south/000.jpg").unlink()
    site.put({"south/001.jpg": picture("being replaced")})
    outcome = site.tile(tile=160)
    assert (outcome.waiting, outcome.sources, outcome.set_aside) == (["south"], 20, 2)
    assert all("waiting for the ready marker" in reason for reason in outcome.reasons)
    site.put({"south/.done": b""} | flight("south", 1))
    assert site.tile().set_aside == 0
    assert_as_if_fresh(site, tile=160)


def test_a_newer_reader_reads_labels_again_and_cuts_nothing(site, monkeypatch):
    site.tile()
    monkeypatch.setattr(reading, "READER_VERSION", reading.READER_VERSION + 1)
    assert site.tile().shards_written == 0
    assert {path for path in site.reads if path.endswith(".txt")} == set(site.reads)
    assert len(set(site.reads)) == 22


def test_a_new_flight_under_a_shared_table_reads_no_other_flight(site):
    put(site.source, {"t.csv": f"{TABLE}east/a.jpg,5,5,25,25,cow".encode()})
    site.tile()
    site.put({"east/a.jpg": picture("east")})
    assert site.tile().added == ["east"]
    assert not [path for path in site.reads if path[-5].isdigit()]
