"""What a scheduled run costs on a large dataset: with nothing to do, and with one new flight.

usage: scheduled.py [10k] [100k] [s3] [requests]
"""

import os
import shutil
from collections import Counter
from functools import partial

import fsspec
import numpy as np
import simplejpeg
from corpus import flights, real_frames
from harness import SCRATCH, best, header, job, row, run_cases, seconds_of

from skytile.core.threads import map_ahead
from support.flights import put, some_boxes, yolo
from support.proxy import proxy_for
from support.s3 import s3_server

SIZE = (64, 48)
PER_FLIGHT = 250
# Small frames keep the disk out of it, but each has as many tiles and objects as a real one.
RECIPE = ("--tile=16", "--overlap=0.5")


def add_flight(place, number):
    rng, files = np.random.default_rng(number), {}
    for i in range(PER_FLIGHT):
        pixels = rng.integers(0, 256, (12, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
        files[f"f{number:04d}/{i:03d}.jpg"] = simplejpeg.encode_jpeg(pixels, 50)
        boxes = [
            [kind, x, y, x + 6, y + 6] for kind, x, y, *_ in some_boxes((number, i), (88, 72), 20)
        ]
        files[f"f{number:04d}/{i:03d}.txt"] = yolo(boxes, SIZE)
    put(place, files)


def measure(sources, place=None):
    source, dest, alone = (f"{place or SCRATCH / 'large'}/{name}" for name in ("in", "out", "one"))
    count = sources // PER_FLIGHT
    list(map_ahead(partial(add_flight, source), range(count), 4 if place else 1))
    first = job("tile", source, dest, *RECIPE)
    files, root = fsspec.url_to_fs(source, use_listings_cache=False)
    listing = min(seconds_of(lambda: files.find(root, detail=True)) for _ in range(2))
    idle = best(2, partial(job, "tile", source, dest))
    assert not idle.result["changed"]
    add_flight(source, count)
    added = job("tile", source, dest)
    by_itself = job("tile", f"{source}/f{count:04d}", alone, *RECIPE)
    allowed = 2 + 3 * listing
    row(
        f"{sources:,} on {'S3' if place else 'disk'}",
        f"{first.seconds:.0f} s, {first.peak_mb:.0f} MB",
        listing,
        f"{idle.seconds:.2f} ({allowed:.1f})",
        f"{added.seconds:.2f} ({allowed + by_itself.seconds:.1f})",
        round(max(idle.peak_mb, added.peak_mb)),
    )
    shutil.rmtree(SCRATCH / "large", ignore_errors=True)


def on_s3():
    with s3_server(SCRATCH) as server:
        os.environ.update(server.environment)
        measure(10_000, server.new_bucket())


def requests():
    with s3_server(SCRATCH) as server, proxy_for(server) as proxy:
        os.environ.update(server.environment)
        with flights(real_frames(), 100, place=f"{server.new_bucket()}/in") as source:
            os.environ["AWS_ENDPOINT_URL"] = proxy.endpoint
            job("tile", source, source[:-2] + "out", "--background=all")
        kinds = Counter(
            "list" if "list-type" in path else method for method, path in proxy.requests
        )
        print(
            "\nS3 requests for each new real frame:", {kind: n / 100 for kind, n in kinds.items()}
        )


if __name__ == "__main__":
    columns = (
        "First run",
        "Bare listing, s",
        "Nothing to do, s (allowed)",
        "New flight, s (allowed)",
    )
    header("Sources", *columns, "Their peak MB")
    sizes = {"10k": partial(measure, 10_000), "100k": partial(measure, 100_000)}
    run_cases(sizes | {"s3": on_s3, "requests": requests})
