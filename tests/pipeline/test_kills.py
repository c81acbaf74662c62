"""Runs killed at a seeded moment, on storage that fails one request in ten.

SKYTILE_TEST_KILLS=50 runs the whole suite; by default there are a few on each kind of storage.
"""

import itertools
import os
import random
import subprocess
import sys

import pytest

import skytile
from skytile.dataset.prune import prune
from skytile.storage import open_store
from support.flights import ROOT, SMALL, contents, flight, job_command, put, tree, yolo
from support.proxy import flaky
from support.s3 import s3_server

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("SKYTILE_TEST_KILLS", 2)))
NEWS = flight("east", 9) | {"north/001.txt": yolo([(0, 5, 5, 25, 25)])}


def prepared(place):
    """Two datasets at snapshot 1, of which one has also taken in the news unbroken."""
    source, dest, unbroken = put(f"{place}/in", flight("north", 5)), f"{place}/out", f"{place}/same"
    for each in (dest, unbroken):
        skytile.tile(source, each, **SMALL)
    put(source, NEWS)
    skytile.tile(source, unbroken)
    return source, dest, unbroken


def check_resumes(source, dest, unbroken, rerun):
    assert contents(dest) in (contents(unbroken, 1), contents(unbroken, 2))
    store = open_store(dest)
    receipts = {
        path.rpartition("/")[2][:32]
        for path in store.list("manifests/tiles")
        if path.endswith("parquet")
    }
    finished = {
        path: entry for path, entry in store.list("shards").items() if path[-36:-4] in receipts
    }
    rerun()
    assert store.list("shards").items() >= finished.items()
    assert contents(dest) == contents(unbroken)
    for each in (dest, unbroken):
        prune(open_store(each), 1)
    # Prune cannot tell a card that was being written from one that is.
    files = {path: data for path, data in tree(dest).items() if "README.md." not in path}
    assert files == tree(unbroken)


@pytest.mark.parametrize("seed", SEEDS)
def test_on_disk(tmp_path, seed):
    source, dest, unbroken = prepared(tmp_path)

    def run(fatal_call):
        script = ROOT / "tests/support/doomed.py"
        command = [sys.executable, script, str(seed), str(fatal_call), "tile", source, dest]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "lib")})

    assert run(random.Random(seed).randint(1, 62)).returncode == -9
    check_resumes(source, dest, unbroken, lambda: run(0).check_returncode())


@pytest.mark.parametrize("seed", SEEDS)
def test_on_s3(s3, proxy, seed):
    source, dest, unbroken = prepared(s3.new_bucket())
    fault_for, calls = flaky(0.1, seed), itertools.count(1)
    fatal_call = random.Random(seed).randint(1, 66)

    def fault_or_kill(method, path):
        if next(calls) == fatal_call or (method == "PUT" and path.endswith("README.md")):
            job.kill()
        return fault_for(method, path)

    proxy.fault_for = fault_or_kill
    environment = os.environ | {"AWS_ENDPOINT_URL": proxy.endpoint}
    command = job_command("tile", source, dest)
    job = subprocess.Popen(command, env=environment)
    assert job.wait() == -9
    check_resumes(
        source, dest, unbroken, lambda: subprocess.run(command, env=environment, check=True)
    )


def test_a_lost_reply_to_the_commit_makes_one_snapshot(s3, proxy):
    source, dest, unbroken = prepared(s3.new_bucket())
    proxy.fault_for = lambda method, path: (
        "lost reply" if method == "PUT" and "/snapshots/" in path and not proxy.faults else None
    )
    outcome = skytile.tile(source, dest, dest_option={"endpoint_url": proxy.endpoint})
    assert (outcome.snapshot, outcome.changed, proxy.faults) == (2, True, ["lost reply"])
    assert tree(dest) == tree(unbroken)


@pytest.mark.usefixtures("quick_retries")
@pytest.mark.parametrize("failing", ["east/003.jpg", "east/003.txt", "/shards/"])
def test_a_storage_fault_fails_the_run_and_sets_nothing_aside(s3, proxy, failing):
    source, dest, _ = prepared(s3.new_bucket())
    proxy.fault_for = lambda method, path: "error" if failing in path else None
    options = {"endpoint_url": proxy.endpoint}
    with pytest.raises(skytile.StorageError, match=f"{failing}.*InternalError"):
        skytile.tile(source, dest, source_option=options, dest_option=options)
    assert skytile.open(dest).snapshot.number == 1


def test_runs_at_the_same_time(place):
    source, dest, unbroken = prepared(place)
    jobs = [subprocess.Popen(job_command("tile", source, dest)) for _ in range(3)]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert skytile.open(dest).snapshot.number == 2
    assert contents(dest) == contents(unbroken)


def test_source_and_dest_have_credentials_of_their_own(s3, tmp_path, monkeypatch):
    source = put(s3.new_bucket(), flight("north", 2))
    with s3_server(tmp_path, user="another-user") as other:
        dest = other.new_bucket()
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "neither")
        skytile.tile(source, dest, source_option=s3.options, dest_option=other.options)
        assert len(skytile.open(dest, storage_options=other.options)) == 2
        recorded = other.files.cat_file(f"{dest}/snapshots/000001.json").decode()
    assert s3.options["secret"] not in recorded
