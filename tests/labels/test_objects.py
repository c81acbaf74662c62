"""What each format's rows come out as."""

import json

import numpy as np
import pytest
import shapely
from pycocotools import mask

from labels.folder import ROW, ROW_BOX, Folder, cases
from skytile.sources.header import Header
from support.scenes import (
    GEOREFERENCE,
    coco,
    geojson,
    labelme,
    on_map,
    parquet,
    ring,
    run_lengths,
    voc,
)

CAR = ("car", 10, 20, 40, 60)
BBOX = {"bbox": [10, 20, 30, 40]}
HEADING = "image,xmin,ymin,xmax,ymax,label\n"
XYWH = "image,x,y,width,height,label\n"
DIAMOND = [600, 100, 660, 160, 600, 220, 540, 160]
BRUSH = {**BBOX, "iscrowd": 1, "segmentation": {"counts": [6420, 40, 730820], "size": [640, 1152]}}
CLIPPED = "boxes clipped to the image"
FLAT = "boxes with no area discarded"


def polygon(*points, first=1):
    tags = (f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(points, first))
    return f"<polygon>{''.join(tags)}</polygon>"


def table(text):
    return {"cows.csv": text}


@cases(
    ("files", "boxes"),
    {
        "yolo": ({"a.txt": ROW}, [("0", *ROW_BOX)]),
        "yolo, tabs and spaces": ({"a.txt": " 0\t.75  .25 .0625 .1 \r"}, [("0", *ROW_BOX)]),
        "yolo, classes as floats": (
            {"a.txt": f"0.0{ROW[1:]}1.0e+00{ROW[1:]}", "classes.txt": "car\nbus"},
            [("car", *ROW_BOX), ("bus", *ROW_BOX)],
        ),
        "yolo, a comment": ({"a.txt": f"# class x y w h\n{ROW}"}, [("0", *ROW_BOX)]),
        "yolo, box and polygon": (
            {"a.txt": f"{ROW}7 0 0 .5 0 .5 .5"},
            [("0", *ROW_BOX), ("7", 0, 0, 576, 320)],
        ),
        "yolo, keypoints": ({"a.txt": f"{ROW[:-1]} 0 0 0 .7 .2 2"}, [("0", *ROW_BOX)]),
        "yolo, one keypoint": ({"a.txt": f"{ROW[:-1]} .7 .2 2"}, [("0", *ROW_BOX)]),
        "yolo, keypoints with no visibility": (
            {"a.txt": f"{ROW[:-1]} .7 .2", "data.yaml": "kpt_shape: [1, 2]\nnames: [car]"},
            [("car", *ROW_BOX)],
        ),
        "yolo, keypoints beside a plain box": (
            {"a.txt": f"{ROW}{ROW[:-1]} .73 .22 .77 .28", "data.yaml": "kpt_shape: [2, 2]"},
            [("0", *ROW_BOX)] * 2,
        ),
        "yolo, a polygon that ends in the image's corner": (
            {"a.txt": "0 .75 .75 .875 .75 1 .8 1 1 .75 1"},
            [("0", 864, 480, 1152, 640)],
        ),
        "yolo, joined files": ({"a.txt": f"\ufeff{ROW}" * 2}, [("0", *ROW_BOX)] * 2),
        "names escaped as in json": (
            {"a.txt": ROW, "data.yaml": json.dumps({"names": ["\U0001f404"]})},
            [("\U0001f404", *ROW_BOX)],
        ),
        "detectron2's corners": (
            {"c.json": coco([{"bbox": CAR[1:], "bbox_mode": 0}])},
            [CAR],
        ),
        "voc, turned in cvat": (
            {
                "a.xml": "\ufeff\n<?xml version='1.0'?><annotation><object><name>car</name><bndbox>"
                "<xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>60</ymax></bndbox><attributes>"
                "<attribute><name>rotation</name><value>90.0</value></attribute>"
                "</attributes></object></annotation>"
            },
            [("car", 5, 25, 45, 55)],
        ),
        "numbered class list": ({"a.txt": ROW, "classes.txt": "1 b\n0 a b"}, [("a b", *ROW_BOX)]),
        "names that yaml likes": ({"a.txt": ROW, "data.yml": "names: [no]"}, [("no", *ROW_BOX)]),
        "coco, small and fractional": (
            {"c.json": coco([{"bbox": [131, 130, 2, 2]}, {"bbox": [2.6, 2.6, 5, 5]}])},
            [("car", 131, 130, 133, 132), ("car", 2.6, 2.6, 7.6, 7.6)],
        ),
        "coco, text ids and equal annotation ids": (
            {"c.json": coco([{**BBOX, "id": 0, "image_id": "a1"}] * 2).replace("1,", '"a1",', 1)},
            [CAR, CAR],
        ),
        "coco, numbers as text": (
            {"c.json": coco([{"bbox": ["10", "20", "30.0", 40], "image_id": "1", "iscrowd": "0"}])},
            [CAR],
        ),
        "coco, ids with gaps": (
            {
                "c.json": coco(
                    [{**BBOX, "category_id": 90.0}],
                    categories=[{"id": 0, "name": "bus"}, {"id": 90, "name": "car"}],
                )
            },
            [CAR],
        ),
        "coco, no categories": ({"c.json": coco([BBOX], categories=[])}, [("1", *CAR[1:])]),
        "coco, outline with no bbox": (
            {"c.json": coco([{"bbox": [], "segmentation": [[10, 20, 40, 20, 40, 60]]}])},
            [CAR],
        ),
        "coco, crossed outline": (
            {"c.json": coco([{**BBOX, "segmentation": [[11, 21, 39, 59, 39, 21, 11, 59]]}])},
            [CAR],
        ),
        "coco, turned in cvat": (
            {"c.json": coco([{"bbox": [5, 25, 40, 30], "attributes": {"rotation": 90}}])},
            [CAR],
        ),
        "coco, named after its image": ({"a.json": coco([BBOX])}, [CAR]),
        "voc, one- and zero-based": (
            {"a.xml": voc([("a", 1, 1, 10, 9), ("a", 1, 1, "10.0", 9), ("a", 0, 0, 10, 9)])},
            [("a", 0, 0, 10, 9)] * 3,
        ),
        "voc, from label studio": (
            {"a.xml": voc([CAR]).replace("\n", "<owner><name>Label Studio</name></owner>", 1)},
            [CAR],
        ),
        "voc, parts are not objects": (
            {"a.xml": voc([("car", 11, 21, 40, 60)], extra="<part><name>door</name></part>")},
            [CAR],
        ),
        "voc, found by its filename": (
            {
                "7.xml": voc([("car", 11, 21, 40, 60)]).replace(
                    "\n", "<filename>a.jpg</filename>", 1
                )
            },
            [CAR],
        ),
        "voc, oriented": (
            {
                "a.xml": "<annotation><object><name>car</name><robndbox><cx>25</cx><cy>40</cy><w>40"
                "</w><h>30</h><angle>1.5707963</angle></robndbox></object></annotation>"
            },
            [CAR],
        ),
        "dota": (
            {"a.txt": "imagesource:x\ngsd:null\n600 100 660 160 600 220 540 160 big ship"},
            [("big ship", 540, 100, 660, 220)],
        ),
        "dota, only headers": ({"a.txt": "imagesource:x\ngsd:0.1\n"}, []),
        "dota, numbered": (
            {"labelTxt/a.txt": "10 20 40 20 40 60 10 60 1 0", "classes.txt": "bus\ncar"},
            [CAR],
        ),
        "visdrone, trailing comma": ({"a.txt": "10,20,30,40,1,4,0,0,"}, [CAR]),
        "visdrone, from a spreadsheet": ({"a.txt": '"10",20.0,30,40,1.0,4.0,0,0\n,,,'}, [CAR]),
        "labelme, circle": (
            {"a.json": labelme([("circle", "a", [[50, 50], [53, 54]]), ("line", "b", [[1, 1]])])},
            [("a", 45, 45, 55, 55)],
        ),
        "labelme, grouped parts": (
            {
                "a.json": labelme(
                    [
                        ("polygon", "car", ring(*box), 1)
                        for box in ([10, 20, 12, 22], [30, 9, 40, 60])
                    ]
                )
            },
            [("car", 10, 9, 40, 60)],
        ),
        "table, title and semicolons": (
            table(
                "Herd count\n\nFile Name;X_Min;Y_Min;X_Max;Y_Max;Species\n;;\nA.JPG;10;20;40;60;car"
            ),
            [CAR],
        ),
        "table, decimal commas": (
            table("image;x1;y1;x2;y2;class\na;10,5;20;40,125;60;car"),
            [("car", 10.5, 20, 40.125, 60)],
        ),
        "table, unseen marks in a name": (
            table(f"{HEADING}a,10,20,40,60,e\u0301\xa0 b\u200b"),
            [("é b", *CAR[1:])],
        ),
        "table, tabs": ({"a.tsv": "x0\ty0\tx1\ty1\tname\n10\t20\t40\t60\tcar"}, [CAR]),
        "table, joined files": (table(f"{HEADING}a,10,20,40,60,car,,\n" * 2), [CAR, CAR]),
        "table, tensorflow": (
            table(
                "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,1152,640,car,10,20,40,60"
            ),
            [CAR],
        ),
        "table, makesense": (
            table(
                "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,width,height\n"
                "car,10,20,30,40,a.jpg,1152,640"
            ),
            [CAR],
        ),
        "table, corners and the box's size": (
            table("image,xmin,ymin,xmax,ymax,width,height,label\na,10,20,40,60,30,40,car"),
            [CAR],
        ),
        "table, centres with units": (
            table("image,centre x (px),centre y (px),w,h,label\na,25,40,30,40,car"),
            [CAR],
        ),
        "table, centres of odd sides": (
            table(f"{XYWH}a,25,40,30,40,car\nb,100.5,90,31,40,car"),
            [CAR],
        ),
        "table, roboflow's predictions": (
            table("image,x,y,width,height,class,detection_id\na,25,40,30,40,car,7f"),
            [CAR],
        ),
        "table, corners, as one box starts at the edge": (
            table(f"{XYWH}a,10,20,30,40,car\nb,0,90,31,40,car"),
            [CAR],
        ),
        "table, fractions": (table(f"{HEADING}a,0,0,.5,.5,car"), [("car", 0, 0, 576, 320)]),
        "table, bbox that can only be sizes": (
            table('image_id,bbox\na,"[100, 20, 30, 40]"\nb,"[90, 0, 9, 9]"'),
            [("object", 100, 20, 130, 60)],
        ),
        "table, four corners": (
            table("image,x1,y1,x2,y2,x3,y3,x4,y4,class\na,10,20,40,20,40,60,10,60,car"),
            [CAR],
        ),
        "table, numbered classes": (
            {**table(f"{HEADING}a,10,20,40,60,1.0"), "classes.txt": "bus\ncar"},
            [CAR],
        ),
        "table, an image with no objects": (table(f"{HEADING}a.jpg,,,,,"), []),
        "parquet, wkb": (
            {"a.parquet": parquet(geometry=[shapely.box(*CAR[1:]).wkb], label=["car"])},
            [CAR],
        ),
    },
)
def test_boxes(files, boxes):
    assert Folder(files).boxes() == boxes


@cases(
    ("files", "boxes", "notes"),
    {
        "no width": (table(f"{HEADING}a,10,10,10,50,car\na,10,20,40,60,car"), [CAR], {FLAT: 1}),
        "over the left edge": (
            table(f"{HEADING}a,-5,10,50,60,car"),
            [("car", 0, 10, 50, 60)],
            {CLIPPED: 1},
        ),
        "just over the right edge": (
            {"a.txt": "0 .7500005 .5 .5 1"},
            [("0", 576.001, 0, 1152, 640)],
            {CLIPPED: 1},
        ),
        "one outside": (
            {"c.json": coco([{"bbox": [2000, 0, 5, 5]}, BBOX])},
            [CAR],
            {"boxes outside the image discarded": 1},
        ),
        "an outline's box shrinks with it": (
            {"a.json": labelme([("polygon", "car", [[-10, 0], [10, 20], [-10, 40]])])},
            [("car", 0, 10, 10, 30)],
            {CLIPPED: 1},
        ),
        "confidence": (
            {"a.txt": "0 .75 .25 .0625 .1 .87"},
            [("0", *ROW_BOX)],
            {"rows whose confidence column was passed over": 1},
        ),
        "size of zero": (
            {"a.xml": voc([("car", 11, 21, 40, 60)], size=(0, 0))},
            [CAR],
            {"images whose labels give no size": 1},
        ),
        "useless outline in voc": (
            {"a.xml": voc([("car", 11, 21, 40, 60)], extra=polygon((10, 20), (40, "?"), (9, 9)))},
            [CAR],
            {"outlines that could not be used, whose boxes were kept": 1},
        ),
        "useless outline": (
            {"c.json": coco([{**BBOX, "segmentation": {"counts": [1, 2], "size": [1, 3]}}])},
            [CAR],
            {"outlines that could not be used, whose boxes were kept": 1},
        ),
    },
)
def test_what_is_mended_is_counted(files, boxes, notes):
    folder = Folder(files)
    labels = folder.labels()
    assert (folder.boxes(), {**labels.notes, **labels.lost}) == (boxes, notes)


def test_ids_are_positions_in_the_file():
    files = {"c.json": coco([BBOX, {"bbox": [5, 5, 0, 5]}, BBOX])}
    assert Folder(files).labels().objects.id.tolist() == [0, 2]


@cases(
    ("files", "ignored", "difficult"),
    {
        "voc, blank": ({"a.xml": voc([CAR], extra="<difficult/>")}, False, False),
        "voc, difficult": ({"a.xml": voc([CAR], extra="<difficult>1</difficult>")}, False, True),
        "coco, crowd": ({"c.json": coco([{**BBOX, "iscrowd": 1}])}, True, False),
        "coco, crowd as a float": ({"c.json": coco([{**BBOX, "iscrowd": 1.0}])}, True, False),
        "coco, no crowd as a float": ({"c.json": coco([{**BBOX, "iscrowd": 0.0}])}, False, False),
        "coco, a crowd's mask": ({"c.json": coco([BRUSH])}, True, False),
        "cvat's brush": (
            {"c.json": coco([{**BRUSH, "attributes": {"occluded": 0}}])},
            False,
            False,
        ),
        "x-anylabeling": ({"c.json": coco([{**BBOX, "iscrowd": 0, "ignore": 1}])}, False, True),
        "coco, a region": ({"c.json": coco([{**BBOX, "ignore": True}])}, True, False),
        "dota, difficult": ({"a.txt": "1 1 9 1 9 9 1 9 ship 1"}, False, True),
        "visdrone, region": ({"a.txt": "10,20,30,40,0,0,0,0"}, True, False),
        "visdrone, score 0": ({"a.txt": "10,20,30,40,0,4,0,0"}, True, False),
        "visdrone, others": ({"a.txt": "10,20,30,40,1,11,0,0"}, True, False),
        "table, group": (table("image,bounds,IsGroupOf\na,10 20 40 60,1"), True, False),
    },
)
def test_flags(files, ignored, difficult):
    objects = Folder(files).labels().objects
    assert (objects.ignored.tolist(), objects.difficult.tolist()) == ([ignored], [difficult])


@cases(
    ("hint", "outlined", "oriented"),
    {
        "both unless told": (None, True, True),
        "oriented": ("yolo-obb", False, True),
        "outline": ("yolo-polygon", True, False),
    },
)
def test_four_yolo_points(hint, outlined, oriented):
    row = " ".join(map(str, [0, *np.divide(DIAMOND, (1152, 640) * 4)]))
    objects = Folder({"a.txt": row}, hint=hint).labels().objects
    assert (objects.outlines is not None, objects.corners is not None) == (outlined, oriented)
    shape = objects.outlines[0][0] if outlined else objects.corners[0]
    assert shape == pytest.approx(DIAMOND)


def test_one_backward_box_among_sound_ones_is_ignored_and_named():
    rows = "a,10,20,40,60,car\n" * 2 + "a,50,100,10,140,car"
    finding = Folder(table(HEADING + rows)).finding()
    objects = finding.labels.objects
    assert objects.xyxy[objects.ignored].tolist() == [[10, 100, 50, 140]]
    assert (finding.labels.count, sum(finding.labels.lost.values())) == (3, 1)
    [notice] = finding.notices
    assert (notice.path + notice.reason).startswith("cows.csv:4: the box (x 50 to 10")


def test_a_category_called_empty_is_a_class_only_if_it_has_boxes():
    categories = [{"id": 1, "name": "empty"}]
    assert Folder({"c.json": coco([BBOX], categories=categories)}).boxes() == [("empty", *CAR[1:])]
    labels = Folder({"c.json": coco([{}], categories=categories)}).labels()
    assert (labels.names, len(labels.objects)) == ((), 0)


TRIANGLE = (10, 20), (40, 20.5), (25, 60)


@cases(
    ("polygons", "box", "parts"),
    {
        "from 0, in a box from 1": (polygon(*TRIANGLE), True, [TRIANGLE]),
        "from 1, like its box": (polygon(*np.add(TRIANGLE, 1)), True, [TRIANGLE]),
        "points numbered from 0": (polygon(*TRIANGLE, first=0), True, [TRIANGLE]),
        "over nine points": (polygon(*TRIANGLE * 4), True, [TRIANGLE * 4]),
        "two parts": (polygon(*TRIANGLE) * 2, True, [TRIANGLE] * 2),
        "no box": (polygon(*TRIANGLE), False, [TRIANGLE]),
    },
)
def test_voc_polygons(polygons, box, parts):
    text = voc([("car", 11, 21, 40, 60)], extra=polygons)
    folder = Folder({"a.xml": text if box else text.replace("bndbox", "other")})
    assert folder.boxes() == [CAR]
    assert list(folder.labels().objects.outlines) == [[np.ravel(part).tolist() for part in parts]]


def test_an_outline_in_two_parts_is_one_object_with_its_bbox():
    parts = [[11, 21, 15, 21, 15, 25], [30, 50, 39, 50, 39, 59]]
    folder = Folder({"c.json": coco([{**BBOX, "segmentation": parts}])})
    assert (folder.boxes(), list(folder.labels().objects.outlines)) == ([CAR], [parts])


@pytest.mark.parametrize("seed", range(10))
def test_a_mask_is_traced_along_its_pixels(seed):
    random = np.random.default_rng(seed)
    # Bars that hang from the top
    pixels = (np.arange(70)[:, None] < random.integers(-20, 75, 50)).astype(np.uint8)
    rle = run_lengths(pixels)
    files = {"c.json": coco([{"bbox": list(mask.toBbox(rle)), "segmentation": rle}], size=(50, 70))}
    (outline,) = Folder(files).labels(header=Header("png", 50, 70)).objects.outlines
    shape = shapely.MultiPolygon([shapely.Polygon(np.reshape(part, (-1, 2))) for part in outline])
    y, x = np.indices(pixels.shape) + 0.5
    assert (shapely.contains_xy(shape, x, y) == pixels).all()


def test_an_unused_parent_category_is_no_class():
    categories = [
        {"id": 0, "name": "cars", "supercategory": "none"},
        {"id": 1, "name": "car", "supercategory": "cars"},
        {"id": 3, "name": "bus", "supercategory": "bus"},
    ]
    folder = Folder({"c.json": coco([BBOX], categories=categories)})
    assert folder.labels().names == ("car", "bus")
    assert "'cars'" in folder.label_index.remarks["c.json"][0]


def test_labels_are_of_the_upright_image():
    turned = Header("jpeg", 100, 200, orientation=6)
    assert Folder({"c.json": coco([BBOX], size=(100, 200))}).boxes(header=turned) == [CAR]


def test_a_layer_gives_each_raster_what_lies_on_it():
    layer = geojson([("car", on_map(ring(*CAR[1:]))), ("car", on_map(ring(5000, 0, 5010, 10)))])
    folder = Folder({"labels.geojson": layer}, ["a.tif", "b.tif"])
    assert (folder.boxes(), folder.labels().notes) == ([CAR], {})
    assert folder.boxes("b.tif", Header("tiff", 5, 5, georeference=GEOREFERENCE)) is None


@cases(
    ("given", "names"),
    {"kinds": (["oak", "ash"], ("ash", "oak")), "own names": (["oak 1", "oak 2"], ("object",))},
)
def test_a_features_name_is_its_class_if_it_names_a_kind(given, names):
    layer = geojson([(name, on_map(ring(*CAR[1:]))) for name in given]).replace("class", "Name")
    assert Folder({"a.geojson": layer}, ["a.tif"]).labels().names == names


def test_a_layer_with_no_crs_may_be_in_the_rasters_own():
    layer = json.loads(geojson([(None, on_map(ring(*CAR[1:])))], crs=None))
    geometry = layer["features"][0]["geometry"]
    geometry.update(type="MultiPolygon", coordinates=[geometry["coordinates"]] * 2)
    folder = Folder({"a.json": json.dumps(layer)}, ["a.tif"])
    assert folder.boxes() == [("object", *CAR[1:])]
    assert len(folder.labels().objects.outlines[0]) == 2
