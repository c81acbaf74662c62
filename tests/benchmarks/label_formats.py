"""Label readers: python tests/benchmarks/label_formats.py [limits|flights]"""

import shutil
import sys

from harness import SCRATCH, header, job, row, run_cases, timed

from support.flights import job_command, picture, put
from support.scenes import POINT_SCENES, SCENES, scene

MAX_SECONDS, MAX_MB = 2, 300
FORMATS = (
    *("yolo beside", "coco boxes", "voc beside", "table of corners", "geojson"),
    *("cvat boxes", "cvat tracks", "label studio boxes", "createml", "ndjson", "mot"),
    *("visdrone video", "table of points", "dotdotgoose", "shapefile", "geopackage"),
)
# The harness takes a failed command for a failed benchmark.
_MUST_FAIL = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], stderr=1) != 1)"


def limits():
    """A file past a limit must be refused quickly, by the whole process."""
    files = {
        "CSV of 5,000,001 rows": (
            "labels.csv",
            b"image,xmin,ymin,xmax,ymax,label\n" + b"a.jpg,100,200,140,230,cow\n" * 5_000_001,
        ),
        "YOLO file of 4,000,000 rows": ("a.txt", b"0 0.5 0.5 0.1 0.1\n" * 4_000_000),
        "The same, under the limit in bytes": ("a.txt", b"0 .5 .5 .1 .1\n" * 4_000_000),
    }
    header("File", "Seconds", "Peak MB")
    runs = []
    for title, (name, data) in files.items():
        source = put(SCRATCH / "in", {"a.jpg": picture(0), name: data})
        command = [sys.executable, "-c", _MUST_FAIL, *job_command("tile", source, SCRATCH / "out")]
        runs.append(min(timed(command) for _ in range(3)))
        assert "is over the limit" in runs[-1].output
        row(title, runs[-1].seconds, round(runs[-1].peak_mb))
        shutil.rmtree(source)
    if any(run.seconds > MAX_SECONDS or run.peak_mb > MAX_MB for run in runs):
        sys.exit(f"over {MAX_SECONDS} s or {MAX_MB} MB")


def flights():
    """Each flight is one image with its own label files. A dry run reads them and plans."""
    header("Format", "20 flights, s", "2,000 flights, s", "Peak MB")
    for name in FORMATS:
        assert name in SCENES | POINT_SCENES
        image, files = scene(name)
        pixels, runs = _image(image), []
        for count in (20, 2000):
            source = SCRATCH / "in"
            for number in range(count):
                # Other bytes, so that no image is a copy of another. Readers ignore them.
                own = {image: pixels + b"%d" % number * (number % 9 + 1)}
                put(source / f"flight{number}", files | own)
            runs.append(job("tile", source, SCRATCH / "out", "--dry-run", "--split=train=1"))
            assert runs[-1].result["set_aside"] == 0
            shutil.rmtree(source)
        row(name, runs[0].seconds, runs[1].seconds, round(runs[1].peak_mb))


def _image(name):
    import numpy as np
    import rasterio

    from support.scenes import GEOREFERENCE, HEIGHT, WIDTH

    if not name.endswith(".tif"):
        return picture(0, (WIDTH, HEIGHT))
    place = {"crs": GEOREFERENCE.crs, "transform": rasterio.Affine(*GEOREFERENCE.transform)}
    options = {"dtype": "uint8", "compress": "deflate", **place}
    with rasterio.open(SCRATCH / "a.tif", "w", "GTiff", WIDTH, HEIGHT, 3, **options) as raster:
        raster.write(np.ones((3, HEIGHT, WIDTH), np.uint8))
    return (SCRATCH / "a.tif").read_bytes()


if __name__ == "__main__":
    run_cases({"limits": limits, "flights": flights})
