"""Whole batches on their way from a loader worker to a device, in as few bytes as can be."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.utils.data import IterableDataset

from skytile.core.errors import SkytileError
from skytile.dataset.sample import Tile
from skytile.images.exif import fetch_from
from skytile.images.formats.jpeg_segments import FRAMES, segments
from skytile.loading.augmentation import Change
from skytile.loading.packing import Packed, PackedTargets
from skytile.loading.samples import EncodedSample, SampleMaker

_ADOBE = 0xEE


class PackedBatch(NamedTuple):
    data: Packed  # JPEG files if there are changes still to apply, and otherwise pixels
    changes: list[Change] | None
    targets: PackedTargets

    @classmethod
    def of(cls, batch: Sequence[EncodedSample], maker: SampleMaker, keep_jpeg: bool) -> Self:
        """Without a transform, the pixels are left in their stored type."""
        if maker.transform:
            images, finished = zip(*map(maker.finished, batch), strict=True)
            pixels = Packed.of([image.permute(1, 2, 0) for image in images])
            return cls(pixels, None, PackedTargets.of(finished))
        targets = PackedTargets.of([maker.target(sample) for sample in batch])
        tiles = [sample.tile for sample in batch]
        if keep_jpeg and maker.bands == "rgb" and all(map(_is_plain_jpeg, tiles)):
            files = [torch.frombuffer(bytearray(tile.data), dtype=torch.uint8) for tile in tiles]
            return cls(Packed.of(files), [sample.change for sample in batch], targets)
        if maker.bands == "all":
            pixels = Packed.of([maker.image(sample).permute(1, 2, 0) for sample in batch])
        else:
            shapes: list[tuple[int, ...]] = [(*sample.size[::-1], 3) for sample in batch]
            pixels = Packed.empty(shapes, torch.uint8)
            for room, sample in zip(pixels.unpacked(), batch, strict=True):
                room.copy_(maker.image(sample).permute(1, 2, 0))
        return cls(pixels, None, targets)

    def images(self, device: torch.device) -> list[Tensor]:
        if self.changes is None:
            return [image.permute(2, 0, 1) for image in self.data.unpacked(device)]
        from torchvision.io import ImageReadMode, decode_jpeg

        try:
            images = decode_jpeg(self.data.unpacked(), ImageReadMode.RGB, device)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise SkytileError(
                f"a tile does not decode on {device} ({error}); `skytile verify` finds damage"
            ) from error
        return list(map(Change.applied, self.changes, images))


@dataclass
class PackedBatches(IterableDataset[PackedBatch | SkytileError]):
    samples: Callable[[], Iterator[EncodedSample]]
    maker: SampleMaker
    batch_size: int
    keep_jpeg: bool

    def __iter__(self) -> Iterator[PackedBatch | SkytileError]:
        stream = self.samples()
        try:
            while batch := list(islice(stream, self.batch_size)):
                yield PackedBatch.of(batch, self.maker, self.keep_jpeg)
        except SkytileError as error:
            # Raised here, its message would reach the user wrapped in the worker's traceback.
            yield error


def identity(batch: object) -> object:
    """In place of the DataLoader's own conversion. A lambda could not be sent to a worker."""
    return batch


def _is_plain_jpeg(tile: Tile) -> bool:
    """nvJPEG takes every colour JPEG for YCbCr, and gives false colours for one that holds RGB."""
    return tile.extension == "jpg" and not any(
        marker == _ADOBE or (marker in FRAMES and tile.data[start + 6 : stop : 3] == b"RGB")
        for marker, start, stop in segments(fetch_from(tile.data))
    )
