"""The images and label files that SOURCE holds now."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from posixpath import basename, splitext
from typing import Any

from skytile.core.errors import SkytileError
from skytile.core.hashing import digest
from skytile.core.recipe import Recipe
from skytile.dataset.layout import is_own_file
from skytile.images import is_image, is_unsupported_image
from skytile.labels import flight_of, is_label_file, may_list_classes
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


def source_store(location: str, options: Mapping[str, Any]) -> tuple[Store, str | None]:
    """The folder at a location, and the name of the file if the location is a single one."""
    if is_image(location) or is_label_file(location):
        parent, name = file_at(location, options)
        if name in parent.list(deep=False):
            return parent, name
    return open_store(location, options), None


def list_flights(location: str, options: Mapping[str, Any], recipe: Recipe, dest: Store) -> Listing:
    store, only = source_store(location, options)
    everything = store.list(deep=only is None)
    if not everything:
        raise SkytileError(f"SOURCE {store.url} does not exist, or is empty; is it mounted?")
    files, remarks = _visible(everything, store, dest)
    images = {only: files[only]} if only in files else files
    images = {path: entry for path, entry in images.items() if is_image(path)}

    label_store, label_files = store, files
    if recipe.labels:
        same_kind = recipe.labels.partition("://")[0] == store.url.partition("://")[0]
        label_store, one = source_store(recipe.labels, options if same_kind else {})
        label_files, _ = _visible(label_store.list(deep=one is None), label_store, dest)
        label_files = {path: entry for path, entry in label_files.items() if one in (None, path)}
    label_files = {path: entry for path, entry in label_files.items() if is_label_file(path)}
    if recipe.labels and not label_files:
        raise SkytileError(f"--labels {recipe.labels} does not exist, or holds no label file")
    class_lists: set[str] = set()
    if recipe.labels and not any(map(may_list_classes, label_files)):
        class_lists = set(filter(may_list_classes, files))
        label_files = dict(sorted([*label_files.items(), *((p, files[p]) for p in class_lists)]))

    remarks += _passed_over(files.keys() - images.keys() - label_files.keys())
    if not images:
        raise SkytileError(" ".join([f"SOURCE {store.url} holds no images.", *remarks]))
    waiting = set()
    if recipe.ready_marker:
        ready = {flight_of(path) for path in everything if basename(path) == recipe.ready_marker}
        waiting = set(map(flight_of, images)) - ready
    return Listing(store, only, images, label_store, label_files, class_lists, waiting, remarks)


def _visible(
    files: dict[str, Entry], store: Store, dest: Store
) -> tuple[dict[str, Entry], list[str]]:
    """Without hidden files or a dataset's; and remarks on others that had to be left out."""
    paths = [path for path in files if not _HIDDEN.search("/" + path) and not is_own_file(path)]
    remarks = []
    inner = dest.url_of("x")[:-1].removeprefix(store.url_of("x")[:-1])
    if inner and dest.url.startswith(store.url):
        if in_dest := sum(path.startswith(inner) and is_image(path) for path in paths):
            remarks.append(f"Passed over {in_dest:,} images that lie inside DEST.")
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
