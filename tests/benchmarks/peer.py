"""Runs another tiler on every core. usage: peer.py ultralytics|sahi SOURCE DEST SUFFIX

It runs in the peers' own environment. Each tiler is imported once and then forked, which is the
fastest way found to give it all cores. Tiles are 640 px, overlap by 128, and all are written.
"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image

peer, source, dest, suffix = sys.argv[1:]

if peer == "ultralytics":
    import cv2
    from ultralytics.data import split_dota

    # It names every tile .jpg, whatever the source is.
    write = cv2.imwrite
    # Deflate, as in our TIFF tiles
    flags = [cv2.IMWRITE_TIFF_COMPRESSION, 8] if suffix == "tif" else []
    cv2.imwrite = lambda path, pixels: write(path.removesuffix("jpg") + suffix, pixels, flags)
else:
    from sahi.slicing import slice_image
    from sahi.utils.coco import CocoAnnotation


def size_and_labels(path):
    image = Image.open(path)
    turned = image.format != "PNG" and image.getexif().get(0x0112, 1) > 4
    rows = np.array(path.with_suffix(".txt").read_text().split(), np.float32).reshape(-1, 5)
    return (
        image.size[:: -1 if turned else 1],
        rows[:, 0],
        rows[:, 1:3] - rows[:, 3:] / 2,
        rows[:, 3:],
    )


def with_ultralytics(path):
    (width, height), classes, corners, sides = size_and_labels(path)
    ring = [corners + sides * step for step in ([0, 0], [1, 0], [1, 1], [0, 1])]
    labels = np.column_stack([classes, *ring])
    annotation = {"ori_size": (height, width), "label": labels, "filepath": str(path)}
    windows = split_dota.get_windows((height, width), (640,), (128,))
    objects = split_dota.get_window_obj(annotation, windows)
    split_dota.crop_and_save(annotation, windows, objects, dest, dest)
    return len(windows)


def with_sahi(path):
    size, classes, corners, sides = size_and_labels(path)
    boxes = np.hstack([corners * size, sides * size]).tolist()
    annotations = [
        CocoAnnotation.from_coco_bbox(box, int(kind), str(kind))
        for box, kind in zip(boxes, classes, strict=True)
    ]
    tiles = slice_image(
        str(path), annotations, path.stem, dest, 640, 640, 0.2, 0.2, out_ext=f".{suffix}"
    )
    return len(tiles)


os.makedirs(dest)
images = sorted(path for path in Path(source).rglob("*.*") if path.suffix != ".txt")
with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
    tiles = pool.imap_unordered(with_ultralytics if peer == "ultralytics" else with_sahi, images)
    print(json.dumps({"tiles": sum(tiles)}))
