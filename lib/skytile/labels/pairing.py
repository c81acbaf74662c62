"""Which label files bear on which image, from names alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from skytile.labels import paths
from skytile.labels.paths import Place

# A table is always shared: one named after an image often lists others too.
_OWN_SUFFIXES = frozenset(("txt", "xml", "json", "geojson"))

_Stems = dict[str, list[str]]


class Pairing:
    """Pairs files with images. Folders pair when they are at one `Place`, and files by stem.

    `named` says that the files are from a place given by --labels. Videos have no files of their
    own: what labels them speaks for many frames, and so is shared. With `text_tables`, a .txt
    file of any name may list many images, as --columns has said.
    """

    def __init__(
        self,
        images: Sequence[str],
        files: Sequence[str],
        named: bool = False,
        videos: Sequence[str] = (),
        text_tables: bool = False,
    ) -> None:
        self._named, self._text_tables = named, text_tables
        self.images = _by_folder(images)
        self.places = {folder: paths.image_place(folder) for folder in self.images}
        self.shared: list[str] = []
        self.orphans: list[str] = []
        self.perhaps_shared: set[str] = set()  # shared, unless it is a missing image's
        self.contested: dict[str, list[str]] = {}  # files that fit several images
        self.paired_by_name: list[str] = []  # folders of labels whose path leads to no images
        self._own: dict[str, tuple[str, ...]] = {}
        self._scopes: dict[str, Place] = {}
        self._shared_at: dict[Place, list[str]] = defaultdict(list)
        self._class_lists: dict[Place, list[str]] = defaultdict(list)
        self._shared_for: dict[str, tuple[str, ...]] = {}
        self._stems: dict[tuple[str, ...], _Stems] = {}

        self._at: dict[Place, list[str]] = defaultdict(list)
        self._under: dict[Place, list[str]] = defaultdict(list)
        self._image_trees = {""}
        for folder, place in self.places.items():
            self._at[place].append(folder)
            for above in _lineage(place):
                self._under[above].append(folder)
            self._image_trees.update(map("/".join, _lineage(tuple(folder.split("/")))))

        self._videos_under: dict[Place, list[str]] = defaultdict(list)
        self._videos_named: dict[str, list[str]] = defaultdict(list)
        for video in videos:
            folder = paths.folder_of(video)
            for above in _lineage(self.places.setdefault(folder, paths.image_place(folder))):
                self._videos_under[above].append(video)
            self._videos_named[paths.stem_of(video)].append(video)
        self._folders_named: dict[str, list[str]] = defaultdict(list)
        for folder in self.images:
            for part in set(paths.parts_of(folder)[-2:]):  # MOT's frames are in `name/img1`.
                self._folders_named[part].append(folder)

        folders = _by_folder(files)
        scopes = {folder: self._scope_of_folder(folder) for folder in folders}
        # A tree that mirrors no flight is flat, whatever its folders are called.
        flat = named and not any(scope and self._has_sources(scope) for scope in scopes.values())
        scopes = dict.fromkeys(scopes, ()) if flat else scopes
        left = {
            folder: self._pair(folder, scopes[folder], held) for folder, held in folders.items()
        }
        strays = [folder for folder in folders if left[folder] == folders[folder] and not named]
        labelled = set(map(paths.folder_of, self._own)) if strays else set()
        for folder in strays:
            if folder not in self._image_trees:
                left[folder] = self._pair_by_unique_stem(folder, left[folder], labelled)
        for folder, held in folders.items():
            self._sort_out(left[folder], held, scopes[folder])
        self.shared.sort()
        self.orphans.sort()
        self._stems.clear()

    def own(self, image: str) -> tuple[str, ...]:
        return self._own.get(image, ())

    def shared_for(self, image: str) -> tuple[str, ...]:
        folder = paths.folder_of(image)
        if folder not in self._shared_for:
            place = self.places[folder]
            files = {file for above in _lineage(place) for file in self._shared_at.get(above, ())}
            # A class list in labels/train also serves labels/val.
            files.update(self._class_lists.get(paths.without_splits(place), ()))
            self._shared_for[folder] = tuple(sorted(files))
        return self._shared_for[folder]

    def rivals(self, image: str) -> dict[str, list[str]]:
        """Those of its own files that fit other images too, each with all that it fits."""
        return {file: self.contested[file] for file in self.own(image) if file in self.contested}

    def scope(self, file: str) -> Place:
        """A shared file may speak for the images at this place and below it."""
        return self._scopes[file]

    def folders_under(self, scope: Place) -> Sequence[str]:
        return self._under.get(scope, ())

    def videos_under(self, scope: Place) -> Sequence[str]:
        return self._videos_under.get(scope, ())

    def sequences_named(self, name: str, scope: Place) -> tuple[Sequence[str], Sequence[str]]:
        """The videos, and the folders of images, that have this name."""

        def is_in_scope(folder: str) -> bool:
            return self.places[folder][: len(scope)] == scope

        videos = [v for v in self._videos_named.get(name, ()) if is_in_scope(paths.folder_of(v))]
        return videos, list(filter(is_in_scope, self._folders_named.get(name, ())))

    def _has_sources(self, scope: Place) -> bool:
        return scope in self._under or scope in self._videos_under

    def _scope_of_tracks(self, file: str, scope: Place) -> Place | None:
        """For a file that is named after a video, or after a folder of frames."""
        name = paths.sequence_named_by(file)
        if paths.split_named(name) or paths.is_class_list(file):
            return None
        videos, folders = self.sequences_named(name, scope)
        places = {self.places[each] for each in (*map(paths.folder_of, videos), *folders)}
        return None if not places else places.pop() if len(places) == 1 else scope

    def _branch(self, folder: str) -> tuple[str, str]:
        """The deepest part of its path that has images somewhere under it, and the rest."""
        parts = folder.split("/")
        depth = len(parts)
        while "/".join(parts[:depth]) not in self._image_trees:
            depth -= 1
        return "/".join(parts[:depth]), "/".join(parts[depth:])

    def _scope_of_folder(self, folder: str) -> Place:
        # `coco/` is a flight if it holds images, and a place for labels if it does not.
        above, below = self._branch(folder)
        place = paths.image_place(above) + paths.label_place(below)
        if place not in self._under and paths.without_splits(place) in self._at:
            return paths.without_splits(place)
        return place

    def _pair(self, folder: str, scope: Place, files: list[str]) -> list[str]:
        """Give images their own files, trying the nearest folders first. Return the rest."""
        beside = [folder] if folder in self.images else []
        level = self._at.get(scope, [])
        below = self.folders_under(scope) if self._named or not level else []
        for folders in dict.fromkeys(map(tuple, (beside, level, below))):
            if folders and files:
                files = self._pair_by_stem(files, folders)
        return files

    def _pair_by_stem(self, files: list[str], folders: tuple[str, ...]) -> list[str]:
        stems = self._stems_in(folders)
        left = []
        for file in files:
            if not (images := _namesakes(file, stems)):
                left.append(file)
            elif len(images) > 1:
                self.contested[file] = images
            for image in images:
                self._own[image] = (*self._own.get(image, ()), file)
        return left

    def _pair_by_unique_stem(self, folder: str, files: list[str], labelled: set[str]) -> list[str]:
        """For a folder whose name is unfamiliar. It may instead be a flight whose images have yet
        to arrive, so a name that another flight could have too proves nothing."""
        above, below = self._branch(folder)
        scope, said = paths.image_place(above), paths.label_place(below)
        stems = self._stems_in(tuple(self.folders_under(scope)))
        left = []
        for file in files:
            images = _namesakes(file, stems)
            if len(images) == 1 and (home := paths.folder_of(images[0])) not in labelled:
                place = self.places[home]
                stem_suffices = "/" not in below and not (
                    paths.is_counter(paths.stem_of(images[0])) or paths.in_other_split(said, place)
                )
                if stem_suffices or not paths.contradicts(said, place, scope):
                    self._own[images[0]] = (*self.own(images[0]), file)
                    continue
            left.append(file)
        if len(left) < len(files):
            self.paired_by_name.append(folder)
        return left

    def _stems_in(self, folders: tuple[str, ...]) -> _Stems:
        if folders not in self._stems:
            stems = self._stems[folders] = {}
            for folder in folders:
                for image in self.images[folder]:
                    stems.setdefault(paths.name_of(image).rpartition(".")[0], []).append(image)
        return self._stems[folders]

    def _sort_out(self, left: list[str], held: list[str], scope: Place) -> None:
        """Tell the shared files among those `left` from the ones whose image is missing."""
        if not left:
            return
        paired = {file[-4:].lower() for file in set(held).difference(left)}
        has_yaml = any(file.lower().endswith((".yaml", ".yml")) for file in left)
        for file in left:
            kind = file[-4:].lower()
            if not self._has_sources(scope):
                shared = False
            elif kind == ".txt":  # data.yaml may give its lists any name.
                shared = paths.is_shared_text(file) or (has_yaml and kind not in paired)
            else:
                shared = kind != ".xml" or kind not in paired or paths.says_labels(file, depth=1)
            narrow = None if shared else self._scope_of_tracks(file, scope)
            if not shared and self._text_tables and kind == ".txt" and kind not in paired:
                narrow = scope if narrow is None and self._has_sources(scope) else narrow
            if narrow is not None:
                self.perhaps_shared.add(file)
            if shared or narrow is not None:
                self.shared.append(file)
                self._scopes[file] = scope if narrow is None else narrow
                self._shared_at[self._scopes[file]].append(file)
                if paths.is_class_list(file):
                    self._class_lists[paths.without_splits(scope)].append(file)
            elif not paths.is_document(file):
                self.orphans.append(file)


def _by_folder(files: Iterable[str]) -> dict[str, list[str]]:
    folders = defaultdict(list)
    for file in files:
        folders[file.rpartition("/")[0]].append(file)
    return dict(folders)


def _lineage(place: Place) -> list[Place]:
    return [place[:depth] for depth in range(len(place) + 1)]


def _namesakes(file: str, stems: _Stems) -> list[str]:
    stem, _, suffix = paths.name_of(file).rpartition(".")
    if suffix not in _OWN_SUFFIXES or stem == "classes":
        return []
    images = stems.get(stem) or _images_loosely_named(stem, stems)
    if len(images) > 1:
        return [image for image in images if _spelt_alike(image, file)] or images
    return images


def _images_loosely_named(stem: str, stems: _Stems) -> list[str]:
    """The images of `a.jpg.txt`, or of Label Studio's `3f9a01bc-a%20b.txt`."""
    plain = paths.unquoted(stem)
    for name in (stem, plain, *map(paths.without_upload_prefix, (stem, plain))):
        in_full = [i for i in stems.get(name.rpartition(".")[0], ()) if paths.name_of(i) == name]
        if images := in_full or stems.get(name):
            return images
    return []


def _spelt_alike(image: str, file: str) -> bool:
    image_stem, file_stem = (path.rpartition("/")[2].rpartition(".")[0] for path in (image, file))
    return image_stem == file_stem
