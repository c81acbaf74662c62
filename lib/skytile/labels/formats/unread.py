"""Labels in formats that are not read. Saying so keeps their images from passing as unlabelled."""

import re

from skytile.labels import paths
from skytile.labels.label_file import LabelFile
from skytile.labels.records import EXPORT, Format, ParsedFile
from skytile.labels.sniffing import is_log, shows_labels, split_cells, starts_with_box
from skytile.labels.tables.advice import advise_columns
from skytile.sources.suffixes import is_image

_MARKUP = (".json", ".geojson", ".jsonl", ".ndjson", ".odgt", ".xml")
_SHEETS = (".xlsx", ".xls", ".ods")
_LAYERS = (".fgb",)
_UNKNOWN = "is in no label format that is read"


def read(file: LabelFile) -> ParsedFile | None:
    suffix = paths.suffix_of(file.path)
    is_list = suffix == ".txt" and not file.own and starts_with_box(file) and not is_log(file)
    if suffix in _MARKUP and (paths.says_labels(file.path, depth=1) or shows_labels(file)):
        cause = f"{_UNKNOWN}; {EXPORT}"
    elif is_list and _speaks_for_many(file):
        cause = f"lists boxes in no label format that is read; {_remedy(file)}"
    elif suffix in _SHEETS and paths.says_labels(file.path, depth=1):
        cause = f"{_UNKNOWN}; save it as CSV"
    elif suffix in _LAYERS and not paths.is_boundary(file.path):
        remedy = "convert it with `ogr2ogr labels.geojson FILE`, or move it if it is not labels"
        cause = f"{_UNKNOWN}; {remedy}"
    else:
        return None
    return ParsedFile(file.path, problem=f"{file.path}: {cause}")


def _remedy(file: LabelFile) -> str:
    rows = list(map(split_cells, file.early_rows))
    is_table = len(set(map(len, rows))) == 1 and len(file.early_rows[0].split()) in (
        1,
        len(rows[0]),
    )
    return advise_columns(file, [], rows) if is_table else EXPORT


def _speaks_for_many(file: LabelFile) -> bool:
    names_images = any(is_image(re.split(r"[\s,;]", row)[0]) for row in file.early_rows)
    return (names_images or paths.is_shared_text(file.path)) and not paths.is_document(file.path)


FORMAT = Format((*_MARKUP, ".txt", *_SHEETS, *_LAYERS), read, last_resort=True)
