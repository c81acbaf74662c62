"""`--step` and `steps=`."""

import io
import json
import tarfile
from functools import partial

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest

import skytile
from skytile.commands import main
from skytile.dataset.sample import Tile
from skytile.pipeline.write.user_steps import user_steps
from support.flights import SMALL, contents, flight, run_job, source_rows, tree

EVERY = {"background": "all", "split": "train=1"}
FILE = """
def keep_right(tile):
    return tile.record.x >= {}
"""


def keep_right(tile):
    return tile.record.x > 0


def measure(tile):
    found = {"brightness": tile.image.mean(), "colour": tile.image.mean(axis=(0, 1))}
    return found | ({"crowded": np.True_, "count": len(tile.boxes)} if len(tile.boxes) else {})


@pytest.mark.parametrize("shards", ["webdataset", "parquet"])
def test_columns_reach_the_record_the_manifest_and_other_readers(site, shards, tmp_path):
    site.tile(steps=[measure], format=shards, **EVERY)
    data = skytile.open(site.dest)
    rows = data.tiles.to_pylist()
    assert {row["count"] for row in rows} > {None, 1}
    for row, tile in zip(rows, data, strict=True):
        assert row["brightness"] == tile.record.brightness == tile.image.mean()
        assert row["colour"] == tile.image.mean(axis=(0, 1)).tolist()
        assert row["count"] == (len(tile.boxes) or None)
    first = data.shards()[0]
    if shards == "parquet":
        stored = pq.read_table(first).to_pylist()[0]
    else:
        with tarfile.open(first) as tar:
            stored = json.load(io.TextIOWrapper(tar.extractfile(f"{rows[0]['key']}.json")))
    assert stored["brightness"] == rows[0]["brightness"]
    loaded = datasets.load_dataset(str(site.dest), split="train", cache_dir=str(tmp_path / "hf"))
    scores = [row.get("json", row)["brightness"] for row in loaded]
    assert sorted(scores) == sorted(row["brightness"] for row in rows)


def test_objects_left_in_no_tile_are_counted_under_the_step(site):
    site.tile(**EVERY)
    before = contents(site.dest)
    outcome = site.tile(steps=[keep_right])
    after = contents(site.dest)
    assert after == {key: tile for key, tile in before.items() if tile[2]["x"] > 0}

    def objects(tiles):
        return {(r["source"], i) for _, _, r in tiles.values() for i in r["objects"]["id"]}

    lost = len(objects(before) - objects(after))
    assert outcome.counts.lost == {"dropped by the step keep_right": lost} != {}
    assert outcome.counts.splits["train"].objects == len(objects(after))
    assert outcome.counts.notes["tiles dropped by the step keep_right"] == len(before) - len(after)

    # The count outlasts a run that plans the flight again and cuts only part of it.
    site.put(flight("north", 13))
    site.tile(steps=[keep_right])
    skytile.tile(site.source, site.dest.with_name("fresh"), steps=[keep_right], **SMALL | EVERY)
    assert source_rows(site.dest) == source_rows(site.dest.with_name("fresh"))


def test_a_source_whose_tiles_are_all_dropped_is_skipped(site):
    site.tile(steps=[lambda tile: tile.record.flight == "north"])
    assert {
        row["status"] for row in source_rows(site.dest).values() if row["flight"] == "south"
    } == {"skipped"}
    assert {record["flight"] for _, _, record in contents(site.dest).values()} == {"north"}


def test_pixels_are_decoded_only_on_demand(site, monkeypatch):
    monkeypatch.setattr(Tile, "image", property(lambda tile: 1 / 0))
    assert site.tile(steps=[keep_right]).tiles


def test_a_scheduled_run_needs_the_steps_and_notices_a_change(site, tmp_path):
    file = tmp_path / "steps.py"
    file.write_text(FILE.format(1))
    step = f"{file}:keep_right"
    tiles = site.tile(step=step, **EVERY).tiles
    assert not json.loads(run_job("tile", site.source, site.dest, "--step", step, "--json").stdout)[
        "changed"
    ]
    with pytest.raises(skytile.SkytileError, match=r"made with steps \(keep_right\).*--step"):
        site.tile()
    assert str(tmp_path / "steps") not in (site.dest / "snapshots/000001.json").read_text()

    file.write_text(FILE.format(150))
    assert site.tile(step=step).tiles < tiles
    assert skytile.open(site.dest).snapshot.changed_settings == ("steps",)
    assert site.tile(step="").tiles >= 20 * 6 > tiles
    assert not site.tile().changed


def test_a_repair_needs_the_steps_too(site, tmp_path, capsys):
    (tmp_path / "steps.py").write_text(FILE.format(1))
    step = f"{tmp_path}/steps.py:keep_right"
    site.tile(step=step)
    whole = tree(site.dest)
    (site.dest / min(site.shards())).unlink()
    for flags, code in (([], 1), (["--step", step], 0)):
        with pytest.raises(SystemExit, match=str(code)):
            main(["verify", str(site.dest), "--repair", *flags])
    assert "made with steps" in capsys.readouterr().err
    assert tree(site.dest) == whole


def above(threshold, tile=None):
    return lambda tile: tile.record.x > threshold


def test_a_functions_hash_follows_its_code_and_the_values_that_it_uses():
    steps = [above(1), above(2), partial(above, 1), partial(above, 2), keep_right, above(1)]
    first, *others, again = (step.id.hash for step in user_steps(steps))
    assert len({first, *others}) == 5
    assert again == first


FAULTS = {
    "raises": (lambda tile: 1 / 0, "failed on tile 0.* of .*jpg: ZeroDivisionError"),
    "returns a number": (lambda tile: 0.5, "it returned a float"),
    "takes a name": (lambda tile: {"width": 1}, "'width' cannot name a column"),
    "gives an object": (lambda tile: {"a": {}}, "the column 'a' is a dict"),
    "changes type": (lambda tile: {"a": tile.record.x or "none"}, "int64 in some tiles and string"),
}


@pytest.mark.parametrize(("step", "message"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_step_fails_the_run(site, step, message):
    with pytest.raises(skytile.SkytileError, match=message):
        site.tile(steps=[step], **EVERY)
    assert not (site.dest / "snapshots").exists()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("steps.py", "FILE.py:NAME"),
        ("absent.py:keep_right", "cannot read"),
        ("steps.py:typo", "no function or class called typo"),
        ("broken.py:keep_right", "SyntaxError"),
    ],
)
def test_a_step_that_cannot_be_loaded_is_wrong_usage(site, tmp_path, monkeypatch, spec, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "steps.py").write_text(FILE.format(1))
    (tmp_path / "broken.py").write_text("def (")
    with pytest.raises(skytile.UsageError, match=message):
        site.tile(step=spec)
    assert site.reads == []
