"""Tells a label file that cannot be read from a log or a sidecar, which may be passed over."""

import re

from skytile.labels import paths
from skytile.labels.label_file import LabelFile

_GEOMETRY = re.compile(
    rb"""["'<](?:annotations?|categories|category_id|b?box(?:es)?|bndbox|bounding_?box(?:es)?"""
    rb"""|segmentation|shapes|shape_attributes|(?:rectangle|polygon)labels|box2d|objects"""
    rb"""|regions|labels|featurecollection)["'> ]|\b(?:x_?min|bbox)\b"""
)
_DATASET = re.compile(rb"^(?:names|train|val) *:", re.MULTILINE)
_END_BYTES = 2**20


def shows_geometry(file: LabelFile) -> bool:
    return bool(_GEOMETRY.search(_sample(file)))


def may_hold_labels(file: LabelFile) -> bool:
    suffix = paths.suffix_of(file.path)
    if suffix in (".yaml", ".yml"):
        return paths.stem_of(file.path) == "data" or bool(_DATASET.search(_sample(file)))
    return (
        suffix == ".geojson"
        or paths.says_labels(file.path)
        or paths.is_class_list(file.path)
        or paths.split_of_file(file.path) is not None
        or shows_geometry(file)
        or b'"file_name"' in _sample(file)
    )


def _sample(file: LabelFile) -> bytes:
    """Both ends of the file. Dropping zeros lets words in UTF-16 show too."""
    ends = file.data[:_END_BYTES] + file.data[_END_BYTES:][-_END_BYTES:]
    return ends.replace(b"\0", b"").lower()
