"""Finds the images that a label file names. A name is only ever looked up in the listing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache

from skytile.labels import paths
from skytile.labels.label_file import quoted
from skytile.labels.pairing import Pairing
from skytile.labels.paths import Place
from skytile.sources.suffixes import is_image, is_unsupported_image

_Fit = tuple[int, ...]  # the greater, the better


@dataclass(slots=True)
class Matches:
    names: dict[str, str] = field(default_factory=dict)  # by image, its name as written
    problems: dict[str, str] = field(default_factory=dict)  # by image
    doubts: dict[str, str] = field(default_factory=dict)  # likewise, unless it has other labels
    missing: list[str] = field(default_factory=list)


class Matcher:
    """The images in one scope, or its videos, indexed by the ways in which files name them."""

    def __init__(self, pairing: Pairing, scope: Place, videos: bool = False) -> None:
        self._places = pairing.places
        self._scope = scope
        stills = (image for each in pairing.folders_under(scope) for image in pairing.images[each])
        self.images = list(pairing.videos_under(scope) if videos else stills)
        folders = set(map(paths.folder_of, self.images))
        self._parts = {folder: paths.parts_of(folder) for folder in folders}
        self._contradicts = cache(self._is_elsewhere)
        self._by_tail: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for image in self.images:
            folder = self._parts[paths.folder_of(image)]
            for name in {paths.name_of(image), paths.stem_of(image)}:
                for start in range(len(folder) + 1):
                    self._by_tail[*folder[start:], name].append(image)

    def match(self, file: str, names: Iterable[str]) -> Matches:
        split = paths.split_of_file(file)
        home = paths.parts_of(paths.folder_of(file))
        matches = Matches()
        claims: dict[str, list[tuple[_Fit, str, list[str]]]] = defaultdict(list)
        found = {name: self._find(name, home, split) for name in names}
        # A folder that some names do give is not also the other folder that the rest give.
        given = {
            paths.folder_of(image)
            for name, (_, images) in found.items()
            for image in images
            if self._names_folder(name, image)
        }
        for name, (fit, images) in found.items():
            if given and _says_place(name):
                images = [
                    image
                    for image in images
                    if paths.folder_of(image) not in given or self._names_folder(name, image)
                ]
            for image in images:
                claims[image].append((fit, name, images))
            if not images:
                matches.missing.append(name)
        if not claims:  # Its folders are all another machine's, so they choose between no images.
            for name in matches.missing:
                _, images = self._find(paths.name_of(name.replace("\\", "/")), home, split)
                if len(images) > 1:
                    matches.doubts |= dict.fromkeys(images, _ambiguous(file, name, images))
        for image, rivals in claims.items():
            (fit, name, images), *others = sorted(rivals, reverse=True)
            if len(images) > 1:
                matches.problems[image] = _ambiguous(file, name, images)
            elif others and others[0][0] == fit:
                matches.problems[image] = (
                    f"{file}: both {quoted(name)} and {quoted(others[0][1])} could be {image}; "
                    "give each image's path from the label file's folder"
                )
            else:
                matches.names[image] = name
                matches.missing += [other for _, other, images in others if len(images) == 1]
        return matches

    def _find(self, name: str, home: Place, split: str | None) -> tuple[_Fit, list[str]]:
        """The images that share the longest end of the name's path, and are not elsewhere."""
        parts = paths.parts_of(name) or ("",)
        folder, leaf = parts[:-1], parts[-1]
        for looseness, spelling in enumerate(_spellings(leaf)):
            for start in range(len(folder) + 1):
                images = self._by_tail.get((*folder[start:], spelling), [])
                if start:
                    images = [
                        i for i in images if not self._contradicts(folder, paths.folder_of(i))
                    ]
                if len(images) > 1:
                    ranks = [self._rank(image, name, (*home, *folder), split) for image in images]
                    best = max(ranks)
                    images = [i for i, rank in zip(images, ranks, strict=True) if rank == best]
                if images:
                    return (-looseness, len(folder) - start), images
        return (), []

    def _is_elsewhere(self, written: tuple[str, ...], folder: str) -> bool:
        return paths.contradicts(paths.written_place(written), self._places[folder], self._scope)

    def _names_folder(self, name: str, image: str) -> bool:
        said = _says_place(name)
        return bool(said) and said[-1] in self._places[paths.folder_of(image)]

    def _rank(self, image: str, name: str, pointed_at: Place, split: str | None) -> _Fit:
        folder = paths.folder_of(image)
        bare = len(paths.parts_of(name)) == 1
        return (
            self._parts[folder] == pointed_at,
            split is not None and paths.split_of_folder(folder) == split,
            bare and self._places[folder] == self._scope,
            image.endswith(name),
        )


def _ambiguous(file: str, name: str, images: list[str]) -> str:
    return (
        f"{file}: {quoted(name)} could be {images[0]} or {images[1]}; "
        "put the labels in their images' folder, or give each image's path"
    )


def _says_place(name: str) -> Place:
    return _place_of(paths.parts_of(name)[:-1]) if "/" in name or "\\" in name else ()


@lru_cache(maxsize=4096)
def _place_of(folders: tuple[str, ...]) -> Place:
    return paths.without_splits(paths.written_place(folders))


def _spellings(leaf: str) -> Iterable[str]:
    """The name as written, then as it was before an upload, then before a conversion."""
    yield leaf
    plain = paths.name_of(
        paths.unquoted(leaf).replace("\\", "/").removeprefix("?d=").partition("?")[0]
    )
    yield plain
    yield (plain := paths.without_upload_prefix(plain))
    if is_image(plain) or is_unsupported_image(plain):
        yield paths.stem_of(plain)
