"""The recipes in the manual, as they stand there, on a few tiny tiles."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

import skytile
from support.manual import code_under
from support.painted import painted_flight
from support.training import job, result

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"tile": 96, "split": "train=0.5,val=0.25,test=0.25", "split_by": "image"}
    skytile.tile(painted_flight("in", 4), "out/demo", **settings)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # More of them crawl on a busy machine.
    yield
    torch.set_num_threads(threads)


def run(heading, name="__main__"):
    names = {"__name__": name}
    exec(code_under("recipes.md", heading)["python"], names)
    return names


def test_mask_r_cnn(monkeypatch):
    from torchvision.models import detection

    few = {"box_batch_size_per_image": 8, "rpn_post_nms_top_n_train": 8}  # proposals, for speed
    build = detection.maskrcnn_resnet50_fpn
    monkeypatch.setattr(detection, "maskrcnn_resnet50_fpn", lambda **given: build(**given, **few))
    names = run("Mask R-CNN")
    assert 0 < names["losses"]["loss_mask"] < float("inf")
    assert names["model"].roi_heads.mask_predictor.mask_fcn_logits.weight.grad.any()


def test_lightning_sees_a_new_epoch_in_each_pass():
    pytest.importorskip("albumentations")
    lightning = pytest.importorskip("lightning")
    names, seen = run("Lightning", "recipe"), []

    class Watcher(lightning.Callback):
        def on_train_batch_end(self, trainer, module, outputs, batch, number):
            assert outputs["loss"].isfinite()
            seen.append([(target["key"], target["boxes"].tolist()) for target in batch[1]])

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=2, limit_train_batches=1, callbacks=Watcher(), **quiet)
    trainer.fit(names["Detector"](), names["loader"])
    first, second = seen
    assert first != second


def test_a_detr_from_trainer_goes_through_evaluate(detr):
    pytest.importorskip("accelerate")
    state = run("Hugging Face")["trainer"].state
    assert state.global_step == 2
    assert 0 < state.log_history[-1]["train_loss"] < float("inf")
    config = json.loads(Path("out/detr/config.json").read_text())
    assert list(config["id2label"].values()) == skytile.open("out/demo").classes
    scored = result(*shlex.split(code_under("recipes.md", "Hugging Face")["sh"])[1:])
    assert scored["sources"] == 1
    assert 0 <= scored["ap50"] <= 1


def test_ultralytics_trains_on_an_export(tmp_path):
    if "SKYTILE_TEST_PEERS" not in os.environ:
        pytest.skip("SKYTILE_TEST_PEERS does not name a Python that has Ultralytics")
    export, train = code_under("recipes.md", "Ultralytics")["sh"].splitlines()
    assert job(*shlex.split(export)[1:])[0] == 0
    # Ultralytics downloads a font unless it finds one under this name.
    (tmp_path / "Ultralytics").mkdir()
    (tmp_path / "Ultralytics/Arial.ttf").touch()
    environment = os.environ | {
        "PATH": f"{Path(os.environ['SKYTILE_TEST_PEERS']).parent}{os.pathsep}{os.environ['PATH']}",
        "YOLO_CONFIG_DIR": str(tmp_path),
        "YOLO_AUTOINSTALL": "false",
    }
    small = train.replace("imgsz=640", "imgsz=96 batch=2 plots=False amp=False")
    subprocess.run(["bash", "-ec", small], env=environment, check=True)
    header, row = (line.split(",") for line in Path("out/train/results.csv").read_text().split())
    assert float(row[header.index("train/box_loss")]) > 0
