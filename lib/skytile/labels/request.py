"""Reads one image's labels, on a worker."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.core.header import Header
from skytile.core.notices import Kind, Notice, notice
from skytile.core.objects import Labels
from skytile.labels import paths
from skytile.labels.agreement import Account, agreed
from skytile.labels.classes import ClassList, with_class_list
from skytile.labels.cleaning import clean
from skytile.labels.label_file import LabelFile, UnparsedFileError, quoted
from skytile.labels.reading import NO_LABELS, read_file
from skytile.labels.records import Entry, Refusal, Shared, UnclearFileError
from skytile.labels.signs import may_hold_labels
from skytile.labels.yolo_rows import Evidence

FROM_LAYER = "labelled by a map layer"


@dataclass(frozen=True, slots=True)
class Claim:
    """A file that speaks of the image, and has yet to be read against its header."""

    path: str
    format: str
    entry: Entry
    is_layer: bool = False  # each of its features is for whichever raster it lies on


@dataclass(slots=True)
class Finding:
    """What an image's label files come to."""

    labels: Labels | None = None  # None is unlabelled
    problem: str | None = None  # sets the image aside
    notices: list[Notice] = field(default_factory=list)
    # What YOLO rows show about their flight; FROM_LAYER; by a layer's path, the features taken
    evidence: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, slots=True)
class Request:
    image: str
    given_split: str | None
    own: tuple[str, ...]  # the files that are named after the image
    rivals: Mapping[str, Sequence[str]]  # for those that fit several images, all of them
    claims: tuple[Claim, ...]  # of shared files
    classes: ClassList | None
    keypoints: bool
    hint: str | None  # --label-format
    problem: str | None  # sets the image aside, whatever its files say
    doubt: str | None  # a file in scope that could not be read
    flight_evidence: Evidence | None = None  # without it, each file is judged by its own rows

    def resolve(self, header: Header, open_file: Callable[[str], Blob]) -> Finding:
        finding = Finding()
        try:
            finding.labels = self._labels(header, open_file, finding)
        except BadFileError as error:
            finding.problem, finding.notices = str(error), []
        return finding

    def _labels(
        self, header: Header, open_file: Callable[[str], Blob], finding: Finding
    ) -> Labels | None:
        if self.problem:
            raise BadFileError(self.problem)
        claims = [c for path in self.own if (c := self._own_claim(path, open_file(path), finding))]
        claims += self.claims
        wanted = (self.hint or "").partition("-")[0]
        doubts = [self.doubt] if self.doubt else []
        for is_wanted in (True, False):
            chosen = [claim for claim in claims if (claim.format == wanted) == is_wanted]
            with np.errstate(all="ignore"):  # Cleaning reports what overflows.
                accounts = self._read(chosen, header, doubts, finding) if chosen else []
            if accounts:
                best = agreed(accounts)
                finding.notices += best.notices
                if best.format == "geojson":
                    finding.evidence[FROM_LAYER] = 1
                return best.labels
        if doubts:
            raise BadFileError(doubts[0])
        return None

    def _own_claim(self, path: str, blob: Blob, finding: Finding) -> Claim | None:
        def unclear(message: str, kind: Kind) -> Claim:
            finding.notices.append(notice(path, message, kind))
            return Claim(path, "unread", Refusal(UnclearFileError(message)))

        file = LabelFile(path, blob, self.hint, True, self.keypoints, self.flight_evidence)
        try:
            found = read_file(file)
        except BadFileError as error:
            # Broken JSON or XML may be only a camera's sidecar.
            if isinstance(error, UnparsedFileError) and not _surely_labels(file):
                return unclear(str(error), "other")
            return Claim(path, "unread", Refusal(error))
        if found and found.problem:
            return unclear(found.problem, "labels")
        if found and len(found.entries) > 1:
            first, second, *_ = found.entries
            raise file.error(
                None,
                f"is named after one image but lists several ({quoted(first)}, {quoted(second)}); "
                f"rename it to annotations{paths.suffix_of(path)}",
            )
        if not found or not (entry := found.entry or next(iter(found.entries.values()), None)):
            finding.notices.append(notice(path, NO_LABELS, "other"))
            return None
        if path in self.rivals and not self._is_meant(found):
            return None
        finding.evidence.update(found.evidence)
        return Claim(path, found.format, entry)

    def _is_meant(self, file: Shared) -> bool:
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
        self, claims: list[Claim], header: Header, doubts: list[str], finding: Finding
    ) -> list[Account]:
        """Add to `doubts` the cause of each file that is unclear."""
        accounts = []
        for claim in claims:
            try:
                draft = claim.entry.draft(header)
            except UnclearFileError as error:
                doubts.append(str(error))
                continue
            if draft:
                if claim.is_layer:
                    finding.evidence[claim.path] = len(draft.objects) + sum(draft.lost.values())
                draft = with_class_list(draft, self.classes)
                labels, notices = clean(draft, header)
                accounts.append(Account(claim.path, claim.format, labels, draft.numbered, notices))
        return accounts


def _surely_labels(file: LabelFile) -> bool:
    return paths.suffix_of(file.path) == ".txt" or may_hold_labels(file)
