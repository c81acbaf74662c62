import io
import json
import shutil
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

import skytile
from support.flights import SMALL, flight, put
from support.training import TINY, job, result

pytest.importorskip("yolox")

import safetensors.torch
import torch
from yolox.config import YoloxConfig

from skytile.detection.scoring import Score
from skytile.detection.yolox import loop, starting_weights
from skytile.detection.yolox.optimizer import make_optimizer, rate_at
from skytile.detection.yolox.run_folder import RunFolder
from skytile.detection.yolox.settings import Settings
from skytile.storage import open_store

pytestmark = pytest.mark.slow


def weights_of(run, name="weights"):
    return safetensors.torch.load(open_store(run).read(f"{name}.safetensors"))


def same(a, b):
    return all(torch.equal(a[name], b[name]) for name in a.keys() - {"record"})


def test_an_interrupted_run_goes_on_to_the_same_weights(
    small, place, tmp_path_factory, monkeypatch
):
    flags = [*TINY, "--steps=6", "--validate-every=2"]
    unbroken = tmp_path_factory.mktemp("unbroken")
    expected = result("train", small, "--out", unbroken, *flags)

    def interrupt(step, *others):
        if step == 3:
            raise KeyboardInterrupt
        return rate_at(step, *others)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "rate_at", interrupt)
        assert job("train", small, "--out", place, *flags)[0] == 1
    assert RunFolder(open_store(place)).record().step == 2
    resumed = result("train", small, "--out", place, "--device=cpu")
    assert [p["loss"] for p in resumed["history"]] == [p["loss"] for p in expected["history"]]
    assert same(weights_of(place, "checkpoint"), weights_of(unbroken, "checkpoint"))
    assert result("train", small, "--out", place) == resumed, "a finished run is left alone"


def test_the_best_weights_are_kept_and_patience_runs_out(small, tmp_path, monkeypatch):
    values, states = iter([0.1, 0.5, 0.4, 0.3, 0.9]), []

    def validate(trainer):
        states.append({name: value.clone() for name, value in trainer.network.state_dict().items()})
        return Score(1, next(values), 0.0)

    monkeypatch.setattr(loop._Trainer, "_validate", validate)
    done = result("train", small, "--out", tmp_path, *TINY, "--validate-every=1", "--patience=2")
    assert (done["steps"], done["best_step"], done["stopped_early"]) == (4, 2, True)
    assert [same(state, weights_of(tmp_path)) for state in states] == [False, True, False, False]


def test_a_run_stays_on_its_snapshot_and_can_be_lengthened(tmp_path):
    source, dest, run = put(tmp_path / "in", flight("a", 2)), tmp_path / "tiles", tmp_path / "run"
    skytile.tile(source, dest, **SMALL, split="train=1")
    steps = -(-len(skytile.open(dest)) // 4)
    assert "there are no val objects" in job("train", dest, "--out", run, *TINY, "--steps=1")[1]
    skytile.tile(put(source, flight("b", 2)), dest)
    assert result("train", dest, "--out", run, "--epochs=2")["steps"] == 2 * steps
    record = json.loads((run / "run.json").read_text())
    assert (record["snapshot"], record["classes"]) == (1, ["cow", "car"])
    code, _, err = job("train", dest, "--out", run, "--snapshot=2")
    assert (code, "trained on other tiles (snapshot 1" in err) == (2, True)


def test_the_schedules():
    network = torch.nn.Conv2d(3, 3, 1)
    tuning, scratch = Settings(), Settings(weights="none")
    optimizer = make_optimizer(network, tuning)
    assert isinstance(optimizer, torch.optim.SGD)
    assert [group["weight_decay"] for group in optimizer.param_groups] == [5e-4, 0]
    rates = [rate_at(step, tuning, 10, 200) for step in (0, 9, 10, 20)]
    assert rates == pytest.approx([5e-4, 5e-4, 5e-4 * 0.98, 5e-4 * 0.98**2])
    first, highest, last = (rate_at(step, scratch, 10, 1000) for step in (0, 50, 999))
    assert max(first, last) < highest / 20


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A folder served on loopback in place of YOLOX's release, with an empty cache."""
    folder = tmp_path / "release"
    folder.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.02]).start()
    monkeypatch.setattr(starting_weights, "RELEASE", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("YOLOX_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


def test_coco_weights_are_downloaded_once_and_get_new_class_layers(small, release, tmp_path):
    upstream = YoloxConfig.get_named_config("yolox_nano").get_model().state_dict()
    torch.save({"model": upstream, "start_epoch": 300}, release / "yolox_nano.pth")
    result("train", small, "--out", tmp_path / "a", "--model=nano", "--steps=0")
    ours = weights_of(tmp_path / "a")
    changed = {
        name.split(".")[1] for name in upstream if not torch.equal(upstream[name], ours[name])
    }
    assert changed == {"cls_preds"}
    (release / "yolox_nano.pth").unlink()
    flags = ["--model=nano", "--steps=1", "--batch=2"]
    assert result("train", small, "--out", tmp_path / "b", *flags)["history"][0]["rate"] == 5e-4


@pytest.mark.parametrize(
    ("served", "message"), [(None, "--weights FILE"), (b"<html>Sign in", "not a file of YOLOX")]
)
def test_a_failed_download_leaves_nothing_behind(small, release, tmp_path, served, message):
    if served:
        (release / "yolox_s.pth").write_bytes(served)
    code, _, err = job("train", small, "--out", tmp_path / "run")
    assert (code, message in err) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["release"]


def test_weights_of_another_run_are_taken_whole(small, untrained, tmp_path):
    flags = ["--weights", untrained / "weights.safetensors", "--steps=0", "--seed=5"]
    code, _, err = job("train", small, "--out", tmp_path, *flags)
    assert (code, "is not a YOLOX-s" in err) == (2, True)
    result("train", small, "--out", tmp_path, *flags, "--model=nano")
    assert same(weights_of(tmp_path), weights_of(untrained))


@pytest.mark.parametrize("module", [b"numpy._core", b"numpy.core"], ids=["NumPy 2", "NumPy 1"])
def test_a_checkpoint_of_yoloxs_own_trainer_loads(small, untrained, tmp_path, module):
    file = io.BytesIO()
    saved = {"model": weights_of(untrained), "best_ap": np.float64(0.4), "curr_ap": np.float32(0.3)}
    torch.save(saved, file, _use_new_zipfile_serialization=False)
    assert b"numpy._core" in file.getvalue()
    (tmp_path / "best_ckpt.pth").write_bytes(file.getvalue().replace(b"numpy._core", module))
    flags = ["--weights", tmp_path / "best_ckpt.pth", "--steps=0", "--seed=5", "--model=nano"]
    result("train", small, "--out", tmp_path / "run", *flags)
    assert same(weights_of(tmp_path / "run"), weights_of(untrained))


def test_code_in_a_weights_file_is_not_run(small, tmp_path):
    class Touch:
        def __reduce__(self):
            return io.open, (str(tmp_path / "touched"), "w")

    torch.save({"model": Touch()}, tmp_path / "w.pth")
    code, _, err = job("train", small, "--out", tmp_path / "run", "--weights", tmp_path / "w.pth")
    assert (code, "holds code" in err) == (1, True)
    assert not (tmp_path / "touched").exists()


MISTAKES = {
    "another model": (["--model=tiny"], {}, 2, "with --model nano, not tiny"),
    "two lengths": (["--epochs=1", "--steps=1"], {}, 2, "give one"),
    "not a number": (["--contrast=nan"], {}, 2, "not a number"),
    "a damaged checkpoint": ([], {"checkpoint.safetensors": b"x" * 20}, 1, "is damaged"),
    "no checkpoint": (TINY, {"checkpoint.safetensors": None}, 1, "name a new --out"),
}


@pytest.mark.parametrize(("flags", "files", "code", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_leaves_the_run_as_it_was(
    small, untrained, tmp_path, flags, files, code, message
):
    run = shutil.copytree(untrained, tmp_path / "run")
    for name, data in files.items():
        (run / name).write_bytes(data) if data else (run / name).unlink()
    found, _, err = job("train", small, "--out", run, *flags)
    assert (found, message in err) == (code, True), err
    assert same(weights_of(run), weights_of(untrained))


def test_divergence_is_reported(small, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "rate_at", lambda *_: 1e30)
    code, _, err = job("train", small, "--out", tmp_path, *TINY, "--steps=5")
    assert (code, "lower --rate" in err) == (1, True)


@pytest.mark.parametrize("command", ["train a --out b", "predict a b --out c.json", "evaluate a b"])
def test_without_the_extra_each_job_names_it(command, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("skytile.detection.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "torch", None)
    code, _, err = job(*command.split())
    assert (code, 'pip install ".[train]"' in err) == (1, True)
