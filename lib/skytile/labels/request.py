"""Reads one image's labels, on a worker."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.geometry.objects import Labels
from skytile.labels import paths
from skytile.labels.classes import ClassList, with_class_list
from skytile.labels.cleaning import clean
from skytile.labels.label_file import LabelFile, UnparsedFileError, quoted
from skytile.labels.merging import FileLabels, agreed
from skytile.labels.options import ReadOptions
from skytile.labels.reading import NO_LABELS, read_file
from skytile.labels.records import DeferredError, ImageEntry, ParsedFile, UnclearFileError
from skytile.labels.sniffing import may_hold_labels
from skytile.labels.world_files import with_corners
from skytile.labels.yolo_rows import Evidence
from skytile.sources.gsd import gsd_of, resize_factor
from skytile.sources.header import Georeference, Header
from skytile.sources.notices import Kind, Notice, notice

FROM_LAYER = "labelled by a map layer"


@dataclass(frozen=True, slots=True)
class Mention:
    """A file that speaks of the image, and has yet to be read against its header."""

    path: str
    format: str
    entry: ImageEntry
    is_layer: bool = False  # each of its features is for whichever raster it lies on


@dataclass(slots=True)
class LabelResult:
    """What an image's label files come to."""

    labels: Labels | None = None  # None is unlabelled
    problem: str | None = None  # sets the image aside
    given_gsd: float | None = None  # for its header
    notices: list[Notice] = field(default_factory=list)
    # What YOLO rows show about their flight; FROM_LAYER; by a layer's path, the features taken
    evidence: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, slots=True)
class Request:
    image: str
    given_split: str | None
    own: tuple[str, ...]  # the files that are named after the image
    rivals: Mapping[str, Sequence[str]]  # for those that fit several images, all of them
    mentions: tuple[Mention, ...]  # of shared files
    classes: ClassList | None
    keypoints: bool
    options: ReadOptions
    world: Georeference | None  # from its world file
    problem: str | None  # sets the image aside, whatever its files say
    doubt: str | None  # a file in scope that could not be read
    flight_evidence: Evidence | None = None  # without it, each file is judged by its own rows

    def resolve(self, header: Header, open_file: Callable[[str], Blob]) -> LabelResult:
        result = LabelResult()
        try:
            result.labels = self._labels(self._placed(header, result), open_file, result)
        except BadFileError as error:
            result.problem, result.notices = str(error), []
        return result

    def _placed(self, header: Header, result: LabelResult) -> Header:
        """With what its world file and --source-gsd say."""
        header = replace(header, given_gsd=None)
        is_stated = gsd_of(header) is not None
        if self.world and not header.georeference:
            header = replace(header, georeference=with_corners(self.image, self.world, header))
        result.given_gsd = None if is_stated else gsd_of(header) or self.options.source_gsd
        header = replace(header, given_gsd=result.given_gsd)
        try:
            resize_factor(header, self.options.gsd)
        except BadFileError as error:
            raise BadFileError(self.problem or f"{self.image}: {error}") from None
        return header

    def _labels(
        self, header: Header, open_file: Callable[[str], Blob], result: LabelResult
    ) -> Labels | None:
        if self.problem:
            raise BadFileError(self.problem)
        mentions = [
            c for path in self.own if (c := self._own_mention(path, open_file(path), result))
        ]
        mentions += self.mentions
        wanted = f"{self.options.hint}-".startswith
        doubts = [self.doubt] if self.doubt else []
        for is_wanted in (True, False):
            chosen = [mention for mention in mentions if wanted(f"{mention.format}-") == is_wanted]
            with np.errstate(all="ignore"):  # Cleaning reports what overflows.
                versions = self._read(chosen, header, doubts, result) if chosen else []
            if versions:
                best = agreed(versions)
                result.notices += best.notices
                if best.format == "geojson":
                    result.evidence[FROM_LAYER] = 1
                return best.labels
        if doubts:
            raise BadFileError(doubts[0])
        return None

    def _own_mention(self, path: str, blob: Blob, result: LabelResult) -> Mention | None:
        def unclear(message: str, kind: Kind) -> Mention:
            result.notices.append(notice(path, message, kind))
            return Mention(path, "unread", DeferredError(UnclearFileError(message)))

        file = LabelFile(path, blob, self.options, True, self.keypoints, self.flight_evidence)
        try:
            found = read_file(file)
        except BadFileError as error:
            # Broken JSON or XML may be only a camera's sidecar.
            if isinstance(error, UnparsedFileError) and not _surely_labels(file):
                return unclear(str(error), "other")
            return Mention(path, "unread", DeferredError(error))
        if found and found.problem:
            return unclear(found.problem, "labels")
        if found and found.tracks:
            raise file.error(None, "holds a video's tracks, but has an image's name; rename it")
        if found and len(found.entries) > 1:
            first, second, *_ = found.entries
            raise file.error(
                None,
                f"is named after one image but lists several ({quoted(first)}, {quoted(second)}); "
                f"rename it to annotations{paths.suffix_of(path)}",
            )
        if not found or not (entry := found.entry or next(iter(found.entries.values()), None)):
            result.notices.append(notice(path, NO_LABELS, "other"))
            return None
        if path in self.rivals and not self._is_meant(found):
            return None
        result.evidence.update(found.evidence)
        return Mention(path, found.format, entry)

    def _is_meant(self, file: ParsedFile) -> bool:
        """Whether a file that fits several images by its own name is for this one."""
        if file.mapped:  # Its coordinates say where it lies on each.
            return True
        rivals = self.rivals[file.path]
        stated = {paths.parts_of(name)[-1:] for name in file.entries}
        named = [image for image in rivals if (paths.name_of(image),) in stated]
        if len(named) != 1:
            one_folder = len(set(map(paths.folder_of, rivals))) == 1
            whole_name = rivals[0].rpartition("/")[2] + paths.suffix_of(file.path)
            remedy = f"name it in full, as in {whole_name}" if one_folder else "put it beside it"
            raise BadFileError(
                f"{file.path}: could be for {rivals[0]} or {rivals[1]}; "
                f"to say which image is meant, {remedy}"
            )
        return named == [self.image]

    def _read(
        self, mentions: list[Mention], header: Header, doubts: list[str], result: LabelResult
    ) -> list[FileLabels]:
        """Add to `doubts` the cause of each file that is unclear."""
        versions = []
        for mention in mentions:
            try:
                raw = mention.entry.parse(header)
            except UnclearFileError as error:
                doubts.append(str(error))
                continue
            if raw:
                if mention.is_layer:
                    result.evidence[mention.path] = len(raw.objects) + sum(raw.lost.values())
                raw = with_class_list(raw, self.classes)
                labels, notices = clean(raw, header, self.options)
                versions.append(
                    FileLabels(
                        mention.path,
                        mention.format,
                        labels,
                        raw.numbered,
                        notices,
                        mention.is_layer,
                    )
                )
        return versions


def _surely_labels(file: LabelFile) -> bool:
    return paths.suffix_of(file.path) == ".txt" or may_hold_labels(file)
