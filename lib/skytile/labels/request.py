"""Reads one image's labels, on a worker."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skytile.core.errors import BadFileError
from skytile.core.header import Header
from skytile.core.objects import Labels, Objects
from skytile.labels import paths
from skytile.labels.classes import ClassList, with_class_list
from skytile.labels.cleaning import clean
from skytile.labels.label_file import LabelFile, UnparsedFileError, quoted
from skytile.labels.reading import read_file
from skytile.labels.records import Entry, UnclearFileError
from skytile.labels.signs import may_hold_labels

# One pixel between zero- and one-based tools, and a half for those that round.
_AGREEMENT_PX = 1.51


@dataclass(frozen=True, slots=True)
class Claim:
    path: str
    format: str
    entry: Entry


@dataclass(frozen=True, slots=True)
class _Reading:
    claim: Claim
    labels: Labels
    numbered: bool

    @property
    def merit(self) -> tuple[bool, ...]:
        """Among readings that agree: names, then shapes, then pixels known to be zero-based."""
        objects = self.labels.objects
        shaped = objects.outlines is not None or objects.corners is not None
        return not self.numbered, shaped, self.claim.format != "voc"


@dataclass(frozen=True, slots=True)
class Request:
    image: str
    given_split: str | None
    own: tuple[str, ...]
    claims: tuple[Claim, ...]
    classes: ClassList | None
    keypoints: bool
    hint: str | None
    problem: str | None
    doubt: str | None  # a file in scope that could not be read
    empty_by_default: bool

    def resolve(self, header: Header, read: Callable[[str], bytes]) -> Labels | None:
        """The image's labels, or None if it is unlabelled. BadFileError sets it aside."""
        if self.problem:
            raise BadFileError(self.problem)
        claims = [claim for path in self.own if (claim := self._own_claim(path, read(path)))]
        claims += self.claims
        wanted = (self.hint or "").partition("-")[0]
        doubts = [self.doubt] if self.doubt else []
        for chosen in (True, False):
            group = [claim for claim in claims if (claim.format == wanted) == chosen]
            with np.errstate(all="ignore"):  # Cleaning reports what overflows.
                if group and (readings := self._read(group, header, doubts)):
                    return _agreed(readings)
        if doubts:
            raise BadFileError(doubts[0])
        if not self.empty_by_default:
            return None
        names = self.classes.names if self.classes else ()
        return Labels(Objects.of(), names, {"images with no label file, taken as empty": 1})

    def _own_claim(self, path: str, data: bytes) -> Claim | None:
        file = LabelFile(path, data, self.hint, own=True, keypoints=self.keypoints)
        try:
            found = read_file(file)
        except BadFileError as error:
            # Broken JSON or XML may be only a camera's sidecar.
            unclear = isinstance(error, UnparsedFileError) and not _surely_labels(file)
            return Claim(path, "", _Refusal(UnclearFileError(*error.args) if unclear else error))
        if found is None:
            return None
        if found.problem:
            return Claim(path, "", _Refusal(UnclearFileError(found.problem)))
        if len(found.entries) > 1:
            first, second, *_ = found.entries
            raise file.error(
                None,
                f"is named after one image but lists several ({quoted(first)}, {quoted(second)}); "
                f"rename it to annotations{paths.suffix_of(path)}",
            )
        entry = found.entry or next(iter(found.entries.values()), None)
        return Claim(path, found.format, entry) if entry else None

    def _read(self, claims: list[Claim], header: Header, doubts: list[str]) -> list[_Reading]:
        readings = []
        for claim in claims:
            try:
                draft = claim.entry.draft(header)
            except UnclearFileError as error:
                doubts.append(str(error))
                continue
            if draft:
                draft = with_class_list(draft, self.classes)
                readings.append(_Reading(claim, clean(draft, header), draft.numbered))
        return readings


@dataclass(frozen=True, slots=True)
class _Refusal:
    """Holds an error back, since `--label-format` may choose another file."""

    error: BadFileError

    def draft(self, header: Header) -> None:
        raise self.error


def _surely_labels(file: LabelFile) -> bool:
    return paths.suffix_of(file.path) == ".txt" or may_hold_labels(file)


def _agreed(readings: list[_Reading]) -> Labels:
    best = max(readings, key=lambda reading: reading.merit)
    for other in readings:
        if other is not best and not _agree(best, other):
            first, second = best.claim, other.claim
            remedy = (
                "merge them, remove one, or name one with --labels"
                if first.format == second.format
                else f"choose with --label-format {first.format} or {second.format}"
            )
            raise BadFileError(
                f"{first.path} and {second.path} give different objects "
                f"({len(best.labels.objects)} and {len(other.labels.objects)}); {remedy}"
            )
    return best.labels


def _agree(*readings: _Reading) -> bool:
    """Whether two readings have the same objects, in any order."""
    by_name = not any(reading.numbered for reading in readings)
    codes: dict[str, int] = {}
    points = []
    for reading in readings:
        labels = reading.labels
        # Some formats cannot mark regions to ignore, and leave them out.
        objects = labels.objects[~labels.objects.ignored]
        code = np.array([codes.setdefault(name, len(codes)) for name in labels.names], float)
        apart = code[objects.category] * 2 * _AGREEMENT_PX * by_name
        points.append(np.column_stack([objects.xyxy, apart]))
    first, second = points
    if len(first) != len(second):
        return False
    if (np.abs(first - second) <= _AGREEMENT_PX).all():
        return True
    from scipy.spatial import KDTree

    return all(
        KDTree(one).query(other, p=np.inf)[0].max() <= _AGREEMENT_PX
        for one, other in ((first, second), (second, first))
    )
