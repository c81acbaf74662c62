"""What the benchmarks share. Importing it keeps this process and its children on loopback."""

import atexit
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.loopback import stay_on_this_machine

SCRATCH = Path(tempfile.mkdtemp(prefix="skytile-benchmark-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
stay_on_this_machine(SCRATCH)
# As pip would have, and has for the peers.
compileall.compile_dir(Path(__file__).parents[2] / "lib", quiet=1)

EVERY_WINDOW = ("--overlap=128", "--background=all", "--no-rescue", "--split-by=image")

# Measures from a small process, because a child's peak memory starts at that of its parent.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
code = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{time.perf_counter() - began} {used.ru_utime + used.ru_stime} {used.ru_maxrss / 1000}")
sys.exit(code)
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str

    @property
    def result(self):
        return json.loads(next(line for line in self.output.splitlines() if line.startswith("{")))


def timed(command, **options):
    """A whole process, started once the disk has caught up with whatever came before."""
    os.sync()
    command = [sys.executable, "-c", _MEASURE, *map(str, command)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command[3:]} failed:\n{done.stdout}\n{done.stderr}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    return Run(*map(float, figures.split()), output)


def job(name, *arguments, **options):
    script = Path(__file__).parents[2] / "jobs" / f"{name}.py"
    return timed([sys.executable, script, *arguments, "--json"], **options)


def tiled(source, *flags):
    """A first run, into a DEST that is then deleted."""
    run = job("tile", source, SCRATCH / "out", *flags)
    shutil.rmtree(SCRATCH / "out", ignore_errors=True)
    return run


def best(times, action):
    return min((action() for _ in range(times)), key=lambda run: run.seconds)


def seconds_of(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def real_data():
    if "SKYTILE_TEST_DATA" not in os.environ:
        sys.exit("SKYTILE_TEST_DATA must name a folder with frames/ and cars/; see docs/speed.md")
    return Path(os.environ["SKYTILE_TEST_DATA"])


def row(*cells):
    """A line of a Markdown table."""
    texts = (f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def run_cases(cases):
    """Those named on the command line, or all."""
    names = sys.argv[1:] or list(cases)
    if not cases.keys() >= set(names):
        sys.exit(f"choose from: {' '.join(cases)}")
    for name in names:
        cases[name]()
