"""Looks over a whole table: which rows are each image's, and how its numbers are to be read."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import numpy as np

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.limits import FARTHEST_PX, MAX_TABLE_ROWS
from skytile.labels.records import Shared, error_at
from skytile.labels.tables.boxes import outermost, reading_of
from skytile.labels.tables.cells import cell, decimal_mark, shape
from skytile.labels.tables.columns import Columns
from skytile.labels.tables.rows import Row, Rows, Table, class_of, has_geometry

_SAMPLE_ROWS = 1000
_LARGEST_FRACTION = 1.5


def read_table(
    file: LabelFile, columns: Columns, rows: Iterable[Row], unit: str, commas_likely: bool = False
) -> Shared:
    """`commas_likely` says that the file's separator is one that goes with decimal commas."""
    by_image: dict[str, list[Row]] = defaultdict(list)
    sample: list[list[str]] = []
    given = set()
    for count, row in enumerate(rows, 1):
        check_row_count(file, count)
        position, cells = row
        image = cell(cells, columns.image)
        if has_geometry(cells, columns):
            if columns.image is not None and not image:
                raise error_at(file.path, unit, position, "names no image; give one in every row")
            given.add(class_of(cells, columns))
            if len(sample) < _SAMPLE_ROWS:
                sample.append([cell(cells, index) for index in columns.geometry])
        by_image[image].append(row)

    numbers = [_numbers(texts) for texts in sample]
    values = list(chain.from_iterable(numbers))
    fractions = any(value % 1 for value in values) and max(values) <= _LARGEST_FRACTION
    boxes = np.array([each for each in numbers if len(each) == 4]).reshape(-1, 4)
    boxes = boxes[(abs(boxes) < FARTHEST_PX).all(axis=1)]
    reading = reading_of(file, columns.kind, boxes, fractions)
    names = tuple(sorted(given - {""}))
    table = Table(
        path=file.path,
        unit=unit,
        columns=columns,
        reading=reading,
        outermost=outermost(boxes) if reading == "likely xywh" else boxes[:0],
        fractions=fractions,
        decimal_mark=decimal_mark(chain.from_iterable(sample), commas_likely),
        names=names,
        index={name: index for index, name in enumerate(names)},
    )
    remarks = []
    if columns.label is None:
        remarks.append("has no class column, so its objects are all 'object'")
    if not by_image:
        remarks.append("has no rows")
    if reading == "centre" and columns.kind != "centre" and file.hint != "table-centre":
        remarks.append("has x and y that look like the centres of boxes, and were read so")
    if columns.image is None:
        return Shared(file.path, "table", entry=Rows(table, by_image[""]), remarks=remarks)
    entries = {name: Rows(table, held) for name, held in by_image.items() if name}
    return Shared(file.path, "table", entries=entries, remarks=remarks)


def refuse_if_labels(file: LabelFile, heading: str, likely: bool) -> None:
    """A table with no box in it is a log, unless its name or its columns say otherwise."""
    if likely or paths.says_labels(file.path, depth=1):
        raise file.error(
            1,
            f"has no box among its columns ({quoted(heading)}); "
            "head them image, xmin, ymin, xmax, ymax and label, or move it if it is not labels",
        )


def check_row_count(file: LabelFile, count: int) -> None:
    if count > MAX_TABLE_ROWS:
        raise file.error(None, f"has over {MAX_TABLE_ROWS:,} rows; divide it into smaller files")


def _numbers(texts: list[str]) -> list[float]:
    """A bad row has none here. It is reported with its image."""
    text = texts[0] if len(texts) == 1 else " ".join(texts).replace(",", ".")
    return list(chain.from_iterable(shape(text)))
