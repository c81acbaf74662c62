"""Real runs over one piece of land, judged by where each tile truly lies."""

import shutil

import pytest

import skytile
from support.flights import put
from support.surveys import judge, survey, write

pytestmark = pytest.mark.slow

SETTINGS = {"tile": (128, 128), "overlap": 16}


def flown(name, **course):
    return survey(name, 5, 12, size=(400, 300), **course)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("may")
    write(flown("may"), folder / "in")
    assert skytile.tile(folder / "in", folder / "out", **SETTINGS).counts.splits["val"].tiles
    return folder


@pytest.fixture
def folder(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "copy")


def tiled(folder):
    skytile.tile(folder / "in", folder / "out", allow_shrink=True)
    return list(skytile.open(folder / "out").records())


def test_another_flight_under_the_same_names(folder):
    again = flown("may", heading=90, at=(0, 120))
    write(again, folder / "in")
    assert judge(again, tiled(folder), **SETTINGS).leak == 0


@pytest.mark.parametrize("absence", ["removed", "set aside"])
def test_a_flight_that_is_away_while_another_arrives(folder, absence):
    june, kept = flown("june", heading=90, at=(0, 120)), folder / "kept"
    shutil.move(folder / "in/may", kept)
    if absence == "set aside":
        put(shutil.copytree(kept, folder / "in/may"), {"classes.txt": "cow".encode("utf-16")})
    write(june, folder / "in")
    tiled(folder)
    shutil.rmtree(folder / "in/may", ignore_errors=True)
    shutil.move(kept, folder / "in/may")
    assert judge(flown("may") + june, tiled(folder), **SETTINGS).leak == 0
