"""Labels back from annotation, and into the next dataset."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import shapely
from PIL import Image

import skytile
from skytile.geometry.objects import as_xyxy
from support import squares
from support.flights import ROOT, put
from support.squares import BOXES, SIZE, png
from support.training import job, result

RETURNED = {
    "coco": "annotations/instances_unlabelled.json",
    "yolo": "",
    "cvat": "annotations.xml",
    "label-studio": "tasks.json",
}


def tiled(folder, files=None, **recipe):
    files = files or {"north/é a.png": png(BOXES)}
    skytile.tile(put(folder / "in", files), folder / "tiles", **{"tile": 128} | recipe)
    return skytile.open(folder / "tiles")


def prelabelled(folder, name, model=squares.MODEL):
    """The file that the tool gives back once every pre-label is accepted."""
    result("export", folder / "tiles", folder / name, f"--format={name}", "--prelabel", model)
    file = folder / name / RETURNED[name]
    if name == "label-studio":
        file.write_text(file.read_text().replace('"predictions"', '"annotations"'))
    return file


def untiled(folder, *files):
    done = result("untile", folder / "tiles", *files, "--out", folder / "labels.json")
    coco = json.loads((folder / "labels.json").read_text())
    return done, coco, as_xyxy(np.reshape([each["bbox"] for each in coco["annotations"]], (-1, 4)))


def assert_each_once(found, boxes, px=1):
    assert len(found) == len(boxes)
    misses = abs(found[:, None] - np.array(boxes)).max(2)
    assert max(misses.min(0).max(), misses.min(1).max()) <= px


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        *((name, {}) for name in RETURNED),
        ("coco", {"overlap": 0, "edge": "pad"}),
        ("cvat", {"scales": "1,0.5"}),
    ],
    ids=str,
)
def test_each_object_comes_back_once_and_whole(tmp_path, name, recipe):
    tiled(tmp_path, **recipe)
    done, _, found = untiled(tmp_path, prelabelled(tmp_path, name))
    assert_each_once(found, BOXES)
    assert (done["classes"], done["disagreements"], done["set_aside"]) == ({"cow": 4}, [], {})
    assert done["pieces"] > 4


def drawn(folder, data, boxes_by_place, rename="{}.png"):
    """A COCO file of the tiles at some (x, y), with class names and boxes in source pixels."""
    keys = {(row["x"], row["y"]): row["key"] for row in data.tiles.to_pylist()}
    images = [{"id": str(at), "file_name": rename.format(keys[at])} for at in boxes_by_place]
    annotations = [
        {"image_id": str(at), "category_id": name, "bbox": [x - at[0], y - at[1], r - x, b - y]}
        for at, boxes in boxes_by_place.items()
        for name, x, y, r, b in boxes
    ]
    categories = [{"id": name, "name": name} for name in ("cow", "ox")]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    folder.mkdir(exist_ok=True)
    (folder / "drawn.json").write_text(json.dumps(coco))
    return folder / "drawn.json"


@pytest.mark.parametrize(
    "rename",
    ["/data/upload/3/8f2a01bc-{}.png", "images/5d41402a__{}_AbC123x.png", "{}_png.rf.0123abcd.jpg"],
)
def test_tiles_are_known_under_the_names_that_tools_give(tmp_path, rename):
    file = drawn(tmp_path / "zip", tiled(tmp_path), {(96, 0): [("cow", 100, 9, 120, 30)]}, rename)
    archive = shutil.make_archive(tmp_path / "job", "zip", file.parent)
    assert untiled(tmp_path, archive)[2].tolist() == [[100, 9, 120, 30]]


def test_disagreements_are_listed_and_nothing_drawn_is_dropped(tmp_path):
    west = [("cow", 100, 0, 120, 20), ("cow", 100, 30, 120, 50), ("cow", 100, 60, 120, 80)]
    east = [("ox", 100, 30, 120, 50), ("cow", 100, 60, 120, 70), ("cow", 101, 91, 121, 109)]
    west.append(("cow", 100, 90, 120, 110))  # as near as two hands get
    done, coco, found = untiled(
        tmp_path, drawn(tmp_path, tiled(tmp_path), {(0, 0): west, (96, 0): east})
    )
    listed = [(each["kind"], each["bbox"][1]) for each in done["disagreements"]]
    assert listed == [("missing", 0), ("class", 30), ("extent", 60)]
    assert done["disagreements"][0]["tiles"][0].endswith("-x96-y0")
    assert (len(found), coco["info"]["disagreements"]) == (4, done["disagreements"])


def test_ground_that_nobody_reviewed_is_in_no_tile_and_is_not_scored(tmp_path):
    data = tiled(tmp_path, {"test/a.png": png(BOXES), "test/b.png": png([], 1)})
    file = drawn(
        tmp_path,
        data.select(keys=[k for k in data.tiles["key"].to_pylist() if k[0] == "a"]),
        {(0, 0): [("cow", *BOXES[0])], (96, 0): []},
    )
    [image] = untiled(tmp_path, file)[1]["images"]
    assert image["reviewed"] == [[0, 0, 128, 128], [96, 0, 128, 128]]
    shutil.copy(tmp_path / "labels.json", tmp_path / "in")
    skytile.tile(tmp_path / "in", tmp_path / "tiles", background="all")
    rows = (
        skytile.open(tmp_path / "tiles").select(splits=["train", "val", "test"]).tiles.to_pylist()
    )
    assert [(row["source"], row["x"], row["y"], row["objects"]) for row in rows] == [
        ("test/a.png", 0, 0, 1),
        ("test/a.png", 96, 0, 0),
    ]
    pytest.importorskip("hotcoco")
    text = b"f = lambda _: [([[10, 20, 30, 44], [0, 200, 9, 209]], [0.5, 1], ['cow'] * 2)]"
    model = put(tmp_path, {"own.py": text})
    assert result("evaluate", f"{model}/own.py:f", tmp_path / "tiles")["ap"] == pytest.approx(1)


def test_an_earlier_round_is_never_overwritten(tmp_path):
    data = tiled(tmp_path)
    first = drawn(tmp_path / "1", data, {(0, 0): [("cow", *BOXES[0])]})
    second = drawn(tmp_path / "2", data, {(96, 0): [("ox", 150, 0, 170, 20)]})
    untiled(tmp_path, first)
    code, _, err = job("untile", tmp_path / "tiles", second, "--out", tmp_path / "labels.json")
    assert (code, "give the earlier files too" in err) == (2, True)
    assert untiled(tmp_path, first, second)[0]["classes"] == {"cow": 1, "ox": 1}
    assert "not written by" in job("untile", tmp_path / "tiles", first, "--out", second)[2]


MISTAKES = {
    "a.json": (b"{", "holds no labels"),
    "b.json": (b'{"images": [{"id": 1, "file_name": "x.jpg"}], "annotations": []}', "is no tile"),
    "c.json": (b'[{"data": {"image": "a.jpg"}, "predictions": []}]', "predictions are not labels"),
    "d.zip": (b"PK", "cannot unpack"),
}


@pytest.mark.parametrize(("name", "case"), MISTAKES.items(), ids=MISTAKES)
def test_a_wrong_file_is_named_and_writes_nothing(boxed, tmp_path, name, case):
    file = put(tmp_path, {name: case[0]}) / name
    code, _, err = job("untile", boxed.store.url, file, "--out", tmp_path / "labels.json")
    assert (code, case[1] in err, os.listdir(tmp_path)) == (1, True, [name]), err


SHAPES = {
    "polygons": {"segmentation": [[60, 20, 300, 30, 280, 60, 70, 50]]},
    "oriented": {"bbox": [10, 30, 60, 20], "attributes": {"rotation": 30}},
    "boxes": {"point": [110.5, 40.25]},
}


@pytest.mark.parametrize("name", ["cvat", "label-studio", "coco"])
@pytest.mark.parametrize("shapes", SHAPES)
def test_outlines_oriented_boxes_and_points_come_back(tmp_path, name, shapes):
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": SIZE[0], "height": SIZE[1]}],
        "categories": [{"id": 1, "name": "<cow> & 田"}],
        "annotations": [{"image_id": 1, "category_id": 1} | SHAPES[shapes]],
    }
    files = {"train/a.png": png([]), "train/coco.json": json.dumps(coco).encode()}
    data = tiled(tmp_path, files, min_visible=0.01, rescue=False)
    assert (
        result("export", tmp_path / "tiles", tmp_path / "out", "--format", name)["shapes"] == shapes
    )
    done, back, _ = untiled(tmp_path, tmp_path / "out")
    [found], [source] = back["annotations"], data.records()
    truth = source.labels.objects
    assert done["classes"] == {"<cow> & 田": 1}
    if shapes == "boxes":
        assert found["point"] == [110.5, 40.25]
    else:
        ring = truth.corners[0] if shapes == "oriented" else truth.outlines[0][0]
        ours, theirs = (
            shapely.Polygon(np.reshape(r, (-1, 2))) for r in (*found["segmentation"], ring)
        )
        assert ours.hausdorff_distance(theirs) < 0.1


@pytest.mark.parametrize("tool", ["cvat", "label-studio"])
def test_the_tools_own_code_reads_an_export_and_its_exports_come_back(tmp_path, tool):
    if "SKYTILE_TEST_TOOLS" not in os.environ:
        pytest.skip("SKYTILE_TEST_TOOLS does not name a Python with datumaro and label-studio-sdk")
    tiled(tmp_path)
    flags = [f"--format={tool}", "--prelabel", squares.MODEL]
    result("export", tmp_path / "tiles", tmp_path / "out", *flags)
    command = [os.environ["SKYTILE_TEST_TOOLS"], ROOT / "tests/support/annotation_tools.py", tool]
    subprocess.run([*command, tmp_path / "out", tmp_path / "back"], check=True)
    folders = list((tmp_path / "back").iterdir())
    assert len(folders) >= 3
    for folder in folders:
        done, _, found = untiled(tmp_path, folder)
        assert (folder.name, done["classes"], done["set_aside"]) == (folder.name, {"cow": 4}, {})
        assert_each_once(found, BOXES)
        (tmp_path / "labels.json").unlink()


def test_the_true_boxes_of_real_cars_come_back_once_each(real_data, tmp_path):
    frames = sorted((real_data / "cars").glob("*.jpg"))
    data = tiled(tmp_path, {file.name: file.read_bytes() for file in frames}, tile=640)
    truth, answers = {}, {}
    for file in frames:
        rows = np.loadtxt(file.with_suffix(".txt"), ndmin=2)
        xyxy = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2])
        truth[file.name] = xyxy.clip(0, 1) * (Image.open(file).size * 2), rows[:, 0]
    for tile in data:
        xyxy, classes = truth[tile.record.source]
        boxes = (xyxy - (tile.record.x, tile.record.y) * 2).clip(0, 640)
        shown = (boxes[:, 2:] > boxes[:, :2]).all(1)
        answers[tile.image[::32, ::32].tobytes()] = (
            boxes[shown].tolist(),
            [1] * int(shown.sum()),
            classes[shown].tolist(),
        )
    text = f"known = {answers}\nf = lambda images: [known[i[::32, ::32].tobytes()] for i in images]"
    model = f"{put(tmp_path, {'oracle.py': text.encode()})}/oracle.py:f"

    done, coco, found = untiled(tmp_path, prelabelled(tmp_path, "cvat", model))
    assert (done["objects"], done["disagreements"]) == (855, [])
    owner = np.array([each["image_id"] for each in coco["annotations"]])
    for image in coco["images"]:
        assert_each_once(found[owner == image["id"]], truth[image["file_name"]][0], px=0.05)
