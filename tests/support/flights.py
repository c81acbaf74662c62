"""Small generated flights, and ways to see what a dataset holds."""

import io
import re
import subprocess
import sys
import zlib
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

import skytile
from skytile.core.progress import silent
from skytile.dataset.verify import find_damage
from skytile.engines import LocalEngine
from skytile.storage import open_store

ROOT = Path(__file__).parents[2]
SIZE = (320, 240)
# Six windows on each source, and a few sources in each shard.
SMALL = {"tile": 128, "overlap": 16, "shard_size": "60kB", "split_by": "image"}
_OF_THE_RUN = re.compile(rb'^ "(created_at|seconds|job)": .*', re.MULTILINE)
SMALL_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]


def picture(seed, size=SIZE, kind="JPEG"):
    """Smooth, and unlike that of any other seed."""
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    coarse = rng.integers(0, 256, (size[1] // 24 + 2, size[0] // 24 + 2, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize(size, Image.BICUBIC).save(file, kind, quality=80)
    return file.getvalue()


def yolo(boxes, size=SIZE):
    """Each box is class, x0, y0, x1, y1."""
    width, height = size
    return "".join(
        f"{kind} {(x0 + x1) / 2 / width!r} {(y0 + y1) / 2 / height!r} "
        f"{(x1 - x0) / width!r} {(y1 - y0) / height!r}\n"
        for kind, x0, y0, x1, y1 in boxes
    ).encode()


def some_boxes(seed, size=SIZE, count=2, classes=2):
    rng = np.random.default_rng(zlib.crc32(f"boxes {seed}".encode()))
    corners = rng.integers(0, np.subtract(size, 30), (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(8, 30, (count, 2))])
    return np.column_stack([rng.integers(0, classes, count), boxes]).tolist()


def flight(name, count, *, labelled=True, size=SIZE):
    """Relative paths and their bytes."""
    files = {f"{name}/{i:03d}.jpg": picture(f"{name}{i}", size) for i in range(count)}
    if labelled:
        files[f"{name}/classes.txt"] = b"cow\ncar\n"
        for i in range(count):
            files[f"{name}/{i:03d}.txt"] = yolo(some_boxes(f"{name}{i}", size), size)
    return files


def put(location, files):
    store = open_store(location)
    for path, data in files.items():
        store.write_unsynced(path, data)
    return location


def tree(location):
    """Every file's bytes, less what a snapshot says of the run that made it."""
    store = open_store(location)
    return {
        path: _OF_THE_RUN.sub(b"", store.read(path)) if path.endswith(".json") else store.read(path)
        for path in sorted(store.list())
    }


def contents(dest, snapshot=None):
    """Every tile by key: its split, image and record. The dataset must be whole."""
    data = skytile.open(dest, snapshot)
    assert find_damage(data.store, data.snapshot, LocalEngine(2, silent)) == {}
    tiles = [
        (tile.key, (shard.split, tile.data, msgspec.to_builtins(tile.record)))
        for shard in data.snapshot.shards
        for tile in data.read(shard)
    ]
    assert sorted(key for key, _ in tiles) == sorted(set(data.tiles["key"].to_pylist()))
    return dict(tiles)


def source_rows(dest):
    return {row["source"]: row for row in skytile.open(dest).sources.to_pylist()}


def job_command(name, *arguments):
    return [sys.executable, str(ROOT / "jobs" / f"{name}.py"), *map(str, arguments)]


def run_job(name, *arguments, **options):
    return subprocess.run(job_command(name, *arguments), capture_output=True, text=True, **options)
