"""How a JPEG's blocks are arranged, and what an EXIF orientation does to that."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from skytile.core.arrays import Ints

Pair = tuple[int, int]  # across, down

# Where in an 8 x 8 block, read row by row, each coefficient of the stream belongs.
ZIGZAG = np.array(
    sorted(range(64), key=lambda i: (i // 8 + i % 8, i if (i // 8 + i % 8) % 2 else -i))
)
UNZIGZAG = np.argsort(ZIGZAG)
SWAPPED = UNZIGZAG[ZIGZAG % 8 * 8 + ZIGZAG // 8]  # each one's partner across the diagonal


class Geometry:
    """The stream is rows of MCUs, and an MCU is a few blocks of each component in turn."""

    def __init__(self, size: Pair, samplings: tuple[Pair, ...]) -> None:
        self.size: Ints = np.array(size)  # in pixels
        self.samplings: Ints = np.array(samplings)  # the blocks of each component in an MCU
        self.mcu_size: Ints = 8 * self.samplings.max(0)
        self.mcus: Ints = -(-self.size // self.mcu_size)
        # The component of each block in an MCU
        self.mcu_components: Ints = np.repeat(np.arange(len(samplings)), self.samplings.prod(1))
        self.blocks = int(self.mcus.prod()) * len(self.mcu_components)

    def first_block(self, component: int) -> int:
        return int(self.mcu_components.searchsorted(component))


# The frames of a flight share one, so plans that are made for it can be kept too.
geometry_of = lru_cache(256)(Geometry)


class Orientation(NamedTuple):
    """An EXIF orientation. To make a picture upright, first swap its axes, then mirror them."""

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
        return xy[..., ::-1] if self.swap else xy

    def margin(self, stored: Geometry) -> Ints:
        """The padding of the last MCUs, in pixels, where mirroring brings it to the left or top."""
        return self.upright(-stored.size % stored.mcu_size) * self.mirror

    def signs(self) -> Ints:
        """For an upright block, in zigzag order: mirroring negates the odd frequencies."""
        down, across = np.divmod(ZIGZAG, 8)
        return np.asarray((-1) ** (across * self.mirror[0] + down * self.mirror[1]))

    def block_offsets(self, stored: Geometry, component: int, axis: int, upright: Ints) -> Ints:
        """What upright columns (axis 0) or rows (1) of a component add to a block's number.

        Those past the edge count as the last.
        """
        stored_axis, sampling = axis ^ self.swap, stored.samplings[component]
        last = stored.mcus[stored_axis] * sampling[stored_axis] - 1
        inside = np.minimum(upright, last)
        mcu, block = np.divmod(
            last - inside if self.mirror[axis] else inside, sampling[stored_axis]
        )
        if stored_axis == 0:
            return np.asarray(
                mcu * len(stored.mcu_components) + stored.first_block(component) + block
            )
        return np.asarray(mcu * len(stored.mcu_components) * stored.mcus[0] + block * sampling[0])
