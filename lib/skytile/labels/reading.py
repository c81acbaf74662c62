"""Hands a file to the format that knows it."""

import importlib
import pkgutil
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec

from skytile.core.errors import BadFileError, SkytileError
from skytile.labels import formats, paths
from skytile.labels.label_file import LabelFile, UnparsedFileError
from skytile.labels.records import NOT_LABELS, Format, ParsedFile
from skytile.labels.sniffing import are_tracks, is_log, is_prose, may_hold_labels
from skytile.sources.notices import Notice, notice

# Part of every source's stamp. Raise it when the same files would give other labels, or when an
# image that was set aside could now be read, so that the next run reads them again.
READER_VERSION = 3
_OPTIONAL = ("pyogrio", "rasterio")
ENTRY_POINTS = "skytile.label_formats"

NO_LABELS = "holds no labels, as far as its name and content show"
_NO_IMAGE = (
    "holds labels, but no image of its name was found for it; name it after its image, "
    "or name its folder with --labels"
)
_NO_VIDEO = (
    "holds the tracks of a video, but no video or folder of frames of its name was found; "
    "name it after the one that it labels"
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


def read_shared(file: LabelFile) -> ParsedFile | None:
    """Read a file that may speak for many images. None means that it is plainly not labels."""
    try:
        return read_file(file)
    except BadFileError as error:
        if isinstance(error, UnparsedFileError) and not may_hold_labels(file):
            return None
        return ParsedFile(file.path, problem=str(error))


def explain_orphan(file: LabelFile) -> Notice:
    """Why a file that no image owns, and that speaks for no folder of images, goes unused."""
    path, suffix, found = file.path, paths.suffix_of(file.path), read_shared(file)
    if found and found.problem:
        return notice(path, found.problem, "labels")
    if found and found.tracks:
        return notice(path, _NO_VIDEO, "labels")
    if found and len(found.entries) > 1:
        return notice(path, _NO_FOLDER.format(suffix), "labels")
    is_rows = suffix == ".txt" and not (is_prose(file) or is_log(file) or are_tracks(file))
    if found.format if found else is_rows:
        return notice(path, _NO_IMAGE, "labels")
    return notice(path, "is in a folder with no images" if found else NO_LABELS, "other")


def reader_version() -> str:
    """That of skytile's own readers and of each plug-in, and which optional libraries there are."""
    packages = (each.dist for each in _entry_points() if each.dist)
    versions = (f"{each.name}={each.version}" for each in packages)
    return " ".join([str(READER_VERSION), *versions, *filter(find_spec, _OPTIONAL)])


@cache
def _entry_points() -> list[EntryPoint]:
    return sorted(entry_points(group=ENTRY_POINTS), key=lambda each: each.name)


def _plug_in(entry_point: EntryPoint) -> Format:
    name = f"the label reader {entry_point.name!r} ({entry_point.value})"
    try:
        found = entry_point.load()
    except Exception as error:  # It is the user's code, which may fail in any way.
        raise SkytileError(f"{name} cannot be loaded: {error!r}; mend or uninstall it") from error
    if not isinstance(found, Format):
        raise SkytileError(f"{name} is not a skytile.labels.Format; mend or uninstall it")
    return found


@cache
def _formats() -> dict[str, list[Format]]:
    """Plug-ins go first, so that one can take a file that skytile would refuse."""
    found = list(map(_plug_in, _entry_points()))
    found += (
        importlib.import_module(f"{formats.__name__}.{module.name}").FORMAT
        for module in pkgutil.iter_modules(formats.__path__)
    )
    by_suffix: dict[str, list[Format]] = {}
    for each in sorted(found, key=lambda each: each.last_resort):
        for suffix in each.suffixes:
            by_suffix.setdefault(suffix.lower(), []).append(each)
    return by_suffix
