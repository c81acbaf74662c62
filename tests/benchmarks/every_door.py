"""Times each job and Python call on a small and a large input, on disk and on S3.

usage: every_door.py [tile] [calls] [images] [detection] [s3] [scaling] [mosaic]
"""

import os
import shutil
import sys
from contextlib import ExitStack
from functools import partial
from itertools import product

import numpy as np
import tifffile
from corpus import flights, real_frames, resaved
from harness import (
    EVERY_WINDOW,
    SCRATCH,
    best,
    header,
    job,
    real_data,
    row,
    run_cases,
    seconds_of,
    tiled,
    timed,
)

import skytile
from skytile.images import decode
from support.flights import ROOT, put, some_boxes, yolo
from support.proxy import proxy_for
from support.s3 import s3_server

RECIPES = ("", "--format=parquet", "--preset=patch", "--preset=yolox", "--edge=snap", "--edge=pad")
RECIPES += ("--split-by=image", "--scales=1,0.5", "--scales=0.7", "--dry-run")

KINDS = {
    "JPEG": ("JPEG", "jpg", {"quality": 92}),
    "JPEG, turned": ("JPEG", "jpg", {"quality": 92, "orientation": 6}),
    "JPEG, grey": ("JPEG", "jpg", {"quality": 92, "mode": "L"}),
    "JPEG, progressive": ("JPEG", "jpg", {"quality": 92, "progressive": True}),
    "JPEG, CMYK": ("JPEG", "jpg", {"quality": 92, "mode": "CMYK"}),
    "PNG": ("PNG", "png", {"compress_level": 3}),
    "PNG with alpha": ("PNG", "png", {"compress_level": 3, "mode": "RGBA"}),
    "TIFF, uncompressed": ("TIFF", "tif", {}),
    "TIFF, LZW": ("TIFF", "tif", {"compression": "tiff_lzw"}),
    "TIFF, one band of floats": ("TIFF", "tif", {"mode": "F"}),
    "WebP": ("WEBP", "webp", {"quality": 90, "method": 0}),
    "BMP": ("BMP", "bmp", {}),
}


def tile():
    header("`tile`", "49 small frames, s", "300 large frames, s", "Tiles a second, large")
    with flights(real_frames(), 300) as large:
        for flags in RECIPES:
            small_run, run = (tiled(each, *flags.split()) for each in (real_data() / "cars", large))
            rate = round(run.result["tiles"] / run.seconds)
            row(f"`{flags}`" if flags else "default", small_run.seconds, run.seconds, rate)


def calls():
    header("Job or call", "49 small frames, s", "300 large frames, s")
    with flights(real_frames(), 300) as large:
        columns = [dict(_calls_on(source)) for source in (real_data() / "cars", large)]
    for name in columns[0]:
        row(name, *(f"{column[name]:.3g}" for column in columns))


def _calls_on(source):
    dest, out = SCRATCH / "set", SCRATCH / "made"
    skytile.tile(source, SCRATCH / "warm", dry_run=True)
    # By image, so that the audit has a val and a test to compare.
    yield "`skytile.tile`", seconds_of(lambda: skytile.tile(source, dest, split_by="image"))
    yield "`--help`", timed([sys.executable, ROOT / "jobs/tile.py", "--help"]).seconds
    yield "`tile`, nothing to do", job("tile", source, dest).seconds
    yield "`verify`", job("verify", dest).seconds
    yield "`prune`", job("prune", dest, "--keep=1").seconds
    yield "`report`", job("report", dest, "--out", out / "report.html").seconds
    yield "`audit`", job("audit", dest).seconds
    yield "`log`", job("log", dest).seconds
    yield "`tag`", job("tag", dest, "first").seconds
    yield "`diff`", job("diff", dest, "first", 1).seconds
    for kind in ("yolo", "coco", "cvat"):
        yield f"`export --format {kind}`", job("export", dest, out / kind, "--format", kind).seconds
    untile = job("untile", dest, out / "cvat/annotations.xml", "--out", out / "back.json")
    yield "`untile`", untile.seconds
    yield "`skytile.open(...).tiles`", seconds_of(lambda: skytile.open(dest).tiles)
    data = skytile.open(dest)
    keys = data.tiles["key"].to_pylist()[:100]
    yield "`data[key].image`, 100 tiles", seconds_of(lambda: [data[key].image for key in keys])
    yield "`data.select(classes=...)`", seconds_of(lambda: data.select(classes=data.classes[:1]))
    yield "reading every tile", seconds_of(lambda: sum(1 for _ in data))
    shutil.rmtree(dest)
    shutil.rmtree(out)


def images():
    header("Kind of image, default recipe", "50 of 1280x720, s", "10 of 4000x3000, s", "Peak MB")
    for name, (kind, suffix, options) in KINDS.items():
        runs = []
        for size, count in (((1280, 720), 50), ((4000, 3000), 10)):
            with flights(resaved(kind, size, **options), count, suffix) as source:
                runs.append(tiled(source))
        row(name, *(run.seconds for run in runs), round(runs[1].peak_mb))


def detection():
    header("YOLOX-nano on the CPU", "49 small frames, s", "20 large frames, s")
    with flights(real_frames(), 20) as large:
        columns = [dict(_detection_on(source)) for source in (real_data() / "cars", large)]
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


def _detection_on(source):
    dest, run = SCRATCH / "set", SCRATCH / "run"
    skytile.tile(source, dest, split_by="image")
    short = ("--model=nano", "--weights=none", "--steps=10", "--batch=4", "--device=cpu")
    yield (
        "`train`, 10 steps of 4 and a validation",
        job("train", dest, "--out", run, *short).seconds,
    )
    for mode in ("whole", "sliced"):
        flags = (f"--mode={mode}", "--device=cpu")
        found = job("predict", run, source, "--out", run / "found.json", *flags)
        yield f"`predict --mode {mode}`", found.seconds
        yield f"`evaluate --mode {mode}`, a tenth", job("evaluate", run, dest, *flags).seconds
    shutil.rmtree(dest)
    shutil.rmtree(run)


def s3():
    """Both runs pass through the same proxy, which with the server takes a share of the cores."""
    header("S3 to S3, every window", "s", "With 30 ms a request, s", "Ratio")
    with s3_server(SCRATCH) as server, proxy_for(server) as proxy, ExitStack() as stack:
        os.environ.update(server.environment)
        for count in (20, 300):
            bucket = server.new_bucket()
            source = stack.enter_context(flights(real_frames(), count, place=f"{bucket}/in"))
            environment = os.environ | {"AWS_ENDPOINT_URL": proxy.endpoint}
            for kind in ("webdataset", "parquet"):
                seconds = []
                for proxy.delay_s in (0, 0.03):
                    flags = (*EVERY_WINDOW, f"--format={kind}")
                    seconds.append(
                        job("tile", source, f"{bucket}/out", *flags, env=environment).seconds
                    )
                    server.files.rm(f"{bucket}/out", recursive=True)
                row(f"{count} frames, {kind}", *seconds, seconds[1] / seconds[0])


def scaling():
    header("Ten times the", "s", "s", "Ratio", "Peak MB", "Cores busy, smaller run")

    def compare(name, *inputs):
        runs = []
        for each in inputs:
            with flights(*each) as source:
                runs.append(best(2, partial(tiled, source, *EVERY_WINDOW)))
        small, large = runs
        peaks = f"{small.peak_mb:.0f}, {large.peak_mb:.0f}"
        busy = small.cpu_seconds / small.seconds
        row(name, small.seconds, large.seconds, large.seconds / small.seconds, peaks, busy)

    frames = real_frames()
    compare("sources: 20, 200", (frames, 20), (frames, 200))
    compare("sources: 150, 1,500", (frames, 150), (frames, 1500))
    compare(
        "objects a source: 2,000, 20,000", (frames, 20, "jpg", 2000), (frames, 20, "jpg", 20_000)
    )
    sizes = ((2400, 1800), (7600, 5700))
    compare("pixels: 4 MP, 43 MP", *((resaved("JPEG", size, quality=92), 100) for size in sizes))


def mosaic():
    header("Tiled GeoTIFF", "Tiles", "s", "Peak MB, all workers", "Cores busy")
    side, block = 40_000, 512
    texture = decode(real_frames()[2])
    corners = product(range(0, side, block), repeat=2)
    blocks = (texture[y % 2400 :, x % 3400 :][:block, :block] for y, x in corners)
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32616)
    geo = [(33550, 12, 3, (0.02, 0.02, 0)), (33922, 12, 6, (0, 0, 0, 733600, 3725100, 0))]
    put(SCRATCH / "mosaic", {"a.txt": yolo(some_boxes(0, (side, side), 50_000), (side, side))})
    tifffile.imwrite(
        SCRATCH / "mosaic/a.tif",
        blocks,
        shape=(side, side, 3),
        dtype=np.uint8,
        tile=(block, block),
        compression="zlib",
        compressionargs={"level": 1},
        predictor=True,
        bigtiff=True,
        extratags=[*geo, (34735, 3, len(keys), keys)],
    )
    run = tiled(SCRATCH / "mosaic", *EVERY_WINDOW)
    row(
        "40,000 x 40,000",
        run.result["tiles"],
        run.seconds,
        round(run.peak_mb),
        run.cpu_seconds / run.seconds,
    )
    shutil.rmtree(SCRATCH / "mosaic")


CASES = (tile, calls, images, detection, s3, scaling, mosaic)

if __name__ == "__main__":
    run_cases({case.__name__: case for case in CASES})
