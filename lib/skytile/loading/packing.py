"""A batch as a few flat tensors.

Each tensor that leaves a loader worker costs a shared-memory file and a hand-shake, and each copy
to a GPU a call; for a tile's four tensors, that is a large part of what decoding it costs.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.utils.data import default_collate, get_worker_info

Sample = tuple[Tensor, dict[str, Any]]
Batch = tuple[list[Tensor], list[dict[str, Any]]]


def shared_empty(count: int, dtype: torch.dtype) -> Tensor:
    """In a worker it is in shared memory already, which spares a copy on the way out."""
    if not (count and get_worker_info()):
        return torch.empty(count, dtype=dtype)
    # The one public call that allocates there. `share_memory_` would allocate twice, and copy.
    stacked: Tensor = default_collate([torch.zeros(1, dtype=dtype).expand(count)])
    return stacked[0]


class SharedImages:
    """Room for one image after another, a batch's worth of them to a shared-memory file."""

    def __init__(self, images: int, dtype: torch.dtype) -> None:
        self._images = images
        self._free = torch.empty(0, dtype=dtype)

    def copy_of(self, image: Tensor) -> Tensor:
        channels, height, width = image.shape
        if len(self._free) < (count := image.numel()):
            self._free = shared_empty(count * self._images, self._free.dtype)
        room, self._free = self._free[:count], self._free[count:]
        return room.view(height, width, channels).permute(2, 0, 1).copy_(image)


class Packed(NamedTuple):
    values: Tensor
    shapes: list[tuple[int, ...]]

    @classmethod
    def empty(cls, shapes: list[tuple[int, ...]], dtype: torch.dtype) -> Self:
        return cls(shared_empty(sum(map(prod, shapes)), dtype), shapes)

    @classmethod
    def of(cls, tensors: Sequence[Tensor]) -> Self:
        tensors = [tensor.as_subclass(Tensor) for tensor in tensors]
        packed = cls.empty([tuple(tensor.shape) for tensor in tensors], tensors[0].dtype)
        torch.cat([tensor.flatten() for tensor in tensors], out=packed.values)
        return packed

    def unpacked(self, device: torch.device | None = None) -> list[Tensor]:
        parts = self.values.to(device, non_blocking=True).split(list(map(prod, self.shapes)))  # type: ignore[no-untyped-call]
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]


class _Subclass(NamedTuple):
    """What makes a tensor a tv_tensor, which packing would lose."""

    kind: type[Tensor]
    attributes: dict[str, Any]

    def wrap(self, tensor: Tensor) -> Tensor:
        wrapped = tensor.as_subclass(self.kind)
        vars(wrapped).update(self.attributes)
        return wrapped


class PackedTargets(NamedTuple):
    tensors: dict[str, Packed]
    # Each target, with a `_Subclass` in the place of each packed tensor
    rest: list[dict[str, Any]]

    @classmethod
    def of(cls, targets: Sequence[dict[str, Any]]) -> Self:
        columns = {name: [target.get(name) for target in targets] for name in targets[0]}
        tensors = {name: Packed.of(values) for name, values in columns.items() if _fit(values)}  # type: ignore[arg-type]
        rest = [
            target | {name: _Subclass(type(target[name]), vars(target[name])) for name in tensors}
            for target in targets
        ]
        return cls(tensors, rest)

    def unpacked(self, device: torch.device | None = None) -> list[dict[str, Any]]:
        targets: list[dict[str, Any]] = [
            {name: v.to(device) if isinstance(v, Tensor) else v for name, v in target.items()}
            for target in self.rest
        ]
        for name, packed in self.tensors.items():
            for target, tensor in zip(targets, packed.unpacked(device), strict=True):
                target[name] = target[name].wrap(tensor)
        return targets


def _fit(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Tensor) and value.dtype == values[0].dtype for value in values)


class _PackedWhenPickled(list[dict[str, Any]]):
    """It arrives as a plain list. Pickling tv_tensors one by one is slow."""

    def __reduce__(self) -> tuple[Any, ...]:
        return (PackedTargets.unpacked, (PackedTargets.of(self),)) if self else (list, ())


def collate(samples: Sequence[Sample]) -> Batch:
    """A list of images and a list of targets, as torchvision's detectors take them."""
    images, targets = zip(*samples, strict=True)
    return list(images), (_PackedWhenPickled if get_worker_info() else list)(targets)
