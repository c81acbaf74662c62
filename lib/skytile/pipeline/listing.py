"""The images and label files that SOURCE holds now."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from posixpath import basename, splitext
from typing import Any

from skytile.core.errors import SkytileError
from skytile.core.hashing import digest
from skytile.core.recipe import Recipe
from skytile.core.suffixes import is_image, is_unsupported_image
from skytile.dataset.layout import is_own_file
from skytile.labels import flight_of, is_label_file, may_list_classes
from skytile.pipeline.wrong_places import how_to_unpack, is_packed, why_empty, why_no_images
from skytile.storage import Entry, Store, file_at, open_store
from skytile.storage.store import BROKEN_LINK, BROKEN_LINK_TEXT

# Dot files, and the litter of macOS, Synology and Windows, where thumbnails pass for images.
_HIDDEN = re.compile(r"/(?:\.|__MACOSX/|@eaDir/|#recycle/|~\$)")


@dataclass(frozen=True, slots=True)
class Listing:
    store: Store
    only: str | None  # the image, where SOURCE is a single one
    images: dict[str, Entry]  # sorted, like `label_files`
    label_store: Store
    label_files: dict[str, Entry]
    class_lists: set[str]  # label files that are in SOURCE although the rest are not
    waiting: set[str]  # flights without their ready marker
    remarks: list[str]

    @property
    def digest(self) -> str:
        files = (self.images, self.label_files)
        lines = (
            "\0".join([f"{path}\0{entry[1]}" for path, entry in each.items()]) for each in files
        )
        return digest(*lines, sorted(self.waiting), self.remarks)


def _folder_and_file(location: str, options: Mapping[str, Any]) -> tuple[Store, str | None]:
    """The folder at a location, and the name of the file if the location is a single one."""
    if any(kind(location) for kind in (is_image, is_label_file, is_unsupported_image, is_packed)):
        parent, name = file_at(location, options)
        if name in parent.list(deep=False):
            return parent, name
    return open_store(location, options), None


def list_flights(
    location: str, options: Mapping[str, Any], recipe: Recipe, dest: Store, role: str = "SOURCE"
) -> Listing:
    """`role` is what the command calls this location."""
    store, only = _folder_and_file(location, options)
    everything = store.list(deep=only is None)
    if not everything:
        raise SkytileError(f"{role} {store.url} {why_empty(location, store)}")
    files, remarks = _visible(everything, store, dest)
    images = _those(files, is_image, only)

    if recipe.labels:
        same_kind = recipe.labels.partition("://")[0] == store.url.partition("://")[0]
        label_store, label_files = _named_labels(recipe.labels, options if same_kind else {}, dest)
    else:
        label_store, label_files = store, _those(files, is_label_file)
    class_lists: set[str] = set()
    if recipe.labels and not any(map(may_list_classes, label_files)):
        class_lists = set(filter(may_list_classes, files))
        label_files = dict(sorted([*label_files.items(), *((p, files[p]) for p in class_lists)]))

    remarks += _passed_over(files.keys() - images.keys() - label_files.keys())
    if not images:
        cause = why_no_images(role, [only] if only else everything)
        raise SkytileError(" ".join([role, store.url_of(only or ""), cause, *remarks]))
    waiting = set()
    if recipe.ready_marker:
        ready = {flight_of(path) for path in everything if basename(path) == recipe.ready_marker}
        waiting = set(map(flight_of, images)) - ready
    return Listing(store, only, images, label_store, label_files, class_lists, waiting, remarks)


def _named_labels(
    location: str, options: Mapping[str, Any], dest: Store
) -> tuple[Store, dict[str, Entry]]:
    store, only = _folder_and_file(location, options)
    files, _ = _visible(store.list(deep=only is None), store, dest)
    if not files:
        raise SkytileError(f"--labels {location} {why_empty(location, store)}")
    if not (label_files := _those(files, is_label_file, only)):
        advice = how_to_unpack([only] if only else files)
        raise SkytileError(f"--labels {location} holds no label file{advice}")
    return store, label_files


def _those(
    files: dict[str, Entry], kind: Callable[[str], bool], only: str | None = None
) -> dict[str, Entry]:
    return {path: entry for path, entry in files.items() if only in (None, path) and kind(path)}


def _visible(
    files: dict[str, Entry], store: Store, dest: Store
) -> tuple[dict[str, Entry], list[str]]:
    """Without hidden files or a dataset's; and remarks on others that had to be left out."""
    paths = [path for path in files if not _HIDDEN.search("/" + path) and not is_own_file(path)]
    remarks = []
    inner = dest.url_of("x")[:-1].removeprefix(store.url_of("x")[:-1])
    if inner and dest.url.startswith(store.url):
        if in_dest := sum(path.startswith(inner) and is_image(path) for path in paths):
            remarks.append(f"Passed over {in_dest:,} images that lie inside {dest.url}.")
        paths = [path for path in paths if not path.startswith(inner)]
    named = [path for path in paths if path.isascii() or not re.search("[\ud800-\udfff]", path)]
    if unnamed := len(paths) - len(named):
        remarks.append(f"Passed over {unnamed:,} files whose names are not UTF-8; rename them.")
    for path in named:
        # It may stand for a folder of flights or labels, on a disk that is not mounted.
        if files[path].size == BROKEN_LINK and not (is_image(path) or is_label_file(path)):
            raise SkytileError(
                f"{store.url_of(path)} {BROKEN_LINK_TEXT}; mount that, or remove the link"
            )
    return {path: files[path] for path in sorted(named)}, remarks


def _passed_over(paths: Iterable[str]) -> list[str]:
    kinds = Counter(splitext(path)[1].lower() for path in paths if is_unsupported_image(path))
    return [
        f"Passed over {count:,} {kind} files, which cannot be read; convert them to JPEG or TIFF."
        for kind, count in sorted(kinds.items())
    ]
