"""Runs the shell and Python blocks of each page, in order, in a folder of their own."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import skytile
from skytile.commands import JOBS
from support.flights import ROOT

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"^(<!-- not run: [^\n]+ -->\n)?```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL
)


def blocks_of(page):
    return [(kind, code) for excuse, kind, code in BLOCK.findall(page.read_text()) if not excuse]


@pytest.mark.parametrize("page", list(filter(blocks_of, PAGES)), ids=lambda page: page.name)
def test_the_blocks_run(page, tmp_path):
    blocks = blocks_of(page)
    if any(re.search("torch|skytile train", code) for _, code in blocks):
        pytest.importorskip("torch")
    skytile.tile("demo:", tmp_path / "out/demo")  # as the README's first command leaves it
    (tmp_path / "jobs").symlink_to(ROOT / "jobs")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "lib"),
    }
    shell = "".join(code for kind, code in blocks if kind == "sh")
    python = "".join(code for kind, code in blocks if kind == "python")
    commands = (
        ["bash", "-ec", f'skytile() {{ python -m skytile "$@"; }}\n{shell}'],
        [sys.executable, "-c", python],
    )
    for command in commands:
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


@pytest.mark.parametrize("job", JOBS)
def test_every_flag_is_in_the_manual(job):
    manual = "".join(page.read_text() for page in PAGES)
    options = importlib.import_module(f"skytile.commands.{job}").command.params
    assert [
        flag for each in options for flag in each.opts if flag[0] == "-" and flag not in manual
    ] == []
