"""The labels that an annotation tool gave back, by tile."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from io import BytesIO
from posixpath import basename
from typing import Any
from urllib.parse import unquote

import numpy as np

from skytile.core.blob import Blob, MemoryBlob
from skytile.core.errors import BadFileError, SkytileError
from skytile.geometry.objects import Labels
from skytile.labels import LabelFile, ParsedFile, is_label_file, read_shared
from skytile.labels.classes import ClassList, with_class_list
from skytile.labels.cleaning import clean
from skytile.labels.limits import MAX_FILE_BYTES
from skytile.labels.records import ImageEntry
from skytile.sources.header import Header
from skytile.storage import StoredBlob, file_at, open_store

# The part of a key that makes it unique. Tools add to both ends of a name, and change its suffix.
_MARK = re.compile(r"[0-9a-f]{16}(?:-s[\d_e+-]+?)?-x\d+-y\d+")


def mark_of(name: str) -> str | None:
    marks = _MARK.findall(unquote(name))
    return marks[-1] if marks else None


@dataclass(slots=True)
class Returned:
    labels: dict[str, Labels] = field(default_factory=dict)  # by key
    set_aside: dict[str, str] = field(default_factory=dict)  # names as written, and files
    remarks: list[str] = field(default_factory=list)


def read_returned(
    location: str, options: Mapping[str, Any], tiles: Mapping[str, Mapping[str, Any]]
) -> Returned:
    """Of a label file, or a folder or a ZIP of them. `tiles` are rows, by their marks."""
    returned, files = Returned(), []
    for path, blob in _files_at(location, options):
        if parsed := read_shared(LabelFile(path, blob, own=bool(mark_of(basename(path))))):
            files.append(parsed)
            returned.remarks += [f"{path} {text}." for text in (*parsed.remarks, *parsed.unused)]
    returned.set_aside = {file.path: file.problem for file in files if file.problem}
    lists = {file.classes: file.path for file in files if file.classes}
    classes = next((ClassList(path, names) for names, path in lists.items()), None)
    if len(lists) > 1:
        classes = ClassList("", problem=f"{' and '.join(lists.values())} list different classes")

    versions: dict[str, list[tuple[str, ImageEntry]]] = defaultdict(list)
    for name, entry in (pair for file in files for pair in _entries(file)):
        if (mark := mark_of(name)) in tiles:
            versions[str(mark)].append((name, entry))
        else:
            returned.set_aside[name] = "is no tile of this snapshot; see --snapshot"
    for mark, named in versions.items():
        try:
            returned.labels[tiles[mark]["key"]] = _agreed(named, tiles[mark], classes)
        except BadFileError as error:
            returned.set_aside[named[0][0]] = str(error)
    return returned


def _files_at(location: str, options: Mapping[str, Any]) -> Iterator[tuple[str, Blob]]:
    is_zip = location.lower().endswith(".zip")
    if not (is_zip or is_label_file(location)):
        store = open_store(location, options)
        for path, entry in sorted(store.list().items()):
            if _is_wanted(path):
                yield path, StoredBlob(store, path, entry.size)
        return
    store, name = file_at(location, options)
    if not is_zip:
        yield name, MemoryBlob(store.read(name))
        return
    try:
        with zipfile.ZipFile(BytesIO(store.read(name))) as archive:
            for member in archive.infolist():
                if _is_wanted(member.filename):
                    if member.file_size > MAX_FILE_BYTES:
                        raise SkytileError(f"{member.filename} in {location} is too large to read")
                    yield member.filename, MemoryBlob(archive.read(member))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise SkytileError(f"cannot unpack {location} ({error}); download it again") from error


def _is_wanted(path: str) -> bool:
    return is_label_file(path) and not re.search(r"/(\.|__MACOSX/)", "/" + path)


def _entries(file: ParsedFile) -> Iterator[tuple[str, ImageEntry]]:
    if file.entry and not file.entries:
        yield file.path, file.entry
    yield from file.entries.items()


def _agreed(
    named: list[tuple[str, ImageEntry]], tile: Mapping[str, Any], classes: ClassList | None
) -> Labels:
    header, versions = Header("", tile["width"], tile["height"]), []
    for _, entry in named:
        if raw := entry.parse(header):
            raw = with_class_list(raw, classes)
            if raw.numbered and len(raw.objects):
                raise BadFileError("has classes by number; give the folder with their list")
            versions.append(clean(raw, header)[0])
    if not versions:
        raise BadFileError("has no labels that can be read")
    first, *others = versions
    if any(not np.array_equal(first.objects.xyxy, each.objects.xyxy) for each in others):
        raise BadFileError(f"has {len(versions)} different sets of labels; keep one")
    return first
