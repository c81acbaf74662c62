"""The jobs as `ray job submit` runs them, on a cluster of two nodes."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest
import yaml

import skytile
from skytile.storage import open_store
from support.cluster import ray_cluster
from support.flights import ROOT, SMALL, SMALL_FLAGS, contents, flight, put, tree
from support.processes import kill_tree, wait_until
from support.proxy import proxy_for

pytestmark = pytest.mark.xdist_group("ray")
TILE = ("python", "jobs/tile.py")


@pytest.fixture(scope="module")
def relay(s3):
    with proxy_for(s3) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def nodes(s3, relay):
    with ray_cluster(
        1, environment=s3.environment | {"AWS_ENDPOINT_URL": relay.endpoint}
    ) as cluster:
        yield cluster, cluster.add_node(1)


@pytest.fixture
def cluster(nodes):
    return nodes[0]


@pytest.fixture
def bucket(s3):
    bucket = s3.new_bucket()
    put(f"{bucket}/in", flight("north", 30) | flight("south", 12) | {"north/002.jpg": b"broken"})
    skytile.tile(f"{bucket}/in", f"{bucket}/local", **SMALL)
    return bucket


def test_without_a_working_dir(cluster, bucket):
    settings = SMALL | {"source": f"{bucket}/in", "dest": f"{bucket}/ray"}
    variables = {f"SKYTILE_{name.upper()}": str(value) for name, value in settings.items()}
    job = cluster.submit(*TILE, options=["--runtime-env-json", json.dumps({"env_vars": variables})])
    assert job.returncode == 0, job.stdout
    assert tree(f"{bucket}/ray") == tree(f"{bucket}/local")
    assert list(cluster.folder.glob("session_latest/logs/ray-data/*.log"))
    assert "Warning" not in job.stdout


def test_with_a_working_dir_and_the_recipe_file(cluster, bucket, tmp_path):
    for folder in ("jobs", "lib"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    settings = SMALL | {"source": f"{bucket}/in", "dest": f"{bucket}/ray"}
    (tmp_path / "jobs/tile.yaml").write_text(yaml.dump(settings))
    shutil.copy(ROOT / ".rayignore", tmp_path)
    put(tmp_path, {"flights/DJI_0001.JPG": b"stays here"})
    job = cluster.submit(*TILE, options=["--working-dir", "."], folder=tmp_path)
    uploaded = {
        path.name for path in cluster.folder.glob("session_latest/runtime_resources/**/*.*")
    }
    assert {"tile.yaml", "DJI_0001.JPG"} & uploaded == {"tile.yaml"}
    assert job.returncode == 0, job.stdout
    assert tree(f"{bucket}/ray") == tree(f"{bucket}/local")


def test_a_dest_in_rays_copy_of_the_working_dir_is_refused(cluster, tmp_path):
    command = ("python", ROOT / "jobs/tile.py", put(tmp_path / "in", flight("a", 1)), "out/a")
    job = cluster.submit(*command, options=["--working-dir", "."], folder=tmp_path)
    assert job.returncode != 0
    assert "an absolute path or a bucket" in job.stdout


def test_ray_data_reads_both_formats(cluster, tmp_path):
    put(tmp_path / "in", flight("north é", 6) | {"north é/a.v1.jpg": flight("x", 1)["x/000.jpg"]})
    for name in ("webdataset", "parquet"):
        skytile.tile(tmp_path / "in", tmp_path / name, format=name, **SMALL)
    tars, parquets = (skytile.open(tmp_path / name).shards() for name in ("webdataset", "parquet"))
    script = f"""
        import json, numpy, ray.data
        boxes = lambda objects: [list(map(float, box)) for box in objects["bbox"]]
        tars = ray.data.read_webdataset({tars!r}, override_num_blocks=2).take_all()
        parquets = ray.data.read_parquet({parquets!r}).take_all()
        json.dump([
            {{r["__key__"]: [numpy.shape(r["jpg"])[0], boxes(r["json"]["objects"])] for r in tars}},
            {{r["key"]: [len(r["image"]["bytes"]), boxes(r["objects"])] for r in parquets}},
        ], open({str(tmp_path / "read.json")!r}, "w"))
    """
    environment = cluster.environment | {"RAY_ADDRESS": cluster.address}
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], env=environment, check=True)
    tiles = contents(tmp_path / "parquet").items()
    assert json.loads((tmp_path / "read.json").read_text()) == [
        {key: [128, record["objects"]["bbox"]] for key, (_, _, record) in tiles},
        {key: [len(image), record["objects"]["bbox"]] for key, (_, image, record) in tiles},
    ]


def test_a_dest_that_nodes_do_not_share_is_refused(cluster, bucket, tmp_path):
    if not os.path.exists("/proc/self/cwd"):
        pytest.skip("needs a path that differs from one process to the next")
    command = f"cd {tmp_path} && python {ROOT}/jobs/tile.py {bucket}/in /proc/self/cwd/out"
    job = cluster.submit("sh", "-c", command)
    assert job.returncode != 0
    assert "use shared storage" in job.stdout
    assert "Traceback" not in job.stdout
    assert not (tmp_path / "out/snapshots").exists()


KILLING_TASKS = """
import os, pathlib, signal, sys
sys.path.insert(0, "lib")
from skytile.core.errors import SkytileError
from skytile.core.progress import silent
from skytile.pipeline import ray_engine

def task(deaths, cores):
    record = pathlib.Path(folder, str(deaths))
    with record.open("a") as file:
        file.write("x")
    if record.stat().st_size <= deaths:
        os.kill(os.getpid(), signal.SIGKILL)
    return deaths

folder, ray_engine._RETRIES = sys.argv[1], 1
engine = ray_engine.RayEngine(0, silent)
print(sorted(engine.run(task, [0, 1], [1, 1], "")))
try:
    list(engine.run(task, [99], [1], ""))
except SkytileError as error:
    print(error)
"""


def test_a_killed_worker_is_retried_but_not_for_ever(cluster, tmp_path):
    job = cluster.submit("python", "-c", KILLING_TASKS, tmp_path)
    assert "[(0, 0), (1, 1)]" in job.stdout, job.stdout
    assert "Ray could not finish a task" in job.stdout
    assert [(tmp_path / name).read_text() for name in ("0", "1", "99")] == ["x", "xx", "xx"]


def test_a_node_that_dies_in_mid_job(nodes, relay, bucket):
    cluster, node = nodes
    relay.delay_s = 0.1
    command = cluster.submit_command(*TILE, f"{bucket}/in", f"{bucket}/ray", *SMALL_FLAGS)
    job = subprocess.Popen(command, env=cluster.environment)
    dest = open_store(f"{bucket}/ray")
    wait_until(lambda: len(dest.list("shards")) >= 4 or job.poll() is not None, "some shards")
    kill_tree(node)
    assert len(dest.list("shards")) < len(skytile.open(f"{bucket}/local").shards())
    assert job.wait() == 0
    assert tree(f"{bucket}/ray") == tree(f"{bucket}/local")
