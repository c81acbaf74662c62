"""Which tiles each rank and loader worker reads, and when. Arithmetic only, so none need talk.

An epoch is a sequence of the split's tiles, in shuffled blocks of neighbours. Each rank takes a
slice of it, and each of its workers a slice of that, which it reads one shuffle buffer at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.core.errors import UsageError
from skytile.dataset.shards import format_of
from skytile.dataset.snapshot import Shard

BUFFER_BYTES = 64 << 20
# Neighbours show the same few sources, so a small split is cut finer.
_BLOCKS_PER_RANK = 256
# Each use of randomness has a generator of its own.
_BLOCK_ORDER, _BUFFER_ORDER, _AUGMENTATION, _REPEATS = range(4)


class ShuffleBuffer(NamedTuple):
    """Tiles in the order in which they are given out."""

    epoch: int
    shard: Ints  # (n,) position among the split's shards
    position: Ints  # (n,) in that shard
    place: Ints  # (n,) place in the epoch's sequence, which seeds the tile's augmentation


@dataclass(frozen=True, eq=False)
class Order:
    shards: Sequence[Shard]
    training: bool
    batch_size: int = 1
    seed: int = 0
    rank: int = 0
    world_size: int = 1
    repeats: Floats | None = None  # how often each tile comes in an epoch, on average; 1 or more

    def __post_init__(self) -> None:
        if not 0 <= self.rank < self.world_size:
            raise UsageError(f"rank is {self.rank}; use 0 to world_size - 1")
        if self.batch_size < 1 or self.seed < 0:
            raise UsageError("batch_size must be 1 or more, and seed 0 or more")

    @cached_property
    def _tiles(self) -> int:
        return sum(shard.tiles for shard in self.shards)

    @cached_property
    def indices(self) -> range:
        """This rank's slice. In training the sequence wraps round, to fill every rank's batches."""
        total = self._tiles if self.repeats is None else round(self.repeats.sum())
        if self.training:
            total += -total % (self.batch_size * self.world_size)
        return range(*(total * rank // self.world_size for rank in (self.rank, self.rank + 1)))

    @property
    def steps(self) -> int:
        return -(-len(self.indices) // self.batch_size)

    def buffers(self, steps: range) -> Iterator[ShuffleBuffer]:
        """The tiles of a worker that makes these batches, counted from the start of epoch 0."""
        while steps:
            epoch, first = divmod(steps.start, self.steps)
            count = min(len(steps), len(range(first, self.steps, steps.step)))
            yield from self._buffers(epoch, first, count, workers=steps.step)
            steps = steps[count:]

    def augmentation_rng(self, epoch: int, index: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, epoch, _AUGMENTATION, index])

    def _buffers(self, epoch: int, first: int, count: int, workers: int) -> Iterator[ShuffleBuffer]:
        """For `count` batches from `first` on. A worker makes every `workers`-th batch."""
        done, worker = divmod(first, workers)
        own = self._worker_indices(worker, workers)
        wanted = range(done * self.batch_size, (done + count) * self.batch_size)
        shard, start, length = self._blocks(epoch).T
        ends = length.cumsum()
        size = max(1, BUFFER_BYTES * self._tiles // sum(shard.bytes for shard in self.shards))
        for offset in range(wanted.start // size * size, min(wanted.stop, len(own)), size):
            index = np.array(own[offset : offset + size])
            if self.training:
                np.random.default_rng([self.seed, epoch, _BUFFER_ORDER, index[0]]).shuffle(index)
            index = index[max(wanted.start - offset, 0) : wanted.stop - offset]
            place = index % ends[-1]  # where the sequence has wrapped round
            block = np.searchsorted(ends, place, side="right")
            position = start[block] + place - (ends - length)[block]
            yield ShuffleBuffer(epoch, shard[block], position, index)

    def _worker_indices(self, worker: int, workers: int) -> range:
        """The tiles of batches `worker`, `worker + workers`, ... Only the last may be short."""
        indices = self.indices
        sizes = [len(range(i, self.steps, workers)) * self.batch_size for i in range(worker + 1)]
        if (last := (self.steps - 1) % workers) <= worker:
            sizes[last] -= -len(indices) % self.batch_size
        return indices[sum(sizes[:-1]) : sum(sizes)]

    def _blocks(self, epoch: int) -> Ints:
        rows = blocks(self.shards, self._tiles // (_BLOCKS_PER_RANK * self.world_size))
        if self.repeats is not None:
            rows = np.concatenate([rows, self._repeated(self.repeats, epoch)])
        if self.training:
            return np.random.default_rng([self.seed, epoch, _BLOCK_ORDER]).permutation(rows)
        return rows

    def _repeated(self, repeats: Floats, epoch: int) -> Ints:
        """A block for each repeat. Systematic sampling rounds each tile's factor up or down, and
        unlike a coin for each tile gives every epoch the same length."""
        ends = (repeats - 1).cumsum()
        count = round(repeats.sum()) - self._tiles
        offset = np.random.default_rng([self.seed, epoch, _REPEATS]).random()
        tile = np.searchsorted(ends, (np.arange(count) + offset) / count * ends[-1], side="right")
        starts = np.cumsum([0, *(shard.tiles for shard in self.shards)])
        shard = np.searchsorted(starts, tile, side="right") - 1
        return np.column_stack([shard, tile - starts[shard], np.ones_like(tile)])


def blocks(shards: Sequence[Shard], most_tiles: int) -> Ints:
    """(n, 3) shard, first position and length of runs that hold each tile once."""
    rows = []
    for number, shard in enumerate(shards):
        fitting = format_of(shard.path).LOADER_BLOCK_BYTES * shard.tiles // shard.bytes
        length = max(1, min(fitting, most_tiles))
        starts = np.arange(0, shard.tiles, length)
        lengths = np.minimum(length, shard.tiles - starts)
        rows.append(np.column_stack([np.full_like(starts, number), starts, lengths]))
    return np.concatenate(rows)
