"""YOLO and Darknet: a row is a class number, then a box or points as fractions of the image."""

from dataclasses import dataclass

import numpy as np

from skytile.core.arrays import Floats
from skytile.core.errors import BadFileError
from skytile.geometry.objects import Objects
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.limits import MAX_CLASSES
from skytile.labels.records import (
    EXPORT,
    NOT_LABELS,
    DeferredError,
    Format,
    ParsedFile,
    RawLabels,
    index_names,
)
from skytile.labels.shapes import NO_CORNERS, ObjectList
from skytile.labels.sniffing import is_prose, split_cells
from skytile.labels.tables.advice import advise_columns
from skytile.labels.yolo_rows import (
    BOX_FIELDS,
    Evidence,
    Reading,
    evidence_of,
    reading_of,
)
from skytile.sources.header import Header

# A shape may hang over the image's edge, but a value past this is in pixels.
LARGEST_FRACTION = 2.0
_AS_CORNERS = "give each turned box as its four corners"
_TO_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])


@dataclass(frozen=True, slots=True)
class _Rows:
    file: LabelFile
    rows: list[list[float]]
    evidence: Evidence

    def parse(self, header: Header) -> RawLabels:
        rows, reading, notes = self.rows, self._reading(), {}
        if reading == "poses":
            notes["rows whose keypoints were passed over"] = sum(len(r) > BOX_FIELDS for r in rows)
            rows = [row[:5] for row in rows]
        notes["rows whose confidence column was passed over"] = self._confidences(rows)
        ids, category = index_names([int(row[0]) for row in rows])
        if reading == "polygons":
            objects = self._shapes(rows, header).objects(category)
        else:
            objects = Objects.of(_boxes([row[1:5] for row in rows], header), category)
        names, lines = tuple(map(str, ids)), list(self.file.rows)
        return RawLabels(self.file.path, objects, names, lines, numbered=True, notes=notes)

    def _reading(self) -> Reading:
        file = self.file
        if not self.evidence:
            return "boxes"
        reading = reading_of(self.evidence, file.flight_evidence or self.evidence)
        if reading == "may be angles":
            raise file.error(
                None,
                "its sixth values may be angles, as other rows of its flight have ones that are "
                f"no confidence; {_AS_CORNERS}",
            )
        if reading == "boxes":
            return reading
        if file.keypoints or file.hint == "yolo-pose":
            return "poses" if file.keypoints or reading != "polygons" else reading
        if reading == "poses or polygons":
            if file.hint in ("yolo-polygon", "yolo-obb"):
                return "polygons"
            raise file.error(
                None,
                "its rows may be boxes with keypoints, or polygons, and no file of its flight "
                "shows which; add kpt_shape to data.yaml, or choose with --label-format yolo-pose "
                "or yolo-polygon",
            )
        return reading

    def _confidences(self, rows: list[list[float]]) -> int:
        count = 0
        for number, row in zip(self.file.rows, rows, strict=True):
            if len(row) % 2 == 0:
                count += 1
                if not 0 <= row[-1] <= 1:
                    fault = f"its last field, {row[-1]:g}, is no confidence and may be an angle"
                    raise self.file.error(number, f"{fault}; {_AS_CORNERS}")
        return count

    def _shapes(self, rows: list[list[float]], header: Header) -> ObjectList:
        # Four points may be an oriented box or an outline. Unless told which, they are both.
        hint = self.file.hint
        four_points = all(len(row) in (5, 6, 9, 10) for row in rows)
        oriented = hint == "yolo-obb" or (four_points and hint != "yolo-polygon")
        shapes = ObjectList()
        for row in rows:
            if len(row) <= BOX_FIELDS:
                shapes.add(_boxes([row[1:5]], header)[0].tolist())
                continue
            pairs = zip(row[1::2], row[2::2], strict=False)
            points = [value for x, y in pairs for value in (x * header.width, y * header.height)]
            corners = points if oriented and len(points) == 8 else NO_CORNERS
            outlined = hint != "yolo-obb" or corners is NO_CORNERS
            shapes.add(outline=[points] if outlined else None, corners=corners)
        return shapes


def _numbers(file: LabelFile, number: int, line: str) -> list[float]:
    try:
        row = list(map(float, line.split()))
    except ValueError:
        raise file.error(number, _why_not_numbers(file, line)) from None
    if len(row) < 5:
        fault = f"has {len(row)} fields; a YOLO row is class, centre x, centre y, width, height"
        fault += f"; for other columns, {_columns_advice(file)}" if len(row) > 1 else ""
    elif max(row[1:5] if len(row) <= BOX_FIELDS else row[1:]) > LARGEST_FRACTION:
        advice = _columns_advice(file)
        fault = f"is in pixels, so it is not YOLO and does not say what its columns are; {advice}"
        if len(row) > 8:
            fault += ". DOTA with numbered classes needs --label-format dota"
    elif not (row[0].is_integer() and 0 <= row[0] < MAX_CLASSES):
        fault = f"has class {row[0]:g}; use a whole number from 0"
    else:
        return row
    raise file.error(number, f"{quoted(line)} {fault}")


def _boxes(rows: list[list[float]], header: Header) -> Floats:
    corners: Floats = np.array(rows).reshape(-1, 4) @ _TO_CORNERS
    return corners * (header.size * 2)


def _columns_advice(file: LabelFile) -> str:
    return advise_columns(file, [], list(map(split_cells, file.early_rows)))


def _why_not_numbers(file: LabelFile, line: str) -> str:
    first, *rest = line.split()
    if "," in line or ";" in line:
        mark = "semicolons" if ";" in line else "commas"
        fault = f"has {mark}; put spaces between the fields, and use decimal points"
    elif len(rest) == 4 and all(field.replace(".", "").isdigit() for field in rest):
        fault = f"has class {quoted(first)}; use its number in the class list, from 0"
    else:
        fault = f"is not a YOLO, DOTA or VisDrone row; remove it if it is no label, or {EXPORT}"
    return f"{quoted(line)} {fault}. For other columns, {_columns_advice(file)}"


def is_yolo(file: LabelFile) -> bool:
    try:
        return all(_numbers(file, 0, line) for line in file.early_rows)
    except BadFileError:
        return False


def read(file: LabelFile) -> ParsedFile | None:
    if not file.own:
        return None
    try:
        rows = [_numbers(file, number, line) for number, line in file.rows.items()]
    except BadFileError as error:
        # A pilot's note may be named after its image too.
        return (
            NOT_LABELS
            if is_prose(file)
            else ParsedFile(file.path, "yolo", entry=DeferredError(error))
        )
    evidence = evidence_of(rows)
    return ParsedFile(file.path, "yolo", entry=_Rows(file, rows, evidence), evidence=evidence)


FORMAT = Format((".txt",), read, last_resort=True)
