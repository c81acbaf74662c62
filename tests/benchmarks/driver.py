"""What each source costs the driver, on a cluster of two nodes.

usage: driver.py SOURCES [FLAG...]

The figures are the growth from a run on one flight, so that starting Ray Data does not count.
"""

import shutil
import sys

import numpy as np
import simplejpeg
from harness import SCRATCH, header, job, row

from support.cluster import ray_cluster
from support.flights import put

PER_FLIGHT = 250
LABELS = b"0 0.3 0.3 0.1 0.1\n1 0.6 0.7 0.2 0.1\n"


def add_flight(place, number):
    rng, files = np.random.default_rng(number), {}
    for i in range(PER_FLIGHT):
        pixels = rng.integers(0, 256, (6, 8, 3), np.uint8).repeat(4, 0).repeat(4, 1)
        files[f"f{number:04d}/{i:03d}.jpg"] = simplejpeg.encode_jpeg(pixels, 50)
        files[f"f{number:04d}/{i:03d}.txt"] = LABELS
    put(place, files)


def main(sources, flags):
    for number in range(sources // PER_FLIGHT):
        add_flight(SCRATCH / "in", number)
    runs = []
    with ray_cluster(1, 1) as cluster:
        environment = cluster.environment | {"RAY_ADDRESS": cluster.address}
        for source in ("in/f0000", "in"):
            runs.append(job("tile", SCRATCH / source, SCRATCH / "out", *flags, env=environment))
            shutil.rmtree(SCRATCH / "out")
    small, large = runs
    more = large.result["sources"] - small.result["sources"]
    header("Sources", "Flags", "s", "Driver's CPU, s", "ms a source", "Peak MB", "kB a source")
    row(
        f"{large.result['sources']:,}",
        " ".join(flags),
        large.seconds,
        large.cpu_seconds,
        f"{1000 * (large.cpu_seconds - small.cpu_seconds) / more:.3f}",
        round(large.peak_mb),
        1000 * (large.peak_mb - small.peak_mb) / more,
    )


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
