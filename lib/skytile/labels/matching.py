"""Finds the images that a label file names. A name is only ever looked up in the listing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

from skytile.core.suffixes import is_image, is_unsupported_image
from skytile.labels import paths
from skytile.labels.label_file import quoted
from skytile.labels.layout import Layout
from skytile.labels.paths import Place

_Fit = tuple[int, ...]  # the greater, the better


@dataclass(slots=True)
class Matches:
    names: dict[str, str] = field(default_factory=dict)  # by image, its name as written
    problems: dict[str, str] = field(default_factory=dict)  # by image
    missing: list[str] = field(default_factory=list)


class Matcher:
    """The images in one scope, indexed by the ways in which files name them."""

    def __init__(self, layout: Layout, scope: Place) -> None:
        self._places = layout.places
        self._scope = scope
        self._parts = {folder: paths.parts_of(folder) for folder in layout.folders_under(scope)}
        self._flight_parts = {
            part for folder in self._parts for part in paths.parts_of(paths.flight_of(folder + "/"))
        }
        self.images = [image for folder in self._parts for image in layout.images[folder]]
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
        for name in names:
            fit, images = self._find(name, home, split)
            for image in images:
                claims[image].append((fit, name, images))
            if not images:
                matches.missing.append(name)
        for image, rivals in claims.items():
            (fit, name, images), *others = sorted(rivals, reverse=True)
            if len(images) > 1:
                matches.problems[image] = ambiguous(file, name, images)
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
        *folder, leaf = paths.parts_of(name) or ("",)
        for looseness, spelling in enumerate(_spellings(leaf)):
            if (spelling,) not in self._by_tail:
                continue
            start = next(
                i for i in range(len(folder) + 1) if (*folder[i:], spelling) in self._by_tail
            )
            images = self._by_tail[*folder[start:], spelling]
            if start and folder[start - 1] in self._flight_parts:
                # `south/a.jpg` is not `north/a.jpg` when south is a flight too.
                images = [i for i in images if folder[start - 1] in paths.parts_of(i)]
            if len(images) > 1:
                ranks = [self._rank(image, name, (*home, *folder), split) for image in images]
                best = max(ranks)
                images = [image for image, rank in zip(images, ranks, strict=True) if rank == best]
            if images:
                return (-looseness, len(folder) - start), images
        return (), []

    def _rank(self, image: str, name: str, pointed_at: Place, split: str | None) -> _Fit:
        folder = paths.folder_of(image)
        bare = len(paths.parts_of(name)) == 1
        return (
            self._parts[folder] == pointed_at,
            split is not None and paths.split_of_folder(folder) == split,
            bare and self._places[folder] == self._scope,
            image.endswith(name),
        )


def ambiguous(file: str, name: str, images: list[str]) -> str:
    return (
        f"{file}: {quoted(name)} could be {images[0]} or {images[1]}; "
        "put the labels in their images' folder, or give each image's path"
    )


def _spellings(leaf: str) -> Iterable[str]:
    """The name as written, then as it was before an upload, then before a conversion."""
    yield leaf
    plain = paths.name_of(unquote(leaf).replace("\\", "/").removeprefix("?d=").partition("?")[0])
    yield plain
    yield (plain := paths.without_upload_prefix(plain))
    if is_image(plain) or is_unsupported_image(plain):
        yield paths.stem_of(plain)
