import numpy as np
import pytest

from skytile.detection.detections import Detections
from skytile.geometry.objects import Objects

pytest.importorskip("hotcoco")

from skytile.detection.point_scoring import score_points
from skytile.detection.scoring import Image

CLASSES = ["cow", "sheep"]


def around(places, half):
    places = np.reshape(places, (-1, 2))
    return np.hstack([places - half, places + half])


def image(points, found, *, category=0, score=1, ignored=False):
    """Points are cows with boxes of 32 px. Detections have a far other size."""
    truth = Objects.of(around(points, 16), points=np.reshape(points, (-1, 2)), ignored=ignored)
    return Image(truth, Detections.of(around(found, 3), score, category))


CASES = {
    "near": (image([(50, 50)], [(62, 60)]), {}, (1, 1, 0)),
    "far": (image([(50, 50)], [(62, 62)]), {}, (0, 0, 0)),
    "within a given radius": (image([(50, 50)], [(62, 62)]), {"radius_px": 17}, (1, 1, 0)),
    "twice": (image([(50, 50)], [(50, 50), (51, 50)]), {}, (0.5, 1, 1)),
    "neighbours": (image([(50, 50), (60, 50)], [(56, 50), (40, 50)]), {}, (1, 1, 0)),
    "another class": (image([(50, 50)], [(50, 50)], category=1), {}, (0, 0, 0)),
    "unsure": (image([(50, 50)], [(50, 50)], score=0.2), {"min_score": 0.3}, (None, 0, -1)),
    "ignored": (image([(50, 50), (99, 9)], [(99, 9)], ignored=[False, True]), {}, (None, 0, -1)),
}


@pytest.mark.parametrize(("scene", "options", "expected"), CASES.values(), ids=CASES)
def test_matching(scene, options, expected):
    scores = score_points([scene], CLASSES, **options)
    assert (scores.precision, scores.recall, scores.count_error) == expected


def test_errors_in_count_cancel_in_the_total_but_not_in_the_mean():
    boxes = Image(Objects.of([0, 0, 9, 9]), Detections.of([0, 0, 9, 9]))
    scores = score_points([image([(50, 50)], []), image([], [(9, 9)]), boxes], CLASSES)
    assert (scores.count, scores.found, scores.count_error, scores.count_mae) == (1, 1, 0, 1)
    assert scores.by_class["sheep"].recall is None
    assert score_points([boxes], CLASSES) is None
