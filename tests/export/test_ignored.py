"""Crowds, ignore regions and slivers: blanked or left for YOLO, and given a class for COCO."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile

import skytile
from skytile.dataset.sample import Ignored, Record, TileObjects
from skytile.export import export
from skytile.export.coco import MOST_COPIES
from skytile.export.ignored import IgnoredPieces
from skytile.export.masks import mask_of
from skytile.geometry.objects import Objects
from skytile.images import blanked, decode
from skytile.storage import open_store
from support.flights import SIZE, flight, picture, tree
from support.pictures import geotiff, mean_error, saved, scene, tiff

# The first window is 128 px. It shows a tenth of the last cow, and the crowd reaches the second.
COW, CROWD, SLIVER = [30, 30, 20, 10], [40, 20, 70, 40], [126, 80, 20, 10]


def labelled(annotations, classes=("cow", "car"), name="a.jpg", image=None):
    coco = {
        "images": [{"id": 1, "file_name": name, "width": SIZE[0], "height": SIZE[1]}],
        "categories": [{"id": i, "name": each} for i, each in enumerate(classes, 1)],
        "annotations": [{"image_id": 1, "category_id": 1} | each for each in annotations],
    }
    return {f"train/{name}": image or picture(0), "train/labels.json": json.dumps(coco).encode()}


def herd(**options):
    crowd = {"bbox": CROWD, "iscrowd": 1, "category_id": 2}
    return labelled([{"bbox": COW}, crowd, {"bbox": SLIVER}], **options)


def exported_image(out, tile):
    [path] = out.glob(f"images/*/{tile.key}.{tile.extension}")
    return path.read_bytes()


def covered(tile, xywh):
    x, y, width, height = np.multiply(xywh, tile.record.scale)
    rows, columns = np.ogrid[: tile.record.height, : tile.record.width]
    rows, columns = rows + tile.record.y, columns + tile.record.x
    return (x <= columns) & (columns < x + width) & (y <= rows) & (rows < y + height)


@pytest.mark.parametrize(
    "settings", [{}, {"format": "parquet"}, {"scales": "1,0.5"}], ids=["tar", "parquet", "scales"]
)
def test_yolo_blanks_a_crowd_and_nothing_else(tiled, tmp_path, settings):
    data, out = tiled(herd(), codec="png", background="all", **settings), tmp_path / "out"
    before, done = tree(data.store.url), export(data, open_store(out), "yolo")
    touched = 0
    for tile in data:
        expected, mask = tile.image, covered(tile, CROWD) & ~covered(tile, COW)
        expected[mask] = 114
        np.testing.assert_array_equal(decode(exported_image(out, tile)), expected)
        assert (exported_image(out, tile) != tile.data) == mask.any()
        touched += mask.any()
    assert done.tiles_blanked == touched == 2 * len(data.recipe.scales)
    assert f"Tiles encoded afresh for that: {touched}." in " ".join(done.remarks)
    assert tree(data.store.url) == before


def test_a_blanked_jpeg_keeps_its_name_and_its_objects(tiled, tmp_path):
    data, out = tiled(herd()), tmp_path / "out"
    done = export(data, open_store(out), "yolo")
    [tile] = (each for each in data if (each.record.x, each.record.y) == (0, 0))
    pixels = decode(exported_image(out, tile))
    assert np.abs(pixels[covered(tile, [64, 32, 32, 16])] - 114.0).max() <= 2
    for kept in (covered(tile, [40, 32, 8, 6]), covered(tile, SLIVER), ~covered(tile, CROWD)):
        assert mean_error(pixels[kept], tile.image[kept]) < 3
    assert "shown with no label: 1." in " ".join(done.remarks)
    assert export(data, open_store(out), "yolo").files_written == 2  # only the two YAML files


def test_a_region_of_no_class_is_blanked_or_marked_for_each_class(tiled, tmp_path):
    rows = b"30,30,20,10,1,4,0,0\n5,90,9,9,1,1,0,0\n40,20,70,40,0,0,0,0\n"
    data = tiled({"train/images/a.jpg": picture(0), "train/annotations/a.txt": rows}, background=0)
    crowds, _ = crowds_in_first_tile(data, tmp_path / "coco")
    assert crowds == [("pedestrian", CROWD), ("car", CROWD)]
    assert export(data, open_store(tmp_path / "yolo"), "yolo").tiles_blanked == 1


def test_a_tile_is_copied_if_labels_cover_its_crowd(tiled, tmp_path):
    data = tiled(labelled([{"bbox": COW}, {"bbox": [32, 32, 9, 5], "iscrowd": 1}]), background=0)
    assert export(data, open_store(tmp_path / "out"), "yolo").tiles_blanked == 0
    assert exported_image(tmp_path / "out", data[0]) == data[0].data


def test_a_crowd_of_a_dropped_class_is_not_blanked(tiled, tmp_path):
    data = tiled(herd(), drop_class=["car"])
    assert export(data, open_store(tmp_path / "out"), "yolo").tiles_blanked == 0


@pytest.mark.parametrize(
    ("extension", "pixels", "fill"),
    [
        ("png", scene(64, 48, 1), 114),
        ("png", scene(64, 48, 1, "uint16"), 114 * 257),
        ("png", scene(64, 48, 4), [114, 114, 114]),
        ("tif", scene(64, 48, 5, "uint16"), 114 * 257),
        ("tif", scene(64, 48, 1, "float32"), 0),
    ],
    ids=["grey", "16 bits", "alpha", "five bands", "float"],
)
def test_a_blanked_tile_keeps_its_depth_and_bands(extension, pixels, fill):
    mask = np.zeros((48, 64), bool)
    mask[5:20, 9:40] = True
    data = saved(pixels, "PNG") if extension == "png" else tiff(pixels, photometric="minisblack")
    expected = np.atleast_3d(pixels.copy())
    expected[mask, : len(fill) if np.ndim(fill) else None] = fill
    result = decode(blanked(data, extension, mask, 95, None))
    assert result.dtype == pixels.dtype
    np.testing.assert_array_equal(np.atleast_3d(result), expected)


def test_a_blanked_geotiff_stays_on_the_map(tiled, tmp_path):
    data = tiled(herd(name="a.tif", image=geotiff(scene(*SIZE, 5, "uint16"))), background=0)
    assert export(data, open_store(tmp_path / "out"), "yolo").tiles_blanked == 2
    for tile in data:
        files = (tile.data, exported_image(tmp_path / "out", tile))
        before, after = (tifffile.TiffFile(io.BytesIO(each)).geotiff_metadata for each in files)
        assert before == after
        assert before["ModelTiepoint"][3] == 500_000 + tile.record.x / 10


def touched_by(ring):
    x, y = np.meshgrid(np.arange(64), np.arange(64))
    pixels = shapely.box(x, y, x + 1, y + 1)
    return shapely.distance(pixels, shapely.Polygon(np.reshape(ring, (-1, 2))))


@pytest.mark.parametrize("seed", range(20))
def test_a_mask_follows_outlines_and_spares_each_pixel_of_an_object(seed):
    ring = np.random.default_rng(seed).uniform(0, 64, 6).tolist()
    distance, whole = touched_by(ring), [0, 0, 64, 64]

    def record(*columns, **shapes):
        return Record("a", "", 0, 0, 64, 64, 1, TileObjects(*columns, **shapes), Ignored([]))

    region = mask_of(Objects.of(whole, outlines=[[ring]]), record([], [], [], []), "boxes")
    listed = record([whole], [0], [0], [1], segmentation=[[ring]])
    spared = ~mask_of(Objects.of(whole), listed, "polygons")
    for mask in (region, spared):
        assert mask[distance == 0].all()
        assert not mask[distance > 4].any()


@pytest.mark.parametrize("scales", ["1", "1,0.37"])
def test_the_pieces_are_those_of_the_records(tiled, scales):
    random = np.random.default_rng(0)
    triangles = random.uniform(0, 160, (60, 1, 2)) + random.uniform(0, 80, (60, 3, 2))
    shapes = [
        {"segmentation": [each.ravel().tolist()], "iscrowd": int(i % 4 == 0)}
        for i, each in enumerate(triangles)
    ]
    data = tiled(labelled(shapes) | flight("other", 3), scales=scales, background="all")
    pieces = IgnoredPieces(data, slivers=True)
    assert sum(len(tile.ignored) for tile in data) > 50
    for tile in data:
        expected = np.hstack([tile.ignored[:, :2], tile.ignored[:, :2] + tile.ignored[:, 2:]])
        np.testing.assert_allclose(pieces.of(tile.record).xyxy, expected, atol=1e-5)


@pytest.mark.parametrize("folder_format", ["yolo", "coco"])
def test_a_dataset_of_format_1_is_exported(tmp_path, folder_format):
    data = skytile.open(Path(__file__).parents[1] / "dataset/format_1/set")
    done = export(data, open_store(tmp_path), folder_format)
    assert done.tiles == len(list(tmp_path.glob("images/*/*"))) > 0


def crowds_in_first_tile(data, out):
    done = export(data, open_store(out), "coco")
    coco = json.loads((out / "annotations/instances_train.json").read_text())
    [image] = (each["id"] for each in coco["images"] if (each["x"], each["y"]) == (0, 0))
    crowds = (each for each in coco["annotations"] if each["iscrowd"] and each["image_id"] == image)
    return [(data.classes[each["category_id"] - 1], each["bbox"]) for each in crowds], done


def test_coco_lists_a_crowd_or_a_sliver_once_in_its_own_class(tiled, tmp_path):
    crowds, _ = crowds_in_first_tile(tiled(herd()), tmp_path / "out")
    assert crowds == [("car", CROWD), ("cow", [126, 80, 2, 10])]


@pytest.mark.parametrize("others", [3, 100])
def test_coco_repeats_a_region_of_no_class_for_only_so_many(tiled, tmp_path, others):
    def box(label, x, y):
        return {"label": label, "shape_type": "rectangle", "points": [[x, y], [x + 9, y + 9]]}

    shapes = [box("__ignore__", 50, 50), box("zebu", 5, 5), *(box("yak", 300, y) for y in (0, 20))]
    shapes += [box(f"kind {i}", 200 + i, 200) for i in range(others)]
    labelme = {"imagePath": "a.jpg", "imageWidth": 320, "imageHeight": 240, "shapes": shapes}
    data = tiled({"train/a.jpg": picture(0), "train/a.json": json.dumps(labelme).encode()})
    crowds, done = crowds_in_first_tile(data, tmp_path / "out")
    names = {name for name, _ in crowds}
    assert len(crowds) == len(names) == min(others + 2, MOST_COPIES)
    assert names >= {"zebu", "yak"}  # the tile's own, and the commonest
    assert ("only 32 classes" in " ".join(done.remarks)) == (others == 100)
