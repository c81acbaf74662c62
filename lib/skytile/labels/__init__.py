"""Finding and reading labels. This layer sees paths and bytes, never a store."""

from skytile.core.label_formats import LABEL_FORMATS
from skytile.labels.catalogue import Catalogue
from skytile.labels.layout import Layout
from skytile.labels.limits import MAX_FILE_BYTES
from skytile.labels.paths import flight_of, may_list_classes
from skytile.labels.reading import is_label_file, read_shared, too_large
from skytile.labels.records import Shared
from skytile.labels.request import Request

__all__ = [
    "LABEL_FORMATS",
    "MAX_FILE_BYTES",
    "Catalogue",
    "Layout",
    "Request",
    "Shared",
    "flight_of",
    "is_label_file",
    "may_list_classes",
    "read_shared",
    "too_large",
]
