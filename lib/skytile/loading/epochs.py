"""Counting passes over a dataset, although each loader worker has only a copy of it."""

from typing import Any

import torch
from torch.utils.data import get_worker_info

_RANKS = 64  # that may share one machine's memory
_WORKERS = 512


class EpochCounter:
    """Where the next pass starts, in shared memory.

    Each worker of a pass reads its own slot, and then writes every slot that is its own modulo the
    number of workers. So none needs a lock, and the next pass may have any number of workers.
    Ranks that were forked or spawned share the memory too, and have a row of slots each.
    """

    def __init__(self) -> None:
        self.__setstate__({"_slots": torch.zeros(_RANKS, _WORKERS, 2, dtype=torch.int32)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Plain pickling, as Ray's, gives a copy that is no longer shared.
        self._slots: torch.Tensor = state["_slots"].share_memory_()

    def get(self, rank: int) -> tuple[int, int]:
        """The epoch, and the step in it."""
        epoch, step = self._own(rank)[0].tolist()
        return epoch, step

    def set(self, rank: int | None, epoch: int, step: int = 0) -> None:
        """With no rank, for all that may yet be started."""
        (self._slots if rank is None else self._own(rank)).copy_(torch.tensor([epoch, step]))

    def _own(self, rank: int) -> torch.Tensor:
        row, worker = self._slots[rank % _RANKS], get_worker_info()
        return row[worker.id :: worker.num_workers] if worker else row
