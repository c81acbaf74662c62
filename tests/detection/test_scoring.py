import numpy as np
import pytest

pytest.importorskip("hotcoco")

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from skytile.detection.detections import Detections
from skytile.detection.scoring import Image, area_ranges, score
from skytile.geometry.objects import Objects, area, as_xywh

CLASSES = ["cow", "sheep", "car", "never seen"]


def scene(rng, count):
    """Objects, crowds and regions; near misses, repeats, wrong classes and tied scores."""
    corners = rng.uniform(0, 900, (count, 2))
    xyxy = np.hstack([corners, corners + rng.uniform(5, 90, (count, 2))])
    ignored = rng.random(count) < 0.15
    category = np.where(ignored & (rng.random(count) < 0.5), -1, rng.integers(0, 3, count))
    rows = rng.integers(0, max(count, 1), 2 * count)
    near = xyxy[rows] + rng.uniform(-2.4, 2.4, (len(rows), 4))
    kinds = np.where(
        rng.random(len(rows)) < 0.2, rng.integers(0, 4, len(rows)), abs(category[rows])
    )
    found = Detections.of(near, rng.random(len(rows)).round(2), kinds)
    stray = Detections.of([[950, 950, 990, 990]], 0.6, 1)
    return Image(Objects.of(xyxy, category, ignored=ignored), Detections.joined([found, stray]))


def pycocotools_precision(images, ranges):
    annotations = [
        {"image_id": i, "category_id": k, "bbox": box, "area": box[2] * box[3], "iscrowd": crowd}
        for i, (truth, _) in enumerate(images)
        for box, own, crowd in zip(
            as_xywh(truth.xyxy).tolist(), truth.category, truth.ignored.tolist(), strict=True
        )
        for k in (range(len(CLASSES)) if own < 0 else [int(own)])
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(len(images))],
        "categories": [{"id": k} for k in range(len(CLASSES))],
        "annotations": [each | {"id": number} for number, each in enumerate(annotations, 1)],
    }
    truth.createIndex()
    results = [
        {"image_id": i, "category_id": int(k), "bbox": box, "score": value}
        for i, (_, found) in enumerate(images)
        for box, value, k in zip(
            as_xywh(found.xyxy).tolist(), found.score, found.category, strict=True
        )
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.params.maxDets, evaluation.params.areaRng = [10**6], ranges
    evaluation.evaluate()
    evaluation.accumulate()
    return np.ma.masked_less(evaluation.eval["precision"][..., 0], 0)


@pytest.mark.parametrize("seed", range(3))
def test_every_figure_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    images = [scene(rng, count) for count in (0, 1, 12, 30, 200)]
    scores = score(images, CLASSES)
    areas = np.concatenate([area(truth.xyxy[~truth.ignored]) for truth, _ in images])
    precision = pycocotools_precision(images, [(0, 1e10), *area_ranges(areas, 10)])
    pairs = [
        (scores, precision[..., 0]),
        *((scores.by_class[name], precision[:, :, k, 0]) for k, name in enumerate(CLASSES[:3])),
        *((each, precision[..., i]) for i, each in enumerate(scores.by_area, 1)),
    ]
    assert 0.2 < scores.ap50 < 0.9
    assert len(pairs) == 14
    for ours, theirs in pairs:
        assert (ours.ap50, ours.ap) == pytest.approx((theirs[0].mean(), theirs.mean()), abs=1e-6)
    assert scores.by_class["never seen"].ap50 is None
    assert scores.count == sum(each.count for each in scores.by_area) == len(areas)


def test_a_dense_image_of_one_size_is_scored_in_full():
    corners = np.mgrid[:50, :40].reshape(2, -1).T * 20
    xyxy = np.hstack([corners, corners + 10])
    scores = score([Image(Objects.of(xyxy), Detections.of(xyxy))], ["cow"])
    [only] = scores.by_area
    assert (scores.ap, only.ap) == pytest.approx((1, 1))
    assert (only.count, only.min_area, only.max_area) == (2000, 100, 100)


REGIONS = {"for every class": (-1, 1), "for its own class": (0, 1), "for another class": (1, 0.5)}


@pytest.mark.parametrize(("category", "ap50"), REGIONS.values(), ids=REGIONS)
def test_a_detection_in_an_ignored_region(category, ap50):
    truth = Objects.of([[0, 0, 9, 9], [50, 50, 150, 150]], [0, category], ignored=[False, True])
    found = Detections.of([[0, 0, 9, 9], [60, 60, 70, 70]], [0.5, 0.9])
    assert score([Image(truth, found)], CLASSES).ap50 == pytest.approx(ap50)


def test_no_detections_score_nothing_and_no_objects_have_no_score():
    assert score([Image(Objects.of([0, 0, 9, 9]), Detections.of())], CLASSES).ap50 == 0
    assert score([Image(Objects.of(), Detections.of([0, 0, 9, 9]))], CLASSES).ap50 is None
