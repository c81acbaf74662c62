"""Tells a label file that cannot be read from a log or a sidecar, which may be passed over."""

import re

from skytile.labels import paths
from skytile.labels.label_file import LabelFile
from skytile.labels.tables.cells import is_number
from skytile.labels.tables.columns import hint_at_log

_LABEL_KEY = re.compile(
    r"""["'<](?:annotations?|categories|category_id|file_name|b?box(?:es)?|bndbox|x_?min"""
    r"""|bounding_?box(?:es)?|segmentation|shapes|shape_attributes|(?:rectangle|polygon)labels"""
    r"""|box2d|objects|regions|featurecollection)["'> ]""",
    re.IGNORECASE,
)
_FOUR_NUMBERS = re.compile(r"[^\s,;](?:[\s,;]+-?[\d.]+){4}")
_BETWEEN_CELLS = re.compile(r"""[\s,;|"'()\[\]]+""")
_TRACK_FIELDS = (9, 10)  # a frame, a track, a box and three or four more numbers
_DATASET_KEY = re.compile(r"^(?:names|train|val) *:", re.MULTILINE | re.IGNORECASE)


def shows_labels(file: LabelFile) -> bool:
    return bool(_LABEL_KEY.search(file.excerpt))


def starts_with_box(file: LabelFile) -> bool:
    """Whether an early row has a word and then four numbers, which no list of names has."""
    return any(map(_FOUR_NUMBERS.search, file.early_rows[:2]))


def are_tracks(file: LabelFile) -> bool:
    """Most of the first rows are, so that a faulty one is reported and does not hide the rest."""
    rows = [row for row in file.early_rows if any(track_cells(row))]
    return sum(map(_is_track, rows)) > len(rows) / 2


def track_cells(row: str) -> list[str]:
    separator = max(",;\t", key=row.count)
    return [cell.strip(' \t"') for cell in row.rstrip(f"{separator} ").split(separator)]


def _is_track(row: str) -> bool:
    cells = track_cells(row)
    return len(cells) in _TRACK_FIELDS and all(map(is_number, cells)) and _is_whole(cells[0])


def _is_whole(cell: str) -> bool:
    return float(cell.replace(",", ".")).is_integer()


def is_prose(file: LabelFile) -> bool:
    """Whether a text says something, and has no row that is mostly numbers."""
    return bool(file.early_rows) and not any(map(_is_mostly_numbers, file.early_rows))


def is_log(file: LabelFile) -> bool:
    """Whether a text is named, or headed, as a record of the aircraft's positions."""
    headings = (split_cells(row) for row in file.early_rows if not _is_mostly_numbers(row))
    return paths.is_log(file.path) or any(map(hint_at_log, headings))


def may_hold_labels(file: LabelFile) -> bool:
    suffix = paths.suffix_of(file.path)
    if suffix in (".yaml", ".yml"):
        return paths.stem_of(file.path) == "data" or bool(_DATASET_KEY.search(file.excerpt))
    return (
        suffix == ".geojson"
        or paths.says_labels(file.path)
        or paths.is_class_list(file.path)
        or (paths.split_of_file(file.path) is not None and not paths.is_log(file.path))
        or shows_labels(file)
    )


def split_cells(row: str) -> list[str]:
    return list(filter(None, _BETWEEN_CELLS.split(row)))


def _is_mostly_numbers(row: str) -> bool:
    cells = split_cells(row)
    return sum(map(is_number, cells)) >= max(2, len(cells) / 2)
