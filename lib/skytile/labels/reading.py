"""Hands a file to the format that knows it."""

import importlib
import pkgutil
from functools import cache

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.core.notices import Notice, notice
from skytile.labels import formats, paths
from skytile.labels.label_file import LabelFile, UnparsedFileError
from skytile.labels.records import NOT_LABELS, Format, ParsedFile
from skytile.labels.sniffing import is_log, is_prose, may_hold_labels

# Part of every source's stamp. Raise it when the same files would give other labels, or when an
# image that was set aside could now be read, so that the next run reads them again.
READER_VERSION = 2

NO_LABELS = "holds no labels, as far as its name and content show"
_NO_IMAGE = (
    "holds labels, but no image of its name was found for it; name it after its image, "
    "or name its folder with --labels"
)
_NO_FOLDER = (
    "lists labelled images, but its own name or folder ties it to none; "
    "put it beside them as annotations{}, or name it with --labels"
)


def is_label_file(path: str) -> bool:
    """Whether a file may hold labels, class names or splits."""
    return paths.suffix_of(path) in _formats() and not path.lower().endswith(".aux.xml")


def read_file(file: LabelFile) -> ParsedFile | None:
    for candidate in _formats().get(paths.suffix_of(file.path), ()):
        if found := candidate.read(file):
            return None if found is NOT_LABELS else found
    return None


def read_shared(path: str, blob: Blob, hint: str | None = None) -> ParsedFile | None:
    """Read a file that may speak for many images. None means that it is plainly not labels."""
    return _read_shared(LabelFile(path, blob, hint))


def explain_orphan(path: str, blob: Blob) -> Notice:
    """Why a file that no image owns, and that speaks for no folder of images, goes unused."""
    file, suffix = LabelFile(path, blob), paths.suffix_of(path)
    found = _read_shared(file)
    if found and found.problem:
        return notice(path, found.problem, "labels")
    if found and len(found.entries) > 1:
        return notice(path, _NO_FOLDER.format(suffix), "labels")
    if found.format if found else suffix == ".txt" and not (is_prose(file) or is_log(file)):
        return notice(path, _NO_IMAGE, "labels")
    return notice(path, "is in a folder with no images" if found else NO_LABELS, "other")


def _read_shared(file: LabelFile) -> ParsedFile | None:
    try:
        return read_file(file)
    except BadFileError as error:
        if isinstance(error, UnparsedFileError) and not may_hold_labels(file):
            return None
        return ParsedFile(file.path, problem=str(error))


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
