"""A source: one full image, and what is known of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from skytile.core.hashing import digest
from skytile.geometry.grid import Grid
from skytile.geometry.objects import Labels
from skytile.sources.header import Header

Status = Literal["tiled", "skipped", "buffer", "duplicate", "set_aside"]
OUT_OF_USE = ("set_aside", "duplicate")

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
    """One row of the sources manifest, for code that takes a source at a time. It is only read:
    steps change the table itself. A column that the row was read without has its default."""

    path: str  # relative to SOURCE
    flight: str = ""
    size: int = 0
    stamp: str = ""  # the store's mark of this version of the file
    version: str = ""  # changes with the bytes; survives a new stamp if the checksum is known
    head_checksum: str = ""  # of the size and the first bytes: equal for identical files
    header: Header | None = None
    labels: Labels | None = None  # None is unlabelled, which is not the same as empty
    split: str | None = None  # train, val or test, once drawn; kept while a source is out of use
    zones: Grid | None = None  # where only parts of it may be used, or parts differ in split
    footprint: tuple[float, ...] | None = None
    status: Status = "tiled"
    reason: str | None = None
    # Objects that are in a tile, by split and class; and those in none, by reason
    tally: Mapping[str, Mapping[int, int]] = field(default_factory=dict)
    lost: Mapping[str, int] = field(default_factory=dict)
    parts: Mapping[str, str] = field(default_factory=dict)  # id of each part, and its shard

    @property
    def in_use(self) -> bool:
        return self.status not in OUT_OF_USE


def head_checksum(size: int, head: bytes) -> str:
    return digest(size, head)
