import pytest

import skytile
from support.cluster import ray_cluster
from support.drawn import draw
from support.flights import tree

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ray")]


def test_both_engines_give_the_same_splits_and_bytes(tmp_path):
    # So many frames that their pairs are verified by workers, and not by the driver
    draw("some_without_fix", tmp_path / "in", frames=300, size=(240, 180), ground="generated")
    outcome = skytile.tile(tmp_path / "in", tmp_path / "local", tile=96)
    assert outcome.withheld_windows
    with ray_cluster(2) as cluster:
        places = (str(tmp_path / name) for name in ("in", "ray"))
        job = cluster.submit("python", "jobs/tile.py", *places, "--tile=96")
    assert job.returncode == 0, job.stdout
    assert tree(tmp_path / "ray") == tree(tmp_path / "local")
