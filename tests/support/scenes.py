"""One generated scene, written in every label format as its usual tool lays it out."""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pycocotools import mask

from skytile.sources.header import Georeference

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


def cvat(body, meta="<task><mode>annotation</mode></task>"):
    return f"<annotations>\n<version>1.1</version>\n<meta>{meta}</meta>\n{body}</annotations>\n"


def cvat_image(shapes, name="a.jpg"):
    return f'<image id="0" name="{name}" width="{WIDTH}" height="{HEIGHT}">\n{shapes}</image>\n'


def cvat_box(name, x0, y0, x1, y1, more=""):
    return f'<box label="{name}" xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}" {more}></box>'


def cvat_video(tracks, video="v.mp4"):
    """Tracks are a class and their shapes' XML."""
    body = "".join(f'<track id="0" label="{name}">\n{shapes}</track>\n' for name, shapes in tracks)
    return cvat(body, f"<task><mode>interpolation</mode><source>{video}</source></task>")


def percent(*values):
    return [value * 100 / (WIDTH, HEIGHT)[index % 2] for index, value in enumerate(values)]


def region(kind, name, **value):
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    return {"type": f"{kind}labels", **size, "value": {**value, f"{kind}labels": [name]}}


def rectangle_region(name, *box, **more):
    sides = dict(zip(("x", "y", "width", "height"), percent(*_xywh(*box)), strict=True))
    return region("rectangle", name, **sides, **more)


def label_studio(*annotations, image="/data/upload/7/3f9a01bc-a.jpg"):
    """Each annotation is a list of results."""
    listed = [each if isinstance(each, dict) else {"result": each} for each in annotations]
    return json.dumps([{"id": 1, "annotations": listed, "data": {"image": image}}], indent=1)


def brush(mask):
    """As Label Studio packs it: a header, then runs of one value, or of values given singly."""
    values = np.repeat(mask.ravel() * 255, 4)
    bits = f"{len(values):032b}{7:05b}" + "".join(f"{size - 1:04b}" for size in (3, 4, 8, 16))
    for run in np.split(values, np.flatnonzero(np.diff(values)) + 1):
        for piece in np.split(run, range(2**16, len(run), 2**16)):
            singly = len(piece) <= 8
            bits += f"000{len(piece) - 1:03b}" if singly else f"111{len(piece) - 1:016b}"
            bits += f"{piece[0]:08b}" * (len(piece) if singly else 1)
    return [int(bits[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(bits), 8)]


def gis(name, layers, crs=GEOREFERENCE.crs):
    """The files of a shapefile or GeoPackage. Layers are shapely geometries, and any classes."""
    import shapely
    from pyogrio.raw import write

    with tempfile.TemporaryDirectory() as folder:
        for layer, (shapes, classes) in layers.items():
            columns = ([np.array(classes, object)], ["class"]) if classes else ([], [])
            about = {"layer": layer, "crs": crs, "geometry_type": shapes[0].geom_type}
            write(f"{folder}/{name}", shapely.to_wkb(shapes), *columns, **about)
        return {file.name: file.read_bytes() for file in sorted(Path(folder).iterdir())}


def geojson_points(points):
    features = [
        {
            "type": "Feature",
            "properties": {"class": name} if name else {},
            "geometry": {"type": "Point", "coordinates": on_map([point])[0]},
        }
        for name, *point in points
    ]
    return json.dumps({**json.loads(geojson([])), "features": features})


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


def _layers(name):
    import shapely

    shapes = [shapely.Polygon(on_map(ring(*box))) for _, *box in BOXES]
    return gis(name, {"cars": (shapes, [box[0] for box in BOXES])})


def _createml():
    annotations = [
        {
            "label": name,
            "coordinates": {
                "x": (x0 + x1) / 2,
                "y": (y0 + y1) / 2,
                "width": x1 - x0,
                "height": y1 - y0,
            },
        }
        for name, x0, y0, x1, y1 in BOXES
    ]
    return json.dumps([{"image": "a.jpg", "annotations": annotations}], indent=1)


def _ndjson():
    rows = [list(map(float, _yolo(*box).split())) for box in BOXES]
    dataset = {"type": "dataset", "task": "detect", "class_names": dict(enumerate(NAMES))}
    image = {"type": "image", "file": "a.jpg", "annotations": {"boxes": rows}}
    return f"{json.dumps(dataset)}\n{json.dumps(image)}\n"


def _cvat_polygon(name, *box):
    points = ";".join(_joined(*point, separator=",") for point in ring(*box))
    return f'<polygon label="{name}" points="{points}"/>'


def _cvat_mask(name, *box):
    x, y, width, height = _xywh(*box)
    place = f'left="{x}" top="{y}" width="{width}" height="{height}"'
    return f'<mask label="{name}" rle="0, {width * height}" {place}/>'


def _short_form():
    results = [rectangle_region(*box) for box in BOXES]
    values = [
        each["value"] | {"original_width": WIDTH, "original_height": HEIGHT} for each in results
    ]
    return json.dumps([{"image": "a.jpg", "label": values, "annotator": 1, "annotation_id": 1}])


def _track_row(name, *box, flags):
    return _joined(1, 7, *_xywh(*box), 1, *flags, separator=",")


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
    "cvat boxes": ("images/a.jpg", lambda: {"annotations.xml": cvat(cvat_image(_lines(cvat_box)))}),
    "cvat polygons": ("a.jpg", lambda: {"cars.xml": cvat(cvat_image(_lines(_cvat_polygon)))}),
    "cvat masks": ("a.jpg", lambda: {"a.xml": cvat(cvat_image(_lines(_cvat_mask)))}),
    "cvat tracks": (
        "images/frame_000000.png",
        lambda: {
            "annotations.xml": cvat_video(
                (box[0], cvat_box(*box, 'frame="0"') + cvat_box(*box, 'frame="1" outside="1"'))
                for box in BOXES
            )
        },
    ),
    "label studio boxes": (
        "a.jpg",
        lambda: {"project-7.json": label_studio([rectangle_region(*box) for box in BOXES])},
    ),
    "label studio polygons": (
        "a.jpg",
        lambda: {
            "project-7.json": label_studio(
                [region("polygon", n, points=[percent(*p) for p in ring(*b)]) for n, *b in BOXES],
                image="/data/local-files/?d=a.jpg",
            )
        },
    ),
    "label studio in short": ("a.jpg", lambda: {"project-7.json": _short_form()}),
    "createml": ("a.jpg", lambda: {"_annotations.createml.json": _createml()}),
    "ndjson": ("images/a.jpg", lambda: {"cars.ndjson": _ndjson()}),
    "mot": (
        "img1/000001.jpg",
        lambda: {
            "gt/gt.txt": _lines(lambda n, *b: _track_row(n, *b, flags=(NAMES.index(n) + 1, 0.5))),
            "gt/labels.txt": _CLASSES,
        },
    ),
    "visdrone video": (
        "sequences/uav01/0000001.jpg",
        lambda: {
            "annotations/uav01.txt": _lines(
                lambda n, *b: _track_row(n, *b, flags=(_VISDRONE[n], 0, 1))
            )
        },
    ),
    "shapefile": ("a.tif", lambda: _layers("cars.shp")),
    "geopackage": ("a.tif", lambda: _layers("cars.gpkg")),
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


POINTS = [("car", 600.25, 100.5), ("bus", 640, 300), ("car", 3, 630), ("bus", 1151.5, 0)]


def _points(row, heading=""):
    return heading + "".join(f"{row(*point)}\n" for point in POINTS)


def _point_layers():
    import shapely

    shapes = [shapely.Point(*on_map([point])) for _, *point in POINTS]
    return gis("cars.gpkg", {"cars": (shapes, [point[0] for point in POINTS])})


def _dotdotgoose():
    marked = {n: [{"x": x, "y": y} for name, x, y in POINTS if name == n] for n in NAMES}
    return json.dumps({"classes": NAMES, "points": {"a.jpg": marked, "b.jpg": {}}}, indent=1)


def _coco_points(annotation):
    return coco([{"category_id": NAMES.index(n) + 1, **annotation(*p)} for n, *p in POINTS])


# The same for a scene of points.
POINT_SCENES = {
    "table of points": (
        "a.jpg",
        lambda: {"cars.csv": _points(lambda n, x, y: f"a.jpg,{x},{y},{n}", "images,x,y,species\n")},
    ),
    "table of wkt points": (
        "a.jpg",
        lambda: {
            "cars.csv": _points(lambda n, x, y: f"a,POINT ({x} {y}),{n}", "image,wkt,label\n")
        },
    ),
    "geojson points": ("a.tif", lambda: {"cars.geojson": geojson_points(POINTS)}),
    "geopackage points": ("a.tif", _point_layers),
    "labelme points": (
        "a.jpg",
        lambda: {"a.json": labelme([("point", n, [p]) for n, *p in POINTS])},
    ),
    "cvat points": (
        "a.jpg",
        lambda: {
            "annotations.xml": cvat(
                cvat_image(_points(lambda n, x, y: f'<points label="{n}" points="{x},{y}"/>'))
            )
        },
    ),
    "label studio points": (
        "a.jpg",
        lambda: {
            "project-7.json": label_studio(
                [
                    region("keypoint", n, x=percent(*p)[0], y=percent(*p)[1], width=0.2)
                    for n, *p in POINTS
                ]
            )
        },
    ),
    "dotdotgoose": ("a.jpg", lambda: {"survey.pnt": _dotdotgoose()}),
    "coco boxes of no size": (
        "a.jpg",
        lambda: {"c.json": _coco_points(lambda *p: {"bbox": [*p, 0, 0]})},
    ),
    "coco points": (
        "a.jpg",
        lambda: {"c.json": _coco_points(lambda *p: {"bbox": [0, 0, 9, 9], "point": p})},
    ),
    "yolo boxes of no size": (
        "a.jpg",
        lambda: {"a.txt": _points(lambda n, *p: _yolo(n, *p, *p)), "classes.txt": _CLASSES},
    ),
}
BINARY = (".parquet", ".gpkg", ".shp", ".shx", ".dbf", ".prj", ".cpg")


def scene(name):
    """The image's path, and the label files as bytes."""
    image, write = (SCENES | POINT_SCENES)[name]
    return image, {path: as_bytes(data) for path, data in write().items()}


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data
