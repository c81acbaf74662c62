"""Looks over a whole table: which rows are each image's, and how its numbers are to be read."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.limits import FARTHEST_PX
from skytile.labels.records import ParsedFile, error_at
from skytile.labels.tables.boxes import box_mode
from skytile.labels.tables.cells import cell, decimal_mark, shape
from skytile.labels.tables.columns import Columns, hint_at_points
from skytile.labels.tables.rows import Row, Rows, Table, class_of, has_geometry

_SAMPLE_ROWS = 1000
_LARGEST_FRACTION = 1.5


def read_table(
    file: LabelFile, columns: Columns, rows: Iterable[Row], unit: str, commas_likely: bool = False
) -> ParsedFile:
    """`commas_likely` says that the file's separator is one that goes with decimal commas."""
    by_image: dict[str, list[Row]] = defaultdict(list)
    sample: list[list[str]] = []
    given = set()
    for row in rows:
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
    if columns.label is None:
        remarks.append("has no class column, so its objects are all 'object'")
    if not by_image:
        remarks.append("has no rows")
    if mode == "centre" and columns.kind != "centre" and file.hint != "table-centre":
        remarks.append("has x and y that end in .5 just where a side is odd, so they are centres")
    if columns.image is None:
        return ParsedFile(file.path, "table", entry=Rows(table, by_image[""]), remarks=remarks)
    entries = {name: Rows(table, held) for name, held in by_image.items() if name}
    return ParsedFile(file.path, "table", entries=entries, remarks=remarks)


def refuse_if_labels(file: LabelFile, headings: Sequence[str], likely: bool) -> None:
    """A table with no box in it is a log, unless its name or its columns say otherwise."""
    if not (likely or paths.says_labels(file.path, depth=1)):
        return
    shown = quoted(",".join(headings))
    if hint_at_points(headings):
        raise file.error(1, f"has points and no box ({shown}); labels must be boxes or outlines")
    raise file.error(
        1,
        f"has no box among the columns that its first row names ({shown}); head them as what "
        "they are, such as image, label, xmin, ymin, xmax and ymax, or left, top, width and "
        "height. Points are not read. If it is not labels, move it",
    )


def _numbers(texts: list[str]) -> list[float]:
    """A bad row has none here. It is reported with its image."""
    text = texts[0] if len(texts) == 1 else " ".join(texts).replace(",", ".")
    return list(chain.from_iterable(shape(text)))
