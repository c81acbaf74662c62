"""Makes one set of labels of several files' versions of an image, if they agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, starmap

import numpy as np

from skytile.core.arrays import Floats
from skytile.core.errors import BadFileError
from skytile.geometry.objects import Labels
from skytile.labels.records import UNNAMED_CLASS
from skytile.labels.shapes import NO_POINT, ObjectList
from skytile.sources.notices import Notice

# One pixel between zero- and one-based tools, and a half for those that round.
_AGREEMENT_PX = 1.51


@dataclass(frozen=True, slots=True)
class FileLabels:
    path: str
    format: str
    labels: Labels
    numbered: bool  # its classes have no names
    notices: Sequence[Notice]
    is_layer: bool = False


def agreed(versions: Sequence[FileLabels]) -> FileLabels:
    layers = [each for each in versions if each.is_layer]
    if _are_a_class_each(layers):
        versions = [_joined(layers), *(each for each in versions if not each.is_layer)]
    best = max(versions, key=_merit)
    for other in versions:
        if other is not best and not _have_same_objects(best, other):
            remedy = (
                "if each holds a part, merge them into one file that gives every object's class; "
                "if one is out of date, name the other with --labels"
                if best.format == other.format
                else f"choose with --label-format {best.format} or {other.format}"
            )
            raise BadFileError(
                f"{best.path} and {other.path} give different objects "
                f"({len(best.labels.objects)} and {len(other.labels.objects)}); {remedy}"
            )
    return best


def _are_a_class_each(layers: Sequence[FileLabels]) -> bool:
    """Map layers that share no class are parts of a whole, rather than versions of it."""
    used = [
        each.labels.names[category]
        for each in layers
        for category in set(each.labels.objects.category.tolist())
    ]
    if len(layers) < 2 or UNNAMED_CLASS in used or len(set(used)) < len(used):
        return False
    return not any(starmap(_have_same_objects, combinations(layers, 2)))


def _joined(layers: Sequence[FileLabels]) -> FileLabels:
    names = tuple(dict.fromkeys(name for each in layers for name in each.labels.names))
    shapes, category = ObjectList(), []
    ids: list[int] = []
    notes: Counter[str] = Counter()
    lost: Counter[str] = Counter()
    for labels in (each.labels for each in layers):
        objects, first = labels.objects, ids[-1] + 1 if ids else 0
        for row, is_point in enumerate(objects.is_point.tolist()):
            outline = None if objects.outlines is None else objects.outlines[row]
            point = (
                objects.points[row].tolist()
                if is_point and objects.points is not None
                else NO_POINT
            )
            shapes.add(objects.xyxy[row].tolist(), outline=outline, point=point)
        category += [names.index(labels.names[each]) for each in objects.category.tolist()]
        ids += (objects.id + first).tolist()
        notes.update(labels.notes)
        lost.update(labels.lost)
    labels = Labels(replace(shapes.objects(category), id=np.array(ids)), names, notes, lost)
    notices = [notice for each in layers for notice in each.notices]
    return replace(layers[0], labels=labels, notices=notices)


def _merit(version: FileLabels) -> tuple[bool, ...]:
    """Names count most, then shapes, then pixels that are known to be zero-based."""
    objects = version.labels.objects
    shaped = objects.outlines is not None or objects.corners is not None
    return not version.numbered, shaped, version.format != "voc"


def _have_same_objects(one: FileLabels, other: FileLabels) -> bool:
    """In any order. Classes are compared only if both have names."""
    names = dict.fromkeys((*one.labels.names, *other.labels.names))
    spacing = 0 if one.numbered or other.numbered else 2 * _AGREEMENT_PX
    places = {name: index * spacing for index, name in enumerate(names)}
    first, second = _as_points(one.labels, places), _as_points(other.labels, places)
    if len(first) != len(second):
        return False
    if (np.abs(first - second) <= _AGREEMENT_PX).all():
        return True
    from scipy.spatial import KDTree

    return all(
        KDTree(known).query(asked, p=np.inf)[0].max() <= _AGREEMENT_PX
        for known, asked in ((first, second), (second, first))
    )


def _as_points(labels: Labels, places: dict[str, float]) -> Floats:
    """(n, 5): each object's corners, and its class's place along a fifth axis."""
    # Some formats cannot mark regions to ignore, and leave them out.
    objects = labels.objects[~labels.objects.ignored]
    by_category = np.array([places[name] for name in labels.names], float)
    return np.column_stack([objects.xyxy, by_category[objects.category]])
