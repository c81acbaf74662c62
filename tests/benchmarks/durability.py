"""What it costs to have a dataset on the disk before its snapshot: `jobs/tile.py` as it is, and
with fsync made to do nothing. Runs alternate, and the table gives medians.

usage: durability.py [CASE...]

SKYTILE_TEST_BASELINE may name another checkout, which then takes the place of the second.
"""

import compileall
import os
import shutil
import sys
from functools import partial
from pathlib import Path
from statistics import median

from corpus import flights, real_frames
from harness import EVERY_WINDOW, SCRATCH, header, real_data, row, run_cases, seconds_of, timed
from versus_peers import cached

from support.flights import ROOT

_UNSYNCED = """
import os, runpy, sys
os.fsync = lambda descriptor: None
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def first_run(checkout, source, *python_flags):
    """Seconds of the run, and of writing what it left in the page cache."""
    job = [checkout / "jobs/tile.py", source, SCRATCH / "out", *EVERY_WINDOW]
    environment = os.environ | {"PYTHONPATH": str(checkout / "lib")}
    run = timed([sys.executable, *python_flags, *job], env=environment)
    left = seconds_of(os.sync)
    shutil.rmtree(SCRATCH / "out")
    return run.seconds, left


def compare(name, source, times):
    runs = {"synced": partial(first_run, ROOT, cached(source))}
    if baseline := os.environ.get("SKYTILE_TEST_BASELINE"):
        compileall.compile_dir(Path(baseline) / "lib", quiet=1)
        runs["baseline"] = partial(first_run, Path(baseline), source)
    else:
        runs["not synced"] = partial(first_run, ROOT, source, "-c", _UNSYNCED)
    for run in runs.values():  # which compiles the cutter's kernels
        run()
    rounds = [[run() for run in runs.values()] for _ in range(times)]
    for kind, timings in zip(runs, zip(*rounds, strict=True), strict=True):
        seconds, left = zip(*timings, strict=True)
        row(name, kind, median(seconds), f"{min(seconds):.2f} to {max(seconds):.2f}", median(left))


def frames():
    with flights(real_frames(), 500) as source:
        compare("500 real frames", source, times=4)


CASES = {"cars": lambda: compare("49 frames of cars", real_data() / "cars", 11), "frames": frames}

if __name__ == "__main__":
    header("Input", "Files", "Seconds", "Range", "Then `sync`, s")
    run_cases(CASES)
