"""The package as users get it. Each takes a minute and a package index: SKYTILE_TEST_INSTALL=1."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.flights import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not os.environ.get("SKYTILE_TEST_INSTALL"), reason="SKYTILE_TEST_INSTALL is not set"
    ),
]


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_a_wheel_and_a_git_url_run_outside_the_checkout(tmp_path):
    checkout, programs = tmp_path / "checkout", tmp_path / "venv/bin"
    shutil.copytree(ROOT / "lib", checkout / "lib", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, checkout)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        run("git", *arguments, cwd=checkout)
    run(sys.executable, "-m", "venv", programs.parent)
    run(programs / "pip", "wheel", "--no-deps", checkout, cwd=tmp_path)

    def job(*arguments):
        return json.loads(run(programs / "skytile", *arguments, "--json", cwd=tmp_path))

    run(programs / "pip", "install", "--no-compile", *tmp_path.glob("*.whl"))
    assert job("tile", "demo:", "one")["tiles"] > 0
    # With no extra installed, everything but training works, and that says what it needs.
    assert job("audit", "one")["leaked"] == {"val": 0, "test": 0}
    job("report", "one", "--out", "report.html")
    train = [programs / "skytile", "train", "one", "--out", "run"]
    refusal = subprocess.run(train, capture_output=True, text=True, cwd=tmp_path)
    assert "[train]" in refusal.stderr
    assert "Traceback" not in refusal.stderr

    run(programs / "pip", "uninstall", "--yes", "skytile")
    run(programs / "pip", "install", f"git+{checkout.as_uri()}")
    assert (
        job("tile", "demo:", "two", "--codec=png")["tiles"] == job("tile", "demo:", "one")["tiles"]
    )
