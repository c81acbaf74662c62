"""YOLO and Darknet: a row is a class number, then a box or points as fractions of the image."""

from dataclasses import dataclass

import numpy as np

from skytile.core.arrays import Floats
from skytile.core.header import Header
from skytile.core.objects import Objects
from skytile.labels.keypoints import have_visibility_of_2, judge_by_shape
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.limits import MAX_CLASSES
from skytile.labels.records import Draft, Format, Shared, index_names
from skytile.labels.shapes import NO_CORNERS, ObjectList

# A shape may hang over the image's edge, but a value past this is in pixels.
_LARGEST_FRACTION = 2.0
_BOX_FIELDS = 6  # at most: a class, four numbers and a confidence
_TO_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])


@dataclass(frozen=True, slots=True)
class _Rows:
    file: LabelFile

    def draft(self, header: Header) -> Draft:
        lines = self.file.rows
        rows = [self._numbers(number, line) for number, line in lines.items()]
        notes = {}
        only_boxes = max(map(len, rows), default=0) <= _BOX_FIELDS
        if not only_boxes and self._end_in_keypoints(rows):
            rows, only_boxes = [row[:5] for row in rows], True
            notes["rows whose keypoints were passed over"] = len(rows)
        notes["rows whose confidence column was passed over"] = sum(len(r) % 2 == 0 for r in rows)
        ids, category = index_names([int(row[0]) for row in rows])
        if only_boxes:
            objects = Objects.of(_boxes([row[1:5] for row in rows], header), category)
        else:
            objects = self._shapes(rows, header).objects(category)
        names = tuple(map(str, ids))
        return Draft(self.file.path, objects, names, list(lines), numbered=True, notes=notes)

    def _end_in_keypoints(self, rows: list[list[float]]) -> bool:
        if self.file.keypoints or have_visibility_of_2(rows):
            return True
        if self.file.hint in ("yolo-polygon", "yolo-obb"):
            return False
        verdict = judge_by_shape([row for row in rows if len(row) > _BOX_FIELDS])
        if verdict == "unclear":
            raise self.file.error(
                None,
                "its rows may be boxes with keypoints, or polygons; "
                "add kpt_shape to data.yaml, or choose --label-format yolo-polygon",
            )
        return verdict == "pose"

    def _numbers(self, number: int, line: str) -> list[float]:
        try:
            row = list(map(float, line.split()))
        except ValueError:
            raise self.file.error(number, _why_not_numbers(line)) from None
        if len(row) < 5:
            fault = f"has {len(row)} fields; a YOLO row is class, centre x, centre y, width, height"
        elif max(row[1:5]) > _LARGEST_FRACTION or (
            len(row) > _BOX_FIELDS and max(row[5:]) > _LARGEST_FRACTION
        ):
            fault = "is in pixels; YOLO needs fractions of the image's width and height"
            if len(row) > 8:
                fault += ", and DOTA with numbered classes needs --label-format dota"
        elif not (row[0].is_integer() and 0 <= row[0] < MAX_CLASSES):
            fault = f"has class {row[0]:g}; use a whole number from 0"
        elif len(row) % 2 == 0 and not (0 <= row[-1] <= 1 or have_visibility_of_2([row])):
            fault = "has a last field that is neither a coordinate nor a confidence; remove it"
        else:
            return row
        raise self.file.error(number, f"{quoted(line)} {fault}")

    def _shapes(self, rows: list[list[float]], header: Header) -> ObjectList:
        # Four points may be an oriented box or an outline. Unless told which, they are both.
        hint = self.file.hint
        four_points = all(len(row) in (5, 6, 9, 10) for row in rows)
        oriented = hint == "yolo-obb" or (four_points and hint != "yolo-polygon")
        shapes = ObjectList()
        for row in rows:
            if len(row) <= _BOX_FIELDS:
                shapes.add(_boxes([row[1:5]], header)[0].tolist())
                continue
            pairs = zip(row[1::2], row[2::2], strict=False)
            points = [value for x, y in pairs for value in (x * header.width, y * header.height)]
            corners = points if oriented and len(points) == 8 else NO_CORNERS
            outlined = hint != "yolo-obb" or corners is NO_CORNERS
            shapes.add(outline=[points] if outlined else None, corners=corners)
        return shapes


def _boxes(rows: list[list[float]], header: Header) -> Floats:
    corners: Floats = np.array(rows).reshape(-1, 4) @ _TO_CORNERS
    return corners * (header.size * 2)


def _why_not_numbers(line: str) -> str:
    first, *rest = line.split()
    if "," in line or ";" in line:
        mark = "semicolons" if ";" in line else "commas"
        fault = f"has {mark}; put spaces between the fields, and use decimal points"
    elif len(rest) == 4 and all(field.replace(".", "").isdigit() for field in rest):
        fault = f"has class {quoted(first)}; use its number in the class list, from 0"
    else:
        fault = "is not a YOLO, DOTA or VisDrone row; remove or correct it"
    return f"{quoted(line)} {fault}"


def read(file: LabelFile) -> Shared | None:
    return Shared(file.path, "yolo", entry=_Rows(file)) if file.own else None


FORMAT = Format((".txt",), read, last_resort=True)
