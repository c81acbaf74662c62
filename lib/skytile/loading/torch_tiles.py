"""One split of a snapshot, as a stream for PyTorch."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
from torch import distributed
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from skytile.core.errors import SkytileError, UsageError
from skytile.dataset.reader import Reader
from skytile.loading.augmentation import Augmentation, as_augmentation
from skytile.loading.balance import repeat_factors
from skytile.loading.batches import PackedBatches, identity
from skytile.loading.epochs import EpochCounter
from skytile.loading.fetching import as_read, prefetched, split_shards
from skytile.loading.order import Order
from skytile.loading.packing import Batch, Sample, SharedImages, collate
from skytile.loading.samples import EncodedSample, SampleMaker
from skytile.loading.tensors import as_image
from skytile.loading.transforms import pipeline_of


class TorchTiles(IterableDataset[Sample]):
    """Yields `(image, target)`. `Dataset.torch` makes one, and describes the options."""

    collate = staticmethod(collate)

    def __init__(
        self,
        reader: Reader,
        split: str,
        *,
        augment: bool | Augmentation = False,
        transform: Callable[..., Any] | None = None,
        masks: bool | None = None,
        oriented: bool | None = None,
        points: bool | None = None,
        bands: Literal["rgb", "all"] = "rgb",
        balance: Literal["classes"] | None = None,
        batch_size: int = 1,
        training: bool | None = None,
        seed: int = 0,
        first_label: int = 0,
        dtype: torch.dtype | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._maker = SampleMaker(
            store=reader.store,
            first_label=first_label,
            augmentation=as_augmentation(augment),
            transform=None if transform is None else pipeline_of(transform),
            masks=masks,
            oriented=oriented,
            points=points,
            bands=bands,
            dtype=torch.float32 if dtype is None and bands == "rgb" else dtype,
        )
        training = split == "train" if training is None else training
        if balance not in (None, "classes"):
            raise UsageError(f"balance is {balance!r}; use 'classes' or None")
        if balance and not training:
            raise UsageError("balance repeats tiles, so it needs training=True")
        self._reader, self._shards = reader, split_shards(reader, split)
        repeats = repeat_factors(reader, self._shards) if balance else None
        self._given = rank, world_size
        self._order = Order(
            as_read(reader, self._shards), training, batch_size, seed, *self._place(), repeats
        )
        self._epochs = EpochCounter()

    def _place(self) -> tuple[int, int]:
        (rank, world_size), (own_rank, own_size) = self._given, place_in_group()
        return own_rank if rank is None else rank, own_size if world_size is None else world_size

    def _current_order(self) -> Order:
        """Lightning starts the process group after its datasets may have been made."""
        order, (rank, world_size) = self._order, self._place()
        if place_in_group()[1] > 1 and (rank, world_size) != (order.rank, order.world_size):
            self._order = replace(order, rank=rank, world_size=world_size)
        return self._order

    def __getstate__(self) -> dict[str, Any]:
        self._current_order()  # A spawned worker is in no group, and must be told.
        return vars(self)

    def __len__(self) -> int:
        return len(self._current_order().indices)

    @property
    def steps_per_epoch(self) -> int:
        """Batches in a pass, on this rank."""
        return self._current_order().steps

    def set_epoch(self, epoch: int, step: int = 0) -> None:
        """Make the next pass this epoch, and leave out its first `step` batches unread.

        Only resuming needs it: in training, each pass is the epoch after the one before.
        """
        order = self._current_order()
        if epoch < 0 or not 0 <= step <= order.steps:
            raise UsageError(f"epoch must be 0 or more, and step 0 to {order.steps}")
        self._epochs.set(order.rank if order.world_size > 1 else None, epoch, step)

    def __iter__(self) -> Iterator[Sample]:
        # No generator, so that a worker counts the pass even if it is never asked for a tile.
        samples, maker, shared = self._samples(self._begin_pass()), self._maker, None
        if get_worker_info() and maker.dtype:
            shared = SharedImages(self._order.batch_size, maker.dtype)
        return (maker.finished(sample, shared) for sample in samples)

    def batches(
        self,
        *,
        workers: int = 0,
        device: torch.device | str = "cpu",
        decode_on_device: bool = False,
        steps: int | None = None,
    ) -> Iterator[Batch]:
        """Lists of images and of targets, on `device`. Quicker than a DataLoader, because pixels
        stay bytes, or JPEG, until they are there.

        Args:
            workers: Loader processes.
            device: Where images and targets end up.
            decode_on_device: Decode and augment JPEG there. Not with `transform` or all bands.
            steps: Run on through later epochs for this many batches, with no pause between them.
        """
        device, chosen, maker = torch.device(device), self._begin_pass(steps), self._maker
        samples = partial(self._samples, chosen)
        loader = DataLoader(
            PackedBatches(samples, maker, self._order.batch_size, decode_on_device),
            batch_size=None,
            collate_fn=identity,
            num_workers=min(workers, len(chosen)),
            pin_memory=device.type == "cuda",
        )
        for batch in loader:
            if isinstance(batch, SkytileError):
                raise batch
            images = batch.images(device)
            images = images if maker.transform else map(maker.converted, images)
            yield list(map(as_image, images)), batch.targets.unpacked(device)

    def _begin_pass(self, count: int | None = None) -> range:
        """Its steps, counted from the start of epoch 0."""
        order = self._current_order()
        if not order.steps:
            return range(0)
        epoch, step = self._epochs.get(order.rank)
        first = epoch * order.steps + step
        steps = range(first, first + (order.steps - step if count is None else count))
        self._epochs.set(order.rank, -(-steps.stop // order.steps) if order.training else epoch)
        return steps

    def _samples(self, steps: range) -> Iterator[EncodedSample]:
        order, shards, worker = self._order, self._shards, get_worker_info()
        # Each epoch may have new workers, which would all warn again.
        may_warn = steps.start < order.steps and not (worker and worker.id)
        if worker:
            steps = steps[worker.id :: worker.num_workers]
        for buffer, tiles in prefetched(self._reader, shards, order.buffers(steps)):
            for tile, shard, index in zip(tiles, buffer.shard, buffer.place, strict=True):
                if may_warn and (warning := self._maker.unasked_shapes(tile)):
                    warnings.warn(warning, stacklevel=1)
                    may_warn = False
                rng = order.augmentation_rng(buffer.epoch, index)
                yield self._maker.encoded(tile, shards[shard], rng)


def place_in_group() -> tuple[int, int]:
    """This process's rank, and how many ranks there are."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
