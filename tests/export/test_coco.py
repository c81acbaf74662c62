import json

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skytile.export import export
from skytile.storage import open_store


def loaded(data, out, split="train", shapes=None):
    export(data, open_store(out), "coco", shapes)
    return COCO(str(out / f"annotations/instances_{split}.json"))


def average_precision(truth, kind="bbox", extra=()):
    """Of finding every object, and the extra detections with a higher score."""
    field = "bbox" if kind == "bbox" else "segmentation"
    found = [
        {name: each[name] for name in ("image_id", "category_id")}
        | {"score": 0.5, field: each["bbox"] if kind == "bbox" else truth.annToRLE(each)}
        for each in truth.anns.values()
        if not each["iscrowd"]
    ]
    evaluation = COCOeval(truth, truth.loadRes([*found, *extra]), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_each_tile_has_its_own_bytes_and_boxes(boxed, tmp_path, split):
    truth = loaded(boxed, tmp_path, split)
    assert len(truth.imgs) == boxed.snapshot.counts.splits[split].tiles
    for image in truth.imgs.values():
        tile = boxed[image["file_name"].removesuffix(".jpg")]
        assert (tmp_path / "images" / split / image["file_name"]).read_bytes() == tile.data
        assert (image["height"], image["width"]) == tile.image.shape[:2]
        objects = truth.loadAnns(truth.getAnnIds(image["id"], iscrowd=False))
        assert [each["bbox"] for each in objects] == tile.record.objects.bbox
        names = [truth.cats[each["category_id"]]["name"] for each in objects]
        assert names == [boxed.classes[i] for i in tile.categories]
    assert average_precision(truth) == pytest.approx(1)


def test_ids_are_unique_across_splits_and_unlabelled_stays_behind(boxed, tmp_path):
    loaded(boxed, tmp_path)
    files = [json.loads(path.read_text()) for path in tmp_path.glob("annotations/*")]
    assert len(files) == len(list(tmp_path.glob("images/*"))) == 3
    for table in ("images", "annotations"):
        ids = sorted(row["id"] for file in files for row in file[table])
        assert ids == list(range(1, len(ids) + 1))


@pytest.mark.parametrize(
    ("category", "box", "forgiven"),
    [(1, [66, 32, 9, 9], True), (2, [66, 32, 9, 9], False), (1, [100, 100, 9, 9], False)],
    ids=["in the crowd", "of another class", "elsewhere"],
)
def test_a_detection_in_a_crowd_is_forgiven(outlined, tmp_path, category, box, forgiven):
    extra = [{"image_id": 1, "category_id": category, "bbox": box, "score": 1}]
    assert (average_precision(loaded(outlined, tmp_path), extra=extra) > 0.999) == forgiven


@pytest.mark.parametrize(
    ("dataset", "shapes", "areas"),
    [
        ("outlined", None, [512, 600, 400]),
        ("outlined", "boxes", [512, 1000, 800]),
        ("oriented", None, [1024]),
    ],
)
def test_area_is_that_of_the_shape(request, tmp_path, dataset, shapes, areas):
    truth = loaded(request.getfixturevalue(dataset), tmp_path, shapes=shapes)
    assert [each["area"] for each in truth.anns.values() if not each["iscrowd"]] == areas


def test_outlines_evaluate_as_masks(outlined, tmp_path):
    assert average_precision(loaded(outlined, tmp_path), "segm") == pytest.approx(1)
