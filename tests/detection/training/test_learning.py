"""A short run on the demo flights learns, as seen through the three jobs."""

import json

import numpy as np
import pytest
from PIL import Image

import skytile
from support.flights import put
from support.training import job, result

pytest.importorskip("yolox")

from skytile.demo import draw_flights
from skytile.detection import scoring
from skytile.detection.detections import Detections
from skytile.geometry.objects import as_xyxy

pytestmark = pytest.mark.slow

SHORT = ["--model=nano", "--weights=none", "--batch=16", "--rate=0.01"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    # Whole flights are held out, and no time goes on validation.
    recipe = {"tile": 64, "overlap": 0.25, "split": "train=0.8,test=0.2", "split_by": "flight"}
    skytile.tile(put(folder / "flights", draw_flights()), folder / "tiles", **recipe)
    result("train", folder / "tiles", "--out", folder / "run", *SHORT, "--steps=200")
    return folder


@pytest.fixture(scope="module")
def scores(demo):
    return result("evaluate", demo / "run", demo / "tiles", "--mode=whole")


def test_it_scores_far_above_an_untrained_network(demo, scores):
    result("train", demo / "tiles", "--out", demo / "untrained", *SHORT, "--steps=0")
    assert result("evaluate", demo / "untrained", demo / "tiles", "--mode=whole")["ap50"] < 0.01
    assert scores["ap50"] > 0.3
    assert 0 < scores["ap"] < scores["ap50"]
    assert list(scores["by_class"]) == ["cow", "sheep", "car"]
    assert sum(each["count"] for each in scores["by_area"]) == scores["count"]
    assert Image.open(scores["plot"]).format == Image.open(demo / "run/curves.png").format == "PNG"


@pytest.mark.parametrize("mode", ["whole", "sliced"])
def test_predictions_lie_on_the_objects(demo, tmp_path, mode):
    data = skytile.open(demo / "tiles")
    source = max(data.records(["test"]), key=lambda source: len(source.labels.objects))
    arguments = ["--out", tmp_path / "found.json", "--pictures", tmp_path, "--mode", mode]
    code, out, _ = job("predict", demo / "run", demo / "flights" / source.path, *arguments)
    assert (code, "in 1 image" in out) == (0, True)

    rows = json.loads((tmp_path / "found.json").read_text())
    [(number, name)] = {(row["image_id"], row["file_name"]) for row in rows}
    assert (number, name) == (1, source.path.rpartition("/")[2])
    box, score, kind = (
        np.array([row[k] for row in rows]) for k in ("bbox", "score", "category_id")
    )
    image = scoring.Image(data.objects_of(source), Detections.of(as_xyxy(box), score, kind - 1))
    assert scoring.score([image], data.classes).ap50 > 0.3
    assert Image.open(tmp_path / f"{name}.boxes.jpg").size == source.header.size
