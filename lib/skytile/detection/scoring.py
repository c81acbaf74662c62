"""Average precision by COCO's rules, with no cap on detections."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import hotcoco
import numpy as np

from skytile.core.arrays import Floats
from skytile.detection.detections import Detections
from skytile.geometry.objects import Objects, area, as_xywh

_ANY_AREA = (0.0, 1e18)


class Image(NamedTuple):
    truth: Objects
    found: Detections


@dataclass(frozen=True, slots=True)
class Score:
    """The mean over the classes that have objects; None where none has."""

    count: int  # objects
    ap50: float | None
    ap: float | None  # over IoU 0.5 to 0.95


@dataclass(frozen=True, slots=True)
class AreaScore(Score):
    min_area: float  # of its objects' boxes, in square pixels
    max_area: float


@dataclass(frozen=True, slots=True)
class Scores(Score):
    by_class: dict[str, Score]
    by_area: list[AreaScore]


def score(images: Sequence[Image], classes: Sequence[str], area_bins: int = 10) -> Scores:
    counted = [image.truth[~image.truth.ignored] for image in images]
    areas = np.concatenate([area(objects.xyxy) for objects in counted])
    counts = np.bincount(np.concatenate([o.category for o in counted]), minlength=len(classes))
    ranges = area_ranges(areas, area_bins)
    # hotcoco tells ranges apart by their bounds, so a lone one must not be given twice.
    distinct = list(dict.fromkeys([_ANY_AREA, *ranges]))
    precision = _precision(images, len(classes), distinct)
    by_class = {
        name: Score(int(counts[k]), *_means(precision[:, :, k, 0]))
        for k, name in enumerate(classes)
    }
    by_area = []
    for low, high in ranges:
        position = distinct.index((low, high))
        held = areas[(areas >= low) & (areas <= high)].tolist()
        by_area.append(
            AreaScore(len(held), *_means(precision[..., position]), min(held), max(held))
        )
    return Scores(len(areas), *_means(precision[..., 0]), by_class, by_area)


def area_ranges(areas: Floats, bins: int) -> list[tuple[float, float]]:
    """Equal shares of the objects, except that those of one area stay together.

    COCO's ranges include both ends, so each bound lies between two areas and not on one.
    """
    if not len(areas):
        return []
    ordered = np.sort(areas)
    whole = ordered.round()  # labels kept as fractions of the image are a little off
    first = np.searchsorted(whole, whole[len(ordered) * np.arange(1, bins) // bins])
    first = np.unique(first[first > 0])
    bounds = (ordered[first - 1] + ordered[first]) / 2
    return list(pairwise([_ANY_AREA[0], *bounds.tolist(), _ANY_AREA[1]]))


def _means(precision: Floats) -> tuple[float | None, float | None]:
    """Over recalls and classes. The first axis is the IoU, and -1 marks a class with no objects."""
    if (precision < 0).all():
        return None, None
    return float(precision[0][precision[0] >= 0].mean()), float(precision[precision >= 0].mean())


def _precision(images: Sequence[Image], classes: int, ranges: list[tuple[float, float]]) -> Floats:
    """(IoU thresholds, recalls, classes, ranges)"""
    truths = [_for_each_class(image.truth, classes) for image in images]
    numbers = np.arange(len(images))
    dataset = hotcoco.COCO.from_arrays(
        [{"id": number, "width": 0, "height": 0} for number in range(len(images))],
        [{"id": category, "name": str(category)} for category in range(classes)],
        numbers.repeat(list(map(len, truths))),
        np.concatenate([truth.category for truth in truths]),
        as_xywh(np.concatenate([truth.xyxy for truth in truths])),
        iscrowd=np.concatenate([truth.ignored for truth in truths]),
    )
    counts = [len(image.found) for image in images]
    found = Detections.joined([image.found for image in images])
    rows = [numbers.repeat(counts), as_xywh(found.xyxy), found.score, found.category]
    evaluation = hotcoco.COCOeval(dataset, dataset.load_res(np.column_stack(rows)), "bbox")
    evaluation.params.max_dets = [max(1, *counts)]
    evaluation.params.area_rng = [list(bounds) for bounds in ranges]
    evaluation.params.area_rng_lbl = ["all", *map(str, range(1, len(ranges)))]
    evaluation.evaluate()
    evaluation.accumulate()
    result: Any = evaluation.eval
    return np.asarray(result["precision"])[..., 0]


def _for_each_class(truth: Objects, classes: int) -> Objects:
    """COCO has no region that is ignored for every class, so each class gets a copy."""
    general = np.flatnonzero(truth.category < 0)
    own = np.flatnonzero(truth.category >= 0)
    rows = np.concatenate([own, general.repeat(classes)])
    category = np.concatenate([truth.category[own], np.tile(np.arange(classes), len(general))])
    return Objects.of(truth.xyxy[rows], category, ignored=truth.ignored[rows])
