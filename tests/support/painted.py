"""Tiles in which each object has a colour of its own, so that pixels can judge labels."""

import io
import json

import numpy as np
import shapely
from PIL import Image
from shapely import affinity

from skytile.dataset.sample import Ignored, Record, Tile, TileObjects
from support.flights import put

# Far enough apart that no blend of one with the black ground is taken for another
COLOURS = np.array([[250, 0, 0], [0, 250, 0], [0, 0, 250], [250, 250, 0], [0, 250, 250]])
IGNORED_COLOUR = np.array([250, 0, 250])
SIZE = (144, 96)
_CELL = 48


def covered(shape, size=SIZE):
    y, x = np.mgrid[: size[1], : size[0]] + 0.5
    return shapely.contains_xy(shape, x, y)


def flat(polygon):
    return shapely.get_coordinates(polygon.exterior)[:-1].ravel().tolist()


def xywh(shape):
    left, top, right, bottom = shape.bounds
    return [left, top, right - left, bottom - top]


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def scene(seed):
    """Pixels; five turned rectangles, whose class is their colour; and an ignored region."""
    rng = np.random.default_rng(seed)
    pixels, shapes = np.zeros((*SIZE[::-1], 3), np.uint8), []
    for cell, colour in zip(rng.permutation(6), [*COLOURS, IGNORED_COLOUR], strict=True):
        x, y = (np.divmod(cell, 2) + rng.uniform(0.45, 0.55, 2)) * _CELL
        half_width, half_height = rng.uniform(8, 14, 2)
        shape = shapely.box(x - half_width, y - half_height, x + half_width, y + half_height)
        shapes.append(affinity.rotate(shape, rng.uniform(0, 90) if len(shapes) < 5 else 0))
        pixels[covered(shapes[-1])] = colour
    return pixels, shapes[:5], shapes[5]


def painted_tile(seed):
    """Each object has an outline and corners, and the first two are points as well."""
    pixels, shapes, ignored = scene(seed)
    objects = TileObjects(
        bbox=list(map(xywh, shapes)),
        category=list(range(5)),
        id=list(range(5)),
        visible=[1.0] * 5,
        segmentation=[[flat(shape)] for shape in shapes],
        corners=list(map(flat, shapes)),
        point=[list(shape.centroid.coords[0]) for shape in shapes[:2]] + [[]] * 3,
    )
    record = Record("a.png", "", 0, 0, *SIZE, 1.0, objects, Ignored([xywh(ignored)]))
    return Tile(f"painted-{seed}", "png", png(pixels), record)


def painted_flight(folder, count):
    """A SOURCE of such pictures, labelled with COCO's polygons and a crowd."""
    files, images, annotations = {}, [], []
    for number in range(count):
        pixels, shapes, ignored = scene(number)
        files[f"{number}.png"] = png(pixels)
        images.append({"id": number, "file_name": f"{number}.png"})
        annotations += [
            {"image_id": number, "category_id": i, "bbox": xywh(s), "segmentation": [flat(s)]}
            for i, s in enumerate(shapes)
        ]
        annotations.append(
            {"image_id": number, "category_id": 0, "bbox": xywh(ignored), "iscrowd": 1}
        )
    labels = {
        "images": images,
        "annotations": [{"id": i} | each for i, each in enumerate(annotations, 1)],
        "categories": [{"id": i, "name": f"colour{i}"} for i in range(5)],
    }
    return put(folder, files | {"labels.json": json.dumps(labels).encode()})


def showing(rgb, colour):
    """Where (height, width, 3) levels from 0 to 255 are more that colour than the ground."""
    return ((np.asarray(rgb) > 125) == (colour > 0)).all(axis=2)
