"""VisDrone: left, top, width, height, score, category, truncation, occlusion."""

import re

import numpy as np

from skytile.core.arrays import Floats
from skytile.geometry.objects import Objects, as_xyxy
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import Format, ParsedFile, RawLabels
from skytile.labels.tables.cells import number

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
CATEGORIES = range(len(_NAMES) + 2)
_FIELDS = 8
_SEPARATOR = re.compile("[,;]")
_CATEGORY = re.compile(r"\d+(?:\.0*)?")
_EARLY_ROWS = 5


def read(file: LabelFile) -> ParsedFile | None:
    if not (file.own and any(map(_is_visdrone, file.early_rows[:_EARLY_ROWS]))):
        return None
    lines = {position: line for position, line in file.rows.items() if _cells(line)}
    rows = np.array([_fields(file, *row) for row in lines.items()])
    return ParsedFile(file.path, "visdrone", entry=visdrone_labels(file.path, rows, list(lines)))


def visdrone_labels(path: str, rows: Floats, lines: list[int]) -> RawLabels:
    category = rows[:, 5].astype(int) - 1
    category[category == len(_NAMES)] = -1
    objects = Objects.of(as_xyxy(rows[:, :4]), category, ignored=(rows[:, 4] == 0) | (category < 0))
    return RawLabels(path, objects, _NAMES, lines, listed=True)


def _cells(line: str) -> list[str]:
    line = line.rstrip(",; \t")
    return [cell.strip(' \t"') for cell in _SEPARATOR.split(line)] if line else []


def _is_visdrone(line: str) -> bool:
    cells = _cells(line)
    return len(cells) == _FIELDS and bool(_CATEGORY.fullmatch(cells[5]))


def _fields(file: LabelFile, position: int, line: str) -> list[float]:
    try:
        fields = [number(cell, None if ";" in line else ".") for cell in _cells(line)]
    except ValueError as error:
        raise file.error(position, f"is not a VisDrone row: {error}") from None
    if len(fields) != _FIELDS:
        message = "is not a VisDrone row; give eight numbers with commas between them"
        raise file.error(position, f"{quoted(line)} {message}")
    if fields[5] not in CATEGORIES:
        raise file.error(position, f"has category {fields[5]:g}; VisDrone's go from 0 to 11")
    return fields


FORMAT = Format((".txt",), read)
