"""LabelResult and reading labels. This layer sees paths and bytes, never a store."""

from skytile.core.label_settings import LABEL_FORMATS
from skytile.labels.index import LabelIndex
from skytile.labels.pairing import Pairing
from skytile.labels.paths import flight_of, may_list_classes
from skytile.labels.reading import READER_VERSION, explain_orphan, is_label_file, read_shared
from skytile.labels.records import ParsedFile
from skytile.labels.request import Request

__all__ = [
    "LABEL_FORMATS",
    "READER_VERSION",
    "LabelIndex",
    "Pairing",
    "ParsedFile",
    "Request",
    "explain_orphan",
    "flight_of",
    "is_label_file",
    "may_list_classes",
    "read_shared",
]
