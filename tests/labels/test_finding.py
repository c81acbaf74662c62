"""Which files bear on which image, and which split the names give."""

import json
import pickle
import unicodedata

from labels.folder import ROW, ROW_BOX, Folder, cases
from skytile.labels import Pairing, flight_of, is_label_file
from skytile.labels.mask_images import masks_among
from support.scenes import coco, geojson, on_map, ring, voc

BBOX = {"bbox": [10, 20, 30, 40]}
CAR = ("car", 10, 20, 40, 60)


@cases(
    ("path", "flight"),
    {
        "top": ("a.jpg", ""),
        "images": ("2026-06-01/north/images/a.jpg", "2026-06-01/north"),
        "split first": ("Valid/Images/a.jpg", ""),
        "split last": ("north/images/train2017/a.jpg", "north"),
        "voc": ("VOC2007/JPEGImages/a.jpg", "VOC2007"),
        "only like a split": ("test-flight/train station/a.jpg", "test-flight/train station"),
    },
)
def test_flight_of(path, flight):
    assert flight_of(path) == flight


def test_is_label_file():
    names = ["a.TXT", "obj.names", "a.jpg", "Thumbs.db", "a.tif.aux.xml", "a.SRT", "txt", "a.tfw"]
    assert list(filter(is_label_file, names)) == ["a.TXT", "obj.names"]


@cases(
    "pairs",
    {
        "dots and accents": {
            "a.v1.jpg": "a.v1.txt",
            "a.v2.jpg": "a.v2.txt",
            "é 田.jpg": "é 田.txt",
        },
        "case": {"A.JPG": "A.txt", "b.jpg": "B.TXT"},
        "only case differs": {"A.jpg": "A.txt", "a.jpg": "a.txt"},
        "decomposed accents": {"é.jpg": unicodedata.normalize("NFD", "é.txt")},
        "whole name": {"a.jpg": "a.jpg.txt", "a.png": "a.png.txt"},
        "one name in two flights": {"n/1.JPG": "n/1.txt", "n/x/1.JPG": "n/x/1.txt"},
        "beside, in images": {"images/a.jpg": "images/a.txt", "photos/a.jpg": "photos/a.txt"},
        "split first": {"train/images/a.jpg": "train/labels/a.txt", "val/a.jpg": "val/a.txt"},
        "split last": {"images/valid/a.jpg": "labels/val/a.txt", "test/a.jpg": "labels/test/a.txt"},
        "joined words": {"train_images/a.jpg": "train_labels/a.txt"},
        "mirrored flights": {"n/a.jpg": "labels/n/a.txt", "s/a.jpg": "labels/s/a.txt"},
        "flat labels": {"images/n/a.jpg": "labels/a.txt", "images/s/b.jpg": "labels/b.txt"},
        "flights named for formats": {"yolo/a.jpg": "yolo/labels/a.txt", "voc/a.jpg": "voc/a.xml"},
        "versioned dota": {"val/images/a.png": "val/labelTxt-v1.0/labelTxt/a.txt"},
        "percent-encoded": {
            "DJI_0006 (1).JPG": "DJI_0006%20(1).txt",
            "é.jpg": "0a1b2c3d-%C3%A9.txt",
        },
        "unfamiliar folders": {"rgb/plot7.jpg": "darknet/plot7.txt"},
        "unfamiliar, in each flight": {
            "n/images/1.jpg": "n/x/1.txt",
            "s/images/1.jpg": "s/x/1.txt",
        },
        "dior": {"JPEGImages-trainval/00001.jpg": "Annotations/Horizontal Boxes/00001.xml"},
        "images named like lists": {"test.jpg": "test.txt", "labels.jpg": "labels.txt"},
    },
)
def test_pairing(pairs):
    pairing = Pairing(sorted(pairs), sorted(pairs.values()))
    assert {image: pairing.own(image) for image in pairs} == {i: (f,) for i, f in pairs.items()}
    assert not pairing.orphans
    assert not pairing.shared


def test_files_with_no_image_are_listed_and_label_nothing():
    files = ["README.txt", "n/b.txt", "n/c.txt", "n/classes.txt", "s/a.txt", "s/labels.json"]
    pairing = Pairing(["n/a.jpg", "n/c.jpg", "n/classes.jpg"], files)
    assert pairing.orphans == ["n/b.txt", "s/a.txt", "s/labels.json"]
    assert pairing.own("n/a.jpg") == pairing.own("n/classes.jpg") == ()
    assert pairing.shared_for("n/a.jpg") == ("n/classes.txt",)
    assert pairing.shared_for("n/a.jpg") is pairing.shared_for("n/c.jpg")


def test_a_named_place_that_mirrors_source_keeps_flights_apart():
    pairing = Pairing(["n/a.jpg", "s/a.jpg"], ["n/a.txt", "w/a.txt"], named=True)
    assert (pairing.own("n/a.jpg"), pairing.own("s/a.jpg")) == (("n/a.txt",), ())


def test_a_flat_file_that_fits_two_images_labels_neither():
    folder = Folder({"a.txt": ROW}, ["n/a.jpg", "s/a.jpg"], named=True)
    assert "n/a.jpg or s/a.jpg" in folder.message("s/a.jpg")


@cases(
    ("files", "boxes"),
    {
        "empty file": ({"a.txt": ""}, []),
        "no objects in voc": ({"a.xml": voc([])}, []),
        "broken sidecar": ({"a.txt": "", "a.json": "{"}, []),
        "no file in a labelled flight": ({"b.txt": ROW}, None),
        "a note": ({"a.txt": "Windy, 12 cows seen at 120 m", "b.txt": ROW}, None),
        "a note in latin-1": ({"a.txt": "12 °C".encode("latin-1")}, None),
        "no file, but a sidecar": ({"a.json": "{}", "b.json": "{}", "b.txt": ROW}, None),
        "listed with no annotations": ({"c.json": coco([])}, []),
        "no labels": ({}, None),
        "only a class list": ({"classes.txt": "car"}, None),
        "another flight's labels": ({"n/c.txt": ROW, "n/c.json": coco([BBOX])}, None),
        "test images": ({"c.json": '{"images": [], "categories": []}'}, None),
        "captions": ({"c.json": coco([{"caption": "a cow", "category_id": None}])}, None),
        "not listed": ({"c.json": coco([BBOX], ["b.jpg"])}, None),
        "no rows": ({"t.csv": "image,x1,y1,x2,y2\nb.jpg,1,1,9,9"}, None),
        "sidecars": ({"a.json": '{"iso": 100}', "a.xml": "<metadata/>"}, None),
        "flight log": ({"log.csv": "image,lat,lon,alt,yaw\na.jpg,1.5,2.5,90,0"}, None),
        "log in latin-1": ({"log.csv": "time,°C\n1,2".encode("latin-1")}, None),
        "camera positions": ({"c.csv": "file,x,y,z,width,height\na.jpg,1,2,3,4,5"}, None),
        "control points": ({"gcp_list.txt": "1 2 3 4 5 a.jpg", "gcp.csv": "label,x,y,z"}, None),
        "broken settings": ({"camera.json": "{", "camera.yaml": "a: ["}, None),
        "flight area": ({"field.geojson": geojson([(None, ring(0, 0, 1, 1))])}, None),
    },
)
def test_unlabelled_is_not_empty(files, boxes):
    assert Folder(files, ["a.jpg", "b.jpg", "n/d.jpg"]).boxes("a.jpg") == boxes


def test_a_rasters_boundary_and_catalogue_entry_are_not_labels():
    area = geojson([(None, on_map(ring(0, 0, 99, 99)))])
    item = {**json.loads(area)["features"][0], "stac_version": "1.0.0", "bbox": [0, 0, 1, 1]}
    assert Folder({"aoi.geojson": area, "a.json": json.dumps(item)}, ["a.tif"]).boxes() is None


@cases(
    ("name", "images"),
    {
        "label studio on windows": ("images\\1/a.jpg", ["a.jpg"]),
        "above the folder": ("..\\up\\a.jpg", ["images/a.jpg"]),
        "absolute": ("/home/x/n/a.jpg", ["n/a.jpg", "s/a.jpg"]),
        "uploaded": ("/data/upload/1/3f9a01bc-a%20b.jpg", ["a b.jpg"]),
        "served": ("/data/local-files/?d=n%5Ca.jpg", ["a.jpg"]),
        "no extension": ("a.v1", ["a.v1.JPG", "a.jpg"]),
        "converted since": ("a.png", ["a.jpg"]),
        "converted from a rarer kind": ("a.JFIF", ["a.jpg"]),
        "converted from a kind that is not read": ("a.heic", ["a.jpg"]),
        "extension decides": ("a.png", ["a.png", "a.jpg"]),
        "nearest": ("a.jpg", ["images/a.jpg", "n/a.jpg"]),
    },
)
def test_a_listed_name_finds_its_image(name, images):
    folder = Folder({"c.json": coco([BBOX], [name])}, images)
    assert [folder.boxes(image) for image in images] == [[CAR]] + [None] * (len(images) - 1)


@cases(
    ("names", "images"),
    {
        "two images": (["..\\up\\a.jpg"], ["n/a.jpg", "s/a.jpg"]),
        "two extensions": (["a"], ["a.jpg", "a.png"]),
        "two names": (["x/a.jpg", "y/a.jpg"], ["a.jpg"]),
    },
)
def test_two_candidates_give_a_message(names, images):
    folder = Folder({"c.json": coco([BBOX], names)}, images)
    assert all("could be" in folder.message(image) for image in images)


def test_another_flights_image_is_reported_missing():
    folder = Folder({"c.json": coco([BBOX], ["s/a.jpg"])}, ["n/a.jpg", "s/b.jpg"])
    assert folder.boxes("n/a.jpg") is None
    [notice] = folder.label_index.notices["c.json"]
    assert notice.reason.startswith(": lists images that were not found: 1, such as 's/a.jpg'")


@cases(
    ("names", "image", "taken"),
    {
        "another flight": (["may/a.jpg"], "june/a.jpg", False),
        "another year": (["2025/n/a.jpg"], "2026/n/a.jpg", False),
        "behind a role": (["may/images/a.jpg"], "june/images/a.jpg", False),
        "another split": (["train/a.jpg"], "val/a.jpg", False),
        "another machine's flight": (["D:\\may\\a.jpg"], "june/a.jpg", False),
        "another machine's root": (["D:\\june\\a.jpg"], "june/images/a.jpg", True),
        "a folder left out": (["june/a.jpg"], "june/100MEDIA/a.jpg", True),
        "split since": (["june/a.jpg"], "june/val/a.jpg", True),
        "label studio's project": (["/data/upload/7/3f9a01bc-a.jpg"], "june/a.jpg", True),
    },
)
def test_a_folder_in_a_listed_name_is_never_contradicted(names, image, taken):
    assert Folder({"c.json": coco([BBOX], names)}, [image]).boxes() == ([CAR] if taken else None)


def test_a_table_for_all_flights_copied_into_one_gives_it_only_its_own_rows():
    table = coco([BBOX, {**BBOX, "image_id": 2}], ["may/a.jpg", "june/b.jpg"])
    folder = Folder({"june/c.json": table}, ["june/a.jpg", "june/b.jpg"])
    assert [folder.boxes(image) for image in folder.images] == [None, [CAR]]


@cases(
    ("file", "images"),
    {
        "a flight yet to come": ("may/DJI_0001.txt", ["june/DJI_0001.JPG"]),
        "its labels folder": ("may/labels/a.txt", ["june/images/a.jpg"]),
        "a mirrored flight": ("labels/may/a.txt", ["images/june/a.jpg"]),
        "another flight's unfamiliar folder": ("may/marks/a.txt", ["june/a.jpg", "may/b.jpg"]),
        "another split": ("labels/train/a.txt", ["images/val/a.jpg"]),
        "a stem that is not unique": ("marks/a.txt", ["rgb/a.jpg", "nir/a.jpg"]),
    },
)
def test_a_stem_alone_does_not_pair(file, images):
    assert Pairing(sorted(images), [file]).orphans == [file]


def test_a_file_that_fits_two_kinds_of_image_sets_both_aside():
    folder = Folder({"a.txt": ROW}, ["a.jpg", "a.png"])
    for image in folder.images:
        assert all(name in folder.message(image) for name in ("a.txt", "a.jpg", "a.png"))


def test_a_file_that_fits_two_images_may_say_which_it_is_for():
    text = voc([("car", 11, 21, 40, 60)]).replace("\n", "<filename>a.png</filename>", 1)
    folder = Folder({"a.xml": text, "a.json": '{"iso": 100}'}, ["a.jpg", "a.png"])
    assert [folder.boxes(image) for image in folder.images] == [None, [CAR]]


@cases(
    ("images", "masks"),
    {
        "a folder of masks": (["images/a.jpg"], ["masks/a.png", "train_masks/other.jpg"]),
        "voc": (["JPEGImages/a.jpg"], ["SegmentationClass/a.png", "SegmentationObject/a.png"]),
        "a folder of labels": (["a.png", "labels/b.png"], ["labels/a.png", "gt/val/a.tif"]),
        "an ending": (["a.jpg", "b_mask.png"], ["a_mask.png", "a_gtFine_color.png"]),
        "flights with such names": (["face-mask/a.png", "Mask_RCNN/a.png", "n/a.png"], []),
        "nothing else": (["masks/a.png"], []),
    },
)
def test_masks_are_not_pictures(images, masks):
    assert masks_among([*images, *masks]) == set(masks)


def test_each_flight_takes_the_nearest_class_list():
    images = ["n/a.jpg", "s/images/val/a.jpg", "w/a.jpg", "w/b.jpg"]
    files = dict.fromkeys(["n/a.txt", "s/labels/val/a.txt", "w/a.txt", "w/b.txt"], ROW) | {
        "classes.txt": "van",
        "n/classes.txt": "car\nbus",
        "s/labels/train/classes.txt": "bus\ncar",
    }
    folder = Folder(files, [*images, "s/images/train/b.jpg"])
    names = [("car", "bus"), ("bus", "car"), ("van",), ("van",)]
    assert [folder.labels(image).names for image in images] == names
    assert folder.boxes(images[1]) == [("bus", *ROW_BOX)]


def test_a_request_holds_only_its_images_share():
    others = [{**BBOX, "image_id": 2}] * 2000
    folder = Folder({"c.json": coco([BBOX, *others], ["a.jpg", "b.jpg"])}, ["a.jpg", "b.jpg"])
    assert len(pickle.dumps(folder.label_index.request("a.jpg"))) < 1000


@cases(
    ("files", "splits"),
    {
        "folders": (
            {},
            {"train/a.jpg": "train", "images/Validation/a.jpg": "val", "n/a.jpg": None},
        ),
        "coco 2017": (
            {f"annotations/instances_{s}2017.json": coco([BBOX]) for s in ("train", "val")},
            {"train2017/a.jpg": "train", "val2017/a.jpg": "val"},
        ),
        "file names": (
            {"cows_val.json": coco([]), "test_flight.json": coco([], ["b.jpg"])},
            {"a.jpg": "val", "b.jpg": None},
        ),
        "label folders": ({"labels/test/a.txt": ROW}, {"images/a.jpg": "test"}),
        "darknet lists": (
            {"train.txt": "data/obj/a.jpg", "valid.txt": "data\\obj\\b.jpg\r\n"},
            {"obj/a.jpg": "train", "obj/b.jpg": "val", "obj/c.jpg": None},
        ),
        "voc lists": (
            {
                "Annotations/a.xml": voc([]),
                "ImageSets/Main/trainval.txt": "a\nb",
                "ImageSets/Main/val.txt": "b",
                "ImageSets/Main/test.txt": "c",
                "ImageSets/Main/cow_val.txt": "a -1",
                "ImageSets/Segmentation/val.txt": "a",
            },
            {"JPEGImages/a.jpg": "train", "JPEGImages/b.jpg": "val", "JPEGImages/c.jpg": "test"},
        ),
        "yaml folders": (
            {"d/data.yaml": "train: [../n/images, ./s]\nval: /content/set/w/images\nnames: [a]"},
            {"d/n/images/a.jpg": "train", "d/s/a.jpg": "train", "d/w/images/a.jpg": "val"},
        ),
        "yaml lists": (
            {"data.yaml": "train: f0.txt\nval: f1.txt", "f0.txt": "./a.jpg", "f1.txt": "./b.jpg"},
            {"images/a.jpg": "train", "images/b.jpg": "val"},
        ),
        "yaml lists of rarer kinds": (
            {"data.yaml": "train: f0.txt\nval: f1.txt", "f0.txt": "a.jfif", "f1.txt": "b.gtif"},
            {"a.jfif": "train", "b.gtif": "val"},
        ),
        "one folder for all": ({"data.yaml": "train: images\nval: images"}, {"images/a.jpg": None}),
    },
)
def test_given_splits(files, splits):
    folder = Folder(files, splits)
    assert folder.splits() == splits
    assert not folder.pairing.orphans
