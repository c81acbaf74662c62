"""Files in SOURCE that a run did not use, each with the reason."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from skytile.core.text import first_few

# "labels": an unread file that seems to hold labels. "rows": a file that was read, and some of
# whose labels are missing or faulty. "other": any other unread file, such as a flight log.
Kind = Literal["labels", "rows", "other"]
_KINDS: tuple[Kind, ...] = ("labels", "rows", "other")
_FILES_KEPT = 50


class Notice(NamedTuple):
    path: str
    reason: str  # follows the path directly: ": is a video", or ":3: has a bad row"
    kind: Kind


def notice(path: str, message: str, kind: Kind) -> Notice:
    """The message may start with the path, as those of errors do."""
    starts_with_path = message.startswith((f"{path}:", f"{path},"))
    return Notice(path, message[len(path) :] if starts_with_path else f": {message}", kind)


@dataclass(frozen=True, slots=True)
class NoticeGroup:
    """Files with one reason."""

    reason: str
    kind: Kind
    count: int
    files: tuple[str, ...]  # the first few

    @property
    def loses_labels(self) -> bool:
        return self.kind != "other"

    def __str__(self) -> str:
        first, *others = self.files
        likewise = f" Likewise {first_few(others, total=self.count - 1)}." if others else ""
        return f"{first}{self.reason}.{likewise}"


def grouped(notices: Iterable[Notice]) -> list[NoticeGroup]:
    """The gravest kind first."""
    files: dict[tuple[str, Kind], list[str]] = defaultdict(list)
    for each in sorted(set(notices), key=lambda each: (_KINDS.index(each.kind), each)):
        files[each.reason, each.kind].append(each.path)
    return [
        NoticeGroup(reason, kind, len(paths), tuple(paths[:_FILES_KEPT]))
        for (reason, kind), paths in files.items()
    ]
