"""Pictures of white squares, and a MODEL that finds them: `support/squares.py:detect`."""

import io
import os
import time

import numpy as np
from PIL import Image
from scipy import ndimage

MODEL = f"{__file__}:detect"
SIZE = (400, 300)
# In one window of 128, on a seam, whole in no window, and in the corner that `drop` leaves out.
BOXES = [[10, 20, 30, 44], [120, 200, 140, 220], [60, 100, 300, 120], [384, 280, 400, 300]]


def painted(boxes, size=SIZE, shade=0):
    pixels = np.full((size[1], size[0], 3), shade, np.uint8)
    for left, top, right, bottom in boxes:
        pixels[top:bottom, left:right] = 255
    return pixels


def png(boxes, shade=0, size=SIZE):
    file = io.BytesIO()
    Image.fromarray(painted(boxes, size, shade)).save(file, "PNG")
    return file.getvalue()


def boxes_of(mask):
    blobs = ndimage.find_objects(ndimage.label(mask)[0])
    return [(x.start, y.start, x.stop, y.stop) for y, x in blobs]


def detect(images):
    found = [boxes_of(image[..., 0] > 127) for image in images]
    return [(boxes, [0.9] * len(boxes), ["cow"] * len(boxes)) for boxes in found]


class Logged:
    """Writes to the file SQUARES_LOG when it is built, and the size of each batch."""

    def __init__(self):
        self._note("built")

    def __call__(self, images):
        self._note(len(images))
        time.sleep(float(os.environ.get("SQUARES_PAUSE", 0)))
        return detect(images)

    def _note(self, text):
        with open(os.environ["SQUARES_LOG"], "a") as log:
            print(text, file=log)
