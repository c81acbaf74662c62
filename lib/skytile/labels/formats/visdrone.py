"""VisDrone: left, top, width, height, score, category, truncation, occlusion."""

import re

import numpy as np

from skytile.core.objects import Objects, as_xyxy
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import Draft, Format, Shared

# Categories 1 to 10. 0 (ignored regions) and 11 (others) are not scored, so they are no class.
_NAMES = (
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
)
_ROW = re.compile(r"\s*[,;]\s*".join([r"(-?\d{1,9}(?:\.\d*)?)"] * 8) + r"[\s,;]*")


def read(file: LabelFile) -> Shared | None:
    if not (file.own and _ROW.fullmatch(file.first_row)):
        return None
    lines = {number: line for number, line in file.rows.items() if line.strip(",; \t")}
    rows = np.array([_fields(file, number, line) for number, line in lines.items()])
    category = rows[:, 5].astype(int) - 1
    category[category == len(_NAMES)] = -1
    objects = Objects.of(as_xyxy(rows[:, :4]), category, ignored=(rows[:, 4] == 0) | (category < 0))
    draft = Draft(file.path, objects, _NAMES, list(lines), listed=True)
    return Shared(file.path, "visdrone", entry=draft)


def _fields(file: LabelFile, number: int, line: str) -> list[float]:
    if not (match := _ROW.fullmatch(line)):
        message = "is not a VisDrone row; give eight numbers with commas between them"
        raise file.error(number, f"{quoted(line)} {message}")
    fields = list(map(float, match.groups()))
    if fields[5] not in range(len(_NAMES) + 2):
        raise file.error(number, f"has category {fields[5]:g}; VisDrone's go from 0 to 11")
    return fields


FORMAT = Format((".txt",), read)
