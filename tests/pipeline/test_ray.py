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
from support.flights import ROOT, SMALL, SMALL_FLAGS, contents, flight, put, run_job, tree
from support.processes import kill_tree, wait_until
from support.proxy import proxy_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ray")]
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


def test_audit_and_export_give_what_the_local_engine_gives(cluster, bucket):
    data, command = f"{bucket}/local", "python jobs/{}.py {} --json".format
    audit, export = command("audit", data), command("export", f"{data} {bucket}/ray --format yolo")
    job = cluster.submit("sh", "-c", f"{audit} && {export}")
    assert job.returncode == 0, job.stdout
    audited, _ = (json.loads(line) for line in job.stdout.splitlines() if line.startswith("{"))
    assert audited == json.loads(run_job("audit", data, "--json").stdout)
    run_job("export", data, f"{bucket}/here", "--format=yolo")
    assert tree(f"{bucket}/ray") == tree(f"{bucket}/here") != {}
    logs = "".join(path.name for path in cluster.folder.glob("session_latest/logs/ray-data/*"))
    assert "skytile_audit" in logs
    assert "skytile_export" in logs


def test_a_dest_that_nodes_do_not_share_is_refused(cluster, bucket, tmp_path):
    if not os.path.exists("/proc/self/cwd"):
        pytest.skip("needs a path that differs from one process to the next")
    command = f"cd {tmp_path} && python {ROOT}/jobs/tile.py {bucket}/in /proc/self/cwd/out"
    job = cluster.submit("sh", "-c", command)
    assert job.returncode != 0
    assert "use shared storage" in job.stdout
    assert "Traceback" not in job.stdout
    assert not (tmp_path / "out/snapshots").exists()


STEPS = """
import os, pathlib, signal

def is_first_time(name):
    try:
        pathlib.Path({folder!r}, name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True

def fatal(tile):
    if tile.record.source == "north/007.jpg" and is_first_time("killed"):
        os.kill(os.getpid(), signal.SIGKILL)
    if tile.record.source == "south/003.jpg" and is_first_time("out of memory"):
        bytearray(1 << 60)
    return tile.record.x > 0 and {{"brightness": tile.image.mean()}}
"""


def test_a_worker_that_is_killed_or_runs_out_of_memory_changes_no_byte(cluster, bucket, tmp_path):
    (tmp_path / "steps.py").write_text(STEPS.format(folder=str(tmp_path)))
    step = f"{tmp_path}/steps.py:fatal"
    job = cluster.submit(*TILE, f"{bucket}/in", f"{bucket}/ray", *SMALL_FLAGS, "--step", step)
    assert job.returncode == 0, job.stdout
    assert {path.name for path in tmp_path.iterdir()} >= {"killed", "out of memory"}
    skytile.tile(f"{bucket}/in", f"{bucket}/stepped", steps=[step], **SMALL)
    assert tree(f"{bucket}/ray") == tree(f"{bucket}/stepped") != tree(f"{bucket}/local")
    assert skytile.open(f"{bucket}/ray").snapshot.job.startswith("raysubmit_")


ENGINE = """
import os, signal, sys
sys.path.insert(0, "lib")
import pyarrow as pa
from skytile.core.errors import SkytileError
from skytile.core.progress import silent
from skytile.engines import Stage, ray as on_ray

def dying(batch, cores):
    with open(record, "a") as file:
        file.write("x")
    os.kill(os.getpid(), signal.SIGKILL)

def slow(batch, cores):
    import ray, time
    time.sleep(3)
    return pa.table({"memory": [ray.get_runtime_context().get_assigned_resources()["memory"]]})

record, on_ray._RETRIES = sys.argv[1], 1
engine, table = on_ray.RayEngine(0, silent), pa.table({"n": [1]})
print(engine.map_rows(Stage("slow", "", slow, memory_bytes=12_000_000), table).to_pylist())
try:
    engine.map_rows(Stage("dying", "", dying), table)
except SkytileError as error:
    print(error)
"""


def test_a_task_gets_its_memory_and_its_time_but_is_not_retried_for_ever(cluster, tmp_path):
    impatient = {"env_vars": {"RAY_DATA_EXECUTION_NO_PROGRESS_TIMEOUT_S": "1"}}
    options = ["--runtime-env-json", json.dumps(impatient)]
    job = cluster.submit("python", "-c", ENGINE, tmp_path / "deaths", options=options)
    assert "[{'memory': 12000000.0}]" in job.stdout, job.stdout
    assert "Ray could not finish a task" in job.stdout
    assert (tmp_path / "deaths").read_text() == "xx"


OTHER_JOBS = """
import sys
sys.path.insert(0, "lib")
import skytile
from skytile.commands import main
from skytile.storage import open_store

def is_even(tile):
    return tile.record.x % 2 == 0 and {"row_of_windows": tile.record.y // 100}

source, dest = sys.argv[1:]
skytile.tile(source, dest, steps=[is_even], tile=128)
skytile.tile(source, dest, steps=[])
open_store(dest).delete([skytile.open(dest).snapshot.shards[0].path])
main(["verify", dest, "--repair"])
"""


def test_a_function_as_a_step_and_a_repair(cluster, bucket):
    job = cluster.submit("python", "-c", OTHER_JOBS, f"{bucket}/in", f"{bucket}/ray")
    assert "Repaired shards/" in job.stdout, job.stdout
    assert "row_of_windows" in skytile.open(f"{bucket}/ray", 1).tiles.column_names
    logs = "".join(
        path.read_text() for path in cluster.folder.glob("session_latest/logs/ray-data/*.log")
    )
    for name in ("probe", "describe", "plan", "write", "verify"):
        assert f"MapBatches({name})" in logs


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
