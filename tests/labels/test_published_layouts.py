"""Layouts of public aerial datasets, rebuilt with made-up values in `cases/`.

Each has `images.txt`, the images to draw; `georef.json`, for GeoTIFFs; and `expected.json`, the
true objects. A layout is either read exactly, or its file is named with a true reason.
"""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

import skytile
from skytile.commands.tile_summary import summary
from skytile.geometry.objects import as_xywh
from support.flights import source_rows

CASES = Path(__file__).parent / "cases"
READ = None
COLUMNS = "--columns"  # read with the value that the message suggests
# For a layout that is not read: the file that the output must name, and its reason.
EXPECTED = {
    "auair-json": ("annotations.json", "no label format that is read"),
    "carpk-corners": ("Annotations/a.txt:1", "'100 200 140 230 1'", COLUMNS),
    "coco-bbox-as-text": ("refined.json, annotation 1", "bbox"),
    "coco-camera-traps-empty": READ,
    "coco-ignore-category": READ,
    "coco-rotated-five": ("instances.json, annotation 1", "may be an angle"),
    "createml-json": READ,
    "dior-r-corners": ("Annotations/a.xml", "is not Pascal VOC"),
    "dji-band-siblings": ("0001_MS_G.TIF", "another band of a labelled shot"),
    "fair1m-xml": ("labelXml/a.xml", "is not Pascal VOC"),
    "folder-dior-layout": READ,
    "geojson-layer-per-class": READ,
    "geojson-pixels-by-image": ("annotations_2020.geojson", "pixel coordinates"),
    "geojson-world-file": READ,
    "labelbox-json": ("export.json", "no label format that is read"),
    "list-tabs-one-line-per-image": ("dataset1_annotation.txt", "no label format that is read"),
    "list-yolo-keras": ("_annotations.txt", "no label format that is read"),
    "masks-png": ("masks/a.png", "is a label mask"),
    "mot-csv-per-video": ("v1.csv", "tracks of a video"),
    "mot-gt-txt": READ,
    "mot-visdrone-video": READ,
    "points-beside-box-flight": READ,
    "points-csv-herdnet": READ,
    "points-csv-label-geometry": READ,
    "points-csv-no-heading": ("training_animals.csv", "'a,120,215'", COLUMNS),
    "points-dotdotgoose-csv": READ,
    "points-dotdotgoose-pnt": READ,
    "points-geojson-layer": READ,
    "soda-a-json": ("Annotations/train/a.json", "cannot read 'images'"),
    "table-no-heading": ("annotations.csv", "'a.jpg,100,200,140,230,cow'", COLUMNS),
    "table-x-column-y-row": ("Bounding Box Label.csv", "x(column)", COLUMNS),
    "ultralytics-ndjson": READ,
    "yolo-all-files-empty": ("obj_train_data/a.jpg", "every label file that was read is empty"),
    "yolo-angle-column": ("labels/a.txt:1", "90, is no confidence and may be an angle"),
    "yolo-renamed-label-file": ("labels/plot_1.txt", "no image of its name"),
}
MISLEADING = ("No labels were found", "No object was lost", "--missing-labels empty")


def build(case, source):
    others = shutil.ignore_patterns("images.txt", "georef.json", "expected.json")
    shutil.copytree(case, source, ignore=others)
    places = (
        json.loads((case / "georef.json").read_text()) if (case / "georef.json").exists() else {}
    )
    for seed, line in enumerate((case / "images.txt").read_text().splitlines()):
        name, width, height = line.rsplit(maxsplit=2)
        coarse = np.random.default_rng(seed).integers(1, 256, (8, 12, 3), np.uint8)
        image = Image.fromarray(coarse).resize((int(width), int(height)))
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        if place := places.get(name):
            where = {"crs": place["crs"], "transform": rasterio.Affine(*place["transform"])}
            with rasterio.open(
                source / name, "w", "GTiff", *image.size, 3, dtype="uint8", **where
            ) as out:
                out.write(np.moveaxis(np.asarray(image), 2, 0))
        else:
            image.save(source / name, compress_level=1)


def objects_in(dest):
    data = skytile.open(dest)
    found = []
    for source in data.records():
        objects = data.objects_of(source) if source.in_use else ()
        for row in range(len(objects)):
            place = objects.points[row] if objects.is_point[row] else as_xywh(objects.xyxy)[row]
            if not objects.ignored[row]:
                found.append([source.path, data.classes[objects.category[row]], *place.round()])
    return found


@pytest.mark.parametrize("name", sorted(case.name for case in CASES.iterdir()))
def test_a_layout_is_read_or_named(tmp_path, name):
    source, dest = tmp_path / "in", tmp_path / "out"
    build(CASES / name, source)
    truth = json.loads((CASES / name / "expected.json").read_text()).get("objects")
    settings = {"split_by": "image", "background": "all"}
    if EXPECTED[name] is READ:
        skytile.tile(source, dest, strict=True, **settings)
        assert sorted(objects_in(dest)) == sorted(truth)
        assert not {"empty", "ignore"} & set(skytile.open(dest).classes)
        return

    with pytest.raises(skytile.SkytileError) as strict:
        skytile.tile(source, dest, strict=True, **settings)
    try:
        [said] = summary(skytile.tile(source, dest, **settings))
    except skytile.SkytileError as error:
        said = str(error)
    else:
        rows = source_rows(dest).values()
        assert not [r for r in rows if r["split"] not in (None, "unlabelled") and not r["objects"]]
        assert not [r for r in rows if r["source"].startswith("masks/")]
        assert truth is None or all(each in truth for each in objects_in(dest))
    for output in (said, str(strict.value)):
        assert all(part in output for part in EXPECTED[name]), output
        assert not any(part in output for part in MISLEADING), output
    if COLUMNS in EXPECTED[name]:
        columns = shlex.split(said.partition(COLUMNS)[2].partition(". ")[0])[0]
        skytile.tile(source, dest, strict=True, columns=columns, **settings)
        assert sorted(objects_in(dest)) == sorted(truth)
