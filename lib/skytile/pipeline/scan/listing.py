"""The images and label files that SOURCE holds now."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename
from typing import Any

from skytile.core.blob import Blob
from skytile.core.errors import SkytileError
from skytile.core.hashing import digest
from skytile.core.text import printable
from skytile.dataset.layout import is_own_file
from skytile.images.video import Frame
from skytile.labels import flight_of, is_label_file, may_list_classes, reader_version
from skytile.labels.mask_images import masks_among
from skytile.labels.paths import fold, is_document
from skytile.pipeline.scan.empty_locations import how_to_unpack, why_empty, why_no_images
from skytile.pipeline.scan.passed_over import passed_over
from skytile.recipe import Recipe
from skytile.sources.notices import Notice, grouped, notice
from skytile.sources.suffixes import (
    is_archive,
    is_image,
    is_readable_video,
    is_sidecar,
    is_unsupported_image,
    is_video,
    split_frame,
)
from skytile.storage import Entry, Store, StoredBlob, file_at, open_store
from skytile.storage.store import BROKEN_LINK, BROKEN_LINK_TEXT

# Dot files, and the litter of macOS, Synology and Windows, where thumbnails pass for images.
_HIDDEN = re.compile(r"/(?:\.|__MACOSX/|@eaDir/|#recycle/|~\$)")
_MASK = "is a label mask, and no picture; masks are not read, so export them as COCO"


@dataclass(frozen=True)
class Listing:
    store: Store
    only: str | None  # the image, where SOURCE is a single one
    images: dict[str, Entry]  # sorted, like `label_files`
    label_store: Store
    label_files: dict[str, Entry]
    class_lists: set[str]  # label files that are in SOURCE although the rest are not
    waiting: set[str]  # flights without their ready marker
    notices: list[Notice]  # of the files that are neither images nor label files
    sidecars: dict[str, Entry]  # of images, such as world files
    label_sidecars: dict[str, Entry]  # of label files, such as a shapefile's other parts
    videos: dict[str, Entry]  # `frames.with_frames` puts frames of these among the images
    digest_as_listed: str = ""  # once it has

    def subtitles(self, source: str) -> str | None:
        """The SRT file of a frame's video."""
        video, number = split_frame(source)
        return None if number is None else self.sidecar(video.rpartition(".")[0] + ".srt")

    def sidecar(self, path: str) -> str | None:
        """The sidecar at this path, in any case."""
        return self._sidecars_folded.get(fold(path))

    @cached_property
    def _sidecars_folded(self) -> dict[str, str]:
        return {fold(path): path for path in self.sidecars}

    def blob(self, source: str) -> Blob:
        """Of an image or a frame. Nothing is read yet, and it can be sent to a worker."""
        path = self.subtitles(source)
        subtitles = (path, self.sidecars[path]) if path else None
        return open_source(self.store, source, self.images[source], subtitles)

    @cached_property
    def ready(self) -> list[str]:
        """The images of the flights that are not waiting."""
        if not self.waiting:
            return list(self.images)
        return [image for image in self.images if flight_of(image) not in self.waiting]

    @property
    def has_ready(self) -> bool:
        return not self._flights <= self.waiting

    @cached_property
    def _flights(self) -> set[str]:
        return set(map(flight_of, [*self.images, *self.videos]))

    def is_waiting(self, file: str) -> bool:
        """Whether the nearest flight at or above the file's folder is."""
        if not self.waiting:
            return False
        flight = flight_of(file)
        while flight and flight not in self._flights and flight not in self.waiting:
            flight = flight.rpartition("/")[0]
        return flight in self.waiting

    @property
    def digest(self) -> str:
        if self.digest_as_listed:
            return self.digest_as_listed
        files = (self.images, self.label_files, self.sidecars, self.label_sidecars, self.videos)
        lines = (
            "\0".join(
                [f"{path}\0{entry.stamp}" + "\0" * entry.archived for path, entry in each.items()]
            )
            for each in files
        )
        return digest(*lines, sorted(self.waiting), self.notices, reader_version())


def open_source(
    store: Store, source: str, entry: Entry, subtitles: tuple[str, Entry] | None = None
) -> StoredBlob | Frame:
    """An image's file, or a frame of the video that `entry` is for."""
    file, number = split_frame(source)
    blob = StoredBlob(store, file, *entry)
    if number is None:
        return blob
    return Frame(
        blob, number, StoredBlob(store, subtitles[0], *subtitles[1]) if subtitles else None
    )


def _folder_and_file(location: str, options: Mapping[str, Any]) -> tuple[Store, str | None]:
    """The folder at a location, and the name of the file if the location is a single one."""
    kinds = (is_image, is_label_file, is_unsupported_image, is_video, is_archive)
    if any(kind(location) for kind in kinds):
        parent, name = file_at(location, options)
        if name in parent.list(deep=False):
            return parent, name
    return open_store(location, options), None


def list_flights(
    location: str,
    options: Mapping[str, Any],
    recipe: Recipe,
    dest: Store,
    role: str = "SOURCE",
) -> Listing:
    """`role` is what the command calls this location."""
    store, only = _folder_and_file(location, options)
    everything = store.list(deep=only is None)
    if not everything:
        raise SkytileError(f"{role} {store.url} {why_empty(location, store)}")
    files, notices = _visible(everything, store, dest)
    images = _those(files, is_image, only)
    videos = _those(files, is_readable_video, only)
    for path in sorted(masks_among(images)):
        del images[path]
        notices.append(notice(path, _MASK, "labels"))

    sidecars = _those(files, is_sidecar)
    if recipe.labels:
        same_kind = recipe.labels.partition("://")[0] == store.url.partition("://")[0]
        label_store, label_files, beside = _named_labels(
            recipe.labels, options if same_kind else {}, dest
        )
    else:
        label_store, label_files, beside = store, _those(files, is_label_file), sidecars
    class_lists: set[str] = set()
    if recipe.labels and not any(map(may_list_classes, label_files)):
        class_lists = set(filter(may_list_classes, files))
        label_files = dict(sorted([*label_files.items(), *((p, files[p]) for p in class_lists)]))

    others = [path for path in files if not is_image(path) and only in (None, path)]
    others = [path for path in others if path not in videos]
    notices += passed_over(
        path
        for path in others
        if not (is_label_file(path) or basename(path) == recipe.ready_marker)
    )
    if recipe.labels:
        notices += (
            notice(path, "is not read, as --labels names another place", "other")
            for path in others
            if is_label_file(path)
            and not (path in class_lists or is_document(path))
            and not f"{store.url_of(path)}/".startswith(f"{recipe.labels.rstrip('/')}/")
        )
    if not (images or videos):
        cause = why_no_images(role, [only] if only else everything)
        said = (str(group) for group in grouped(notices)[:3])
        raise SkytileError(" ".join([role, store.url_of(only or ""), cause, *said]))
    waiting = set()
    if recipe.ready_marker:
        ready = {flight_of(path) for path in everything if basename(path) == recipe.ready_marker}
        waiting = set(map(flight_of, [*images, *videos])) - ready
    return Listing(
        store,
        only,
        images,
        label_store,
        label_files,
        class_lists,
        waiting,
        notices,
        sidecars,
        beside,
        videos,
    )


def _named_labels(
    location: str, options: Mapping[str, Any], dest: Store
) -> tuple[Store, dict[str, Entry], dict[str, Entry]]:
    """The store, its label files and their sidecars."""
    store, only = _folder_and_file(location, options)
    files, _ = _visible(store.list(deep=only is None), store, dest)
    if not files:
        raise SkytileError(f"--labels {location} {why_empty(location, store)}")
    if not (label_files := _those(files, is_label_file, only)):
        advice = how_to_unpack([only] if only else files)
        raise SkytileError(f"--labels {location} holds no label file{advice}")
    return store, label_files, _those(files, is_sidecar)


def _those(
    files: dict[str, Entry], kind: Callable[[str], bool], only: str | None = None
) -> dict[str, Entry]:
    return {path: entry for path, entry in files.items() if only in (None, path) and kind(path)}


def _visible(
    files: dict[str, Entry], store: Store, dest: Store
) -> tuple[dict[str, Entry], list[Notice]]:
    """Without hidden files or a dataset's; and notices of others that had to be left out."""
    paths = [path for path in files if not _HIDDEN.search("/" + path) and not is_own_file(path)]
    notices = []
    inner = dest.url_of("x")[:-1].removeprefix(store.url_of("x")[:-1])
    if inner and dest.url.startswith(store.url):
        in_dest = (path for path in paths if path.startswith(inner) and is_image(path))
        notices += [notice(printable(path), f"lies inside {dest.url}", "other") for path in in_dest]
        paths = [path for path in paths if not path.startswith(inner)]
    named = []
    for path in paths:
        if path.isascii() or not re.search("[\ud800-\udfff]", path):
            named.append(path)
        else:
            text = "its name is not UTF-8; rename it"
            notices.append(
                notice(printable(path), text, "labels" if is_label_file(path) else "other")
            )
    for path in named:
        # It may stand for a folder of flights or labels, on a disk that is not mounted.
        if files[path].size == BROKEN_LINK and not (is_image(path) or is_label_file(path)):
            raise SkytileError(
                f"{store.url_of(path)} {BROKEN_LINK_TEXT}; mount that, or remove the link"
            )
    return {path: files[path] for path in sorted(named)}, sorted(notices)
