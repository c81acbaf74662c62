"""Whether long YOLO rows are poses or polygons, and whether a sixth value is a confidence.

One file seldom proves either. So each file gives counts of what its rows show, and is read by the
sum of those counts over its flight.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

Evidence = Mapping[str, int]
Reading = Literal["boxes", "poses", "polygons", "poses or polygons", "may be angles"]

BOX_FIELDS = 6  # at most: a class, four numbers and a confidence

# The keys of evidence. Those that end in a space are followed by the row's number of fields.
_POSE = "yolo: pose of "
_EITHER = "yolo: pose or polygon of "
_POLYGON = "yolo: polygon"
_CONFIDENCE = "yolo: sixth value from 0 to 1"
_ANGLE = "yolo: other sixth value"

# A few faulty rows must not turn a flight of poses into polygons.
_FAULTY_SHARE = 0.25
_OVERHANG = 0.1  # of its own size, by which a pose's box may leave the image
_ROUNDING = 2e-4  # of fractions that were written with four decimals


def evidence_of(rows: Sequence[Sequence[float]]) -> Evidence:
    return Counter(_shown_by(row) for row in rows if len(row) >= BOX_FIELDS)


def reading_of(file: Evidence, flight: Evidence) -> Reading:
    """`flight` is the sum over all of a flight's files, this one included."""
    if _CONFIDENCE in file and _ANGLE in flight:
        return "may be angles"
    if not (long_rows := [key for key in file if key.startswith((_POSE, _EITHER, _POLYGON))]):
        return "boxes"
    if any(key.replace(_EITHER, _POSE) in flight for key in long_rows if key != _POLYGON):
        return "poses"
    # Every pose has the same keypoints, so only rows of one length can be poses.
    either = [count for key, count in flight.items() if key.startswith(_EITHER)]
    total = sum(either) + flight.get(_POLYGON, 0)
    proven = total - max(either, default=0) >= _FAULTY_SHARE * total
    has_poses = any(key.startswith(_POSE) for key in flight)
    return "polygons" if proven and not has_poses else "poses or polygons"


def _has_visibility_of_2(row: Sequence[float]) -> bool:
    """A keypoint's visibility is 0, 1 or 2, and only a 2 could not be a coordinate."""
    return len(row) % 3 == 2 and 2 in row[7::3] and set(row[7::3]) <= {0, 1, 2}


def _shown_by(row: Sequence[float]) -> str:
    if len(row) == BOX_FIELDS:
        return _CONFIDENCE if 0 <= row[-1] <= 1 else _ANGLE
    if _has_visibility_of_2(row):
        return f"{_POSE}{len(row)}"
    return _POLYGON if _leaves_image(row) or _is_parallelogram(row) else f"{_EITHER}{len(row)}"


def _leaves_image(row: Sequence[float]) -> bool:
    """Whether the first four numbers, taken for a centre and a size, make no box in the image."""
    return not all(
        size > 0 and abs(centre - 0.5) + size * (0.5 - _OVERHANG) <= 0.5
        for centre, size in zip(row[1:3], row[3:5], strict=True)
    )


def _is_parallelogram(row: Sequence[float]) -> bool:
    """As an oriented box is in fractions, and a centre, a size and two keypoints are not."""
    return len(row) in (9, 10) and all(
        abs(row[i] + row[i + 4] - row[i + 2] - row[i + 6]) <= _ROUNDING for i in (1, 2)
    )
