"""A file that is wrong or ambiguous sets its images aside, saying where, why and what to do."""

import json
from math import nan

import pytest

from labels.folder import FRAME, ROW, ROW_BOX, Folder, cases
from skytile.core.errors import StorageError
from skytile.labels import LABEL_FORMATS, LabelFile, LabelIndex, Pairing, read_shared
from skytile.sources.header import Header
from support.scenes import coco, geojson, labelme, on_map, parquet, ring, voc

BBOX = {"bbox": [10, 20, 30, 40]}
CAR = ("car", 10, 20, 40, 60)
HEADING = "image,xmin,ymin,xmax,ymax,label\n"
ENTITIES = '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><annotation>&b;</annotation>'
ALIASES = "k0: &k0 [a, a]\n" + "".join(f"k{i + 1}: &k{i + 1} [*k{i}, *k{i}]\n" for i in range(60))


def yolo(row, **others):
    return {"a.txt": ROW + row, **{name.replace("_", "."): data for name, data in others.items()}}


@cases(
    ("files", "where", "cause"),
    {
        "half a class": (yolo("0.5 .5 .5 .1 .1"), "a.txt:2:", "whole number"),
        "negative class": (yolo("-1 .5 .5 .1 .1"), "a.txt:2:", "whole number"),
        "named class": (yolo("car .5 .5 .1 .1"), "a.txt:2:", "class 'car'"),
        "unlisted class": (yolo("\n2 .5 .5 .1 .1", classes_txt="a\nb"), "a.txt:3:", "classes.txt"),
        "decimal commas": (yolo("0 0,5 0,5 0,1 0,1"), "a.txt:2:", "commas"),
        "commas": ({"a.txt": "0,.5,.5,.1,.1"}, "a.txt:1:", "commas"),
        "semicolons": ({"a.txt": "0;.5;.5;.1;.1"}, "a.txt:1:", "semicolons"),
        "pixels": (yolo("0 320 240 50 50"), "a.txt:2:", "pixels"),
        "corners in pixels": ({"a.txt": "0 5 5 9 5 9 9 5 9"}, "a.txt:1:", "--label-format dota"),
        "short row": (yolo("0 .5 .5"), "a.txt:2:", "3 fields"),
        "an angle": (yolo("0 .5 .5 .1 .1 45"), "a.txt:2:", "last field"),
        "nan": (yolo("0 nan .5 .1 .1"), "a.txt:2:", "numbers"),
        "nan in an outline": (yolo("0 .1 .1 .2 nan .3 .3"), "a.txt:2:", "numbers"),
        "negative width": (yolo("0 .5 .5 -.1 .1"), "a.txt:2:", "ends before it starts"),
        "only lines": ({"a.txt": "0 .5 .5 0 .1\n0 .2 .2 .1 0"}, "a.txt:1:", "no area"),
        "sizes under the headings of corners": (
            {"t.csv": HEADING + "a,1,1,9,9,car\n" + "b,500,300,9,9,car\n" * 20},
            "t.csv:",
            "not two corners",
        ),
        "title row": ({"a.txt": f"class x y w h\n{ROW}"}, "a.txt:1:", "remove"),
        "gbk classes": (yolo("", classes_txt="汽车".encode("gbk")), "classes.txt:1:", "UTF-8"),
        "utf-16 classes": (yolo("", a_names="car".encode("utf-16")), "a.names:1:", "UTF-8"),
        "classes on a line": (yolo("", classes_txt="car, bus"), "classes.txt:1:", "own line"),
        "classes from 1": (yolo("", classes_txt="1 car\n2 bus"), "classes.txt:1:", "from 0 or 1"),
        "via's csv": ({"v.csv": "filename,region_shape_attributes\na.jpg,{}"}, "v.csv:1:", "box"),
        "two class lists": (yolo("", classes_txt="a", obj_names="b"), "obj.names", "different"),
        "broken yaml": (yolo("", data_yaml="a: 1\nnames: [car"), "data.yaml:2:", "YAML"),
        "yaml bomb": (yolo("", data_yaml=ALIASES + "names: *k60"), "data.yaml:", "list of names"),
        "deep yaml": (yolo("", data_yaml="names: " + "[" * 900), "data.yaml:", "nested"),
        "huge class": (yolo("", data_yaml="names: {999999999: a}"), "data.yaml:", "number them"),
        "short dota row": ({"a.txt": "gsd:1\n1 1 9 1 9 9 1 9"}, "a.txt:2:", "DOTA"),
        "visdrone class": ({"a.txt": "1,2,3,4,1,12,0,0"}, "a.txt:1:", "0 to 11"),
        "visdrone error cell": ({"a.txt": "#REF!,2,3,4,1,1,0,0"}, "a.txt:1:", "'#REF!'"),
        "visdrone thousands": ({"a.txt": "1.100;2;3;4;1;1;0;0"}, "a.txt:1:", "thousands"),
        "broken notes": (yolo("", notes_json='{"categories": ['), "notes.json:1:", "JSON"),
        "boxes in labels.txt": ({"labels.txt": "a.jpg 1 1 9 9 car"}, "labels.txt:", "no label"),
        "class with no box": ({"t.csv": f"{HEADING}a,,,,,car"}, "t.csv:2:", "no box"),
        "short visdrone row": ({"a.txt": "1,2,3,4,1,1,0,0\n1,2"}, "a.txt:2:", "VisDrone"),
        "voc backwards": ({"a.xml": voc([CAR, ("a", 50, 1, 10, 9)])}, "a.xml:3:", "ends before"),
        "voc word": ({"a.xml": voc([("a", "x", 1, 10, 9)])}, "a.xml:2:", "xmin"),
        "voc size": ({"a.xml": voc([CAR], size=(576, 320))}, "576x320", "1152x640"),
        "voc cut short": ({"a.xml": voc([CAR])[:-5]}, "a.xml:3:", "XML"),
        "empty xml": ({"a.xml": ""}, "a.xml:1:", "XML"),
        "coco fractions": ({"c.json": coco([{"bbox": [0.1] * 4}])}, "annotation 1:", "fractions"),
        "table degrees": (
            {"t.csv": f"{HEADING}a,8.1,50.1,8.1001,50.1001,a"},
            "t.csv:2:",
            "degrees",
        ),
        "xml entities": ({"a.xml": ENTITIES}, "a.xml:", "entities"),
        "coco size": ({"c.json": coco([BBOX], size=(576, 320))}, "576x320", "1152x640"),
        "coco category": ({"c.json": coco([{**BBOX, "category_id": 7}])}, "annotation 1:", "'7'"),
        "coco id with two names": (
            {"c.json": coco([BBOX], categories=[{"id": 1, "name": name} for name in "ab"])},
            "annotation 1:",
            "two",
        ),
        "coco bbox": ({"c.json": coco([BBOX, {"bbox": [1, 2]}])}, "c.json, annotation 2:", "bbox"),
        "coco ids astray": ({"c.json": coco([{**BBOX, "image_id": 9}])}, "c.json:", "image_id"),
        "coco cut short": ({"c.json": coco([BBOX])[:60]}, "c.json:6:", "JSON"),
        "empty coco": ({"annotations.json": ""}, "annotations.json:1:", "JSON"),
        "deep json": ({"labels.json": '{"a":' + "[" * 5_000_000}, "labels.json:", "nested"),
        "all outside": ({"c.json": coco([{"bbox": [7e5, 3e6, 5, 5]}])}, "c.json", "outside"),
        "labelme lines": ({"a.json": labelme([("line", "a", [[1, 1]] * 2)])}, "a.json:", "lines"),
        "labelme cuboid": ({"a.json": labelme([("cuboid", "a", [[1, 1]])])}, "shape 1:", "cuboid"),
        "no georeference": ({"a.geojson": geojson([("a", ring(0, 0, 1, 1))])}, "a.geo", "GeoTIFF"),
        "table backwards": ({"t.csv": f"{HEADING}\na,50,1,10,9,car"}, "t.csv:3:", "ends before"),
        "table word": ({"t.csv": f"{HEADING}a,1,1,n/a,9,car"}, "t.csv:2:", "'n/a'"),
        "table class": ({"t.csv": f"{HEADING}a,1,1,9,9"}, "t.csv:2:", "no class"),
        "table comma": ({"t.csv": f"{HEADING}a,1,1,1,009,9,car"}, "t.csv:2:", "7 fields"),
        "table thousands": ({"t.csv": f'{HEADING}a,1,1,"1,009",9,car'}, "t.csv:2:", "not a plain"),
        "table dots": ({"t.csv": "image;x1;y1;x2;y2\na;1;1;1.009;9"}, "t.csv:2:", "thousands"),
        "table quote": ({"t.csv": f'{HEADING}a,1,1,9,9,"car\na,1,1,9,9,bus'}, "t.csv:2:", "quotes"),
        "table twice": ({"t.csv": f"xmin,{HEADING}1,a,1,1,9,9,car"}, "t.csv:1:", "two columns"),
        "table size": (
            {"t.csv": "image,width,height,xmin,ymin,xmax,ymax\na,576,320,1,1,9,9"},
            "576x320",
            "1152x640",
        ),
        "no heading": ({"t.csv": "a.jpg,1,1,9,9,car"}, "t.csv:1:", "'a.jpg,1,1,9,9,car'"),
        "strange headings": ({"t.csv": "bild;l;o;r;u\na.jpg;1,5;1;9;9"}, "t.csv:1:", "image=bild"),
        "points or boxes": ({"t.csv": "image,x,y,b,hoehe\na.jpg,1,1,9,9"}, "t.csv:2:", "x=x,y=y"),
        "points in degrees": ({"t.csv": "image,x,y\na,8.1,50.1\na,8.2,50.1"}, "t.csv:", "degrees"),
        "damaged parquet": ({"t.parquet": parquet(a=[1])[:-9]}, "t.parquet:", "Parquet"),
        "a task with no image": (
            {"export.json": json.dumps([{"annotations": [{"result": []}], "data": {}}])},
            "export.json:",
            "names no image",
        ),
        "xml of another tool": (
            {"annotations.xml": "<annotations/>"},
            "annotations.xml:",
            "no label format",
        ),
        "keras rows": ({"_annotations.txt": "a.jpg 1,1,9,9,0"}, "_annotations.txt:", "no label"),
        "supervisely": ({"a.jpg.json": '{"objects": []}'}, "a.jpg.json:", "no label format"),
        "spreadsheet": ({"labels.xlsx": "PK"}, "labels.xlsx:", "CSV"),
        "flatgeobuf": ({"trees.fgb": "x"}, "trees.fgb:", "ogr2ogr"),
        "a list of files as a geopackage": ({"t.gpkg": "<OGRVRTDataSource/>"}, "t.gpkg:", "start"),
        "objects under other tags": (
            {"a.xml": voc([]).replace("\n", "<outputs><item><x1>5</x1></item></outputs>", 1)},
            "a.xml:",
            "<outputs>",
        ),
    },
)
def test_message(files, where, cause):
    message = Folder(files).message()
    assert where in message
    assert cause in message


@cases(
    ("layer", "cause"),
    {
        "elsewhere": (geojson([("a", ring(0, 0, 9, 9))]), "no feature lies on the image"),
        "a path for a crs": (geojson([("a", ring(0, 0, 9, 9))], crs="../a.prj"), "EPSG code"),
        "unknown code": (geojson([("a", ring(0, 0, 9, 9))], crs="EPSG:1"), "reprojected"),
        "lines": (
            geojson([("a", on_map(ring(0, 0, 9, 9)))]).replace("Polygon", "MultiLineString"),
            "buffer",
        ),
    },
)
def test_map_message(layer, cause):
    assert cause in Folder({"trees.geojson": layer}, ["a.tif"]).message()


@pytest.mark.parametrize("orientation", range(5, 9))
def test_labels_of_the_stored_size_name_exif(orientation):
    header = Header("jpeg", 100, 200, orientation=orientation)
    message = Folder({"c.json": coco([BBOX], size=(200, 100))}).message(header=header)
    assert all(part in message for part in ("200x100", "100x200", "EXIF"))


@cases(
    ("files", "readings"),
    {
        "two formats": (
            {"a.txt": ROW, "a.xml": voc([("car", 11, 21, 40, 60)])},
            {"yolo": ("0", *ROW_BOX), "voc": CAR},
        ),
        "bbox column": (
            {"t.csv": 'image,bbox,label\na,"10,20,40,60",car'},
            {"table-xyxy": CAR, "table-xywh": ("car", 10, 20, 50, 80)},
        ),
        "x and y": (
            {"t.csv": "image,x,y,w,h,label\na,25,40,30,40,car"},
            {"table-centre": CAR, "table-xywh": ("car", 25, 40, 55, 80)},
        ),
        "x and y that would fit only as centres": (
            {"t.csv": "image,x,y,w,h,label\na,1140,20,20,20,car"},
            {"table-centre": ("car", 1130, 10, 1150, 30)},
        ),
        "a bbox column of sizes": (
            {"t.csv": 'image_id,bbox\na,"[100, 20, 30, 40]"'},
            {"table-xywh": ("object", 100, 20, 130, 60)},
        ),
        "keypoints or a polygon": (
            {"a.txt": "0 .5 .5 .5 .5 .3 .4 .7 .7 .7 .3 .4 .7"},
            {"yolo-pose": ("0", 288, 160, 864, 480), "yolo-polygon": ("0", 345.6, 192, 806.4, 448)},
        ),
        "x and y as fractions": (
            {"t.csv": "image,x,y,w,h,label\na,.75,.25,.0625,.1,car"},
            {"table-centre": ("car", *ROW_BOX)},
        ),
        "corners with a numbered class": (
            {"a.txt": "10 20 40 20 40 60 10 60 3 0"},
            {"dota": ("3", *CAR[1:])},
        ),
    },
)
def test_the_setting_that_a_message_names_settles_it(files, readings):
    offered = Folder(files).message().partition("--label-format")[2].split()
    for hint, box in readings.items():
        assert hint in offered
        assert hint in LABEL_FORMATS
        assert Folder(files, hint=hint).boxes() == [box]


def test_formats_that_agree_within_a_pixel_in_any_order_are_one():
    bus = ("bus", 100, 20, 140, 60)
    files = {"a.xml": voc([bus, CAR]), "t.csv": f"{HEADING}a,10,20,40,60,car\na,100,20,140,60,bus"}
    assert Folder(files).boxes() == [CAR, bus]
    files["t.csv"] = files["t.csv"].replace("bus", "van")
    assert "different objects" in Folder(files).message()


@cases(
    "files",
    {
        "coco": {"c.json": coco([{"bbox": "x"}, {**BBOX, "image_id": 2}], ["a.jpg", "b.jpg"])},
        "nan": {"c.json": coco([{"bbox": [nan] * 4}, {**BBOX, "image_id": 2}], ["a.jpg", "b.jpg"])},
        "table": {"t.csv": f"{HEADING}a,x,1,9,9,car\nb,10,20,40,60,car"},
        "a file of its own": {"labels.json": "{", "b.xml": voc([("car", 11, 21, 40, 60)])},
    },
)
def test_a_fault_sets_aside_only_the_images_that_it_touches(files):
    folder = Folder(files, ["a.jpg", "b.jpg"])
    assert folder.message("a.jpg")
    assert folder.boxes("b.jpg") == [CAR]


@cases(
    ("module", "limit", "files", "cause"),
    {
        "objects": ("records", "MAX_OBJECTS", {"c.json": coco([BBOX] * 3)}, "limit is 2"),
        "lines": ("label_file", "MAX_OBJECTS", {"a.txt": ROW * 3}, "limit of 2 lines"),
        "text": ("label_file", "MAX_TEXT_BYTES", {"a.txt": ROW}, "over the limit"),
        "parquet": (
            "formats.parquet_table",
            "MAX_FILE_BYTES",
            {"t.parquet": parquet(bounds=["1 1 9 9"])},
            "over the limit",
        ),
        "rows": ("formats.csv_table", "MAX_TABLE_ROWS", {"t.csv": HEADING + "a\n" * 3}, "3 lines"),
    },
)
def test_limits(monkeypatch, module, limit, files, cause):
    monkeypatch.setattr(f"skytile.labels.{module}.{limit}", 2)
    assert cause in Folder(files).message()


def test_a_parquet_table_is_measured_unpacked(monkeypatch):
    data = parquet(bounds=["1 1 9 9"] * 1000)
    monkeypatch.setattr("skytile.labels.formats.parquet_table.MAX_FILE_BYTES", len(data))
    assert "unpacked" in Folder({"t.parquet": data}).message()


class Endless:
    """A file of one row over and over, which may be read only a piece at a time."""

    def __init__(self, start, row, count):
        self.start, self.row, self.size = (
            start.encode(),
            row.encode(),
            len(start) + len(row) * count,
        )

    def read(self, start=0, stop=None):
        length = min(stop or self.size, self.size) - start
        assert length <= 16 << 20
        return ((self.start if start == 0 else b"") + self.row * (length // len(self.row) + 1))[
            :length
        ]


@cases(
    ("path", "blob", "limit"),
    {
        "table": ("t.csv", Endless(HEADING, "a.jpg,1,1,9,9,car\n", 5_000_050), "5,000,001 lines"),
        "yolo": ("a.txt", Endless("", "0 .5 .5 .1 .1\n", 4_000_000), "1,000,000 lines"),
        "text": ("a.txt", Endless("", ROW, 40_000_000), "64 MiB"),
        "json": ("c.json", Endless('{"annotations": [', "{},", 400_000_000), "1024 MiB"),
    },
)
def test_a_file_past_a_limit_is_refused_without_being_held(path, blob, limit):
    pairing = Pairing(["a.jpg"], [path])
    label_index = LabelIndex(
        pairing, {each: read_shared(LabelFile(each, blob)) for each in pairing.shared}
    )
    problem = label_index.request("a.jpg").resolve(FRAME, lambda _: blob).problem
    assert problem.startswith(f"{path}: is over the limit of {limit}")


def test_a_storage_error_passes_through():
    def read(path):
        raise StorageError(path)

    with pytest.raises(StorageError):
        Folder({"a.txt": ROW}).label_index.request("a.jpg").resolve(FRAME, read)
