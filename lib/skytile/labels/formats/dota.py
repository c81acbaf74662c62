"""DOTA: four corners in pixels, a class name, and whether the object is difficult."""

import re

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import Format, ParsedFile, RawLabels, are_ids, index_names
from skytile.labels.shapes import ObjectList

_HEADER = re.compile(r"(?:imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_CORNERS = re.compile(rf"(?:{_NUMBER}\s+){{8}}(?=\S)")
_NAMED_ROW = re.compile(rf"{_CORNERS.pattern}(?!{_NUMBER}(?:\s|$))")
_FLAGS = ("0", "1", "2")


def read(file: LabelFile) -> ParsedFile | None:
    if not (file.own and _is_dota(file)):
        return None
    rows = {number: line for number, line in file.rows.items() if not _HEADER.match(line)}
    shapes = ObjectList()
    given = []
    for number, line in rows.items():
        fields = line.split()
        try:
            corners = list(map(float, fields[:8]))
        except ValueError:
            corners = []
        if not corners or len(fields) < 9:
            message = "is not a DOTA row; give eight corner coordinates, then a class name"
            raise file.error(number, f"{quoted(line)} {message}")
        flag = fields.pop() if len(fields) > 9 and fields[-1] in _FLAGS else "0"
        if len(fields) > 9 and re.fullmatch(_NUMBER, fields[-1]):
            raise file.error(number, f"{quoted(line)} should end in a difficulty of 0, 1 or 2")
        given.append(" ".join(fields[8:]))
        shapes.add(corners=corners, difficult=flag != "0")
    names, category = index_names(given)
    raw = RawLabels(file.path, shapes.objects(category), names, list(rows), numbered=are_ids(names))
    return ParsedFile(file.path, "dota", entry=raw)


def _is_dota(file: LabelFile) -> bool:
    row = file.first_row
    if _HEADER.match(row) or _NAMED_ROW.match(row):
        return True
    # With a number for its class, a row could be YOLO's oriented box written in pixels.
    told = file.hint == "dota" or "labeltxt" in paths.fold(file.path)
    return told and bool(_CORNERS.match(row)) and not re.match(r"\d+(?:\s+[01]?\.\d+){8}", row)


FORMAT = Format((".txt",), read)
