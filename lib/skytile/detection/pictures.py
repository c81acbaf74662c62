"""An image with its detections drawn on it."""

import io
import zlib

import numpy as np
from PIL import Image, ImageDraw

from skytile.core.blob import Blob
from skytile.detection.detections import Detections
from skytile.images import read_rgb
from skytile.sources.header import Header

SUFFIX = ".boxes.jpg"
_SIDE_PX = 4096
# ColorBrewer's Set1
_COLOURS = ("#e41a1c", "#377eb8", "#4daf4a", "#984ea3", "#ff7f00", "#ffff33", "#a65628", "#f781bf")


def colour_of(name: str, classes: tuple[str, ...]) -> str:
    place = classes.index(name) if name in classes else zlib.crc32(name.encode())
    return _COLOURS[place % len(_COLOURS)]


def with_boxes(blob: Blob, header: Header, found: Detections, classes: tuple[str, ...]) -> bytes:
    picture = Image.fromarray(read_rgb(blob, header, longest_side=_SIDE_PX))
    draw = ImageDraw.Draw(picture)
    shown = found.moved(np.divide(picture.size, header.size))
    for ring, score, name in zip(shown.outlines.tolist(), shown.score, shown.classes, strict=True):
        colour, corner = colour_of(name, classes), (min(ring[::2]), max(min(ring[1::2]) - 13, 0))
        draw.line(ring + ring[:2], colour, width=2)
        draw.text(corner, f"{name} {score:.2f}", "white", stroke_width=1, stroke_fill=colour)
    return as_jpeg(picture)


def as_jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return file.getvalue()
