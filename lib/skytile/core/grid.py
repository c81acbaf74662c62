"""A coarse map stretched over a source: which split owns each part, or which parts are blank."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skytile.core.arrays import Bools, Bytes, Ints


@dataclass(frozen=True, slots=True)
class Grid:
    columns: int
    cells: bytes  # row by row

    @classmethod
    def of(cls, cells: Bytes | Bools) -> Self:
        return cls(cells.shape[1], cells.astype(np.uint8).tobytes())

    @property
    def array(self) -> Bytes:
        return np.frombuffer(self.cells, np.uint8).reshape(-1, self.columns)

    def within(self, value: int, xywh: Ints, size: tuple[int, int]) -> Bools:
        """Which windows of a source of this size touch only cells that hold `value`."""
        others = np.pad(self.array != value, ((1, 0), (1, 0))).cumsum(0).cumsum(1)
        shape = np.array(self.array.shape[::-1])
        left, top = (xywh[:, :2] * shape // size).T
        right, bottom = np.minimum(-(-(xywh[:, :2] + xywh[:, 2:]) * shape // size), shape).T
        touched = (
            others[bottom, right] - others[top, right] - others[bottom, left] + others[top, left]
        )
        return np.asarray(touched == 0)
