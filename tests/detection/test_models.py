"""Each kind of MODEL, against the code that the model comes from."""

import json
import os
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import skytile
from support import squares
from support.flights import ROOT, put, run_job, yolo
from support.training import job, result

pytestmark = pytest.mark.slow

PEER_LAYOUTS = {"yolo11n": False, "yolo11n+nms": True, "yolo26n+end": True, "yolo11n-obb": False}
PEER_LAYOUTS["yolo26n-obb+end"] = True  # whether each ends in a row an object


def predicted(model, images, folder, *flags):
    result("predict", model, images, "--out", folder / "found.parquet", *flags)
    return pq.read_table(folder / "found.parquet").to_pylist()


def box(row):
    return [row[side] for side in ("xmin", "ymin", "xmax", "ymax")]


def assert_same_boxes(ours, theirs, px=1):
    ours, theirs = np.array(ours), np.array(theirs)
    assert ours.shape == theirs.shape
    assert len(ours) > 2
    misses = abs(ours[:, None] - theirs).max(2)
    assert max(misses.min(0).max(), misses.min(1).max()) < px


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    from skytile.demo import draw_flights

    folder = put(tmp_path_factory.mktemp("tiles"), draw_flights())
    # Networks with random weights give steady boxes only on a corner with some detail, as here.
    frame = Image.open(folder / "2026-06-01/west-fields/images/DJI_0004.JPG").convert("RGB")
    frame.crop((0, 0, 256, 256)).save(folder / "whole.png")
    frame.crop((0, 0, 256, 200)).save(folder / "short.png")
    return folder


@pytest.fixture(scope="module")
def exported(tiles, tmp_path_factory):
    pytest.importorskip("onnxruntime")
    if "SKYTILE_TEST_PEERS" not in os.environ:
        pytest.skip("SKYTILE_TEST_PEERS does not name a Python that has Ultralytics")
    folder = tmp_path_factory.mktemp("exported")
    peer = [os.environ["SKYTILE_TEST_PEERS"], ROOT / "tests/support/ultralytics_peer.py"]
    images = f"{tiles}/whole.png,{tiles}/short.png"
    subprocess.run([*peer, folder, "256", images, *PEER_LAYOUTS], check=True, cwd=folder)
    return folder


@pytest.mark.parametrize("image", ["whole.png", "short.png"])
@pytest.mark.parametrize("name", PEER_LAYOUTS)
def test_an_export_gives_the_boxes_of_ultralytics(exported, tiles, tmp_path, name, image):
    from skytile.detection.models import open_model

    model = exported / f"{name}.onnx"
    assert open_model(model).load.args[1].end_to_end == PEER_LAYOUTS[name]
    theirs = np.array(json.loads((exported / f"{name}.json").read_text())[image])
    rows = predicted(model, tiles / image, tmp_path, "--min-score=0.25")
    # A score that is off by 0.01, or another class, counts as a pixel.
    ours = [[*(r["corners"] or box(r)), r["score"] * 100, int(r["class"])] for r in rows]
    theirs[:, -2] *= 100
    if "obb" in name:  # either may start at any corner
        ours, theirs = (
            [[*sorted(row[:8:2]), *sorted(row[1:8:2]), *row[8:]] for row in each]
            for each in (ours, theirs.tolist())
        )
    else:  # Ultralytics keeps what lay in the padding, as boxes with no area
        theirs = theirs[(theirs[:, 2:4] > theirs[:, :2]).all(1)]
    assert_same_boxes(ours, theirs)


def test_onnx_needs_no_torch(exported, tiles, tmp_path):
    put(tmp_path, {"torch.py": b"raise ImportError('no torch here')"})
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    flags = ["--out", tmp_path / "found.csv", "--pictures", tmp_path]
    done = run_job(
        "predict", exported / "yolo11n.onnx", tiles / "whole.png", *flags, env=environment
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("decoded", [False, True], ids=["raw", "decoded"])
def test_an_export_gives_the_boxes_of_yolox(tiles, tmp_path, decoded):
    pytest.importorskip("onnxruntime")
    torch, config = pytest.importorskip("torch"), pytest.importorskip("yolox.config")
    from yolox.utils import postprocess

    torch.manual_seed(0)
    settings = config.YoloxConfig.get_named_config("yolox_nano")
    settings.num_classes = 2
    network = settings.get_model()
    bgr = np.array(Image.open(tiles / "whole.png"))[..., ::-1].copy()
    sample = torch.from_numpy(bgr).permute(2, 0, 1)[None].float()
    network.eval()
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.train().momentum = 1
                layer.weight.fill_(0.3)
        network(sample)
        network.eval()
        for layer in [*network.head.obj_preds, *network.head.cls_preds]:
            layer.weight *= 10
            layer.bias.zero_()
        output = network(sample)
    least = float((output[0, :, 4] * output[0, :, 5:].amax(1)).sort().values[-21:-19].mean())
    [theirs] = postprocess(output, 2, least, 0.65)
    network.head.decode_in_inference = decoded
    torch.onnx.export(network, (sample,), tmp_path / "x.onnx", dynamo=False)

    code, _, err = job("predict", tmp_path / "x.onnx", tiles, "--out", tmp_path / "a.json")
    assert (code, "its 2 classes; give them in --classes" in err) == (2, True)
    flags = ["--classes=0,1", f"--min-score={least}"]
    rows = predicted(tmp_path / "x.onnx", tiles / "whole.png", tmp_path, *flags)
    theirs = np.column_stack([theirs[:, :4].clip(0, 256), theirs[:, 6]])
    theirs = theirs[(theirs[:, 2:4] > theirs[:, :2]).all(1)]  # Some lie wholly outside the tile.
    assert_same_boxes([[*box(row), int(row["class"])] for row in rows], theirs, px=0.1)


def test_detr_agrees_with_its_pipeline_by_name_and_from_a_folder(detr, real_data, tmp_path):
    from transformers import pipeline

    frame = Image.open(min((real_data / "cars").glob("DJI_0005*.jpg")))
    frame.crop((600, 300, 1240, 940)).save(tmp_path / "tile.png")
    detector = pipeline("object-detection", detr, device="cpu")
    found = detector(str(tmp_path / "tile.png"), threshold=0.1)
    theirs = [np.clip([*each["box"].values()], 0, 640) for each in found]
    detector.save_pretrained(tmp_path / "saved")
    for name in (detr, tmp_path / "saved"):
        rows = predicted(f"hf:{name}", tmp_path / "tile.png", tmp_path, "--min-score=0.1")
        assert_same_boxes(list(map(box, rows)), theirs, px=1.01)  # the pipeline rounds down
        assert sorted(row["class"] for row in rows) == sorted(each["label"] for each in found)


def test_any_model_is_evaluated(tmp_path):
    pytest.importorskip("hotcoco")
    labels = yolo([(1, *each) for each in squares.BOXES], squares.SIZE)
    files = {"classes.txt": b"goat\ncow\n", "test/a.png": squares.png(squares.BOXES)}
    skytile.tile(put(tmp_path / "in", files | {"test/a.txt": labels}), tmp_path / "tiles")
    scores = result("evaluate", squares.MODEL, tmp_path / "tiles", "--tile=128")
    assert (scores["by_class"]["cow"]["ap"], scores["plot"]) == (pytest.approx(1), None)
    skytile.tile(tmp_path / "in", tmp_path / "oxen", rename="cow=ox")
    code, _, err = job("evaluate", squares.MODEL, tmp_path / "oxen")
    assert (code, "knows cow, and the dataset has none" in err) == (2, True)


def test_points_are_scored_by_distance(tmp_path):
    pytest.importorskip("hotcoco")
    table = b"image,x,y,label\na.png,25,32,cow\na.png,200,250,cow\n"
    put(tmp_path / "in", {"test/a.png": squares.png(squares.BOXES[:1]), "test/points.csv": table})
    skytile.tile(tmp_path / "in", tmp_path / "tiles")
    command = "evaluate", squares.MODEL, tmp_path / "tiles"
    points = result(*command)["points"]
    assert (points["precision"], points["recall"], points["count_error"]) == (1, 0.5, -1)
    assert result(*command, "--radius=4")["points"]["recall"] == 0
    assert ["cow", "2", "1", "1.000", "0.500", "-1"] in map(str.split, job(*command)[1].split("\n"))


FUNCTIONS = b"""
def few(images): return []
def pairs(images): return [([], []) for _ in images]
def xywh(images): return [([[50, 50, 5, 5]], [1], ["a"]) for _ in images]
def nan(images): return [([[0, 0, 5, 5]], [float("nan")], ["a"]) for _ in images]
def one_name(images): return [([[0, 0, 5, 5]], [1], "a") for _ in images]
def fails(images): return 1 / 0
class Unbuilt:
    def __init__(self): open("no-weights.pt")
"""
MISTAKES = {
    "best.pt": (2, "yolo export model=best.pt format=onnx"),
    "best.pth": (2, "--weights best.pth"),
    "own.py": (2, "FILE.py:NAME"),
    "own.py:absent": (2, "no function or class called absent"),
    "own.py:few": (1, "0 answers for 1 images"),
    "own.py:pairs": (1, "(xyxy, scores, class names)"),
    "own.py:xywh": (1, "xyxy is two corners"),
    "own.py:nan": (1, "not finite"),
    "own.py:one_name": (1, "(xyxy, scores, class names)"),
    "own.py:fails": (1, "own.py, line 7"),
    "own.py:Unbuilt": (1, "cannot build Unbuilt: FileNotFoundError"),
    "own.onnx": (1, "is not an Ultralytics or YOLOX detector"),
    "hf:nobody/nothing": (1, "cannot load hf:nobody/nothing"),
}


@pytest.mark.parametrize(("model", "expected"), MISTAKES.items(), ids=MISTAKES)
def test_a_wrong_model_is_named_and_writes_nothing(tmp_path, monkeypatch, model, expected):
    if needed := {"own.onnx": "onnxruntime", "hf:nobody/nothing": "transformers"}.get(model):
        pytest.importorskip(needed)
    files = {"own.py": FUNCTIONS, "own.onnx": b"not a graph", "a.png": squares.png([])}
    monkeypatch.chdir(put(tmp_path, files))
    code, _, err = job("predict", model, "a.png", "--out", "found.json")
    assert (code, expected[1] in err) == (expected[0], True), err
    assert sorted(os.listdir()) == sorted(files)


@pytest.mark.parametrize(
    ("model", "package", "extra"),
    [("a.onnx", "onnxruntime", "onnx"), ("hf:a", "transformers", "hf")],
)
def test_each_kind_names_its_extra(monkeypatch, model, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    for name in ("onnx_file", "hugging_face"):
        monkeypatch.delitem(sys.modules, f"skytile.detection.models.{name}", raising=False)
    code, _, err = job("predict", model, "in", "--out", "found.json")
    assert (code, f'pip install ".[{extra}]"' in err) == (1, True)
