"""Which tiles each rank and loader worker reads, and when. Arithmetic only, so none need talk.

An epoch lines up the split's tiles in shuffled blocks of neighbours. Each rank takes a stretch of
that line, and each of its workers a stretch of that, which it reads and shuffles a pool at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Ints
from skytile.core.errors import UsageError
from skytile.dataset.snapshot import Shard

POOL_BYTES = 64 << 20
# A block is one ranged read. Parquet is read by whole row groups, so short blocks waste more.
_BLOCK_BYTES = {"tar": 4 << 20, "parquet": 16 << 20}
# Neighbours show the same few sources, so a small split is cut finer.
_BLOCKS_PER_RANK = 256
# Each use of chance has a stream of its own.
_BLOCK_ORDER, _POOL_ORDER, _AUGMENTATION = range(3)


class Pool(NamedTuple):
    """Tiles in the order in which they are given out."""

    epoch: int
    shard: Ints  # (n,) position among the split's shards
    position: Ints  # (n,) in that shard
    turn: Ints  # (n,) place in the epoch's line, which seeds the tile's augmentation


@dataclass(frozen=True)
class Order:
    shards: Sequence[Shard]
    training: bool
    batch_size: int = 1
    seed: int = 0
    rank: int = 0
    world_size: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.rank < self.world_size:
            raise UsageError(f"rank is {self.rank}; use 0 to world_size - 1")
        if self.batch_size < 1 or self.seed < 0:
            raise UsageError("batch_size must be 1 or more, and seed 0 or more")

    @property
    def turns(self) -> range:
        """This rank's stretch. In training the line wraps round, to fill every rank's batches."""
        total = sum(shard.tiles for shard in self.shards)
        if self.training:
            total += -total % (self.batch_size * self.world_size)
        return range(*(total * rank // self.world_size for rank in (self.rank, self.rank + 1)))

    @property
    def steps(self) -> int:
        return -(-len(self.turns) // self.batch_size)

    def pools(self, steps: range) -> Iterator[Pool]:
        """The tiles of a worker that makes these batches, counted from the start of epoch 0."""
        while steps:
            epoch, first = divmod(steps.start, self.steps)
            count = min(len(steps), len(range(first, self.steps, steps.step)))
            yield from self._pools(epoch, first, count, workers=steps.step)
            steps = steps[count:]

    def augmentation_rng(self, epoch: int, turn: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, epoch, _AUGMENTATION, turn])

    def _pools(self, epoch: int, first: int, count: int, workers: int) -> Iterator[Pool]:
        """For `count` batches from `first` on. A worker's lane is every `workers`-th batch."""
        done, lane = divmod(first, workers)
        stretch = self._stretch(lane, workers)
        wanted = range(done * self.batch_size, (done + count) * self.batch_size)
        shard, start, length = self._blocks(epoch).T
        ends = length.cumsum()
        size = max(1, POOL_BYTES * int(ends[-1]) // sum(shard.bytes for shard in self.shards))
        for offset in range(wanted.start // size * size, min(wanted.stop, len(stretch)), size):
            turn = np.array(stretch[offset : offset + size])
            if self.training:
                np.random.default_rng([self.seed, epoch, _POOL_ORDER, turn[0]]).shuffle(turn)
            turn = turn[max(wanted.start - offset, 0) : wanted.stop - offset]
            place = turn % ends[-1]  # where the line has wrapped round
            block = np.searchsorted(ends, place, side="right")
            yield Pool(epoch, shard[block], start[block] + place - (ends - length)[block], turn)

    def _stretch(self, lane: int, workers: int) -> range:
        """The tiles of batches `lane`, `lane + workers`, ... Only the last batch may be short."""
        turns = self.turns
        sizes = [len(range(i, self.steps, workers)) * self.batch_size for i in range(lane + 1)]
        if (last := (self.steps - 1) % workers) <= lane:
            sizes[last] -= -len(turns) % self.batch_size
        return turns[sum(sizes[:-1]) : sum(sizes)]

    def _blocks(self, epoch: int) -> Ints:
        limit = sum(shard.tiles for shard in self.shards) // (_BLOCKS_PER_RANK * self.world_size)
        rows = blocks(self.shards, limit)
        if self.training:
            return np.random.default_rng([self.seed, epoch, _BLOCK_ORDER]).permutation(rows)
        return rows


def blocks(shards: Sequence[Shard], most_tiles: int) -> Ints:
    """(n, 3) shard, first position and length of runs that hold each tile once."""
    rows = []
    for number, shard in enumerate(shards):
        fitting = _BLOCK_BYTES[shard.path.rpartition(".")[2]] * shard.tiles // shard.bytes
        length = max(1, min(fitting, most_tiles))
        starts = np.arange(0, shard.tiles, length)
        lengths = np.minimum(length, shard.tiles - starts)
        rows.append(np.column_stack([np.full_like(starts, number), starts, lengths]))
    return np.concatenate(rows)
