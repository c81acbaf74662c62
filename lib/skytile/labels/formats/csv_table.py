"""CSV tables as spreadsheets save them in any locale, and any rows that `--columns` describes."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from skytile.core.errors import BadFileError
from skytile.labels import paths
from skytile.labels.formats.mot import refuse_tracks
from skytile.labels.formats.yolo import is_yolo
from skytile.labels.label_file import LabelFile
from skytile.labels.limits import MAX_OBJECTS, MAX_TABLE_ROWS
from skytile.labels.records import DeferredError, Format, ParsedFile
from skytile.labels.sniffing import are_tracks, is_log
from skytile.labels.tables.cells import cell, is_number
from skytile.labels.tables.columns import (
    Columns,
    columns_by_heading,
    columns_by_position,
    find_columns,
    hint_at_labels,
    hint_at_log,
)
from skytile.labels.tables.rows import Row
from skytile.labels.tables.table import read_table, refuse_if_labels
from skytile.sources.suffixes import is_image

_SEPARATORS = ",;\t|"
_SPACES = " "  # and tabs, in any number
_TITLE_ROWS = 20
_WHOLE_NUMBER = re.compile(r"\d+(?:\.0*)?")
_JSON_CELLS = re.compile("(?:rectangle|polygon)labels|region_shape_attributes")  # Label Studio, VIA
_YOLO_ROLES = ("class", "x_center", "y_center", "width", "height")

_Tops = dict[str, list[list[str]]]  # the first rows, as each separator divides them


@dataclass(frozen=True, slots=True)
class _Dialect:
    separator: str
    skipped: int  # lines before the first row
    headings: list[str]
    columns: Columns


def read(file: LabelFile) -> ParsedFile | None:
    is_text = paths.suffix_of(file.path) == ".txt"
    is_described = any(file.options.columns)
    if is_text and file.own and not is_described:
        return None
    head = file.excerpt.splitlines()[:_TITLE_ROWS]
    marks = _SEPARATORS + (_SPACES if is_described else "")
    tops = {mark: [_cells(line[:10_000], mark) for line in head] for mark in marks}
    dialect = _with_heading(file, tops)
    if dialect is None or (dialect.columns.kind in ("xywh", "box") and not dialect.columns.chosen):
        dialect = _by_position(file, tops) or dialect
    if dialect and file.own and not dialect.headings and is_yolo(file):
        return _yolo_or_table(file, dialect)
    if dialect:
        return _table(file, dialect)
    if not (is_text or paths.is_log(file.path)):
        _refuse_if_labels(file, tops)
    return None


def _table(file: LabelFile, dialect: _Dialect) -> ParsedFile:
    file.check_lines((MAX_OBJECTS if file.own else MAX_TABLE_ROWS) + dialect.skipped)
    rows, commas_likely = _rows(file, dialect), dialect.separator == ";"
    return read_table(file, dialect.headings, dialect.columns, rows, "line", commas_likely)


def _with_heading(file: LabelFile, tops: _Tops) -> _Dialect | None:
    rows = [(mark, line, cells) for mark, top in tops.items() for line, cells in enumerate(top, 1)]
    for is_chosen in (True, False):
        for mark, line, headings in rows:
            try:
                if is_chosen:
                    columns = columns_by_heading(headings, file.options.columns)
                else:
                    columns = None if file.own or mark == _SPACES else find_columns(headings)
            except ValueError as error:
                raise file.error(line, str(error)) from None
            if columns and (is_chosen or columns.kind != "point" or not _is_record(file)):
                return _Dialect(mark, line, headings, columns)
    return None


def _is_record(file: LabelFile) -> bool:
    return paths.is_log(file.path) or paths.is_document(file.path)


def _by_position(file: LabelFile, tops: _Tops) -> _Dialect | None:
    """`--columns` is for the files that it fits, since other flights may have other formats."""
    columns = columns_by_position(file.options.columns)
    if columns is None or (not file.own and (is_log(file) or paths.is_document(file.path))):
        return None

    def numbers(row: list[str]) -> list[bool]:
        return [is_number(cell(row, index)) for index in columns.geometry]

    for mark, top in tops.items():
        if any(len(row) == columns.count and all(numbers(row)) for row in top):
            # A title or a heading has no number where the objects are, and names no image.
            starts = (any(numbers(row)) or is_image(cell(row, columns.image)) for row in top)
            skipped = next(line for line, is_row in enumerate(starts) if is_row)
            return _Dialect(mark, skipped, [], columns)
    return None


def _yolo_or_table(file: LabelFile, dialect: _Dialect) -> ParsedFile | None:
    """For an image's own file that is sound YOLO, and has as many columns as `--columns`."""
    roles, label = file.options.columns.by_position, dialect.columns.label
    if (file.hint or "").startswith("table"):
        return _table(file, dialect)
    rows = (row.split() for row in file.early_rows)
    has_classes = label is None or all(_WHOLE_NUMBER.fullmatch(cell(row, label)) for row in rows)
    if roles == _YOLO_ROLES or not has_classes or (file.hint or "").startswith("yolo"):
        return None
    message = "fits both YOLO and --columns; choose with --label-format yolo or table"
    return ParsedFile(file.path, "table", entry=DeferredError(file.error(None, message)))


def _refuse_if_labels(file: LabelFile, tops: _Tops) -> None:
    if are_tracks(file):
        refuse_tracks(file)
    likely = any([_JSON_CELLS.search(file.excerpt), *map(_looks_like_labels, tops.values())])
    # One that lacks only some of the headings in --columns was meant by it.
    named = set(file.options.columns.by_heading.values())
    held = (named.intersection(map(str.strip, row)) for top in tops.values() for row in top)
    likely |= any(2 * len(each) > len(named) for each in held)
    rows = max(
        (list(filter(None, top)) for top in tops.values()), key=lambda rows: sum(map(len, rows))
    )
    # The heading, if there is one, is the last row before the numbers start.
    start = next((i for i, row in enumerate(rows) if any(map(is_number, row))), min(len(rows), 1))
    has_heading = start and (start == len(rows) or len(rows[start - 1]) >= len(rows[start]))
    refuse_if_labels(file, rows[start - 1] if has_heading else [], rows[start:], likely)


def _cells(line: str, separator: str) -> list[str]:
    return _trimmed(next(_reader(iter([line]), separator, strict=False), []))


def _reader(lines: Iterator[str], separator: str, strict: bool) -> Any:
    if separator == _SPACES:
        lines = (line.replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(file: LabelFile, dialect: _Dialect) -> Iterator[Row]:
    try:
        lines = islice(io.StringIO(file.text, newline=""), dialect.skipped, None)
    except BadFileError as error:  # Its first rows have shown that it is labels.
        raise BadFileError(*error.args) from None
    reader = _reader(lines, dialect.separator, strict=True)
    line = dialect.skipped + 1
    try:
        for cells in reader:
            # Spreadsheets add and drop empty cells at the end, and joined files repeat the heading.
            cells = _trimmed(cells)
            if cells and cells != dialect.headings and not _is_comment(cells):
                yield line, cells + [""] * (dialect.columns.count - len(cells))
            line = dialect.skipped + reader.line_num + 1
    except csv.Error as error:
        raise file.error(line, f"is not valid CSV ({error}); check its quotes") from None


def _is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or (len(cells) == 1 and cells[0][0] == "#")


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _looks_like_labels(top: list[list[str]]) -> bool:
    """Whether rows under strange headings, or none, give a name and then places in pixels."""
    if any(map(hint_at_labels, top)):
        return True
    rows = list(filter(None, top))
    headings = [row for row in rows if not any(map(is_number, row))]
    if any(map(hint_at_log, headings)):
        return False
    if headings:
        return any(
            _names_image(row) and sum(map(is_number, row)) >= max(4, len(row) - 4) for row in rows
        )
    return any(map(_holds_pixels, rows))


def _holds_pixels(row: list[str]) -> bool:
    """Without headings to go by, fractions are likelier to be latitudes than pixels."""
    numbers = sum(map(is_number, row))
    whole = sum(bool(_WHOLE_NUMBER.fullmatch(each)) for each in row)
    is_box = _names_image(row) and whole == numbers >= 4
    return is_box or (numbers < len(row) and whole >= max(2, len(row) - 2))


def _names_image(row: list[str]) -> bool:
    return any(is_image(each.strip()) for each in row)


FORMAT = Format((".csv", ".tsv", ".txt"), read)
