"""What a format adds to the copied images."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from skytile.dataset.reader import Reader
from skytile.dataset.sample import Record, Tile
from skytile.export.ignored import IgnoredPieces

if TYPE_CHECKING:
    from skytile.export.prelabels import Prelabels


class Copied(NamedTuple):
    name: str  # of the image file
    record: Record
    is_blanked: bool
    scores: Sequence[float] | None = None  # of the objects, where they are pre-labels


@dataclass
class Layout(ABC):
    data: Reader
    splits: Sequence[str]  # those that have tiles
    shapes: str
    url: str
    classes: Sequence[str]  # the dataset's, and any others of the pre-labels
    prelabels: "Prelabels | None"

    @cached_property
    def ignored_pieces(self) -> IgnoredPieces:
        """First asked for by `add`, so it never travels to the workers."""
        return IgnoredPieces(self.data, slivers=True)

    @abstractmethod
    def index_paths(self) -> list[str]:
        """The files that a trainer is pointed at."""

    @abstractmethod
    def index(self, path: str) -> bytes:
        """Asked for once every tile has been added."""

    @abstractmethod
    def add(self, split: str, tile: Copied) -> None:
        """Called in the dataset's order, on the driver."""

    def image_path(self, split: str, name: str) -> str:
        return f"images/{split}/{name}"

    def label_paths(self, split: str, key: str) -> list[str]:
        return []

    def label_files(self, split: str, record: Record) -> list[bytes]:
        """One for each of `label_paths`, or none. Called on workers."""
        return []

    def blanked_image(self, tile: Tile) -> bytes | None:
        """What to write in place of the tile's own bytes, if anything. Called on workers."""
        return None

    def remarks(self) -> Iterator[str]:
        yield from ()
