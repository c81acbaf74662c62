"""Finding and reading labels. This layer sees paths and bytes, never a store."""

from skytile.core.label_formats import LABEL_FORMATS
from skytile.labels.catalogue import Catalogue
from skytile.labels.layout import Layout
from skytile.labels.paths import flight_of, may_list_classes
from skytile.labels.reading import READER_VERSION, explain_orphan, is_label_file, read_shared
from skytile.labels.records import Shared
from skytile.labels.request import Request

__all__ = [
    "LABEL_FORMATS",
    "READER_VERSION",
    "Catalogue",
    "Layout",
    "Request",
    "Shared",
    "explain_orphan",
    "flight_of",
    "is_label_file",
    "may_list_classes",
    "read_shared",
]
