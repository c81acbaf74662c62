"""One tile as a shard holds it: an image file and a record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from skytile.core.arrays import Floats, Ints
from skytile.geometry.objects import Outline

Boxes = list[list[float]]  # x, y, width, height in tile pixels


class TileObjects(Struct, omit_defaults=True, gc=False):
    bbox: Boxes
    category: list[int]
    id: list[int]
    visible: list[float]
    # Each of these is present only where the source's labels have it.
    difficult: list[bool] | None = None
    segmentation: list[Outline] | None = None
    corners: list[list[float]] | None = None
    point: list[list[float]] | None = None  # x, y; empty for an object that is no point


class Ignored(Struct, gc=False):
    bbox: Boxes


class Record(Struct, omit_defaults=True, gc=False):
    source: str
    flight: str
    x: int
    y: int
    width: int
    height: int
    scale: float
    objects: TileObjects
    ignored: Ignored
    padding: list[int] | None = None  # pixels added at the right and at the bottom
    crs: str | None = None
    transform: list[float] | None = None
    # Those that users added. In a shard they stand beside the other fields, as they do here.
    columns: dict[str, Any] | None = None

    if not TYPE_CHECKING:  # which would then take any name for a field

        def __getattr__(self, name):
            if name not in (self.columns or ()):
                raise AttributeError(f"this tile's record has no {name!r}")
            return self.columns[name]

    def flat(self) -> dict[str, Any]:
        """As a shard holds it."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        added = fields.pop("columns", {})
        return {**fields, **added}

    @classmethod
    def from_flat(cls, fields: Mapping[str, Any], added: Iterable[str]) -> "Record":
        record = msgspec.convert(fields, cls)
        record.columns = {
            name: fields[name] for name in added if fields.get(name) is not None
        } or None
        return record


class Dropped(NamedTuple):
    """A tile that a user's step dropped."""

    part: str
    window: int
    step: str


class Sample(NamedTuple):
    key: str
    record: Record
    data: bytes | memoryview
    extension: str
    lossless: bool
    ground: tuple[Any, ...] = ()  # the manifest's `ground_columns.GROUND`, if any is known


@dataclass(frozen=True, slots=True)
class Tile:
    """A tile read back from a dataset."""

    key: str
    extension: str
    data: bytes  # the image file, as stored
    record: Record

    def __repr__(self) -> str:
        record = self.record
        return (
            f"<tile {self.key}: {record.width}x{record.height} at ({record.x}, {record.y}) "
            f"of {record.source}, objects: {len(record.objects.id):,}>"
        )

    @property
    def image(self) -> NDArray[Any]:
        """(height, width) or (height, width, bands), in the source's own depth."""
        from skytile.images import decode

        return decode(self.data)

    @property
    def boxes(self) -> Floats:
        """(n, 4) x, y, width, height."""
        return np.array(self.record.objects.bbox, np.float64).reshape(-1, 4)

    @property
    def categories(self) -> Ints:
        return np.array(self.record.objects.category, np.int64)

    @property
    def points(self) -> Floats:
        """(n, 2) x, y, or NaN for an object that is no point."""
        marked = self.record.objects.point or [[]] * len(self.record.objects.id)
        return np.array([each or (np.nan, np.nan) for each in marked], np.float64).reshape(-1, 2)

    @property
    def ignored(self) -> Floats:
        return np.array(self.record.ignored.bbox, np.float64).reshape(-1, 4)
