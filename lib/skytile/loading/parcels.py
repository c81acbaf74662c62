"""Whole batches on their way from a loader worker to a device, in as few bytes as can be."""

from collections.abc import Callable, Iterator, Sequence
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
from skytile.loading.samples import Drawn

_ADOBE = 0xEE


class Parcel(NamedTuple):
    data: Packed  # JPEG files if there are changes still to apply, and otherwise finished pixels
    changes: list[Change] | None
    targets: PackedTargets

    @classmethod
    def of(cls, batch: Sequence[Drawn], keep_jpeg: bool) -> Self:
        targets = PackedTargets.of([drawn.target_tensors() for drawn in batch])
        tiles = [drawn.tile for drawn in batch]
        if keep_jpeg and all(map(_is_plain_jpeg, tiles)):
            files = [torch.frombuffer(bytearray(tile.data), dtype=torch.uint8) for tile in tiles]
            return cls(Packed.of(files), [drawn.change for drawn in batch], targets)
        pixels = Packed.empty(
            [(tile.record.height, tile.record.width, 3) for tile in tiles], torch.uint8
        )
        for room, drawn in zip(pixels.unpacked(), batch, strict=True):
            room.copy_(drawn.image().permute(1, 2, 0))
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


class Parcels(IterableDataset[Parcel | SkytileError]):
    def __init__(self, draw: Callable[[], Iterator[Drawn]], size: int, keep_jpeg: bool) -> None:
        self._draw = draw
        self._size = size
        self._keep_jpeg = keep_jpeg

    def __iter__(self) -> Iterator[Parcel | SkytileError]:
        stream = self._draw()
        try:
            while batch := list(islice(stream, self._size)):
                yield Parcel.of(batch, self._keep_jpeg)
        except SkytileError as error:
            # Raised here, its message would reach the user wrapped in the worker's traceback.
            yield error


def as_it_is(parcel: object) -> object:
    """In place of the DataLoader's own conversion. A lambda could not be sent to a worker."""
    return parcel


def _is_plain_jpeg(tile: Tile) -> bool:
    """nvJPEG takes every colour JPEG for YCbCr, and gives false colours for one that holds RGB."""
    return tile.extension == "jpg" and not any(
        marker == _ADOBE or (marker in FRAMES and tile.data[start + 6 : stop : 3] == b"RGB")
        for marker, start, stop in segments(fetch_from(tile.data))
    )
