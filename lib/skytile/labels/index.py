"""Deals out the shared files' contents, an image at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice

from skytile.core.hashing import digest
from skytile.core.notices import Notice, notice
from skytile.labels import paths
from skytile.labels.classes import ClassList, nearest_class_list
from skytile.labels.given_splits import first_split, listed_splits
from skytile.labels.label_file import quoted
from skytile.labels.matching import Matcher, Matches
from skytile.labels.pairing import Pairing
from skytile.labels.records import ParsedFile
from skytile.labels.request import Mention, Request
from skytile.labels.yolo_rows import Evidence


@dataclass(frozen=True, slots=True)
class _Surroundings:
    """What is the same for every image in a folder."""

    classes: ClassList | None
    keypoints: bool
    mapped: tuple[Mention, ...]
    doubt: str | None


class LabelIndex:
    def __init__(
        self, pairing: Pairing, shared: Mapping[str, ParsedFile], hint: str | None = None
    ) -> None:
        self._pairing = pairing
        self._shared = shared
        self._hint = hint
        self._matcher = cache(lambda scope: Matcher(pairing, scope))
        # By image: each file that speaks of it, and its name there if the file gives one
        self._listings: dict[str, list[tuple[ParsedFile, str | None]]] = defaultdict(list)
        self._problems: dict[str, str] = {}  # by image
        self._doubts: dict[str, str] = {}  # by file, for all in its scope; or by image
        self.notices: dict[str, list[Notice]] = defaultdict(list)  # by file
        self._surroundings: dict[str, _Surroundings] = {}
        self._remarks: dict[str, list[str]] = defaultdict(list)
        for path in sorted(shared):
            self._enter(shared[path])
        self._splits = listed_splits(pairing, shared, cache(self._members))
        self.remarks = {
            path: [f"{each}." for each in said] for path, said in self._remarks.items() if said
        }

    def request(self, image: str, flight_evidence: Evidence | None = None) -> Request:
        around = self._around(image)
        own = self._pairing.own(image)
        listings = self._listings.get(image, ())
        mentions = (
            Mention(file.path, file.format, entry)
            for file, name in listings
            if (entry := file.entry if name is None else file.entries[name])
        )
        files = (*own, *(file.path for file, _ in listings))
        return Request(
            image=image,
            given_split=self._splits.get(image)
            or first_split(paths.split_of_file(file.path) for file, name in listings if name)
            or paths.split_of_folder(paths.folder_of(image))
            or first_split(paths.split_of_label_folder(paths.folder_of(file)) for file in files),
            own=own,
            rivals=self._pairing.rivals(image),
            mentions=(*mentions, *around.mapped),
            classes=around.classes,
            keypoints=around.keypoints,
            hint=self._hint,
            problem=self._problems.get(image),
            doubt=self._doubts.get(image, around.doubt),
            flight_evidence=flight_evidence,
        )

    def stamp(self, image: str) -> str:
        """All in its request that depends on which other images there are."""
        around = self._around(image)
        matched = (
            [(file.path, name) for file, name in self._listings.get(image, ())],
            [mention.entry is self._shared[mention.path].entry for mention in around.mapped],
            self._problems.get(image),
            self._doubts.get(image, around.doubt),
            self._splits.get(image),
        )
        return digest(matched) if any(matched) else ""

    def _enter(self, file: ParsedFile) -> None:
        path = file.path
        self._remarks[path] += (f"{path} {remark}" for remark in file.remarks)
        self.notices[path] += (notice(path, text, "rows") for text in file.unused)
        if file.problem:
            self._doubt(path, file.problem)
        elif file.entries:
            matches = self._match(path, file.entries)
            self._problems.update(matches.problems)
            self._doubts.update(matches.doubts)
            for image, name in matches.names.items():
                self._listings[image].append((file, name))
            if matches.missing:
                used = matches.names or matches.problems
                advice = "; if they are in other folders than it says, put it beside them"
                text = _not_found(matches.missing) + ("" if used else advice)
                self.notices[path].append(notice(path, text, "rows" if used else "labels"))
        elif file.entry and not file.mapped:
            self._enter_nameless(file)

    def _doubt(self, path: str, message: str) -> None:
        self._doubts[path] = message
        self.notices[path].append(notice(path, message, "labels"))

    def _enter_nameless(self, file: ParsedFile) -> None:
        """Labels that name no image are their namesake's, or the only image's."""
        matcher = self._matcher(self._pairing.scope(file.path))
        images = list(matcher.match(file.path, [paths.stem_of(file.path)]).names) or matcher.images
        if len(images) == 1:
            self._listings[images[0]].append((file, None))
        else:
            self._doubt(
                file.path,
                f"{file.path}: does not say which image its objects are in; "
                "name it after the image, or give the image's name in it",
            )

    def _members(self, path: str) -> Iterable[str]:
        """The images of a split list. An unclear name in one sets no image aside."""
        matches = self._match(path, dict.fromkeys(self._shared[path].members))
        if matches.missing:
            self._remarks[path].append(f"{path} {_not_found(matches.missing)}")
        self._remarks[path] += islice(matches.problems.values(), 1)
        return matches.names

    def _match(self, path: str, names: Iterable[str]) -> Matches:
        return self._matcher(self._pairing.scope(path)).match(path, names)

    def _around(self, image: str) -> _Surroundings:
        folder = paths.folder_of(image)
        if folder not in self._surroundings:
            pairing = self._pairing
            files = [self._shared[p] for p in pairing.shared_for(image) if p in self._shared]
            doubts = (self._doubts[file.path] for file in files if file.path in self._doubts)
            self._surroundings[folder] = _Surroundings(
                classes=nearest_class_list(pairing, pairing.places[folder], files),
                keypoints=any(file.keypoints for file in files),
                mapped=tuple(self._mapped(file) for file in files if file.mapped),
                doubt=next(doubts, None),
            )
        return self._surroundings[folder]

    def _mapped(self, file: ParsedFile) -> Mention:
        # A layer with one raster in its scope is all meant for that raster.
        alone = len(self._matcher(self._pairing.scope(file.path)).images) == 1
        entry = file.entry if alone and file.entry else file.mapped
        assert entry is not None
        return Mention(file.path, file.format, entry, is_layer=True)


def _not_found(names: Sequence[str]) -> str:
    return f"lists images that were not found: {len(names):,}, such as {quoted(names[0])}"
