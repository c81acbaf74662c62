"""The label files of a listing. Each is read only if something that it bears on has changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import structs

from skytile.core.errors import BadFileError
from skytile.core.hashing import digest
from skytile.core.text import first_few
from skytile.core.threads import map_ahead
from skytile.dataset.snapshot import SharedFile
from skytile.labels import (
    LabelFile,
    LabelIndex,
    Pairing,
    ParsedFile,
    ReadOptions,
    explain_orphan,
    flight_of,
    read_shared,
    reader_version,
)
from skytile.labels.paths import Place, fold, folder_of, is_document, suffix_of
from skytile.labels.reading import NO_LABELS
from skytile.labels.world_files import read_world_file, world_file_names
from skytile.pipeline.scan.listing import Listing
from skytile.recipe import Recipe
from skytile.sources.header import Georeference
from skytile.sources.notices import Notice, notice
from skytile.sources.suffixes import SHAPEFILE_PARTS, split_frame
from skytile.storage import Entry, Store, StoredBlob
from skytile.storage.store import BROKEN_LINK, BROKEN_LINK_TEXT

# Of the files of one kind in one folder that have no image. The rest are taken to be like them.
_ORPHANS_READ = 20
_IF_IT_DOES = "; if it does hold some, name its columns with --columns"


def label_blob(store: Store, path: str, entry: Entry) -> StoredBlob:
    if entry.size == BROKEN_LINK:
        raise BadFileError(f"{path}: {BROKEN_LINK_TEXT}")
    return StoredBlob(store, path, *entry)


class LabelFiles:
    def __init__(self, listing: Listing, recipe: Recipe, known: Mapping[str, SharedFile]) -> None:
        self._listing = listing
        self._at_once = max(s.small_reads_at_once for s in (listing.store, listing.label_store))
        self._options = ReadOptions.of(recipe)
        self._settings = digest(recipe.labels is None, repr(self._options), reader_version())[:12]
        self._label_sidecars = {fold(path): path for path in listing.label_sidecars}
        self._read: dict[str, ParsedFile] = {}
        self._label_index: LabelIndex | None = None
        # Not `functools.cache`, whose cycle would keep the whole listing alive through the run.
        self._shared_stamps: dict[tuple[str, ...], str] = {}
        self._images_stamps: dict[Place, str] = {}
        self.pairing = Pairing(
            list(listing.images),
            list(listing.label_files),
            bool(recipe.labels),
            list(listing.videos),
            self._options.names_images,
        )
        self._orphans = self._group_orphans()
        samples = [path for group in self._orphans for path in group[:_ORPHANS_READ]]
        self.shared = {p: known[p] for p in (*self.pairing.shared, *samples) if p in known}
        paths = self.pairing.shared
        if listing.waiting:
            videos = (each for each in listing.videos if flight_of(each) not in listing.waiting)
            paths = self._shared_for([*listing.ready, *videos])
        self._load([path for path in paths if not self._is_known(path)])
        self._explain([p for p in samples if not self._is_known(p, as_orphan=True)])
        # These were read just now, so the images that they name may be other ones than before.
        self._matched_anew = {path for path, file in self._read.items() if file.depends_on_images}

    def _group_orphans(self) -> list[list[str]]:
        """A single image's folder is expected to hold other images' labels."""
        groups = defaultdict(list)
        for path in () if self._listing.only else self.pairing.orphans:
            if not self._listing.is_waiting(path):
                groups[folder_of(path), suffix_of(path)].append(path)
        return list(groups.values())

    def _stamp_of(self, path: str, *, as_orphan: bool = False) -> str:
        role = "orphan" if as_orphan else "shared"
        listing = self._listing
        parts = (listing.label_sidecars[each].stamp for each in self._parts_of(path).values())
        return " ".join([role, self._settings, listing.label_files[path].stamp, *parts])

    def _parts_of(self, path: str) -> dict[str, str]:
        """A label file's sidecars, by suffix."""
        if not self._label_sidecars:
            return {}
        stem = fold(path.rpartition(".")[0])
        found = {suffix: self._label_sidecars.get(stem + suffix) for suffix in SHAPEFILE_PARTS}
        return {suffix: part for suffix, part in found.items() if part}

    def _world_files(self, image: str) -> list[str | None]:
        """Its world file, and the file that gives the CRS; or nothing."""
        if not self._listing.sidecars or split_frame(image)[1] is not None:
            return []
        found = [
            next(filter(None, map(self._listing.sidecar, names)), None)
            for names in world_file_names(image)
        ]
        return found if found[0] else []

    def _is_known(self, path: str, *, as_orphan: bool = False) -> bool:
        file = self.shared.get(path)
        if file is None or file.stamp != self._stamp_of(path, as_orphan=as_orphan):
            return False
        return not file.images or file.images == self._images_stamp(self.pairing.scope(path))

    def _images_stamp(self, scope: Place) -> str:
        if scope not in self._images_stamps:
            folders = self.pairing.folders_under(scope)
            images = ("\0".join(self.pairing.images[folder]) for folder in folders)
            videos, waiting = self.pairing.videos_under(scope), sorted(self._listing.waiting)
            self._images_stamps[scope] = digest(*images, *videos, waiting)
        return self._images_stamps[scope]

    def _shared_for(self, images: Iterable[str]) -> list[str]:
        return sorted(set().union(*set(map(self.pairing.shared_for, images))))

    def _file(self, path: str) -> LabelFile:
        listing = self._listing
        store = listing.store if path in listing.class_lists else listing.label_store
        parts = {
            suffix: LabelFile(part, label_blob(store, part, listing.label_sidecars[part]))
            for suffix, part in self._parts_of(path).items()
        }
        blob = label_blob(store, path, listing.label_files[path])
        return LabelFile(path, blob, self._options, sidecar=parts.get)

    def _world(self, image: str) -> Georeference | BadFileError:
        store, entries = self._listing.store, self._listing.sidecars
        try:
            world, crs = (
                LabelFile(path, label_blob(store, path, entries[path])) if path else None
                for path in self._world_files(image)
            )
            assert world
            return read_world_file(world, crs)
        except BadFileError as error:
            return error

    def _load(self, paths: Sequence[str]) -> None:
        def read(path: str) -> ParsedFile | None:
            try:
                return read_shared(self._file(path))
            except BadFileError as error:
                return ParsedFile(path, problem=str(error))

        for path, file in zip(paths, map_ahead(read, paths, self._at_once), strict=True):
            if file is None:
                text = NO_LABELS + _IF_IT_DOES * (suffix_of(path) in (".csv", ".tsv"))
                notices = () if is_document(path) else (notice(path, text, "other"),)
                if path in self.pairing.perhaps_shared:
                    notices = (explain_orphan(self._file(path)),)
                self.shared[path] = SharedFile(self._stamp_of(path), False, notices=notices)
                continue
            self._read[path], self._label_index = file, None
            images = self._images_stamp(self.pairing.scope(path)) if file.depends_on_images else ""
            self.shared[path] = SharedFile(
                self._stamp_of(path), True, images=images, features=file.features
            )

    def _explain(self, orphans: Sequence[str]) -> None:
        def explain(path: str) -> Notice:
            try:
                return explain_orphan(self._file(path))
            except BadFileError as error:
                return notice(path, str(error), "labels")

        for each in map_ahead(explain, orphans, self._at_once):
            stamp = self._stamp_of(each.path, as_orphan=True)
            self.shared[each.path] = SharedFile(stamp, each.kind == "labels", notices=(each,))

    def own(self, image: str) -> dict[str, Entry]:
        return {path: self._listing.label_files[path] for path in self.pairing.own(image)}

    def stamp(self, image: str) -> str:
        """Changes whenever a file that bears on this image does."""
        entries, contested = self._listing.label_files, self.pairing.contested
        own = [(path, entries[path].stamp, contested.get(path)) for path in self.pairing.own(image)]
        beside = filter(None, [*self._world_files(image), self._listing.subtitles(image)])
        sidecars = [self._listing.sidecars[path].stamp for path in beside]
        return digest(f"{self._shared_stamp(self.pairing.shared_for(image))}{own}{sidecars}")

    def _shared_stamp(self, paths: tuple[str, ...]) -> str:
        if paths not in self._shared_stamps:
            stamps = [(p, self.shared[p].stamp) for p in paths if self.shared[p].has_labels]
            self._shared_stamps[paths] = digest(self._settings, stamps)
        return self._shared_stamps[paths]

    def may_match_anew(self, image: str) -> bool:
        """Whether `LabelIndex.stamp` may have changed for it."""
        return not self._matched_anew.isdisjoint(self.pairing.shared_for(image))

    def label_index(self, images: Iterable[str]) -> LabelIndex:
        images = list(images)
        unread = (path for path in self._shared_for(images) if path not in self._read)
        self._load([path for path in unread if self.shared[path].has_labels])
        self._label_index = self._label_index or LabelIndex(self.pairing, self._read, self._options)
        index = self._label_index
        beside = (each for each in images if self._world_files(each) and each not in index.worlds)
        placed = [image for image in beside if self._options.gsd or index.has_layer(image)]
        index.worlds.update(zip(placed, map_ahead(self._world, placed, self._at_once), strict=True))
        return index

    def close(self) -> None:
        """Frees what was read, but keeps what there is to say of it for later runs."""
        label_index = self.label_index(())
        for path in self._read:
            self.shared[path] = structs.replace(
                self.shared[path],
                remarks=tuple(label_index.remarks.get(path, ())),
                notices=tuple(label_index.notices.get(path, ())),
            )
        self._read, self._label_index = {}, None

    @property
    def remarks(self) -> list[str]:
        remarks = [remark for _, file in sorted(self.shared.items()) for remark in file.remarks]
        if folders := self.pairing.paired_by_name:
            remarks.append(f"Labels in {first_few(folders)} were paired with images by name alone.")
        return remarks

    def notices(self, evidence: Mapping[str, int]) -> Iterator[Notice]:
        """`evidence` is the sum of every source's."""
        listing = self._listing
        for path, file in self.shared.items():
            if listing.is_waiting(path):
                continue
            yield from (each for each in file.notices if not (listing.only and each.kind == "rows"))
            if (left := file.features - evidence.get(path, 0)) > 0 and not listing.only:
                text = f"has features that were given to no georeferenced image: {left:,}"
                yield notice(path, text, "rows" if path in evidence else "labels")
        for group in self._orphans:
            read = [self.shared[path].notices[0] for path in group[:_ORPHANS_READ]]
            gravest = min(read, key=lambda each: each.kind != "labels")
            yield from (gravest._replace(path=path) for path in group[_ORPHANS_READ:])
