"""What an EXIF orientation does to a JPEG's grid of blocks, and to each block."""

from typing import NamedTuple, Self

import numpy as np

from skytile.core.arrays import Ints
from skytile.images.jpeg.markers import ZIGZAG, Layout


class Turn(NamedTuple):
    """The way from stored to upright: first swap the axes, then mirror them."""

    swap: bool
    mirror: tuple[bool, bool]  # x, y

    @classmethod
    def of(cls, orientation: int) -> Self:
        swap = orientation in (5, 6, 7, 8)
        return cls(swap, (orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)))

    @property
    def changes(self) -> bool:
        return self.swap or any(self.mirror)

    def upright(self, xy: Ints) -> Ints:
        """Sizes or counts along the stored axes, put in the order of the upright ones."""
        return xy[::-1] if self.swap else xy

    def margin(self, layout: Layout) -> Ints:
        """The padding of the last MCUs, in pixels, where mirroring brings it to the left or top."""
        return self.upright(-layout.size % layout.mcu_size) * self.mirror

    def places(self) -> Ints:
        """Where in an upright block, read row by row, each coefficient of the stream belongs."""
        return ZIGZAG % 8 * 8 + ZIGZAG // 8 if self.swap else ZIGZAG

    def signs(self) -> Ints:
        """For an upright block, row by row: mirroring negates the odd frequencies."""
        down, across = np.divmod(np.arange(64), 8)
        return np.asarray((-1) ** (across * self.mirror[0] + down * self.mirror[1]))

    def block_offsets(self, layout: Layout, component: int, axis: int, upright: Ints) -> Ints:
        """What upright columns (axis 0) or rows (1) of a component add to a block's number.

        Those past the edge count as the last.
        """
        across, down = layout.components[component].sampling
        stored_axis = axis ^ self.swap
        in_mcu = (across, down)[stored_axis]
        last = layout.mcus[stored_axis] * in_mcu - 1
        inside = np.minimum(upright, last)
        mcu, block = np.divmod(last - inside if self.mirror[axis] else inside, in_mcu)
        if stored_axis == 0:
            return np.asarray(
                mcu * len(layout.owners) + block + layout.owners.searchsorted(component)
            )
        return np.asarray(mcu * len(layout.owners) * layout.mcus[0] + block * across)
