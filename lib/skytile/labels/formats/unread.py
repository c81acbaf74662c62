"""Labels in formats that are not read. Saying so keeps their images from passing as unlabelled."""

from skytile.labels import paths
from skytile.labels.label_file import LabelFile
from skytile.labels.records import Format, Shared
from skytile.labels.signs import shows_labels, starts_with_box

_EXPORT = "export the labels as COCO, YOLO, Pascal VOC or a CSV table"
_MARKUP = (".json", ".geojson", ".jsonl", ".ndjson", ".xml")
_SHEETS = (".xlsx", ".xls", ".ods")
_LAYERS = (".shp", ".gpkg")


def read(file: LabelFile) -> Shared | None:
    suffix = paths.suffix_of(file.path)
    if suffix in _MARKUP and (paths.says_labels(file.path, depth=1) or shows_labels(file)):
        remedy = _EXPORT
    elif suffix == ".txt" and not file.own and _speaks_for_many(file) and starts_with_box(file):
        remedy = f"name it after its image, or {_EXPORT}"
    elif suffix in _SHEETS and paths.says_labels(file.path, depth=1):
        remedy = "save it as CSV"
    elif suffix in _LAYERS and not paths.is_boundary(file.path):
        remedy = "convert it with `ogr2ogr labels.geojson FILE`, or move it if it is not labels"
    else:
        return None
    return Shared(file.path, problem=f"{file.path}: is in no label format that is read; {remedy}")


def _speaks_for_many(file: LabelFile) -> bool:
    return paths.is_shared_text(file.path) and not paths.is_document(file.path)


FORMAT = Format((*_MARKUP, ".txt", *_SHEETS, *_LAYERS), read, last_resort=True)
