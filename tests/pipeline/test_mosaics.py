"""An orthomosaic through the whole pipeline, read by window."""

from itertools import combinations

import numpy as np
import pytest

import skytile
from skytile.images import decode
from support.flights import contents, put, some_boxes, source_rows, yolo
from support.pictures import geotiff, scene

SIZE = (1280, 1024)
PIXELS = np.maximum(scene(*SIZE), 1)
PIXELS[:, 1024:] = 0
BOXES = [*some_boxes(0, (1000, 1024), 60), [0, 1200, 500, 1220, 520]]  # the last is on no-data


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setattr("skytile.images.formats.tiff.WINDOWED_BYTES", 1000)
    monkeypatch.setattr("skytile.pipeline.plan.parts._BLOCK_PX", 256)
    files = {"a.tif": geotiff(PIXELS, nodata=0, tiled=True), "a.txt": yolo(BOXES, SIZE)}
    settings = {"tile": 64, "overlap": 16, "background": "all", "shard_size": "300kB"}
    skytile.tile(put(tmp_path / "in", files), tmp_path / "out", **settings)
    return tmp_path / "out"


def test_tiles_hold_their_pixels_and_their_place_on_the_map(dataset):
    [source] = skytile.open(dataset).records()
    assert source.header.windowed
    assert len(set(source.parts.values())) > 5
    for _, image, record in contents(dataset).values():
        x, y = record["x"], record["y"]
        assert np.array_equal(decode(image), PIXELS[y : y + 64, x : x + 64])
        assert record["crs"] == "EPSG:32633"
        assert record["transform"] == pytest.approx(
            [0.1, 0, 500_000 + x / 10, 0, -0.1, 5e6 - y / 10], abs=1e-6
        )
        assert x < 1024 or record["objects"]["id"]


def test_splits_are_apart_and_every_object_is_accounted_for(dataset):
    tiles, row = contents(dataset).values(), source_rows(dataset)["a.tif"]
    ground = {split: np.zeros(SIZE[::-1], bool) for split in ("train", "val", "test")}
    for split, _, record in tiles:
        ground[split][record["y"] : record["y"] + 64, record["x"] : record["x"] + 64] = True
    assert all(each.any() for each in ground.values())
    assert not any((a & b).any() for a, b in combinations(ground.values(), 2))
    seen = {each for _, _, record in tiles for each in record["objects"]["id"]}
    assert (row["split"], row["objects"], row["lost"]) == ("mixed", 61, 61 - len(seen))


def test_an_edited_label_cuts_little_again(dataset):
    shards = len(skytile.open(dataset).shards())
    put(dataset.parent / "in", {"a.txt": yolo([*BOXES, [0, 500, 500, 510, 510]], SIZE)})
    assert skytile.tile(dataset.parent / "in", dataset).shards_written <= 3 < shards
