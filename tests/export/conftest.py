import json

import pytest

import skytile
from support.flights import SIZE, SMALL, flight, picture, put

# In the first window alone: a box, an outline in two parts, a triangle and a crowd.
ANNOTATIONS = [
    {"bbox": [8, 16, 32, 16]},
    {
        "bbox": [10, 50, 50, 20],
        "segmentation": [[10, 50, 30, 50, 30, 70, 10, 70], [50, 50, 60, 50, 60, 70, 50, 70]],
    },
    {"bbox": [50, 4, 40, 20], "segmentation": [[50, 4, 90, 4, 70, 24]], "category_id": 2},
    {"bbox": [64, 30, 24, 16], "iscrowd": 1},
]


def _tiled(folder, files, **settings):
    skytile.tile(put(folder / "source", files), folder / "dest", **SMALL | settings)
    return skytile.open(folder / "dest")


@pytest.fixture
def tiled(tmp_path):
    return lambda files, **settings: _tiled(tmp_path, files, **settings)


@pytest.fixture(scope="session")
def boxed(tmp_path_factory):
    files = flight("north", 10) | flight("new", 1, labelled=False)
    return _tiled(tmp_path_factory.mktemp("boxed"), files)


@pytest.fixture(scope="session")
def outlined(tmp_path_factory):
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": SIZE[0], "height": SIZE[1]}],
        "categories": [{"id": 1, "name": "cow"}, {"id": 2, "name": "car"}],
        "annotations": [{"id": 0, "image_id": 1, "category_id": 1} | each for each in ANNOTATIONS],
    }
    files = {"train/a.jpg": picture(0), "train/_annotations.coco.json": json.dumps(coco).encode()}
    return _tiled(tmp_path_factory.mktemp("outlined"), files, background=0)


@pytest.fixture(scope="session")
def oriented(tmp_path_factory):
    files = {
        "train/images/a.jpg": picture(0),
        "train/labelTxt/a.txt": b"32 16 64 48 48 64 16 32 ship 0\n",
    }
    return _tiled(tmp_path_factory.mktemp("oriented"), files, background=0)
