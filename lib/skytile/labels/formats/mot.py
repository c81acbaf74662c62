"""Tracks as MOTChallenge and VisDrone write them: a frame from 1, a track, a box, then flags."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from skytile.core.arrays import Floats
from skytile.geometry.objects import Objects, as_xyxy
from skytile.labels.formats.visdrone import CATEGORIES, visdrone_labels
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.limits import MAX_CLASSES
from skytile.labels.records import (
    NOT_LABELS,
    UNNAMED_CLASS,
    Format,
    ParsedFile,
    RawLabels,
    Tracks,
    index_names,
)
from skytile.labels.sniffing import are_tracks, track_cells
from skytile.labels.tables.cells import number
from skytile.sources.header import Header

_Dialect = Callable[[str, Floats, list[int]], RawLabels]
_COLUMNS = "frame,_,left,top,width,height"


@dataclass(frozen=True, slots=True, eq=False)
class _Frame:
    path: str
    dialect: _Dialect
    rows: Floats  # from the box on
    lines: list[int]

    def parse(self, header: Header) -> RawLabels:
        return self.dialect(self.path, self.rows, self.lines)


def _with_classes(path: str, rows: Floats, lines: list[int]) -> RawLabels:
    """MOT16 and later, and CVAT: whether to consider the box, its class from 1, its visibility."""
    ids, category = index_names(rows[:, 5].astype(int).tolist())
    objects = Objects.of(as_xyxy(rows[:, :4]), category, ignored=rows[:, 4] == 0)
    return RawLabels(path, objects, tuple(map(str, ids)), lines, numbered=True, first_class=1)


def _without_classes(path: str, rows: Floats, lines: list[int]) -> RawLabels:
    """MOT15, and trackers' results: a confidence, and -1 for the rest."""
    objects = Objects.of(as_xyxy(rows[:, :4]), ignored=rows[:, 4] == 0)
    return RawLabels(path, objects, (UNNAMED_CLASS,), lines)


def read(file: LabelFile) -> ParsedFile | None:
    if file.own or not are_tracks(file):
        return None
    lines = {at: line for at, line in file.rows.items() if any(track_cells(line))}
    count = len(track_cells(next(iter(lines.values()))))
    table = np.array([_fields(file, *row, count) for row in lines.items()])
    if (table[:, 1] == -1).all() and not np.isin(table[:, 6], (0, 1)).all():
        return NOT_LABELS  # a detector's output, as in det/det.txt
    if not (dialect := _dialect(table)):
        refuse_tracks(file)
    rows = defaultdict(list)
    for row, frame in enumerate(table[:, 0].astype(int).tolist()):
        rows[frame].append(row)
    numbers = list(lines)
    frames = {
        frame: _Frame(file.path, dialect, table[held, 2:], [numbers[row] for row in held])
        for frame, held in rows.items()
    }
    return ParsedFile(file.path, "mot", tracks=Tracks(frames, first=1))


def refuse_tracks(file: LabelFile) -> NoReturn:
    columns = ",".join([_COLUMNS, *"_" * (len(track_cells(file.first_row)) - 6)])
    raise file.error(
        None,
        "looks like the tracks of a video, but not as MOT or VisDrone has them "
        f"({quoted(file.first_row)}); say what its columns are, starting from --columns {columns}, "
        "with `class` for one",
    )


def _dialect(table: Floats) -> _Dialect | None:
    frame, flag, category, rest = table[:, 0], table[:, 6], table[:, 7], table[:, 8:]
    if frame.min() < 1:
        return None
    if (category == -1).all():
        return _without_classes
    if (category % 1).any() or not np.isin(flag, (0, 1)).all():
        return None
    if rest.shape[1] == 2:
        known = np.isin(category, CATEGORIES).all() and np.isin(rest, (0, 1, 2)).all()
        return visdrone_labels if known else None
    known = ((category >= 1) & (category < MAX_CLASSES)).all() and (np.abs(rest) <= 1).all()
    return _with_classes if known else None


def _fields(file: LabelFile, position: int, line: str, count: int) -> list[float]:
    try:
        fields = [number(cell, None if ";" in line else ".") for cell in track_cells(line)]
    except ValueError as error:
        raise file.error(position, f"is not a row of tracks: {error}") from None
    if not (len(fields) == count > 8 and fields[0].is_integer() and 0 <= fields[0] < 10**9):
        message = "is not a row of tracks; give each the same 9 or 10 numbers, the first a frame"
        raise file.error(position, f"{quoted(line)} {message}")
    return fields


FORMAT = Format((".txt",), read)
