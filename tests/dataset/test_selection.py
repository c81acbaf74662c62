import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import skytile
from skytile.dataset.tile_labels import with_labels
from skytile.export import export
from skytile.report import write_report
from skytile.storage import open_store
from support.flights import ROOT, SMALL, flight, put

FORMATS = ["webdataset", "parquet"]


@pytest.fixture(scope="module", params=FORMATS)
def data(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("selection")
    put(folder / "in", flight("north", 8) | flight("south", 5) | flight("new", 1, labelled=False))
    settings = {"split": "train=0.7,val=0.3", "format": request.param, "scales": "1,0.6"}
    skytile.tile(folder / "in", folder / "out", **SMALL, **settings)
    return skytile.open(folder / "out")


CASES = {
    "a flight": ({"flights": ["south"]}, lambda tile: tile.record.flight == "south"),
    "a bare name": ({"flights": "south"}, lambda tile: tile.record.flight == "south"),
    "a class": ({"classes": ["car"]}, lambda tile: 1 in tile.categories),
    "either class": ({"classes": ["car", "cow"]}, lambda tile: len(tile.boxes)),
    "a column": ({"where": pc.field("x") > 0}, lambda tile: tile.record.x > 0),
    "all must hold": (
        {"flights": ["north"], "classes": ["cow"], "where": pc.field("scale") < 1},
        lambda tile: (
            tile.record.flight == "north" and 0 in tile.categories and tile.record.scale < 1
        ),
    ),
}


@pytest.mark.parametrize(("conditions", "holds"), CASES.values(), ids=CASES)
def test_a_selection_is_a_dataset_of_the_tiles_that_match(data, conditions, holds):
    expected = list(filter(holds, data))
    some = pickle.loads(pickle.dumps(data.select(**conditions)))
    assert 0 < len(some) == len(expected) < len(data)
    assert list(some) == [some[i] for i in range(len(some))] == expected
    assert some.sources["source"].to_pylist() == sorted({tile.record.source for tile in expected})
    objects = {(tile.record.source, i) for tile in expected for i in tile.record.objects.id}
    assert sum(split.objects for split in some.snapshot.counts.splits.values()) == len(objects)
    assert not some.snapshot.counts.lost.keys() - data.snapshot.counts.lost.keys()
    assert next(tile for tile in data if not holds(tile)).key not in some
    assert some.snapshot.shards_digest != data.snapshot.shards_digest


def test_keys_splits_and_masks_select_and_selections_nest(data):
    keys = data.tiles["key"].to_pylist()
    thirds = data.select(keys=keys[::-1][::3])
    assert [tile.key for tile in thirds] == keys[::-1][::3][::-1]
    sixths = thirds.select(where=np.arange(len(thirds)) % 2 == 0)
    assert list(sixths) == list(thirds)[::2]
    assert list(data.select(keys=sixths.tiles["key"])) == list(sixths)
    assert data.select(splits="valid").shards() == data.shards("val")


def test_nothing_may_match(data):
    none = data.select(where=pc.field("x") < 0)
    assert (len(none), list(none), len(none.sources), len(none.select(classes="cow"))) == (
        0,
        [],
        0,
        0,
    )


MISTAKES = {
    "no flight 'east'; the dataset has new, north, south": {"flights": ["east"]},
    "no class 'pig'; the dataset has car, cow": {"classes": "pig"},
    "no key 'a'": {"keys": ["a"]},
    "no split 'dev'": {"splits": ["dev"]},
    "the columns are key, split": {"where": pc.field("sharpness") > 0},
    "cannot be applied": {"where": pc.field("x") + 1},
    "takes an expression": {"where": "x > 0"},
    "a bool for each": {"where": [True]},
}


@pytest.mark.parametrize(("message", "conditions"), MISTAKES.items(), ids=MISTAKES)
def test_mistakes_are_named(data, message, conditions):
    with pytest.raises(skytile.UsageError, match=message):
        data.select(**conditions)


def test_shards_that_hold_other_tiles_are_not_given_out(data):
    with pytest.raises(skytile.UsageError, match="also hold tiles that were not selected"):
        data.select(classes="cow").shards()


def test_labels_are_worked_out_for_manifests_that_lack_them(data):
    older = data.tiles.drop_columns("labels")
    older = older.append_column("labels", pa.nulls(len(older), data.tiles["labels"].type))
    older = older.drop_columns("ids").append_column("ids", older["labels"])
    filled = with_labels(data.store, data.snapshot, older)
    assert filled["labels"].to_pylist() == [tile.record.objects.category for tile in data]
    assert filled["ids"].to_pylist() == [tile.record.objects.id for tile in data]


@pytest.mark.parametrize("snapshot", [1, 2])
def test_a_released_dataset_selects_by_class(snapshot):
    data = skytile.open(ROOT / "tests/dataset/format_1/set", snapshot)
    for label, name in enumerate(data.classes):
        assert list(data.select(classes=name)) == [t for t in data if label in t.categories]


def test_export_and_report_take_a_selection(data, tmp_path):
    some = data.select(classes="car")
    done = export(some, open_store(tmp_path / "coco"), "coco")
    keys = sorted(some.tiles["key"].to_pylist())
    assert sorted(path.stem for path in tmp_path.glob("coco/images/*/*")) == keys
    listed = json.loads((tmp_path / "coco/annotations/instances_train.json").read_text())
    assert len(listed["images"]) == done.splits["train"]
    write_report(some, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert {key for key in data.tiles["key"].to_pylist() if key in page} <= set(keys)


@pytest.mark.parametrize("shard_format", FORMATS)
def test_a_twentieth_of_the_tiles_costs_under_15_percent_of_the_bytes(s3, proxy, shard_format):
    dest = f"{s3.new_bucket()}/tiles"
    skytile.tile("demo:", dest, format=shard_format, background="all")
    data = skytile.open(dest, storage_options={"endpoint_url": proxy.endpoint})
    rows = np.random.default_rng(0).permutation(len(data)) < len(data) / 20
    tiles = list(data.select(where=rows))
    assert sum(len(tile.data) for tile in tiles) < sum(proxy.replied)
    share = sum(proxy.replied) / data.snapshot.counts.bytes
    print(f"{shard_format}: {len(tiles)} of {len(data)} tiles, {share:.1%} of the bytes")
    assert share < 0.15
    assert tiles == [tile for tile, chosen in zip(data, rows, strict=True) if chosen]
