"""`predict` and `evaluate`, with a detector of white squares in place of a trained network."""

import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

import skytile
from support.flights import put, yolo
from support.squares import BOXES, SIZE, boxes_of, painted, png
from support.training import TINY, job, result

pytest.importorskip("yolox")

from skytile.detection.detections import Detections
from skytile.detection.evaluation import HeldOut
from skytile.detection.inference import slicing
from skytile.detection.settings import Options
from skytile.detection.yolox.network import Network
from skytile.geometry.grid import Grid
from skytile.geometry.objects import Objects
from skytile.recipe import Recipe
from skytile.sources.header import Header
from skytile.sources.source import ZONES, Source

pytestmark = pytest.mark.slow


@pytest.fixture
def sizes_seen(monkeypatch):
    seen = []

    def white_squares(network, images, min_score):
        seen.extend(tuple(image.shape[:0:-1]) for image in images)
        return [Detections.of(boxes_of(image[0].cpu() > 127), 0.9) for image in images]

    monkeypatch.setattr(Network, "detect", white_squares)
    return seen


def trained(folder, names=b"cow\nsheep\n", **recipe):
    """The test split has one source with objects, and one with an unlabelled square."""
    labels = yolo([(names.split().index(b"cow"), *box) for box in BOXES], SIZE)
    files = {"classes.txt": names, "test/empty.png": png(BOXES[:1], 1), "test/empty.txt": b""}
    for shade, name in enumerate(["train/a", "test/full"], 2):
        files |= {f"{name}.png": png(BOXES, shade), f"{name}.txt": labels}
    skytile.tile(put(folder / "in", files), folder / "tiles", tile=128, **recipe)
    result("train", folder / "tiles", "--out", folder / "run", *TINY, "--steps=0")
    return folder


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("squares"))


def boxes_in(file):
    rows = json.loads(file.read_text())
    return sorted([x, y, x + w, y + h] for x, y, w, h in (row["bbox"] for row in rows))


RECIPES = {
    "whole": ({}, "whole", {SIZE}),
    "sliced": ({}, "sliced", {(128, 128)}),
    "trained without edges or overlap": ({"edge": "drop", "overlap": 0}, "sliced", {(128, 128)}),
    "trained on half-size copies": ({"scales": "0.5"}, "whole", {(200, 150)}),
    "trained at two scales": ({"scales": "1,0.25"}, "sliced", {(128, 128), (100, 75)}),
}


@pytest.mark.parametrize(("recipe", "mode", "sizes"), RECIPES.values(), ids=RECIPES)
def test_each_object_is_found_once_in_the_images_pixels(tmp_path, sizes_seen, recipe, mode, sizes):
    trained(tmp_path, **recipe)
    out = tmp_path / "found.json"
    result("predict", tmp_path / "run", tmp_path / "in/train", "--out", out, "--mode", mode)
    assert np.array(boxes_in(out)) == pytest.approx(np.array(sorted(BOXES)), abs=2)
    assert set(sizes_seen) == sizes


@pytest.mark.parametrize(
    ("tile", "trained", "used"),
    [
        pytest.param((640, 640), 320, 320, id="more than usual is kept"),
        pytest.param((640, 1280), 200, 0.2, id="less than a fifth of one side"),
    ],
)
def test_slices_overlap_by_at_least_a_fifth(tile, trained, used):
    recipe = Recipe(tile=tile, overlap=trained, edge="drop")
    assert slicing.Slicer.of(recipe, Options()).recipe == Recipe(tile=tile, overlap=used)


def test_a_bad_image_stops_nothing_on_any_store(squares, place, sizes_seen):
    files = {
        "a.png": png([]),
        "b/cut.png": png(BOXES)[:200],
        "c/é 田.PNG": png(BOXES),
        "._c.png": b"",
    }
    put(f"{place}/in", files)
    flags = ["--out", f"{place}/found.json", "--pictures", f"{place}/in/drawn"]
    for _ in range(2):  # the second time, there are pictures among the images
        done = result("predict", squares / "run", f"{place}/in", *flags)
        assert (done["images"], list(done["set_aside"])) == (2, ["b/cut.png"])
    store = skytile.storage.open_store(place)
    rows = json.loads(store.read("found.json"))
    assert [(r["image_id"], r["file_name"], r["category_id"]) for r in rows] == [
        (3, "c/é 田.PNG", 1)
    ] * 4
    drawn = np.asarray(Image.open(io.BytesIO(store.read("in/drawn/c/é 田.PNG.boxes.jpg"))), int)
    assert drawn[120, 200, 0] - drawn[120, 200, 2] > 50, "a red edge"


def test_evaluation_counts_empty_sources_unless_told_not_to(squares, sizes_seen):
    arguments = "evaluate", squares / "run", squares / "tiles"
    every, some = result(*arguments), result(*arguments, "--only-with-objects")
    assert (every["sources"], every["count"], every["ap50"]) == (2, 4, pytest.approx(0.8))
    assert (some["sources"], some["ap50"], some["ap"]) == pytest.approx((1, 1, 1))
    rows = [line.split() for line in job(*arguments)[1].splitlines()]
    assert ["cow", "4", "0.800", "0.800"] in rows
    assert ["sheep", "0", "-", "-"] in rows
    assert ["4,800", "to", "4,800", "1", "1.000", "1.000"] in rows


def test_classes_are_matched_by_name_and_sources_may_move(squares, tmp_path, sizes_seen):
    trained(tmp_path, names=b"goat\ncow\n")
    moved = shutil.move(tmp_path / "in", tmp_path / "moved")
    scores = result("evaluate", squares / "run", tmp_path / "tiles", "--source", moved)
    assert scores["by_class"]["cow"]["ap50"] == pytest.approx(0.8)


def test_another_dataset_gets_its_own_plot_and_its_new_classes_named(squares, tmp_path, sizes_seen):
    skytile.tile(squares / "in", tmp_path / "tiles", rename="cow=goat")
    own = result("evaluate", squares / "run", squares / "tiles")
    other = result("evaluate", squares / "run", tmp_path / "tiles")
    assert (own["unknown_classes"], other["unknown_classes"]) == ([], ["goat"])
    assert own["plot"] == str(squares / "run/test-sliced.png") != other["plot"]
    assert "never knew count as 0: goat" in job("evaluate", squares / "run", tmp_path / "tiles")[1]


def test_only_a_splits_own_ground_is_scored():
    zones = Grid.of(np.array([[ZONES["train"], ZONES["test"]]]))
    boxes = [[10, 10, 20, 20], [195, 10, 215, 20], [300, 10, 320, 20], [390, 290, 400, 300]]
    source = replace(Source("a.tif", "", 0, ""), zones=zones)
    part = HeldOut(source, Header("tiff", *SIZE), Objects.of(boxes), "test")
    assert part.truth.ignored.tolist() == [True, True, False, False]
    assert part.own(Detections.of(boxes)).xyxy.tolist() == boxes[1:]


def test_an_orthomosaic_is_scored_on_its_test_ground_alone(tmp_path, sizes_seen):
    size = (4096, 4096)
    corners = np.mgrid[20:4000:150, 20:4000:150].reshape(2, -1).T
    boxes = np.hstack([corners, corners + 20]).tolist()
    put(tmp_path / "in", {"a.txt": yolo([(0, *box) for box in boxes], size)})
    place = [(33550, "d", 3, (0.1, 0.1, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 5e6, 0))]
    place.append((34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32632)))
    options = {"tile": (256, 256), "compression": "zlib", "extratags": place}
    tifffile.imwrite(tmp_path / "in/a.tif", painted(boxes, size, shade=9), **options)
    skytile.tile(tmp_path / "in", tmp_path / "tiles", tile=128)
    assert skytile.open(tmp_path / "tiles").sources["split"].to_pylist() == ["mixed"]
    result("train", tmp_path / "tiles", "--out", tmp_path / "run", *TINY, "--steps=0")
    scores = result("evaluate", tmp_path / "run", tmp_path / "tiles")
    assert scores["ap"] == pytest.approx(1)
    assert 0 < scores["count"] < len(boxes) / 4
    assert len(sizes_seen) < 40 * 40 / 3


MISTAKES = {
    "no run": ("predict {0}/in {0}/in --out {1}/a.json", 1, "holds no run"),
    "weights for RUN": ("predict {0}/run/weights.safetensors a --out a.json", 1, "name a folder"),
    "tiles for IMAGES": ("predict {0}/run {0}/tiles --out {1}/a.json", 1, "; IMAGES is the"),
    "no images": ("predict {0}/run {1}/nowhere --out {1}/a.json", 1, "IMAGES"),
    "only bad images": ("predict {0}/run {1}/bad.jpg --out {1}/a.json", 1, "bad.jpg: the file"),
    "a folder for the results": ("predict {0}/run {0}/in --out {1}", 2, "ends in .json"),
    "too large to be whole": ("predict {0}/run {0}/in --out {1}/a.json --mode whole", 2, "sliced"),
    "run and dataset swapped": ("evaluate {0}/tiles {0}/run", 1, "holds no run"),
    "an empty split": ("evaluate {0}/run {0}/tiles --split valid", 2, "have: train, test"),
    "sources that are gone": ("evaluate {0}/run {0}/tiles --source {1}", 1, "--source"),
}


@pytest.mark.parametrize(("command", "code", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_and_writes_nothing(
    squares, tmp_path, monkeypatch, command, code, message
):
    monkeypatch.setattr(slicing, "MAX_WHOLE_PIXELS", 1000)
    put(tmp_path, {"bad.jpg": b"not a picture"})
    found, _, err = job(*(word.format(squares, tmp_path) for word in command.split()))
    assert (found, message in err) == (code, True), err
    assert [path.name for path in tmp_path.iterdir()] == ["bad.jpg"]
