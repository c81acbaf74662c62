"""`skytile demo FOLDER`."""

import pytest

from skytile.storage import open_store
from support.flights import put
from support.training import job, result

LABELS = "2026-05-04/home-farm/labels/DJI_0001.txt"


@pytest.fixture(scope="module")
def flights():
    demo = open_store("demo:")
    return {path: demo.read(path) for path in demo.list()}


def files_in(folder):
    store = open_store(folder)
    return {path: store.read(path) for path in store.list()}


def test_it_writes_what_the_demo_location_serves(tmp_path, flights):
    printed = result("demo", tmp_path / "new/flights")
    assert files_in(tmp_path / "new/flights") == flights
    assert printed == {
        "folder": str(tmp_path / "new/flights"),
        "flights": sorted({path.partition("/images/")[0] for path in flights if ".JPG" in path}),
        "images": 24,
        "bytes": sum(map(len, flights.values())),
        "files_written": 49,
    }


def test_it_adds_only_what_is_missing(tmp_path, flights):
    put(tmp_path, flights | {"notes.md": b"mine"})
    (tmp_path / LABELS).unlink()
    before = open_store(tmp_path).list()
    code, out, _ = job("demo", tmp_path)
    assert (code, out.startswith("Wrote 1 file.")) == (0, True)
    assert before.items() < open_store(tmp_path).list().items()
    assert files_in(tmp_path) == flights | {"notes.md": b"mine"}


@pytest.mark.parametrize("data", [b"0 0.5 0.5 0.1 0.1\n", b""], ids=["edited", "emptied"])
def test_a_name_that_is_taken_stops_it_before_it_writes(tmp_path, data):
    code, _, err = job("demo", put(tmp_path, {LABELS: data}))
    assert (code, f"already has {LABELS} with other contents" in err) == (2, True)
    assert files_in(tmp_path) == {LABELS: data}


def test_it_needs_a_folder(tmp_path):
    assert "can only be read" in job("demo", "demo:")[2]
    assert "is a file" in job("demo", put(tmp_path, {"a": b"mine"}) / "a")[2]
