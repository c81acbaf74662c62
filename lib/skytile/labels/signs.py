"""Tells a label file that cannot be read from a log or a sidecar, which may be passed over."""

import re
from itertools import islice

from skytile.labels import paths
from skytile.labels.label_file import LabelFile

_LABEL_KEY = re.compile(
    r"""["'<](?:annotations?|categories|category_id|file_name|b?box(?:es)?|bndbox|x_?min"""
    r"""|bounding_?box(?:es)?|segmentation|shapes|shape_attributes|(?:rectangle|polygon)labels"""
    r"""|box2d|objects|regions|featurecollection)["'> ]""",
    re.IGNORECASE,
)
_FOUR_NUMBERS = re.compile(r"[^\s,;](?:[\s,;]+-?[\d.]+){4}")
_DATASET_KEY = re.compile(r"^(?:names|train|val) *:", re.MULTILINE | re.IGNORECASE)


def shows_labels(file: LabelFile) -> bool:
    return bool(_LABEL_KEY.search(file.glimpse))


def starts_with_box(file: LabelFile) -> bool:
    """Whether an early row has a word and then four numbers, which no list of names has."""
    return any(_FOUR_NUMBERS.search(row[:1000]) for row in islice(file.rows.values(), 2))


def may_hold_labels(file: LabelFile) -> bool:
    suffix = paths.suffix_of(file.path)
    if suffix in (".yaml", ".yml"):
        return paths.stem_of(file.path) == "data" or bool(_DATASET_KEY.search(file.glimpse))
    return (
        suffix == ".geojson"
        or paths.says_labels(file.path)
        or paths.is_class_list(file.path)
        or paths.split_of_file(file.path) is not None
        or shows_labels(file)
    )
