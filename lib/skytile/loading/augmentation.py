"""Flips, a slight zoom and changes of tone: nothing that needs fill pixels.

A change is drawn once, and then applied to the boxes and to the pixels, on whichever device.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from skytile.core.errors import UsageError
from skytile.core.objects import area
from skytile.loading.targets import Boxes, Target

MIN_VISIBLE = 0.25


@dataclass(frozen=True, slots=True)
class Change:
    margin_px: tuple[int, int] = (0, 0)  # cropped from each side, across and down
    flip: tuple[bool, bool] = (False, False)  # left to right, top to bottom
    brightness: float = 1
    contrast: float = 1

    def moved(self, boxes: Boxes, size: tuple[int, int]) -> Boxes:
        """Not yet clipped to the tile."""
        side, margin = np.array(size), np.array(self.margin_px)
        corners = (boxes.reshape(-1, 2, 2) - margin) * side / (side - 2 * margin)
        corners = np.where(self.flip, side - corners[:, ::-1], corners)
        return np.asarray(corners.reshape(-1, 4), np.float32)

    def applied(self, image: Tensor) -> Tensor:
        """To (3, height, width) bytes."""
        height, width = image.shape[1:]
        across, down = self.margin_px
        if across or down:
            # Only the CPU resamples bytes as they are, and that quickly only with channels last.
            part = image[None, :, down : height - down, across : width - across]
            part = (
                part.contiguous(memory_format=torch.channels_last) if part.is_cpu else part.half()
            )
            part = interpolate(part, (height, width), mode="bilinear")[0]
            image = part if part.is_cpu else part.round_().byte()
        for axis, flipped in zip((2, 1), self.flip, strict=True):
            if flipped:
                image = image.flip(axis)
        if (self.brightness, self.contrast) != (1, 1):
            values = image.float().mul_(self.brightness)
            shift = values.mean() * (1 - self.contrast)
            image = values.mul_(self.contrast).add_(shift).clamp_(0, 255).round_().byte()
        return image


@dataclass(frozen=True, slots=True)
class Augmentation:
    horizontal_flip: float = 0.5  # probabilities
    vertical_flip: float = 0.5
    scale: float = 1.1  # the most
    brightness: float = 0  # 0.2 draws factors from 0.8 to 1.2
    contrast: float = 0

    def __post_init__(self) -> None:
        for name in ("horizontal_flip", "vertical_flip", "brightness", "contrast"):
            if not 0 <= getattr(self, name) <= 1:
                raise UsageError(f"{name} is {getattr(self, name)}; use 0 to 1")
        if not 1 <= self.scale <= 4:
            raise UsageError(f"scale is {self.scale}; use 1 to 4")

    def draw(
        self, target: Target, size: tuple[int, int], rng: np.random.Generator
    ) -> tuple[Change, Target]:
        cropped = (1 - 1 / rng.uniform(1, self.scale)) / 2
        change = Change(
            (int(size[0] * cropped), int(size[1] * cropped)),
            (rng.random() < self.horizontal_flip, rng.random() < self.vertical_flip),
            1 + rng.uniform(-self.brightness, self.brightness),
            1 + rng.uniform(-self.contrast, self.contrast),
        )
        changed = changed_target(target, change, size)
        if len(target.boxes) and not len(changed.boxes):
            return Change(), target
        return change, changed


def changed_target(target: Target, change: Change, size: tuple[int, int]) -> Target:
    """A box stays if a quarter of it does; what is left of any other is ignored."""
    limits = np.array(size * 2, np.float32)
    whole = change.moved(target.boxes, size)
    boxes = whole.clip(0, limits)
    kept = area(boxes.astype(float)) >= MIN_VISIBLE * area(whole.astype(float))
    ignored = np.concatenate([change.moved(target.ignored, size).clip(0, limits), boxes[~kept]])
    return Target(boxes[kept], target.labels[kept], ignored[area(ignored) > 0])


def as_augmentation(augment: bool | Augmentation) -> Augmentation | None:
    return Augmentation() if augment is True else augment or None
