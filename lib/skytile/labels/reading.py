"""Hands a file to the format that knows it."""

import importlib
import pkgutil
from functools import cache

from skytile.core.errors import BadFileError
from skytile.labels import formats, paths
from skytile.labels.label_file import LabelFile, UnparsedFileError, over_limit
from skytile.labels.limits import MAX_FILE_BYTES
from skytile.labels.records import NOT_LABELS, Format, Shared
from skytile.labels.signs import may_hold_labels


def is_label_file(path: str) -> bool:
    """Whether a file may hold labels, class names or splits."""
    return paths.suffix_of(path) in _formats() and not path.lower().endswith(".aux.xml")


def read_file(file: LabelFile) -> Shared | None:
    for candidate in _formats().get(paths.suffix_of(file.path), ()):
        if found := candidate.read(file):
            return None if found is NOT_LABELS else found
    return None


def read_shared(path: str, data: bytes, hint: str | None = None) -> Shared | None:
    """Read a file that may speak for many images. None means that it is plainly not labels."""
    file = LabelFile(path, data, hint)
    try:
        return read_file(file)
    except BadFileError as error:
        if isinstance(error, UnparsedFileError) and not may_hold_labels(file):
            return None
        return Shared(path, problem=str(error))


def too_large(path: str) -> Shared:
    return Shared(path, problem=f"{path}: {over_limit(MAX_FILE_BYTES)}")


@cache
def _formats() -> dict[str, list[Format]]:
    found: list[Format] = [
        importlib.import_module(f"{formats.__name__}.{module.name}").FORMAT
        for module in pkgutil.iter_modules(formats.__path__)
    ]
    by_suffix: dict[str, list[Format]] = {}
    for each in sorted(found, key=lambda each: each.last_resort):
        for suffix in each.suffixes:
            by_suffix.setdefault(suffix, []).append(each)
    return by_suffix
