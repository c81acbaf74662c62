from collections import Counter

import pytest
import rasterio
from PIL import Image

from labels.folder import Folder, cases
from skytile.labels import is_label_file
from skytile.sources.header import Georeference, Header


def load(root, images):
    paths = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
    files = {name: path.read_bytes() for name, path in paths.items() if is_label_file(name)}
    return Folder(files, images(paths))


def header_of(path):
    if path.suffix != ".tif":
        with Image.open(path) as image:
            return Header("jpeg", *image.size)
    with rasterio.open(path) as raster:
        georeference = Georeference(str(raster.crs), raster.transform[:6])
        return Header("tiff", raster.width, raster.height, georeference=georeference)


@cases(
    ("name", "objects", "splits"),
    {
        "cars": ("cars", {"car": 722, "truck": 5, "bus": 68, "minibus": 60}, {None}),
        "roboflow yolo": ("formats/roboflow_yolo", {"Palm-Trees": 12}, {"train", "val", "test"}),
        "roboflow coco": ("formats/roboflow_coco", {"0": 344}, {"val", "test"}),
        "deepforest": ("formats/deepforest", {"Tree": 61, "Dead": 28, "Alive": 9}, {None}),
        "spacenet": ("formats/spacenet", {"object": 43}, {None}),
    },
)
def test_every_object_is_read(real_data, name, objects, splits):
    root = real_data / name
    folder = load(root, lambda paths: [p for p in paths if p.endswith((".jpg", ".png", ".tif"))])
    boxes = [box for each in folder.images for box in folder.boxes(each, header_of(root / each))]
    assert Counter(box[0] for box in boxes) == objects
    assert set(folder.splits().values()) == splits
    assert not folder.pairing.orphans


def test_yolo_polygons(real_data):
    def images(paths):
        return [p.replace("labels", "images")[:-3] + "jpg" for p in paths if "/labels/" in p]

    folder = load(real_data / "formats/yolo_polygon", images)
    assert len(folder.images) == 3
    flight = sum((folder.finding(image).evidence for image in folder.images), Counter())
    for image in folder.images:
        labels = folder.finding(image, Header("jpeg", 640, 640), flight).labels
        (file,) = folder.pairing.own(image)
        assert labels.names == ("person",)
        assert sum(map(bool, labels.objects.outlines)) == len(folder.files[file].splitlines())


def test_coco_polygons(real_data):
    sizes = {"terrain1.jpg": (2048, 1365), "terrain2.png": (1024, 682)}
    folder = load(real_data / "formats/sahi_coco", lambda paths: sizes)
    found = [folder.labels(name, Header("jpeg", *size)).objects for name, size in sizes.items()]
    assert sum(len(objects.outlines) for objects in found) == 12
    assert found[0].xyxy[0] == pytest.approx([491, 1035, 644, 1217])
