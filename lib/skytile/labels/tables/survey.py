"""Looks over a whole table: which rows are each image's, and how its numbers are to be read."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.limits import MAX_TABLE_ROWS
from skytile.labels.records import Shared, error_at
from skytile.labels.tables.cells import cell, decimal_mark, shape
from skytile.labels.tables.columns import Columns, Kind
from skytile.labels.tables.rows import (
    CORNER_OR_CENTRE,
    Reading,
    Row,
    Rows,
    Table,
    class_of,
    has_geometry,
)

_SAMPLE_ROWS = 1000
# Were the last two numbers sizes, some of this many boxes would end before they start.
_ENOUGH_ROWS = 20
_TOLD: dict[str | None, Reading] = {"table-xywh": "xywh", "table-centre": "centre"}


def survey(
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
    fractions = any(value % 1 for value in values) and max(values) <= 1.5
    names = tuple(sorted(given - {""}))
    table = Table(
        path=file.path,
        unit=unit,
        columns=columns,
        reading=_reading(file, columns.kind, [n for n in numbers if len(n) == 4], fractions),
        fractions=fractions,
        decimal_mark=decimal_mark(chain.from_iterable(sample), commas_likely),
        names=names,
        index={name: index for index, name in enumerate(names)},
    )
    remarks = ["has no class column, so its objects are all 'object'"] * (columns.label is None)
    remarks += ["has no rows"] * (not by_image)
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


def _reading(file: LabelFile, kind: Kind, boxes: list[list[float]], fractions: bool) -> Reading:
    """Go by the headings, then the setting, then the numbers themselves."""
    if kind == "corner":
        return "xywh"
    if kind == "centre":
        return "centre"
    if kind not in ("point", "box") or not boxes:
        return "xyxy" if kind != "point" else "xywh"
    if file.hint in _TOLD:
        return _TOLD[file.hint]
    if kind == "box":
        backward = sum(x1 < x0 or y1 < y0 for x0, y0, x1, y1 in boxes) / len(boxes)
        if file.hint == "table-xyxy" or (backward < 0.05 and len(boxes) >= _ENOUGH_ROWS):
            return "xyxy"
        if backward < 0.5:
            raise file.error(
                None,
                "its boxes may be two corners, or a corner and a size; "
                "choose with --label-format table-xyxy or table-xywh",
            )
    if fractions:  # as YOLO's are, whose x and y are the centre
        raise file.error(None, CORNER_OR_CENTRE)
    return "likely xywh"
