"""One split of a snapshot, as a stream for PyTorch."""

import copy
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, distributed
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from skytile.core.errors import SkytileError, UsageError
from skytile.dataset.reader import Reader
from skytile.loading.augmentation import Augmentation, as_augmentation
from skytile.loading.fetching import fetched, split_shards
from skytile.loading.order import Order
from skytile.loading.packing import Batch, Sample, Slabs, collate
from skytile.loading.parcels import Parcels, as_it_is
from skytile.loading.samples import Drawn, draw


class TorchTiles(IterableDataset[Sample]):
    """Yields `(image, target)`: RGB of (3, height, width), and `boxes`, `labels`, `ignored`, `key`.

    `training` shuffles, and gives all ranks the same number of full batches; it is the default for
    the train split. Otherwise each tile is seen once. `first_label` is the label of class 0.
    """

    collate = staticmethod(collate)

    def __init__(
        self,
        reader: Reader,
        split: str,
        *,
        augment: bool | Augmentation = False,
        batch_size: int = 1,
        training: bool | None = None,
        seed: int = 0,
        first_label: int = 0,
        dtype: torch.dtype = torch.float32,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if dtype != torch.uint8 and not dtype.is_floating_point:
            raise UsageError(f"dtype is {dtype}; use torch.uint8 or a floating-point type")
        own_rank, own_world_size = place_in_group()
        self._order = Order(
            split_shards(reader, split),
            split == "train" if training is None else training,
            batch_size,
            seed,
            own_rank if rank is None else rank,
            own_world_size if world_size is None else world_size,
        )
        self._reader = reader
        self._augmentation = as_augmentation(augment)
        self._first_label = first_label
        self._dtype = dtype
        self._start = torch.zeros(2, dtype=torch.int64)
        self.set_epoch(0)

    def __len__(self) -> int:
        return len(self._order.turns)

    @property
    def steps_per_epoch(self) -> int:
        return self._order.steps

    def set_epoch(self, epoch: int, step: int = 0) -> None:
        """Choose the next pass's shuffle, and leave out its first `step` batches unread."""
        if epoch < 0 or not 0 <= step <= self.steps_per_epoch:
            raise UsageError(f"epoch must be 0 or more, and step 0 to {self.steps_per_epoch}")
        # Shared, so that persistent workers see it.
        self._start.share_memory_().copy_(torch.tensor([epoch, step]))  # type: ignore[no-untyped-call]

    def __iter__(self) -> Iterator[Sample]:
        slabs = Slabs(self._order.batch_size, self._dtype)
        for drawn in self._draw(self._steps()):
            image = drawn.image()
            if get_worker_info():
                image = slabs.copy_of(image)
            yield self._converted(image), drawn.target_tensors()

    def batches(
        self,
        *,
        workers: int = 0,
        device: torch.device | str = "cpu",
        decode_on_device: bool = False,
        steps: int | None = None,
    ) -> Iterator[Batch]:
        """Collated and on `device`: the rest of the epoch, or `steps` that run on into the next.

        Quicker than a DataLoader, because pixels stay bytes, or JPEG, until they are there.
        """
        device, chosen = torch.device(device), self._steps(steps)
        loader = DataLoader(
            Parcels(partial(self._draw, chosen), self._order.batch_size, decode_on_device),
            batch_size=None,
            collate_fn=as_it_is,
            num_workers=min(workers, len(chosen)),
            pin_memory=device.type == "cuda",
        )
        for parcel in loader:
            if isinstance(parcel, SkytileError):
                raise parcel
            yield list(map(self._converted, parcel.images(device))), parcel.targets.unpacked(device)

    def _steps(self, count: int | None = None) -> range:
        epoch, step = self._start.tolist()
        first = epoch * self.steps_per_epoch + step
        if count is None or not self.steps_per_epoch:
            count = self.steps_per_epoch - step
        return range(first, first + count)

    def _own_reader(self) -> Reader:
        # A connection does not survive a fork, and a copy of the store opens its own.
        return copy.deepcopy(self._reader) if get_worker_info() else self._reader

    def _draw(self, steps: range) -> Iterator[Drawn]:
        if worker := get_worker_info():
            steps = steps[worker.id :: worker.num_workers]
        shards = self._order.shards
        for pool, tiles in fetched(self._own_reader(), shards, self._order.pools(steps)):
            for tile, shard, turn in zip(tiles, pool.shard, pool.turn, strict=True):
                rng = self._order.augmentation_rng(pool.epoch, turn)
                yield draw(
                    tile,
                    self._reader.store,
                    shards[shard],
                    self._first_label,
                    self._augmentation,
                    rng,
                )

    def _converted(self, image: Tensor) -> Tensor:
        return image if self._dtype == torch.uint8 else image.to(self._dtype).div_(255)


def place_in_group() -> tuple[int, int]:
    """This process's rank, and how many ranks there are."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
