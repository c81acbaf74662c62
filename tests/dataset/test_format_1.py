"""A dataset of generated flights that format 1 wrote. Every later version opens and extends it."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

import skytile
from support.flights import contents, flight, put, source_rows

FIXTURE = Path(__file__).parent / "format_1"


def outline_of(tiles):
    return {
        key: [split, sha256(image).hexdigest()[:8], record["objects"]]
        for key, (split, image, record) in tiles.items()
    }


@pytest.mark.parametrize("snapshot", [1, 2])
def test_it_opens_whole(snapshot):
    expected = json.loads((FIXTURE / "expected.json").read_text())[str(snapshot)]
    assert outline_of(contents(FIXTURE / "set", snapshot)) == expected
    assert skytile.open(FIXTURE / "set", snapshot).classes == ["0", "cow", "car"]


def test_its_false_background_is_put_right_by_the_next_run(tmp_path):
    """Two of eight images have a label file. 0.2.0 took the others, and a mask, as empty."""
    folder = shutil.copytree(FIXTURE / "half_labelled", tmp_path / "copy")
    source, dest = folder / "flights", folder / "set"
    before = {path: row["split"] for path, row in source_rows(dest).items()}
    assert len(before) == 9
    assert "unlabelled" not in before.values()

    outcome = skytile.tile(source, dest)
    assert any("(6)" in each and "--missing-labels empty" in each for each in outcome.remarks)
    assert outcome.counts.splits["unlabelled"].sources == 6
    labelled = {r["source"] for split, _, r in contents(dest).values() if split != "unlabelled"}
    assert labelled == {"north/000.jpg", "north/001.jpg"}

    skytile.tile(source, dest, missing_labels="empty")
    del before["north/000_mask.png"]
    assert {path: row["split"] for path, row in source_rows(dest).items()} == before


def test_it_takes_a_new_flight_and_keeps_its_shards(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "copy")
    dest, before = folder / "set", skytile.open(FIXTURE / "set")
    skytile.tile(put(folder / "flights", flight("new", 3)), dest)
    assert set(skytile.open(dest).snapshot.shards) > set(before.snapshot.shards)
    for path, row in source_rows(FIXTURE / "set").items():
        gained = {"gsd": 1.0516, "altitude": 70} if path.startswith("survey/") else {}
        # From Python 3.12 on, `sum` rounds a raster's centre differently.
        centre = {name: pytest.approx(row[name], abs=1e-12) for name in ("latitude", "longitude")}
        assert source_rows(dest)[path] == row | gained | centre
    assert contents(dest).items() > contents(dest, 2).items()
