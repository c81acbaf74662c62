import os
import shutil

import pytest

import skytile
from skytile.pipeline.write import waves
from skytile.storage import open_store
from support.flights import SMALL, contents, flight, picture, source_rows, tree, yolo
from support.scenes import coco


def test_a_run_with_nothing_to_do_reads_and_writes_nothing(site):
    site.tile()
    before = open_store(site.dest).list()
    outcome = site.tile()
    assert (outcome.changed, outcome.snapshot, outcome.shards_written) == (False, 1, 0)
    assert site.reads == []
    site.put({"north/flight log.csv": b"time,battery\n0,99\n", "notes.md": b"windy"})
    assert not site.tile().changed
    assert open_store(site.dest).list() == before


def test_a_fresh_build_gives_the_same_bytes(site, tmp_path, monkeypatch):
    site.tile(workers=4)
    monkeypatch.setattr(waves, "WAVE_SOURCES_A_CORE", 1)
    skytile.tile(site.source, tmp_path / "again", workers=1, **SMALL)
    assert tree(tmp_path / "again") == tree(site.dest)


def test_a_new_flight_is_the_only_one_read(site):
    site.tile()
    shards, splits, tiles = site.shards(), site.splits(), contents(site.dest)
    site.put(flight("east", 6) | {"east/classes.txt": b"sheep\ncow\n"})
    site.tile()
    assert {path.partition("/")[0] for path in site.reads} == {"east"}
    assert site.shards() > shards
    assert site.splits().items() > splits.items()
    assert contents(site.dest).items() > tiles.items()
    assert skytile.open(site.dest).classes == ["cow", "car", "sheep"]


EDITS = {
    "label": {"north/003.txt": yolo([(1, 5, 5, 300, 25), (0, 200, 150, 220, 170)])},
    "emptied label": {"north/003.txt": b""},
    "image": {"north/003.jpg": picture("another")},
    "image of another size": {"north/003.jpg": picture("another", (400, 300))},
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_rewrites_only_what_it_affects(site, edit):
    site.tile(split="train=1")
    assert len(site.shards()) > 4
    site.put(edit)
    assert 1 <= site.tile().shards_written <= 3
    assert not any(path.startswith("south") for path in site.reads)
    skytile.tile(site.source, site.dest.parent / "fresh", split="train=1", **SMALL)
    assert contents(site.dest) == contents(site.dest.parent / "fresh") != contents(site.dest, 1)


def test_an_edited_class_list_keeps_the_ids(site):
    site.tile()
    site.put({"north/classes.txt": b"car\ncow\n"})
    site.tile()
    assert skytile.open(site.dest).classes == ["cow", "car"]
    old, new = contents(site.dest, 1), contents(site.dest)
    for key, (_, _, record) in old.items():
        ids = record["objects"]["category"]
        swapped = [1 - each for each in ids] if record["flight"] == "north" else ids
        assert new[key][2]["objects"]["category"] == swapped


def test_copied_flights_cost_no_new_shards(site):
    site.tile()
    for path in site.source.rglob("*.*"):
        os.utime(path, (1, 1))
    assert site.tile().shards_written == 0
    assert not site.tile().changed
    assert site.reads == []


def test_removed_sources_leave_and_return_to_their_split(site, tmp_path):
    site.tile()
    splits = site.splits()
    shutil.move(site.source / "south", tmp_path / "away")
    assert site.tile().shards_written == 0
    assert {record["flight"] for _, _, record in contents(site.dest).values()} == {"north"}
    site.put(flight("east", 9))
    site.tile()
    shutil.move(tmp_path / "away", site.source / "renamed")
    site.tile()
    now = {path.replace("renamed", "south"): split for path, split in site.splits().items()}
    assert now.items() > splits.items()


def test_labels_that_arrive_move_a_flight_out_of_unlabelled(site):
    site.put(flight("east", 4, labelled=False))
    site.tile()
    assert site.tile().counts.splits["unlabelled"].tiles == 4 * 6
    site.put({"east/000.txt": yolo([(0, 5, 5, 25, 25)]), "east/classes.txt": b"cow\n"})
    assert site.tile().counts.splits["unlabelled"].sources == 3
    assert "unlabelled" not in site.tile(missing_labels="empty").counts.splits
    assert not any(split == "unlabelled" for split, _, _ in contents(site.dest).values())


def test_skip_unlabelled(site):
    site.put(flight("east", 2, labelled=False))
    site.tile(skip_unlabelled=True)
    assert skytile.open(site.dest).shards("unlabelled") == []
    assert source_rows(site.dest)["east/000.jpg"]["status"] == "skipped"


@pytest.mark.parametrize(
    "change", [{"tile": 96}, {"format": "parquet"}, {"seed": 5}, {"split": "train=0.5,val=0.5"}]
)
def test_a_changed_recipe_keeps_splits_and_the_old_snapshot(site, change):
    site.tile()
    tiles, splits = contents(site.dest), site.splits()
    assert site.tile(**change).snapshot == 2
    assert site.splits() == splits
    assert contents(site.dest, 1) == tiles
    assert not site.tile().changed  # the recipe is remembered


def test_resplit_draws_again(site):
    site.tile()
    site.tile(split="train=0.5,val=0.5", resplit=True)
    assert sorted(site.splits().values()) == ["train"] * 10 + ["val"] * 10


def test_renaming_merges_and_dropping_removes(site):
    def categories():
        return {c for _, _, r in contents(site.dest).values() for c in r["objects"]["category"]}

    objects = site.tile().counts.objects
    assert site.tile(rename={"cow": "thing", "car": "thing"}).counts.objects == objects
    assert (skytile.open(site.dest).classes, categories()) == (["cow", "car", "thing"], {2})
    counts = site.tile(rename={}, drop_class=["cow"]).counts
    assert categories() == {1}
    assert counts.objects + counts.notes["objects of dropped classes"] == objects


def test_a_flight_waits_for_its_ready_marker(site):
    outcome = site.tile(ready_marker=".done")
    assert (outcome.snapshot, site.reads) == (None, [])
    site.put({"north/.done": b""})
    assert site.tile(ready_marker=".done").sources == 12
    (site.source / "north/.done").unlink()
    (site.source / "north/000.jpg").unlink()
    site.put({"south/.done": b""})
    outcome = site.tile()
    assert outcome.sources == 20
    assert "Waiting for the ready marker: north." in outcome.remarks


def test_a_dry_run_foretells_the_run_and_writes_nothing(site):
    dry = site.tile(dry_run=True)
    assert not site.dest.exists()
    real = site.tile()
    assert (dry.counts.splits, dry.lost_objects) == (real.counts.splits, real.lost_objects)
    assert dry.counts.bytes == pytest.approx(real.counts.bytes, rel=0.2)
    assert dry.advice.overlap == 32
    assert not site.tile(dry_run=True).changed


def test_a_flight_that_is_read_again_to_the_same_result_has_not_changed(site):
    site.tile()
    site.put(
        {
            "north/new.jpg": picture(99),
            "labels.json": coco([], ["north/new.jpg"], size=(0, 0)).encode(),
        }
    )
    outcome = site.tile()
    assert any(path.startswith("south/") for path in site.reads)
    assert outcome.changed_flights == ["north"]
