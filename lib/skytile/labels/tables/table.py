"""Looks over a whole table: which rows are each image's, and how its numbers are to be read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.limits import FARTHEST_PX
from skytile.labels.records import ParsedFile, Tracks, error_at
from skytile.labels.tables.advice import advise_columns
from skytile.labels.tables.boxes import box_mode
from skytile.labels.tables.cells import cell, decimal_mark, is_number, points, shape
from skytile.labels.tables.columns import Columns, is_known_heading
from skytile.labels.tables.rows import Row, Rows, Table, class_of, has_geometry
from skytile.sources.suffixes import frame_name

_SAMPLE_ROWS = 1000
_LARGEST_FRACTION = 1.5


def read_table(
    file: LabelFile,
    headings: Sequence[str],
    columns: Columns,
    rows: Iterable[Row],
    unit: str,
    commas_likely: bool = False,
) -> ParsedFile:
    """`commas_likely` says that the file's separator is one that goes with decimal commas."""
    by_image: dict[str, list[Row]] = defaultdict(list)
    sample: list[list[str]] = []
    given = set()
    for row in rows:
        position, cells = row
        image = _source_of(file, unit, row, columns)
        if has_geometry(cells, columns):
            if columns.image is not None and not image:
                raise error_at(file.path, unit, position, "names no image; give one in every row")
            if not sample:
                _check_points(file, headings, columns, row)
            given.add(class_of(cells, columns))
            if len(sample) < _SAMPLE_ROWS:
                sample.append([cell(cells, index) for index in columns.geometry])
        by_image[image].append(row)

    numbers = [_numbers(texts) for texts in sample]
    values = list(chain.from_iterable(numbers))
    fractions = any(value % 1 for value in values) and max(values) <= _LARGEST_FRACTION
    spots = np.array([each for each in numbers if len(each) == 2]).reshape(-1, 2)
    if (
        not fractions
        and len(spots)
        and 0 < np.ptp(spots.clip(-FARTHEST_PX, FARTHEST_PX), axis=0).max() < 1
    ):
        raise file.error(
            None,
            "its points all lie within a pixel, so they may be degrees; "
            "give them in pixels, or as GeoJSON",
        )
    boxes = np.array([each for each in numbers if len(each) == 4]).reshape(-1, 4)
    boxes = boxes[(abs(boxes) < FARTHEST_PX).all(axis=1)]
    mode = box_mode(file, columns.kind, boxes)
    names = tuple(sorted(given - {""}))
    table = Table(
        path=file.path,
        unit=unit,
        columns=columns,
        mode=mode,
        fractions=fractions,
        decimal_mark=decimal_mark(chain.from_iterable(sample), commas_likely),
        names=names,
        index={name: index for index, name in enumerate(names)},
    )
    remarks = []
    if columns.label is None and not file.own:
        remarks.append("has no class column, so its objects are all 'object'")
    if not by_image:
        remarks.append("has no rows")
    if mode == "centre" and columns.kind != "centre" and file.hint != "table-centre":
        remarks.append("has x and y that end in .5 just where a side is odd, so they are centres")
    if columns.image is None and columns.frame is not None:
        frames = {int(number): Rows(table, held) for number, held in by_image.items()}
        return ParsedFile(file.path, "table", tracks=Tracks(frames, None), remarks=remarks)
    if columns.image is None:
        return ParsedFile(file.path, "table", entry=Rows(table, by_image[""]), remarks=remarks)
    entries = {name: Rows(table, held) for name, held in by_image.items() if name}
    return ParsedFile(file.path, "table", entries=entries, remarks=remarks)


def refuse_if_labels(
    file: LabelFile, headings: Sequence[str], rows: Sequence[Sequence[str]], likely: bool
) -> None:
    """A table that places no object is a log, unless its name or its columns say otherwise."""
    if likely or paths.says_labels(file.path, depth=1):
        first = quoted(",".join(headings or next(iter(rows), "")))
        raise file.error(
            1,
            f"names no box or point in its first row ({first}); "
            f"{advise_columns(file, headings, rows)}. If it is not labels, move it",
        )


def _check_points(file: LabelFile, headings: Sequence[str], columns: Columns, row: Row) -> None:
    """Two more numbers under strange headings may make `x` and `y` a box's."""
    if columns.kind != "point" or columns.chosen:
        return
    position, cells = row
    others = [
        heading
        for index, heading in enumerate(headings)
        if index not in columns.geometry and is_number(cell(cells, index))
        if heading.strip() and (index > max(columns.geometry) and not is_known_heading(heading))
    ]
    half_a_size = (columns.width is None) != (columns.height is None)
    if len(others) > 1 or half_a_size:
        x, y = (headings[index].strip() for index in columns.geometry)
        raise file.error(
            position,
            f"may hold points, or boxes whose size is under other headings "
            f"({quoted(','.join(headings))}); for points pass --columns x={x},y={y}, and for boxes "
            "name their left, top, width and height",
        )


def _source_of(file: LabelFile, unit: str, row: Row, columns: Columns) -> str:
    """The row's image; or its frame, in a named video if there is a column for that."""
    position, cells = row
    image, frame = cell(cells, columns.image), cell(cells, columns.frame).removesuffix(".0")
    if columns.frame is None:
        return image
    if not (frame.isascii() and frame.isdigit() and len(frame) < 10):
        message = f"its frame is {quoted(frame)}; give a whole number"
        raise error_at(file.path, unit, position, message)
    return str(int(frame)) if columns.image is None else image and frame_name(image, int(frame))


def _numbers(texts: list[str]) -> list[float]:
    """A bad row has none here. It is reported with its image."""
    text = texts[0] if len(texts) == 1 else " ".join(texts).replace(",", ".")
    return list(chain.from_iterable(points(text) or shape(text)))
