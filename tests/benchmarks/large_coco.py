"""Time and memory to read large sets of labels: python tests/benchmarks/large_coco.py"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from skytile.core.blob import MemoryBlob
from skytile.labels import LabelFile, LabelIndex, Pairing, read_shared
from skytile.sources.header import Header

HEADER = Header("jpeg", 4000, 3000)
IMAGES, BOXES = 10_000, 1_000_000
YOLO_FILES = 100_000
MAX_SECONDS, MAX_BYTES = 10, 2e9


def write_coco(path):
    random = np.random.default_rng(0)
    boxes = random.uniform((0, 0, 5, 5), (3900, 2900, 90, 90), (BOXES, 4)).round(2).tolist()
    owners = random.integers(IMAGES, size=BOXES).tolist()
    images = [
        {"id": id, "file_name": f"{id:05}.jpg", "width": HEADER.width, "height": HEADER.height}
        for id in range(IMAGES)
    ]
    extras = {"area": 1234.5, "iscrowd": 0, "segmentation": []}
    annotations = [
        {"id": id, "image_id": owner, "category_id": id % 10, "bbox": box, **extras}
        for id, (owner, box) in enumerate(zip(owners, boxes, strict=True))
    ]
    categories = [{"id": id, "name": f"class {id}"} for id in range(10)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(document))


def count_objects(pairing, images, shared, read):
    label_index = LabelIndex(pairing, shared)
    return sum(
        len(label_index.request(image).resolve(HEADER, read).labels.objects) for image in images
    )


def read_coco(path):
    images = [f"{id:05}.jpg" for id in range(IMAGES)]
    shared = {path.name: read_shared(LabelFile(path.name, MemoryBlob(path.read_bytes())))}
    assert count_objects(Pairing(images, [path.name]), images, shared, None) == BOXES


def parse_json(path):
    assert len(json.loads(path.read_bytes())["annotations"]) == BOXES


def measured(function, path):
    start = time.perf_counter()
    function(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024)


def in_own_process(function, path):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measured, (function, path))


def time_yolo():
    stems = [f"{id // 1000:03}/%s/DJI_{id % 1000:04}" for id in range(YOLO_FILES)]
    images = [stem % "images" + ".JPG" for stem in stems]
    files = [stem % "labels" + ".txt" for stem in stems]
    row = b"0 0.512345 0.412345 0.012345 0.023456\n"
    start = time.perf_counter()
    pairing = Pairing(images, files)
    paired = time.perf_counter()
    count_objects(pairing, images, {}, lambda path: row * 10)
    read = time.perf_counter()
    count_objects(pairing, images[:1], {}, lambda path: row * 20_000)
    end = time.perf_counter()
    print(f"{YOLO_FILES:,} YOLO files: paired in {paired - start:.2f} s")
    print(f"  10 rows each, from memory, on one core: {read - paired:.1f} s")
    print(f"  20,000 rows in one: {end - read:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "annotations.json")
        in_own_process(write_coco, path)
        seconds, peak = in_own_process(read_coco, path)
        plain_seconds, plain_peak = in_own_process(parse_json, path)
        print(f"COCO, {BOXES:,} boxes in {path.stat().st_size / 1e6:.0f} MB, on one core")
    print(f"  read, matched and cleaned: {seconds:.1f} s, {peak / 1e9:.2f} GB")
    print(f"  against json.loads alone: {seconds / plain_seconds:.2f}x the time, ", end="")
    print(f"{peak / plain_peak:.2f}x the memory")
    time_yolo()
    sys.exit(seconds > MAX_SECONDS or peak > MAX_BYTES)


if __name__ == "__main__":
    main()
