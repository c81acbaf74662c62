"""Finding and reading labels. This layer sees paths and bytes, never a store."""

from skytile.core.label_settings import LABEL_FORMATS
from skytile.labels.index import LabelIndex
from skytile.labels.label_file import LabelFile
from skytile.labels.options import ReadOptions
from skytile.labels.pairing import Pairing
from skytile.labels.paths import flight_of, may_list_classes
from skytile.labels.reading import explain_orphan, is_label_file, read_shared, reader_version
from skytile.labels.records import Format, ParsedFile, deferring
from skytile.labels.request import Request
from skytile.labels.shapes import ObjectList

__all__ = [
    "LABEL_FORMATS",
    "Format",
    "LabelFile",
    "LabelIndex",
    "ObjectList",
    "Pairing",
    "ParsedFile",
    "ReadOptions",
    "Request",
    "deferring",
    "explain_orphan",
    "flight_of",
    "is_label_file",
    "may_list_classes",
    "read_shared",
    "reader_version",
]
