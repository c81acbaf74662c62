"""`jobs/tile.py` beside ultralytics' split_dota and sahi: whole processes, all cores each.

usage: versus_peers.py [CASE...]

The peers are installed in .venv-peers on first use, unless SKYTILE_TEST_PEERS names their Python.
"""

import os
import shutil
import subprocess
import sys
from functools import cache, partial
from io import BytesIO
from pathlib import Path

from corpus import flights, real_frames, resaved, upright_size
from harness import EVERY_WINDOW, SCRATCH, best, header, real_data, row, run_cases, tiled, timed
from PIL import Image

from support.flights import ROOT
from support.leaks import without_metadata

PEERS = ("ultralytics", "sahi")


@cache
def peers_python():
    python = Path(os.environ.get("SKYTILE_TEST_PEERS", ROOT / ".venv-peers/bin/python"))
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", *PEERS, "shapely"], check=True)
    for peer in PEERS:  # so that no timed run pays for a cold disk
        subprocess.run([python, "-c", f"import {peer}"], check=True, capture_output=True)
    return python


def peer_run(peer, source, suffix):
    script = Path(__file__).with_name("peer.py")
    run = timed([peers_python(), script, peer, source, SCRATCH / "peer", suffix])
    shutil.rmtree(SCRATCH / "peer")
    return run


def cached(source):
    """Every tiler finds the frames in the page cache, whatever ran before it."""
    for path in source.rglob("*.*"):
        path.read_bytes()
    return source


def compare(name, source, *flags, suffix="jpg", times=1):
    ours = [tiled(cached(source), *EVERY_WINDOW, *flags)]
    peers = [best(times, partial(peer_run, peer, cached(source), suffix)) for peer in PEERS]
    ours += [tiled(cached(source), *EVERY_WINDOW, *flags) for _ in range(times)]
    report(name, min(ours, key=lambda each: each.seconds), peers)
    return peers


def report(name, run, peers):
    tiles = f"{run.result['tiles']:,} / {peers[0].result['tiles']:,}"
    ratio = min(peer.seconds for peer in peers) / run.seconds
    times = (peer.seconds for peer in peers)
    row(name, tiles, run.seconds, *times, f"{ratio:.1f}x", round(run.peak_mb))


def frames():
    with flights(real_frames(), 500) as source:
        compare("500 real frames", source)


def upright():
    frames = [
        data for data in real_frames() if upright_size(data) == Image.open(BytesIO(data)).size
    ]
    with flights(frames, 500) as source:
        peers = compare("500 upright real frames", source)
    with flights(list(map(without_metadata, frames)), 500) as source:
        report("The same, default recipe, no GPS", best(2, partial(tiled, cached(source))), peers)


def resaved_case(name, count, kind, *flags, suffix="jpg", peers_write=None, **options):
    """The peers write tiles of the sources' kind, unless `peers_write` names another suffix."""
    with flights(resaved(kind, **options), count, suffix) as source:
        compare(f"{count} {name}", source, *flags, suffix=peers_write or suffix)


CASES = {
    "frames": frames,
    "upright": upright,
    "3600": partial(
        resaved_case,
        "of 3600x2700, 4:2:2",
        500,
        "JPEG",
        size=(3600, 2700),
        subsampling=1,
        quality=92,
    ),
    "1920": partial(
        resaved_case, "of 1920x1080, 4:2:0", 2000, "JPEG", size=(1920, 1080), quality=92
    ),
    "cars": lambda: compare("49 frames of cars", real_data() / "cars", "--split=train=1", times=3),
    "rotated": partial(resaved_case, "rotated JPEG", 100, "JPEG", orientation=6, quality=92),
    "progressive": partial(
        resaved_case, "progressive JPEG", 100, "JPEG", progressive=True, quality=92
    ),
    "png": partial(resaved_case, "PNG", 40, "PNG", suffix="png"),
    "png-against-jpeg": partial(
        resaved_case, "PNG, peers writing JPEG", 40, "PNG", suffix="png", peers_write="jpg"
    ),
    "png-to-jpeg": partial(
        resaved_case,
        "PNG, all writing JPEG",
        40,
        "PNG",
        "--codec=jpeg",
        suffix="png",
        peers_write="jpg",
    ),
    "tiff": partial(
        resaved_case, "LZW TIFF", 40, "TIFF", "--codec=tiff", suffix="tif", compression="tiff_lzw"
    ),
}

if __name__ == "__main__":
    header("Input", "Tiles (ours / theirs)", "skytile, s", *PEERS, "Lead", "Our peak MB")
    run_cases(CASES)
