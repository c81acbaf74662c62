"""Deals out the shared files' contents, an image at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

from skytile.core.errors import BadFileError
from skytile.core.hashing import digest
from skytile.labels import paths
from skytile.labels.classes import ClassList, nearest_class_list
from skytile.labels.given_splits import first_split, listed_splits
from skytile.labels.label_file import quoted
from skytile.labels.matching import Matcher, Matches
from skytile.labels.options import DEFAULTS, ReadOptions
from skytile.labels.pairing import Pairing
from skytile.labels.records import ImageEntry, ParsedFile, Tracks
from skytile.labels.request import Mention, Request
from skytile.labels.tracks import frames_of
from skytile.labels.yolo_rows import Evidence
from skytile.sources.header import Georeference
from skytile.sources.notices import Kind, Notice, notice
from skytile.sources.suffixes import frame_name, split_frame


@dataclass(frozen=True, slots=True)
class _Surroundings:
    """What is the same for every image in a folder."""

    classes: ClassList | None
    keypoints: bool
    mapped: tuple[Mention, ...]
    doubt: str | None


class LabelIndex:
    def __init__(
        self, pairing: Pairing, shared: Mapping[str, ParsedFile], options: ReadOptions = DEFAULTS
    ) -> None:
        self._pairing = pairing
        self._shared = shared = _with_a_class_each(shared)
        self._options = options
        self._matcher = cache(partial(Matcher, pairing))
        # By source: each file that speaks of it, and its name or number there if it has one
        self._listings: dict[str, list[tuple[ParsedFile, str | int | None]]] = defaultdict(list)
        self._frames: dict[str, set[int]] = defaultdict(set)  # by video
        self.worlds: dict[str, Georeference | BadFileError] = {}  # by image; see `has_layer`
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
            if (entry := _entry(file, name))
        )
        world = self.worlds.get(image)
        files = (*own, *(file.path for file, _ in listings))
        return Request(
            image=image,
            given_split=self._splits.get(split_frame(image)[0])
            or first_split(file.given_splits.get(str(name)) for file, name in listings)
            or first_split(
                paths.split_of_file(file.path) for file, name in listings if name is not None
            )
            or paths.split_of_folder(paths.folder_of(image))
            or first_split(paths.split_of_label_folder(paths.folder_of(file)) for file in files),
            own=own,
            rivals=self._pairing.rivals(image),
            mentions=(*mentions, *around.mapped),
            classes=around.classes,
            keypoints=around.keypoints,
            options=self._options,
            world=world if isinstance(world, Georeference) else None,
            problem=str(world) if isinstance(world, BadFileError) else self._problems.get(image),
            doubt=self._doubts.get(image, around.doubt),
            flight_evidence=flight_evidence,
        )

    def labelled_frames(self, video: str) -> set[int]:
        return self._frames.get(video, set())

    def has_layer(self, image: str) -> bool:
        """Whether a map layer may label it. If so, its world file belongs in `worlds`."""
        own = (paths.suffix_of(file) for file in self._pairing.own(image))
        return bool(self._around(image).mapped) or any(each.endswith("json") for each in own)

    def stamp(self, image: str) -> str:
        """All in its request that depends on which other images there are."""
        around = self._around(image)
        matched = (
            [(file.path, name) for file, name in self._listings.get(image, ())],
            [mention.entry is self._shared[mention.path].entry for mention in around.mapped],
            self._problems.get(image),
            self._doubts.get(image, around.doubt),
            self._splits.get(split_frame(image)[0]),
        )
        return digest(matched) if any(matched) else ""

    def _enter(self, file: ParsedFile) -> None:
        path = file.path
        self._remarks[path] += (f"{path} {remark}" for remark in file.remarks)
        self.notices[path] += (notice(path, text, "rows") for text in file.unused)
        if file.problem:
            self._doubt(path, file.problem)
        elif file.entries:
            matches = self._match_sources(path, file.entries)
            self._problems.update(matches.problems)
            self._doubts.update(matches.doubts)
            for image, name in matches.names.items():
                self._list(image, file, name)
            if matches.missing:
                used = matches.names or matches.problems
                advice = "; if they are in other folders than it says, put it beside them"
                text = _not_found(matches.missing) + ("" if used else advice)
                self.notices[path].append(notice(path, text, "rows" if used else "labels"))
        elif file.entry and not file.mapped:
            self._enter_nameless(file)
        if file.tracks:
            self._enter_tracks(file, file.tracks)

    def _list(self, source: str, file: ParsedFile, name: str | int) -> None:
        self._listings[source].append((file, name))
        video, number = split_frame(source)
        if number is not None:
            self._frames[video].add(number)

    def _enter_tracks(self, file: ParsedFile, tracks: Tracks) -> None:
        try:
            sources = frames_of(self._pairing, file.path, tracks)
        except BadFileError as error:
            self._doubt(file.path, str(error))
            return
        for number, source in sources.items():
            if source:
                self._list(source, file, number)
        if missing := [f"frame {number}" for number, source in sources.items() if not source]:
            kind: Kind = "labels" if len(missing) == len(sources) else "rows"
            self.notices[file.path].append(notice(file.path, _not_found(missing), kind))

    def _match_sources(self, path: str, names: Iterable[str]) -> Matches:
        """A name may be that of a frame, as in `north/DJI_0001.MP4#000030`."""
        stills, frames = [], defaultdict(list)
        for name in names:
            video, number = split_frame(name.strip())
            if number is None:
                stills.append(name)
            else:
                frames[video].append((number, name))
        matches = self._match(path, stills)
        if frames:
            videos = self._matcher(self._pairing.scope(path), True).match(path, frames)
            for video, written in videos.names.items():
                matches.names |= {frame_name(video, n): name for n, name in frames.pop(written)}
            matches.missing += (name for held in frames.values() for _, name in held)
        return matches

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


def _entry(file: ParsedFile, name: str | int | None) -> ImageEntry | None:
    if isinstance(name, int) and file.tracks:
        return file.tracks.frames[name]
    return file.entries[name] if isinstance(name, str) else file.entry


def _with_a_class_each(shared: Mapping[str, ParsedFile]) -> Mapping[str, ParsedFile]:
    """Layers with no classes in one folder are named for them, as `car` and `tree` are. Those whose
    names share a word, as `trees` and `old_trees` do, may be versions or parts of one class."""
    folders = defaultdict(list)
    for path, file in shared.items():
        if file.as_one_class:
            folders[paths.folder_of(path)].append(file.as_one_class)
    named: dict[str, ParsedFile] = {}
    for files in folders.values():
        words = [word for file in files for word in set(paths.words_of(file.path))]
        if len(files) > 1 and len(set(words)) == len(words):
            named |= {file.path: file for file in files}
    return {**shared, **named} if named else shared


def _not_found(names: Sequence[str]) -> str:
    return f"lists images that were not found: {len(names):,}, such as {quoted(names[0])}"
