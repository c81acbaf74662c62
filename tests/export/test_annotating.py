"""Tiles out to annotation: which ones, in which files, and marked as whose."""

import json
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely

import skytile
from support import squares
from support.drawn import draw
from support.flights import put
from support.squares import BOXES, png
from support.training import job, result


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    files = {"north/a.png": png(BOXES[:1]), "south/b.png": png([], 1)}
    skytile.tile(put(folder / "in", files), folder / "tiles", tile=128)
    return folder / "tiles"


def test_prelabels_are_marked_as_the_models_in_every_format(unlabelled, tmp_path):
    for name in ("coco", "yolo", "cvat", "label-studio"):
        flags = [f"--format={name}", "--prelabel", squares.MODEL, "--flight=north"]
        done = result("export", unlabelled, tmp_path / name, *flags)
        assert (done["splits"], done["prelabels"]) == ({"unlabelled": 12}, 1)
    coco = json.loads((tmp_path / "coco/annotations/instances_unlabelled.json").read_text())
    [box] = coco["annotations"]
    assert (box["bbox"], box["score"], box["model"]) == ([10, 20, 20, 24], 0.9, "squares.py:detect")
    assert "guesses of" in (tmp_path / "yolo/data.yaml").read_text()
    assert len(list(tmp_path.glob("yolo/labels/*/*"))) == 1, "an empty file would claim emptiness"
    [box] = ElementTree.parse(tmp_path / "cvat/annotations.xml").iter("box")
    assert (box.get("source"), box.get("label"), box.get("ybr")) == ("auto", "cow", "44.00")
    tasks = json.loads((tmp_path / "label-studio/tasks.json").read_text())
    assert {tuple(task) for task in tasks} == {("data", "predictions")}
    assert (tmp_path / tasks[0]["data"]["image"].partition("?d=")[2]).is_file()


def test_a_split_a_flight_or_a_class_is_exported_alone(boxed, tmp_path):
    def exported(*flags):
        return result("export", boxed.store.url, tmp_path, "--format=yolo", *flags)

    assert list(exported("--split=valid")["splits"]) == ["val"]
    name = boxed.classes[0]
    chosen = boxed.select(classes=[name], splits=["train"])
    assert exported("--class", name, "--split=train")["tiles"] == len(chosen)
    assert exported("--split=unlabelled")["tiles"] == len(boxed.select(flights=["new"]))
    assert not list(tmp_path.glob("labels/*/*"))


MISTAKES = {
    "only unlabelled tiles": ([], 1, "export --split unlabelled"),
    "mixed": (["--split=unlabelled", "--split=train"], 2, "export them apart"),
    "pre-labels over labels": (["--split=train", f"--prelabel={squares.MODEL}"], 2, "replace"),
    "no such flight": (["--split=unlabelled", "--flight=east"], 2, "east"),
}


@pytest.mark.parametrize(("flags", "code", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_and_writes_nothing(unlabelled, tmp_path, flags, code, message):
    found, _, err = job("export", unlabelled, tmp_path, "--format=cvat", *flags)
    assert (found, message in err, list(tmp_path.iterdir())) == (code, True, []), err


def chosen(dest, out, *flags):
    result("export", dest, out, "--format=coco", "--split=unlabelled", *flags)
    return json.loads((out / "annotations/instances_unlabelled.json").read_text())["images"]


def test_the_most_doubtful_tiles_are_chosen_from_every_flight(tmp_path):
    # The shade of each picture is the score that the model gives in it.
    shades = {"a/1": 50, "a/2": 45, "a/3": 55, "a/4": 42, "a/5": 99, "b/1": 25, "b/2": 2}
    files = {f"{name}.png": png([], shade, (64, 64)) for name, shade in shades.items()}
    files["own.py"] = b"f = lambda ims: [([[0, 0, 9, 9]], [im.max() / 100], ['a']) for im in ims]"
    skytile.tile(put(tmp_path / "in", files), tmp_path / "tiles")
    flags = ["--most=2", f"--prelabel={tmp_path}/in/own.py:f"]
    images = chosen(tmp_path / "tiles", tmp_path / "out", *flags)
    assert sorted(image["source"] for image in images) == ["a/1.png", "b/1.png"]


def test_ground_that_many_frames_show_is_chosen_once(tmp_path):
    survey = draw("no_gps", tmp_path / "in", frames=9, ground="generated")
    for file in (tmp_path / "in").rglob("*.txt"):
        file.unlink()
    skytile.tile(tmp_path / "in", tmp_path / "tiles", tile=128)

    def share_repeated(images):
        square = np.array([[0, 0], [128, 0], [128, 128], [0, 128]])
        cameras = (survey.shots[image["source"]].camera for image in images)
        corners = (square + np.array([image["x"], image["y"]]) for image in images)
        polygons = [shapely.Polygon(c.to_ground(p)) for c, p in zip(cameras, corners, strict=True)]
        return 1 - shapely.union_all(polygons).area / shapely.area(polygons).sum()

    images = chosen(tmp_path / "tiles", tmp_path / "out", "--most=15")
    assert len(images) == 15 > max(Counter(image["source"] for image in images).values())
    blind = chosen(tmp_path / "tiles", tmp_path / "blind", "--most=15", f"--source={tmp_path}/gone")
    assert share_repeated(images) < 0.02 < 0.05 < share_repeated(blind)
