import json

import numpy as np
import pytest
import shapely
import yaml

import skytile
from skytile.export import export
from skytile.storage import open_store
from support.flights import flight, picture, put, tree


def exported(data, out, shapes=None):
    return export(data, open_store(out), "yolo", shapes)


def rows_in(path):
    return [np.array(line.split(), float) for line in path.read_text().splitlines()]


def only_rows(out):
    """In tile pixels, without the class."""
    [path] = out.glob("labels/*/*.txt")
    return [row[1:] * 128 for row in rows_in(path)]


def settings_in(out, name="data.yaml"):
    return yaml.safe_load((out / name).read_text("ascii"))


@pytest.mark.parametrize(
    "settings",
    [{}, {"format": "parquet"}, {"edge": "snap", "tile": "144x96"}, {"codec": "png"}],
    ids=["tar", "parquet", "oblong", "png"],
)
def test_each_tile_has_its_own_bytes_and_boxes(tiled, tmp_path, settings):
    data, out = tiled(flight("north", 6), **settings), tmp_path / "out"
    done = exported(data, out)
    assert done.tiles == len(data) == len(list(out.glob("images/*/*")))
    for shard in data.snapshot.shards:
        for tile in data.read(shard):
            image = out / "images" / shard.split / f"{tile.key}.{tile.extension}"
            assert image.read_bytes() == tile.data
            rows = np.reshape(rows_in(out / "labels" / shard.split / f"{tile.key}.txt"), (-1, 5))
            boxes = rows[:, 1:] * ((tile.record.width, tile.record.height) * 2)
            boxes[:, :2] -= boxes[:, 2:] / 2
            assert rows[:, 0].tolist() == tile.record.objects.category
            np.testing.assert_allclose(boxes, tile.boxes, atol=1e-3)


def test_unlabelled_tiles_never_become_background(boxed, tmp_path):
    done = exported(boxed, tmp_path)
    rows = boxed.tiles.select(["key", "split"]).to_pylist()
    labelled = {row["key"] for row in rows if row["split"] != "unlabelled"}
    assert {path.stem for path in tmp_path.glob("*/*/*")} == labelled
    assert any("Unlabelled" in remark and remark.endswith(": 6.") for remark in done.remarks)


def test_a_dataset_with_no_labels_is_refused(tiled, tmp_path):
    with pytest.raises(skytile.SkytileError, match="no labelled tiles"):
        exported(tiled(flight("new", 1, labelled=False)), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_data_yaml_can_move_and_yolov5_gets_a_path(boxed, tmp_path):
    exported(boxed, tmp_path)
    folders = {split: f"images/{split}" for split in ("train", "val", "test")}
    expected = folders | {"nc": 2, "names": {0: "cow", 1: "car"}}
    assert settings_in(tmp_path) == expected
    assert settings_in(tmp_path, "yolov5.yaml") == expected | {"path": str(tmp_path)}


@pytest.mark.parametrize(
    ("splits", "train", "val", "remark"),
    [
        pytest.param("train test", "images/train", "images/test", "test serves", id="no val"),
        pytest.param("train", "images/train", None, "only train tiles", id="train alone"),
        pytest.param("val", None, "images/val", "no train tiles", id="val alone"),
    ],
)
def test_a_missing_split_is_stood_in_for_or_explained(tiled, tmp_path, splits, train, val, remark):
    files = {path: data for split in splits.split() for path, data in flight(split, 1).items()}
    done, settings = exported(tiled(files), tmp_path / "out"), settings_in(tmp_path / "out")
    assert (settings["train"], settings["val"], settings.get("test")) == (train, val, None)
    assert remark in done.remarks[0]


def test_names_that_yaml_would_misread_stay_text(tiled, tmp_path):
    names = ["no", "1e3", "007", "null", "a: b", "#1", "*x", 'say "\\n"', "牛 🐄", "[a]"]
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 320, "height": 240}],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names)],
        "annotations": [{"image_id": 1, "category_id": 0, "bbox": [1, 1, 9, 9]}],
    }
    data = tiled({"a.jpg": picture(0), "labels.json": json.dumps(coco).encode()})
    exported(data, tmp_path / "out")
    assert list(settings_in(tmp_path / "out")["names"].values()) == data.classes == names
    assert '  1: "1e3"\n' in (tmp_path / "out/data.yaml").read_text()


def test_polygons_keep_their_area_and_parts_are_joined(outlined, tmp_path):
    done = exported(outlined, tmp_path)
    rings = [shapely.Polygon(row.reshape(-1, 2)) for row in only_rows(tmp_path)]
    assert done.shapes == "polygons"
    assert [ring.area for ring in rings] == pytest.approx([512, 600, 400], abs=0.1)
    assert rings[1].bounds == pytest.approx((10, 50, 60, 70), abs=1e-3)
    assert "labelled as boxes and written as polygons (see --shapes): 1." in " ".join(done.remarks)


def test_oriented_boxes_keep_their_corners(oriented, tmp_path):
    assert exported(oriented, tmp_path).shapes == "oriented"
    assert only_rows(tmp_path)[0].tolist() == [32, 16, 64, 48, 48, 64, 16, 32]


@pytest.mark.parametrize(
    ("dataset", "shapes", "lengths"),
    [
        ("outlined", "boxes", [4, 4, 4]),
        ("outlined", "oriented", [8, 8, 8]),
        ("oriented", "boxes", [4]),
        ("oriented", "polygons", [8]),
    ],
)
def test_a_folder_holds_the_one_kind_that_was_asked(request, tmp_path, dataset, shapes, lengths):
    exported(request.getfixturevalue(dataset), tmp_path, shapes)
    assert list(map(len, only_rows(tmp_path))) == lengths


def test_an_outline_becomes_the_least_oriented_box(outlined, tmp_path):
    exported(outlined, tmp_path, "oriented")
    areas = [shapely.Polygon(row.reshape(4, 2)).area for row in only_rows(tmp_path)]
    assert areas[:2] == pytest.approx([512, 1000], abs=0.1)


def test_a_stale_cache_of_labels_is_named(outlined, tmp_path):
    exported(outlined, tmp_path)
    put(tmp_path, {"labels/train.cache": b"old"})
    assert "Delete labels/train.cache" in exported(outlined, tmp_path, "boxes").remarks[-1]
    assert tree(tmp_path)["labels/train.cache"] == b"old"
