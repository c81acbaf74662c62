"""A source as the pipeline knows it, and as a row of the sources manifest keeps it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from skytile.core.grid import Grid
from skytile.core.hashing import digest
from skytile.core.header import Header
from skytile.core.notices import Notice
from skytile.core.objects import Labels

Status = Literal["tiled", "skipped", "buffer", "duplicate", "set_aside"]

# The values in `Source.zones`. A window that touches two zones is withheld.
WITHHELD = 0
ZONES = {"train": 1, "val": 2, "test": 3}
ALL_WITHHELD = Grid(1, bytes([WITHHELD]))
# The split of an orthomosaic whose zones belong to several.
MIXED = "mixed"
# Enough for the headers of nearly every camera's files, in one request.
HEAD_BYTES = 128 << 10


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    # From the listing
    path: str  # relative to SOURCE
    flight: str
    size: int
    stamp: str  # the store's mark of this version of the file
    label_stamp: str = ""  # the same, over every label file that bears on it

    # From its header and labels
    header: Header | None = None
    labels: Labels | None = None  # None is unlabelled, which is not the same as empty
    evidence: Mapping[str, int] = field(default_factory=dict)  # see `labels.request.Finding`
    notices: Sequence[Notice] = ()  # of its own files
    given_split: str | None = None  # by the user's own folders or lists
    version: str = ""  # changes with the pixels; survives a new stamp on the same bytes
    head_checksum: str = ""  # of the size and the first bytes: equal for identical files
    checksum: str | None = None  # of the whole file, once that has been read

    # From splitting
    split: str | None = None  # train, val or test, once drawn; kept while a source is out of use
    zones: Grid | None = None  # where only parts of it may be used, or parts differ in split
    footprint: tuple[float, ...] | None = None
    status: Status = "tiled"
    reason: str | None = None

    # From planning and writing
    damage: str | None = None  # found by cutting, so it matters only while it needs tiles
    # Objects that are in a tile, by split and class
    tally: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    lost: Mapping[str, int] = field(default_factory=dict)  # objects in no tile, by reason
    notes: Mapping[str, int] = field(default_factory=dict)
    parts: Mapping[str, str] = field(default_factory=dict)  # id of each part, and its shard

    @property
    def in_use(self) -> bool:
        return self.status not in ("set_aside", "duplicate")

    def set_aside(self, reason: str) -> "Source":
        return replace(self, status="set_aside", reason=reason)


def head_checksum(size: int, head: bytes) -> str:
    return digest(size, head)
