"""Two CPU ranks on one cluster, through the command and through `data.ray`."""

import json
import re
import shutil
import subprocess
import sys

import pytest

import skytile
from support.cluster import ray_cluster
from support.flights import ROOT, run_job
from support.training import TINY

pytestmark = pytest.mark.slow

pytest.importorskip("yolox")
pytest.importorskip("ray.train.torch")

OWN_LOOP = """
import json, sys
import ray.train, skytile
from ray.train.torch import TorchTrainer
from skytile.loading.ray_tiles import collate

def loop():
    seen = [
        [target["key"], list(image.shape), target["boxes"].tolist(), target["labels"].tolist()]
        for batch in ray.train.get_dataset_shard("val").iter_batches(batch_size=4)
        for image, target in zip(*collate(batch))
    ]
    with open(f"{folder}/{ray.train.get_context().get_world_rank()}.json", "w") as file:
        json.dump(seen, file)

data, folder = skytile.open(sys.argv[1]), sys.argv[2]
TorchTrainer(
    loop,
    datasets={"val": data.ray("val")},
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(storage_path=folder),
).fit()
"""


@pytest.fixture(scope="module")
def environment():
    with ray_cluster(3, environment={"PYTHONPATH": str(ROOT / "lib")}) as cluster:
        yield cluster.environment | {"RAY_ADDRESS": cluster.address}


def test_two_ranks_finish_an_epoch_together(small, tmp_path, environment):
    flags = [*TINY, "--epochs=1", "--workers=2", "--json"]
    done = run_job("train", small, "--out", tmp_path, *flags, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    [point] = json.loads(done.stdout)["history"]
    steps = -(-skytile.open(small).snapshot.counts.splits["train"].tiles // 4)
    assert (point["step"], point["tiles"], point["ap50"] is None) == (steps, 4 * steps, False)


def test_a_workers_error_reaches_the_user_as_a_message(small, tmp_path, environment):
    copy = shutil.copytree(small, tmp_path / "copy")
    shutil.rmtree(copy / "shards/train")
    flags = ["--out", tmp_path / "run", *TINY, "--workers=1"]
    done = run_job("train", copy, *flags, env=environment, timeout=300)
    assert done.returncode == 1
    assert re.search(r"^Error: \S+ is damaged .* rebuilds it$", done.stderr, re.M), done.stderr


def test_a_ray_dataset_feeds_ones_own_loop(small, tmp_path, environment):
    command = [sys.executable, "-c", OWN_LOOP, small, tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    expected = [
        [target["key"], list(image.shape), target["boxes"].tolist(), target["labels"].tolist()]
        for image, target in skytile.open(small).torch("val")
    ]
    assert len(first) == len(second)
    assert sorted(first + second) == sorted(expected)
