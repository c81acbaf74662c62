"""Makes one set of labels of several files' versions of an image, if they agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skytile.core.arrays import Floats
from skytile.core.errors import BadFileError
from skytile.core.notices import Notice
from skytile.core.objects import Labels

# One pixel between zero- and one-based tools, and a half for those that round.
_AGREEMENT_PX = 1.51


@dataclass(frozen=True, slots=True)
class FileLabels:
    path: str
    format: str
    labels: Labels
    numbered: bool  # its classes have no names
    notices: Sequence[Notice]


def agreed(versions: Sequence[FileLabels]) -> FileLabels:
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
