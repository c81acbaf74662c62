"""Which label files bear on which image, from names alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from skytile.labels import paths
from skytile.labels.paths import Place

# A table is always shared: one named after an image often lists others too.
_OWN_SUFFIXES = frozenset(("txt", "xml", "json", "geojson"))

_Stems = dict[str, list[str]]


class Layout:
    """Pairs files with images. Folders pair when they are at one `Place`, and files by stem.

    `named` says that the files are from a place given by --labels.
    """

    def __init__(self, images: Sequence[str], files: Sequence[str], named: bool = False) -> None:
        self._named = named
        self.images = _by_folder(images)
        self.places = {folder: paths.image_place(folder) for folder in self.images}
        self.shared: list[str] = []
        self.orphans: list[str] = []
        self.contested: dict[str, list[str]] = {}  # files that fit images in several folders
        self._own: dict[str, tuple[str, ...]] = {}
        self._own_suffixes: dict[str, set[str]] = defaultdict(set)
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

        folders = _by_folder(files)
        scopes = {folder: self._scope_of_folder(folder) for folder in folders}
        # A tree that mirrors no flight is flat, whatever its folders are called.
        flat = named and not any(scope and scope in self._under for scope in scopes.values())
        for folder, held in folders.items():
            scope = () if flat else scopes[folder]
            self._sort_out(self._pair(folder, scope, held), held, scope)
        self.shared.sort()
        self.orphans.sort()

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

    def lacks_own_file(self, image: str) -> bool:
        """Whether others in its flight have a kind of label file that this image has not."""
        usual, own = self._own_suffixes.get(paths.flight_of(image), set()), self.own(image)
        if len(usual) == len(own) == 1 and not own[0].lower().endswith(".geojson"):
            return False  # The usual case, asked for every image of every run.
        return not usual <= {paths.suffix_of(file)[1:] for file in own}

    def scope(self, file: str) -> Place:
        """A shared file may speak for the images at this place and below it."""
        return self._scopes[file]

    def folders_under(self, scope: Place) -> Sequence[str]:
        return self._under.get(scope, ())

    def _scope_of_folder(self, folder: str) -> Place:
        # `coco/` is a flight if it holds images, and a place for labels if it does not.
        parts = folder.split("/")
        depth = len(parts)
        while "/".join(parts[:depth]) not in self._image_trees:
            depth -= 1
        above, below = "/".join(parts[:depth]), "/".join(parts[depth:])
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
        kinds = set()
        for file in files:
            stem, _, suffix = paths.name_of(file).rpartition(".")
            images = stems.get(stem) or _images_loosely_named(stem, stems)
            if not images or suffix not in _OWN_SUFFIXES or stem == "classes":
                left.append(file)
                continue
            if len(images) > 1:
                images = [image for image in images if _spelt_alike(image, file)] or images
                if len(set(map(paths.folder_of, images))) > 1:
                    self.contested[file] = images
            for image in images:
                self._own[image] = (*self._own.get(image, ()), file)
                kinds.add((image.rpartition("/")[0], suffix))
        for folder, suffix in kinds:
            if suffix != "geojson":  # A raster without its own layer has not been looked at.
                self._own_suffixes[paths.flight_of(folder + "/")].add(suffix)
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
            if scope not in self._under:
                shared = False
            elif kind == ".txt":  # data.yaml may give its lists any name.
                shared = paths.is_shared_text(file) or (has_yaml and kind not in paired)
            else:
                shared = kind != ".xml" or kind not in paired or paths.says_labels(file, depth=1)
            if shared:
                self.shared.append(file)
                self._scopes[file] = scope
                self._shared_at[scope].append(file)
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


def _images_loosely_named(stem: str, stems: _Stems) -> list[str]:
    """The images of `a.jpg.txt`, or of Label Studio's `3f9a01bc-a.txt`."""
    in_full = stems.get(stem.rpartition(".")[0], ())
    return [image for image in in_full if paths.name_of(image) == stem] or stems.get(
        paths.without_upload_prefix(stem), []
    )


def _spelt_alike(image: str, file: str) -> bool:
    image_stem, file_stem = (path.rpartition("/")[2].rpartition(".")[0] for path in (image, file))
    return image_stem == file_stem
