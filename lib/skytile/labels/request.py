"""Reads one image's labels, on a worker."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skytile.core.errors import BadFileError
from skytile.core.header import Header
from skytile.core.objects import Labels, Objects
from skytile.labels import paths
from skytile.labels.agreement import Account, agreed
from skytile.labels.classes import ClassList, with_class_list
from skytile.labels.cleaning import clean
from skytile.labels.label_file import LabelFile, UnparsedFileError, quoted
from skytile.labels.reading import read_file
from skytile.labels.records import Entry, UnclearFileError
from skytile.labels.signs import may_hold_labels


@dataclass(frozen=True, slots=True)
class Claim:
    """A file that speaks of the image, and has yet to be read against its header."""

    path: str
    format: str
    entry: Entry


@dataclass(frozen=True, slots=True)
class Request:
    image: str
    given_split: str | None
    own: tuple[str, ...]  # the files that are named after the image
    claims: tuple[Claim, ...]  # of shared files
    classes: ClassList | None
    keypoints: bool
    hint: str | None  # --label-format
    problem: str | None  # sets the image aside, whatever its files say
    doubt: str | None  # a file in scope that could not be read
    empty_by_default: bool  # with no labels it is empty, rather than unlabelled

    def resolve(self, header: Header, read: Callable[[str], bytes]) -> Labels | None:
        """The image's labels, or None if it is unlabelled. BadFileError sets it aside."""
        if self.problem:
            raise BadFileError(self.problem)
        claims = [claim for path in self.own if (claim := self._own_claim(path, read(path)))]
        claims += self.claims
        wanted = (self.hint or "").partition("-")[0]
        doubts = [self.doubt] if self.doubt else []
        chosen = [claim for claim in claims if claim.format == wanted]
        others = [claim for claim in claims if claim.format != wanted]
        with np.errstate(all="ignore"):  # Cleaning reports what overflows.
            accounts = self._read(chosen, header, doubts) or self._read(others, header, doubts)
        if accounts:
            return agreed(accounts)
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

    def _read(self, claims: list[Claim], header: Header, doubts: list[str]) -> list[Account]:
        """Add to `doubts` the cause of each file that is unclear."""
        accounts = []
        for claim in claims:
            try:
                draft = claim.entry.draft(header)
            except UnclearFileError as error:
                doubts.append(str(error))
                continue
            if draft:
                draft = with_class_list(draft, self.classes)
                labels = clean(draft, header)
                accounts.append(Account(claim.path, claim.format, labels, draft.numbered))
        return accounts


@dataclass(frozen=True, slots=True)
class _Refusal:
    """Holds an error back, since `--label-format` may choose another file."""

    error: BadFileError

    def draft(self, header: Header) -> None:
        raise self.error


def _surely_labels(file: LabelFile) -> bool:
    return paths.suffix_of(file.path) == ".txt" or may_hold_labels(file)
