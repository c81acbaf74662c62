"""The label files of a listing. Each is read only if something that it bears on has changed."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from msgspec import structs

from skytile.core.hashing import digest
from skytile.core.recipe import Recipe
from skytile.core.text import first_few
from skytile.core.threads import map_when_waiting
from skytile.dataset.snapshot import SharedFile
from skytile.labels import (
    MAX_FILE_BYTES,
    Catalogue,
    Layout,
    Shared,
    flight_of,
    read_shared,
    too_large,
)
from skytile.pipeline.listing import Listing
from skytile.storage import Entry, StoredBlob
from skytile.storage.store import BROKEN_LINK, BROKEN_LINK_TEXT


class LabelFiles:
    def __init__(self, listing: Listing, recipe: Recipe, known: Mapping[str, SharedFile]) -> None:
        self._listing = listing
        self._settings = (recipe.labels is None, recipe.label_format)
        self._hint = recipe.label_format
        self._read: dict[str, Shared | None] = {}
        self._shared_stamp = cache(self._stamp_of_shared)
        self.layout = Layout(list(listing.images), list(listing.label_files), bool(recipe.labels))
        entries = listing.label_files
        paths = self.layout.shared
        self.shared = {path: known[path] for path in paths if path in known}
        if listing.waiting:
            ready = (image for image in listing.images if flight_of(image) not in listing.waiting)
            paths = self._shared_for(ready)
        fresh = {path for path, file in self.shared.items() if file.stamp == entries[path].stamp}
        self._load([path for path in paths if path not in fresh])

    def _shared_for(self, images: Iterable[str]) -> list[str]:
        return sorted(set().union(*set(map(self.layout.shared_for, images))))

    def _load(self, paths: Sequence[str]) -> None:
        listing, entries = self._listing, self._listing.label_files

        def read(path: str) -> Shared | None:
            if entries[path].size == BROKEN_LINK:
                return Shared(path, problem=f"{path}: {BROKEN_LINK_TEXT}")
            if entries[path].size > MAX_FILE_BYTES:
                return too_large(path)
            store = listing.store if path in listing.class_lists else listing.label_store
            return read_shared(path, StoredBlob(store, path, *entries[path]).read(), self._hint)

        for path, shared in zip(paths, map_when_waiting(read, paths), strict=True):
            self._read[path] = shared
            self.shared[path] = SharedFile(entries[path].stamp, shared is not None)

    def own(self, image: str) -> dict[str, Entry]:
        return {path: self._listing.label_files[path] for path in self.layout.own(image)}

    def stamp(self, image: str) -> str:
        """Changes whenever this image's labels may have."""
        entries = self._listing.label_files
        own = [path + entries[path].stamp for path in self.layout.own(image)]
        shared = self._shared_stamp(self.layout.shared_for(image))
        return digest(f"{shared}{own}{self.layout.lacks_own_file(image)}")

    def _stamp_of_shared(self, paths: tuple[str, ...]) -> str:
        stamps = [(path, self.shared[path].stamp) for path in paths if self.shared[path].has_labels]
        return digest(self._settings, stamps)

    def catalogue(self, images: Iterable[str]) -> Catalogue:
        unread = (path for path in self._shared_for(images) if path not in self._read)
        self._load([path for path in unread if self.shared[path].has_labels])
        read = {path: shared for path, shared in self._read.items() if shared is not None}
        return Catalogue(self.layout, read, self._hint)

    def keep_remarks(self, catalogue: Catalogue) -> None:
        """They are stored with the file's stamp, as later runs may not read it."""
        for path in self._read:
            remarks = tuple(catalogue.remarks.get(path, ()))
            self.shared[path] = structs.replace(self.shared[path], remarks=remarks)
        self._read.clear()

    @property
    def remarks(self) -> list[str]:
        remarks = [remark for _, file in sorted(self.shared.items()) for remark in file.remarks]
        if orphans := self.layout.orphans:
            remarks.append(f"Label files with no image: {first_few(orphans)}.")
        return remarks
