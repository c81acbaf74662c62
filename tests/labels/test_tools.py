"""What is particular to the files of CVAT, Label Studio and Ultralytics, and to plug-ins."""

import json
import os

import numpy as np
import pytest

from labels.folder import Folder, cases
from skytile.sources.header import Header
from support.flights import ROOT, picture, put, run_job, source_rows
from support.scenes import (
    HEIGHT,
    WIDTH,
    brush,
    cvat,
    cvat_box,
    cvat_image,
    label_studio,
    percent,
    rectangle_region,
    region,
)

CAR = ("car", 10, 20, 40, 60)
BOX = rectangle_region(*CAR)
TICKED = '<attribute name="{}">true</attribute></box>'


def in_cvat(shapes, **options):
    return {"annotations.xml": cvat(cvat_image(shapes), **options)}


def in_studio(*annotations, **options):
    return {"project.json": label_studio(*annotations, **options)}


def in_ndjson(annotations, **image):
    lines = {"class_names": {"0": "car"}}, {"file": "a.jpg", "annotations": annotations, **image}
    return {"cars.ndjson": "\n".join(map(json.dumps, lines))}


@cases(
    ("files", "boxes"),
    {
        "cvat, turned about its centre": (
            in_cvat(cvat_box(*CAR, 'rotation="90"')),
            [("car", 5, 25, 45, 55)],
        ),
        "cvat, ellipse": (
            in_cvat('<ellipse label="car" cx="25" cy="40" rx="20" ry="15" rotation="90"/>'),
            [CAR],
        ),
        "cvat, no shapes": (in_cvat(""), []),
        "cvat, points clicked in one go": (
            in_cvat('<points label="a" points="50,50;100,50"/>'),
            [("a", 34, 34, 66, 66), ("a", 84, 34, 116, 66)],
        ),
        "studio, turned about its corner": (
            in_studio([rectangle_region("car", 40, 20, 80, 50, rotation=90)]),
            [CAR],
        ),
        "studio, ellipse": (
            in_studio(
                [
                    region(
                        "ellipse",
                        "car",
                        **dict(
                            zip(
                                ("x", "y", "radiusX", "radiusY"),
                                percent(25, 40, 15, 20),
                                strict=True,
                            )
                        ),
                    )
                ]
            ),
            [CAR],
        ),
        "studio, a separate tag for the class": (
            in_studio(
                [
                    {
                        "id": "r",
                        "type": "rectangle",
                        "value": {k: v for k, v in BOX["value"].items() if len(k) < 7},
                    },
                    {"id": "r", "type": "labels", "value": {"labels": ["car"]}},
                ]
            ),
            [CAR],
        ),
        "studio, submitted with nothing": (in_studio([]), []),
        "studio, not begun": (in_studio(), None),
        "studio, skipped": (in_studio({"result": [], "was_cancelled": True}), None),
        "studio, ground truth": (in_studio([], {"result": [BOX], "ground_truth": True}), [CAR]),
        "studio, a signed link": (in_studio([BOX], image="https://example.org/a.jpg?sig=1"), [CAR]),
        "studio, drawn on a smaller copy": (
            in_studio([BOX | {"original_width": WIDTH // 2, "original_height": HEIGHT // 2}]),
            [CAR],
        ),
        "ndjson, pose": (
            in_ndjson({"pose": [[0, 0.5, 0.5, 0.5, 0.5, 0.4, 0.4, 2]]}),
            [("car", 288, 160, 864, 480)],
        ),
        "ndjson, outline": (
            in_ndjson({"segments": [[0, 0, 0, 0.5, 0, 0, 0.5]]}),
            [("car", 0, 0, 576, 320)],
        ),
        "ndjson, nothing": (in_ndjson({}), []),
    },
)
def test_boxes(files, boxes):
    assert Folder(files).boxes() == boxes


@cases(
    ("files", "cause"),
    {
        "cvat, a word": (
            in_cvat(cvat_box(*CAR) + cvat_box("car", "x", 1, 9, 9)),
            "shape 2: xtl is 'x'",
        ),
        "cvat, only a line": (in_cvat('<polyline label="a" points="1,1;9,9"/>'), "only lines"),
        "cvat, only tags": (in_cvat('<tag label="cloudy"/>'), "only tags"),
        "studio, two people": (in_studio([BOX], []), "ground truth"),
        "studio, only choices": (in_studio([{"type": "choices"}]), "only 'choices'"),
        "studio, a video": (in_studio([BOX], image="a.mp4"), "video"),
        "studio, turned pixels": (
            in_studio([BOX | {"original_width": HEIGHT, "original_height": WIDTH}]),
            "640x1152",
        ),
        "studio, a brush cut short": (in_studio([region("brush", "a", rle=[0, 45])]), "cut short"),
        "ndjson, class": (in_ndjson({"boxes": [[1, 0.5, 0.5, 0.1, 0.1]]}), "ndjson:2: the class"),
        "ndjson, pixels": (in_ndjson({"boxes": [[0, 50, 50, 9, 9]]}), "in pixels"),
    },
)
def test_messages(files, cause):
    assert cause in Folder(files).message()


def test_a_region_of_an_unknown_kind_is_counted_and_a_remark_on_a_region_is_not():
    remark = BOX | {"id": "r", "type": "textarea"}
    labels = Folder(in_studio([BOX | {"id": "r"}, remark, BOX | {"type": "cuboid"}])).labels()
    assert (len(labels.objects), sum(labels.lost.values())) == (1, 1)


def test_cvats_classes_and_flags():
    listed = "".join(f"<label><name>{name}</name></label>" for name in ("bus", "ignore"))
    meta = f"<job><labels>{listed}</labels></job>"
    flagged = (cvat_box(*CAR).replace("</box>", TICKED.format(f)) for f in ("iscrowd", "difficult"))
    labels = Folder(in_cvat("".join(flagged) + cvat_box("ignore", *CAR[1:]), meta=meta)).labels()
    assert labels.names == ("bus", "car")
    assert labels.objects.category.tolist() == [1, 1, -1]
    assert labels.objects.ignored.tolist() == [True, False, True]
    assert labels.objects.difficult.tolist() == [False, True, False]


@pytest.mark.parametrize("tool", ["cvat", "label studio"])
def test_a_mask_is_traced_along_its_rows(tool):
    mask = np.zeros((HEIGHT, WIDTH), int)
    mask[20:23, 10:12] = mask[22, 10:16] = 1
    files = in_studio([region("brush", "car", rle=brush(mask))])
    if tool == "cvat":
        files = in_cvat(
            '<mask label="car" rle="0, 2, 4, 2, 4, 6" left="10" top="20" width="6" height="3"/>'
        )
    folder = Folder(files)
    assert folder.boxes() == [("car", 10, 20, 16, 23)]
    [[ring]] = folder.labels().objects.outlines
    corners = {(10, 20), (12, 20), (12, 22), (16, 22), (16, 23), (10, 23)}
    assert set(zip(ring[::2], ring[1::2], strict=True)) == corners


def test_one_name_in_two_splits():
    images = [
        cvat_image(cvat_box(name, *CAR[1:])).replace("id=", f'subset="{subset}" id=')
        for name, subset in (("car", "Train"), ("bus", "Validation"))
    ]
    folder = Folder(
        {"annotations.xml": cvat("".join(images))},
        ["images/Train/a.jpg", "images/Validation/a.jpg"],
    )
    assert [folder.boxes(image)[0][0] for image in folder.images] == ["car", "bus"]
    assert Folder(in_ndjson({}, split="val")).splits() == {"a.jpg": "val"}


def test_percentages_are_of_the_upright_image():
    turned = Header("jpeg", WIDTH, HEIGHT, orientation=6)
    assert Folder(in_studio([BOX])).boxes(header=turned) == [CAR]


def test_the_manuals_plug_in_is_found_through_its_entry_point(tmp_path):
    page = (ROOT / "docs/label-plugins.md").read_text()
    module = page.partition("```python\n")[2].partition("```")[0]
    package = {
        "herd_labels.py": module.encode(),
        "herd-1.0.dist-info/METADATA": b"Name: herd\nVersion: 1.0\n",
        "herd-1.0.dist-info/entry_points.txt": b"[skytile.label_formats]\nherd=herd_labels:FORMAT",
    }
    put(tmp_path / "site", package)
    files = {"a.jpg": picture(0), "b.jpg": picture(1), "may.herd": b"a.jpg cow 9 9\nb.jpg cow x 9"}
    flags = put(tmp_path / "in", files), tmp_path / "out", "--split=train=1"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = run_job("tile", *flags, env=environment)
    assert "may.herd:2: could not convert" in done.stdout
    assert source_rows(tmp_path / "out")["a.jpg"]["objects"] == 1

    put(tmp_path / "site", {"herd_labels.py": b"FORMAT = 1 / 0"})
    done = run_job("tile", *flags, env=environment)
    assert done.returncode == 1
    assert "'herd' (herd_labels:FORMAT) cannot be loaded" in done.stderr
