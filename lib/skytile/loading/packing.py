"""A batch as a few flat tensors.

Each tensor that leaves a loader worker costs a shared-memory file and a hand-shake, and each copy
to a GPU a call; for a tile's four tensors, that is a large part of what decoding it costs.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.utils.data import get_worker_info

Sample = tuple[Tensor, dict[str, Any]]
Batch = tuple[list[Tensor], list[dict[str, Any]]]


def outgoing(count: int, dtype: torch.dtype) -> Tensor:
    """Empty, and in a worker already in shared memory, which spares a copy on the way out."""
    if not (count and get_worker_info()):
        return torch.empty(count, dtype=dtype)
    storage = torch.UntypedStorage._new_shared(count * dtype.itemsize)  # type: ignore[no-untyped-call]
    return torch.empty(0, dtype=dtype).set_(storage)


class Slabs:
    """Room for one image after another, a batch's worth of them to a shared-memory file."""

    def __init__(self, images: int, dtype: torch.dtype) -> None:
        self._images = images
        self._free = torch.empty(0, dtype=dtype)

    def copy_of(self, image: Tensor) -> Tensor:
        channels, height, width = image.shape
        if len(self._free) < (count := image.numel()):
            self._free = outgoing(count * self._images, self._free.dtype)
        room, self._free = self._free[:count], self._free[count:]
        return room.view(height, width, channels).permute(2, 0, 1).copy_(image)


class Packed(NamedTuple):
    values: Tensor
    shapes: list[tuple[int, ...]]

    @classmethod
    def empty(cls, shapes: list[tuple[int, ...]], dtype: torch.dtype) -> Self:
        return cls(outgoing(sum(map(prod, shapes)), dtype), shapes)

    @classmethod
    def of(cls, tensors: Sequence[Tensor]) -> Self:
        packed = cls.empty([tuple(tensor.shape) for tensor in tensors], tensors[0].dtype)
        torch.cat([tensor.flatten() for tensor in tensors], out=packed.values)
        return packed

    def unpacked(self, device: torch.device | None = None) -> list[Tensor]:
        parts = self.values.to(device, non_blocking=True).split(list(map(prod, self.shapes)))  # type: ignore[no-untyped-call]
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]


class PackedTargets(NamedTuple):
    tensors: dict[str, Packed]
    others: list[dict[str, Any]]

    @classmethod
    def of(cls, targets: Sequence[dict[str, Any]]) -> Self:
        names = [name for name in ("boxes", "labels", "ignored") if name in targets[0]]
        return cls(
            {name: Packed.of([target[name] for target in targets]) for name in names},
            [{name: target[name] for name in target.keys() - names} for target in targets],
        )

    def unpacked(self, device: torch.device | None = None) -> list[dict[str, Any]]:
        columns = {name: packed.unpacked(device) for name, packed in self.tensors.items()}
        return [
            {name: column[row] for name, column in columns.items()} | others
            for row, others in enumerate(self.others)
        ]


def collate(samples: Sequence[Sample]) -> Batch:
    """A list of images and a list of targets, as torchvision's detectors take them."""
    images, targets = zip(*samples, strict=True)
    return list(images), PackedTargets.of(targets).unpacked()
