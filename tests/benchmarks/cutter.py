"""The JPEG cutter alone, on one core: `python tests/benchmarks/cutter.py [frames] [start]`."""

import io
import os
import sys

import numpy as np
import simplejpeg
from harness import SCRATCH, best, header, real_data, row, run_cases, seconds_of, timed
from PIL import Image

from skytile.images.jpeg import cut_jpeg, dc_luma
from support.jpegs import crop, pillow_jpeg

TILE, OVERLAP, QUALITY = 640, 128, 95

FIRST_CUT = """
import sys
import numpy as np
from skytile.images.jpeg import cut_jpeg
with open(sys.argv[1], "rb") as file:
    cut_jpeg(file.read(), np.array([[0, 0, 64, 64], [1, 1, 64, 64]]), 1, 95)
"""


def spread(length):
    count = -(-(length - OVERLAP) // (TILE - OVERLAP))
    origins = np.ceil(np.linspace(0, length - TILE, count) / 16).astype(int) * 16
    return np.minimum(origins, length - TILE)


def by_pixels(data, windows, orientation):
    """The least that decoding and encoding costs: libjpeg-turbo alone, not even turning pixels."""
    pixels = simplejpeg.decode_jpeg(data)
    windows = windows[:, [1, 0, 3, 2]] if orientation > 4 else windows
    tiles = (np.ascontiguousarray(crop(pixels, window)) for window in windows)
    return [simplejpeg.encode_jpeg(tile, QUALITY, colorsubsampling="420") for tile in tiles]


def best_ms(action, files, times):
    def each():
        for data in files:
            action(data)

    return 1000 * min(seconds_of(each) for _ in range(times)) / len(files)


def compare(name, files):
    image = Image.open(io.BytesIO(files[0]))
    orientation = image.getexif().get(0x0112, 1)
    width, height = image.size[::-1] if orientation > 4 else image.size
    windows = np.array([(x, y, TILE, TILE) for y in spread(height) for x in spread(width)])
    lossless = sum(tile.lossless for tile in cut_jpeg(files[0], windows, orientation, QUALITY))
    ours = best_ms(lambda data: cut_jpeg(data, windows, orientation, QUALITY), files, 7)
    theirs = best_ms(lambda data: by_pixels(data, windows, orientation), files, 3)
    coarse = best_ms(dc_luma, files, 3)
    row(name, f"{lossless} of {len(windows)}", ours, theirs, theirs / ours, coarse)
    return ours, theirs


def frames():
    header("Source", "Lossless tiles", "Cutter, ms", "Pixels, ms", "Ratio", "dc_luma, ms")
    paths = sorted((real_data() / "frames").iterdir())
    ours, theirs = np.mean([compare(path.name, [path.read_bytes()]) for path in paths], axis=0)
    row("Mean of these", "", ours, theirs, theirs / ours, "")
    cars = sorted((real_data() / "cars").glob("*.jpg"))
    compare("1920x1080 4:2:0, each with its own tables", [path.read_bytes() for path in cars])
    pixels = simplejpeg.decode_jpeg(paths[0].read_bytes())
    for name, (width, height), options in [
        ("3600x2700 4:2:2", (3600, 2700), {}),
        ("4000x3000, a restart every row", (4000, 3000), {"restart_marker_rows": 1}),
        ("4000x3000, a restart every 4 MCUs", (4000, 3000), {"restart_marker_blocks": 4}),
        ("4000x3000, a restart every MCU", (4000, 3000), {"restart_marker_blocks": 1}),
        ("4000x3000, progressive", (4000, 3000), {"progressive": True}),
    ]:
        data = pillow_jpeg(pixels[:height, :width], quality=95, subsampling="4:2:2", **options)
        compare(name, [data])


def start():
    command = [sys.executable, "-c", FIRST_CUT, next((real_data() / "cars").glob("*.jpg"))]
    env = os.environ | {"NUMBA_CACHE_DIR": str(SCRATCH / "compiled")}
    header("A process that cuts one frame", "Seconds")
    row("First run, which compiles", timed(command, env=env).seconds)
    row("Later runs", best(3, lambda: timed(command, env=env)).seconds)
    row("Only importing NumPy", timed([sys.executable, "-c", "import numpy"]).seconds)


if __name__ == "__main__":
    run_cases({"frames": frames, "start": start})
