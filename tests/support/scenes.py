"""One generated scene, written in every label format as its usual tool lays it out."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pycocotools import mask

from skytile.core.header import Georeference

WIDTH, HEIGHT = 1152, 640
NAMES = ("car", "bus")
BOXES = [
    ("car", 600, 100, 700, 200),
    ("bus", 828, 128, 900, 192),
    ("car", 0, 10, 50, 60),
    ("car", 131, 130, 133, 132),
    ("bus", 1100, 590, 1152, 640),
]
GEOREFERENCE = Georeference("EPSG:32616", (0.5, 0.0, 733600.0, 0.0, -0.5, 3725100.0))


def ring(x0, y0, x1, y1):
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def on_map(points):
    a, _, c, _, e, f = GEOREFERENCE.transform
    return [[a * x + c, e * y + f] for x, y in points]


def coco(annotations, images=("a.jpg",), categories=NAMES, size=(WIDTH, HEIGHT)):
    """Annotations are of the first image and category, unless they say otherwise."""
    if isinstance(categories, tuple):
        categories = [{"id": id, "name": name} for id, name in enumerate(categories, 1)]
    width, height = size
    images = [
        {"id": id, "file_name": name, "width": width, "height": height}
        for id, name in enumerate(images, 1)
    ]
    annotations = [{"image_id": 1, "category_id": 1, **each} for each in annotations]
    document = {"images": images, "annotations": annotations, "categories": categories}
    return json.dumps(document, indent=1)


def voc(boxes, size=(WIDTH, HEIGHT), extra=""):
    """Boxes are written as given, so are one-based."""
    objects = "".join(
        f"<object><name>{name}</name>{extra}<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>\n"
        for name, x0, y0, x1, y1 in boxes
    )
    size = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{size}\n{objects}</annotation>\n"


def labelme(shapes, **members):
    """Shapes are a kind, a label, points and, optionally, a group."""
    keys = "shape_type", "label", "points", "group_id"
    listed = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return json.dumps({"shapes": listed, "imageWidth": WIDTH, "imageHeight": HEIGHT, **members})


def geojson(polygons, crs="urn:ogc:def:crs:EPSG::32616"):
    """Polygons are a class, or None, and a ring in map coordinates."""
    features = [
        {
            "type": "Feature",
            "properties": {"class": name} if name else {},
            "geometry": {"type": "Polygon", "coordinates": [[*points, points[0]]]},
        }
        for name, points in polygons
    ]
    stated = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    return json.dumps({"type": "FeatureCollection", **stated, "features": features})


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def run_lengths(pixels):
    return {**(rle := mask.encode(np.asfortranarray(pixels))), "counts": rle["counts"].decode()}


def _lines(row, heading=""):
    return heading + "".join(f"{row(*box)}\n" for box in BOXES)


def _flat(*box):
    return [value for point in ring(*box) for value in point]


def _yolo(name, x0, y0, x1, y1):
    centre = (x0 + x1) / 2 / WIDTH, (y0 + y1) / 2 / HEIGHT
    return _joined(NAMES.index(name), *centre, (x1 - x0) / WIDTH, (y1 - y0) / HEIGHT)


def _yolo_points(name, points):
    return _joined(NAMES.index(name), *np.divide(points, (WIDTH, HEIGHT)).ravel())


def _joined(*values, separator=" "):
    return separator.join(map(str, values))


def _xywh(x0, y0, x1, y1):
    return [x0, y0, x1 - x0, y1 - y0]


def _coco(image, segmentation=lambda *box: []):
    annotations = [
        {"category_id": NAMES.index(n) + 1, "bbox": _xywh(*b), "segmentation": segmentation(*b)}
        for n, *b in BOXES
    ]
    return coco(annotations, [image])


def _mask(x0, y0, x1, y1):
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8)
    pixels[y0:y1, x0:x1] = 1
    return run_lengths(pixels)


def _table(heading, cells, image="a.jpg"):
    return _lines(lambda n, *b: _joined(image, *cells(*b), n, separator=","), f"{heading}\n")


def _wkt(*box):
    points = [*ring(*box), box[:2]]
    return [f'"POLYGON (({", ".join(_joined(*point) for point in points)}))"']


def _in_degrees(points):
    from rasterio.warp import transform

    return np.transpose(transform(GEOREFERENCE.crs, "EPSG:4326", *np.transpose(points))).tolist()


def _voc():
    return voc([(name, x0 + 1, y0 + 1, x1, y1) for name, x0, y0, x1, y1 in BOXES])


def _voc_with_polygons():
    text = _voc()
    for _, *box in BOXES:
        tags = (f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(ring(*box), 1))
        text = text.replace("</bndbox></o", f"</bndbox><polygon>{''.join(tags)}</polygon></o", 1)
    return text


def _yolo_pose(name, x0, y0, x1, y1):
    return _joined(_yolo(name, x0, y0, x1, y1), x0 / WIDTH, y0 / HEIGHT, x1 / WIDTH, y1 / HEIGHT)


_CLASSES = "car\nbus\n"
_NOTES = json.dumps({"categories": [{"id": i, "name": name} for i, name in enumerate(NAMES)]})
_VISDRONE = {"car": 4, "bus": 9}

# By format: the image's path, and a function that gives the label files.
SCENES = {
    "yolo beside": ("a.jpg", lambda: {"a.txt": _lines(_yolo), "classes.txt": _CLASSES}),
    "yolo in labels": (
        "images/a.jpg",
        lambda: {"labels/a.txt": _lines(_yolo), "data.yaml": "names:\n  0: car\n  1: bus\n"},
    ),
    "yolo from cvat": (
        "obj_train_data/a.jpg",
        lambda: {
            "obj_train_data/a.txt": _lines(_yolo),
            "obj.names": _CLASSES,
            "train.txt": "data/obj_train_data/a.jpg\n",
        },
    ),
    "yolo from label studio": (
        "images/a.jpg",
        lambda: {"labels/3f9a01bc-a.txt": _lines(_yolo), "notes.json": _NOTES},
    ),
    "yolo polygons": (
        "a.jpg",
        lambda: {
            "a.txt": _lines(lambda n, *b: _yolo_points(n, [*ring(*b), b[:2]])),
            "_darknet.labels": _CLASSES,
        },
    ),
    "yolo oriented": (
        "a.jpg",
        lambda: {
            "a.txt": _lines(lambda n, *b: _yolo_points(n, ring(*b))),
            "data.yaml": "names: [car, bus]\n",
        },
    ),
    "yolo pose": (
        "a.jpg",
        lambda: {"a.txt": _lines(_yolo_pose), "data.yaml": "names: [car, bus]\nkpt_shape: [2, 2]"},
    ),
    "coco boxes": ("a.jpg", lambda: {"_annotations.coco.json": _coco("a.jpg")}),
    "coco polygons": (
        "images/default/a.jpg",
        lambda: {"annotations/instances_default.json": _coco("a.jpg", lambda *b: [_flat(*b)])},
    ),
    "coco masks": ("images/a.jpg", lambda: {"result.json": _coco("images\\1/a.jpg", _mask)}),
    "voc beside": ("a.jpg", lambda: {"a.xml": _voc()}),
    "voc polygons": ("a.jpg", lambda: {"a.xml": _voc_with_polygons()}),
    "voc devkit": ("JPEGImages/a.jpg", lambda: {"Annotations/a.xml": _voc()}),
    "dota": (
        "images/a.jpg",
        lambda: {
            "labelTxt/a.txt": _lines(
                lambda n, *b: _joined(*_flat(*b), n, 0), "imagesource:x\ngsd:null\n"
            )
        },
    ),
    "visdrone": (
        "images/a.jpg",
        lambda: {
            "annotations/a.txt": _lines(
                lambda n, *b: _joined(*_xywh(*b), 1, _VISDRONE[n], 0, 0, separator=",")
            )
        },
    ),
    "labelme": (
        "a.jpg",
        lambda: {"a.json": labelme([("rectangle", n, [b[2:], b[:2]]) for n, *b in BOXES])},
    ),
    "geojson": (
        "a.tif",
        lambda: {"cars.geojson": geojson([(n, on_map(ring(*b))) for n, *b in BOXES])},
    ),
    "geojson in degrees": (
        "a.tif",
        lambda: {
            "a.geojson": geojson([(n, _in_degrees(on_map(ring(*b)))) for n, *b in BOXES], crs=None)
        },
    ),
    "table of corners": (
        "a.jpg",
        lambda: {"cars.csv": _table("image_path,xmin,ymin,xmax,ymax,label", lambda *b: b)},
    ),
    "table of sizes": (
        "images/a.jpg",
        lambda: {"cars.csv": _table("Image ID,X,Y,Width,Height,Class", _xywh, image="a")},
    ),
    "table of bounds": (
        "a.jpg",
        lambda: {"cars.csv": _table("image,bounds,class", lambda *b: [f'"{b}"'])},
    ),
    "table of rings": (
        "a.jpg",
        lambda: {"cars.csv": _table("image,geometry,class", lambda *b: [f'"{ring(*b)}"'])},
    ),
    "table of wkt": ("a.jpg", lambda: {"cars.csv": _table("file,wkt,class", _wkt, "D:\\x\\a.jpg")}),
    "parquet": (
        "a.jpg",
        lambda: {
            "cars.parquet": parquet(
                filename=["a.jpg"] * len(BOXES),
                bounds=[box[1:] for box in BOXES],
                label=[box[0] for box in BOXES],
            )
        },
    ),
}


def scene(name):
    """The image's path, and the label files as bytes."""
    image, write = SCENES[name]
    return image, {path: as_bytes(data) for path, data in write().items()}


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data
