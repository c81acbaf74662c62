import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report():
    run = subprocess.run(
        [sys.executable, Path(__file__).with_name("fuzz.py")],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def test_mutated_files_stay_within_bounds(report):
    outcomes = report["outcomes"]
    assert outcomes["damaged"] > 2000
    assert outcomes["cut"] > 500
    assert outcomes["declined"] > 50


def test_mutated_progressive_files_stay_within_bounds(report):
    assert 50 < report["progressive"]["cut"] < 1500


def test_the_checks_catch_a_buffer_without_its_margin(report):
    assert report["caught"] == dict.fromkeys(report["caught"], True)
