"""Flights for the benchmarks: real frames, repeated and re-saved, with generated labels."""

import io
import shutil
from contextlib import contextmanager
from functools import cache

import numpy as np
from harness import SCRATCH, real_data
from PIL import Image, ImageOps

from support.flights import put, some_boxes, yolo

OBJECTS_A_FRAME = 20


@cache
def real_frames():
    return [path.read_bytes() for path in sorted((real_data() / "frames").iterdir())]


def resaved(kind, size=None, orientation=1, mode="RGB", **options):
    files = []
    for data in real_frames():
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        if size:
            image = ImageOps.fit(image, size)
        exif = Image.Exif()
        exif[0x0112] = orientation
        file = io.BytesIO()
        Image.fromarray(np.asarray(image)).convert(mode).save(file, kind, exif=exif, **options)
        files.append(file.getvalue())
    return files


@cache
def upright_size(data):
    image = Image.open(io.BytesIO(data))
    return image.size[:: -1 if image.getexif().get(0x0112, 1) > 4 else 1]


def distinct(data, number):
    """The same picture as a different file."""
    mark = b"copy %08d" % number
    if data.startswith(b"\xff\xd8"):
        return data[:2] + b"\xff\xfe" + (len(mark) + 2).to_bytes(2) + mark + data[2:]
    return data + mark


@contextmanager
def flights(files, count, suffix="jpg", objects=OBJECTS_A_FRAME, per_flight=100, place=None):
    folder = place or SCRATCH / "flights"
    for i in range(count):
        data, name = files[i % len(files)], f"flight{i // per_flight:03d}/{i:06d}"
        size = upright_size(data)
        labels = yolo(some_boxes(i, size, objects), size)
        put(folder, {f"{name}.{suffix}": distinct(data, i), f"{name}.txt": labels})
    try:
        yield folder
    finally:
        if place is None:
            shutil.rmtree(folder)
