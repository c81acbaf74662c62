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
        left, top, right, bottom = cells_under(xywh, size, self.array.shape[::-1])
        touched = (
            others[bottom, right] - others[top, right] - others[bottom, left] + others[top, left]
        )
        return np.asarray(touched == 0)

    def all_in_cells(self, value: int, shape: tuple[int, ...]) -> Bools:
        """Which cells of another grid over the same source touch only cells that hold `value`."""
        down, across = np.indices(shape).reshape(2, -1)
        squares = np.column_stack([across, down, np.ones((len(down), 2), np.int64)])
        return self.within(value, squares, (shape[1], shape[0])).reshape(shape)


def cells_under(xywh: Ints, size: tuple[int, int], columns_rows: tuple[int, ...]) -> Ints:
    """(4, n) left, top, right and bottom of the cells that each window touches."""
    high = -(-(xywh[:, :2] + xywh[:, 2:]) * columns_rows // size)
    return np.hstack([xywh[:, :2] * columns_rows // size, np.minimum(high, columns_rows)]).T
