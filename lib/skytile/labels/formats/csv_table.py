"""CSV tables with a heading row, as spreadsheets save them in any locale."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from skytile.core.errors import BadFileError
from skytile.core.suffixes import is_image
from skytile.labels import paths
from skytile.labels.label_file import LabelFile
from skytile.labels.limits import MAX_TABLE_ROWS
from skytile.labels.records import TRACKS, Format, ParsedFile
from skytile.labels.sniffing import are_tracks
from skytile.labels.tables.columns import find_columns, hint_at_labels, hint_at_log
from skytile.labels.tables.rows import Row
from skytile.labels.tables.table import read_table, refuse_if_labels

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
_NUMBER = re.compile(r"-?\d+(?:[.,]\d*)?")
_WHOLE_NUMBER = re.compile(r"\d+(?:\.0*)?")
_JSON_CELLS = re.compile("(?:rectangle|polygon)labels|region_shape_attributes")  # Label Studio, VIA


def read(file: LabelFile) -> ParsedFile | None:
    is_text = paths.suffix_of(file.path) == ".txt"
    if is_text and file.own:
        return None
    head = file.excerpt.splitlines()[:_TITLE_ROWS]
    tops = {mark: [_cells(line[:10_000], mark) for line in head] for mark in _SEPARATORS}
    for mark, top in tops.items():
        for line, headings in enumerate(top, 1):
            try:
                columns = find_columns(headings)
            except ValueError as error:
                raise file.error(line, str(error)) from None
            if columns:
                file.check_lines(MAX_TABLE_ROWS + line)
                rows = _rows(file, mark, line, headings)
                return read_table(file, columns, rows, "line", commas_likely=mark == ";")
    if is_text or paths.is_log(file.path):
        return None
    if are_tracks(file):
        raise file.error(None, TRACKS)
    likely = any([_JSON_CELLS.search(file.excerpt), *map(_looks_like_labels, tops.values())])
    first_rows = (next(filter(None, top), []) for top in tops.values())
    refuse_if_labels(file, max(first_rows, key=len), likely)
    return None


def _cells(line: str, separator: str) -> list[str]:
    return _trimmed(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))


def _rows(file: LabelFile, separator: str, skipped: int, headings: list[str]) -> Iterator[Row]:
    try:
        lines = islice(io.StringIO(file.text, newline=""), skipped, None)
    except BadFileError as error:  # Its heading has shown that it is labels.
        raise BadFileError(*error.args) from None
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            # Spreadsheets add and drop empty cells at the end, and joined files repeat the heading.
            cells = _trimmed(cells)
            if cells and cells != headings and not (len(cells) == 1 and cells[0][0] == "#"):
                yield line, cells + [""] * (len(headings) - len(cells))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise file.error(line, f"is not valid CSV ({error}); check its quotes") from None


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _looks_like_labels(top: list[list[str]]) -> bool:
    """Whether rows under strange headings, or none, give a name and then places in pixels."""
    if any(map(hint_at_labels, top)):
        return True
    rows = list(filter(None, top))
    headings = [row for row in rows if not any(map(_NUMBER.fullmatch, row))]
    if any(map(hint_at_log, headings)):
        return False
    if headings:
        return any(
            _names_image(row) and _count(_NUMBER, row) >= max(4, len(row) - 4) for row in rows
        )
    # Without headings to go by, fractions are likelier to be latitudes than pixels.
    return any(
        _count(_NUMBER, row) < len(row) and _count(_WHOLE_NUMBER, row) >= max(2, len(row) - 2)
        for row in rows
    )


def _names_image(row: list[str]) -> bool:
    return any(is_image(cell.strip()) for cell in row)


def _count(pattern: re.Pattern[str], row: list[str]) -> int:
    return sum(bool(pattern.fullmatch(cell)) for cell in row)


FORMAT = Format((".csv", ".tsv", ".txt"), read)
