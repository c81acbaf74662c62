"""Flips, a slight zoom and changes of tone. Augmentation never pads the image.

A change is drawn once, and then applied to the labels and to the pixels, on whichever device.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from skytile.core.arrays import Bytes, Floats
from skytile.core.errors import UsageError
from skytile.geometry.objects import area
from skytile.loading.targets import Size, Target, as_column

if TYPE_CHECKING:
    from torch import Tensor

MIN_VISIBLE = 0.25


@dataclass(frozen=True, slots=True)
class Change:
    margin_px: tuple[int, int] = (0, 0)  # cropped from each side, across and down
    flip: tuple[bool, bool] = (False, False)  # left to right, top to bottom
    brightness: float = 1
    contrast: float = 1

    def moved(self, xy: Floats, size: Size) -> Floats:
        """(..., 2) points, not yet clipped to the tile."""
        side, margin = np.array(size), np.array(self.margin_px)
        zoomed = (xy - margin) * side / (side - 2 * margin)
        return np.asarray(np.where(self.flip, side - zoomed, zoomed))

    def applied(self, image: "Tensor") -> "Tensor":
        """To (bands, height, width) of any type."""
        import torch

        height, width = image.shape[1:]
        across, down = self.margin_px
        if across or down:
            part = image[None, :, down : height - down, across : width - across]
            # Only the CPU resamples bytes as they are, and that quickly only with channels last.
            if image.dtype != torch.uint8:
                part = part.double()
            elif part.is_cpu:
                part = part.contiguous(memory_format=torch.channels_last)
            else:
                part = part.half()
            part = torch.nn.functional.interpolate(part, (height, width), mode="bilinear")
            image = _as_type_of(image, part[0])
        for axis, flipped in zip((2, 1), self.flip, strict=True):
            if flipped:
                image = image.flip(axis)
        if (self.brightness, self.contrast) != (1, 1):
            values = image.float() * self.brightness
            shift = values.nanmean() * (1 - self.contrast)
            image = _as_type_of(image, values.mul_(self.contrast).add_(shift))
        return image

    def applied_to_array(self, rgb: Bytes) -> Bytes:
        """To (height, width, 3) bytes, where there may be no torch."""
        height, width = rgb.shape[:2]
        across, down = self.margin_px
        if across or down:
            part = Image.fromarray(rgb[down : height - down, across : width - across])
            rgb = np.asarray(part.resize((width, height), Image.Resampling.BILINEAR))
        rgb = rgb[:: -1 if self.flip[1] else 1, :: -1 if self.flip[0] else 1]
        if (self.brightness, self.contrast) != (1, 1):
            levels = np.arange(256) * self.contrast + rgb.mean() * (1 - self.contrast)
            rgb = (levels * self.brightness).round().clip(0, 255).astype(np.uint8)[rgb]
        return np.ascontiguousarray(rgb)


def _as_type_of(image: "Tensor", values: "Tensor") -> "Tensor":
    import torch

    if values.is_floating_point() and not image.is_floating_point():
        limits = torch.iinfo(image.dtype)
        values = values.round_().clamp_(limits.min, limits.max)
    return values.to(image.dtype)


@dataclass(frozen=True, slots=True)
class Augmentation:
    """The built-in augmentation, which can also run on a GPU."""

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

    def draw(self, target: Target, size: Size, rng: np.random.Generator) -> tuple[Change, Target]:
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


def changed_target(target: Target, change: Change, size: Size) -> Target:
    """A box stays if a quarter of it does; what is left of any other is ignored."""
    ends = change.moved(target.all_boxes.reshape(-1, 2, 2).astype(float), size)
    boxes = np.sort(ends, axis=1).reshape(-1, 4).astype(np.float32)
    target = target.moved(boxes, change.moved(target.vertices, size))
    if target.outlines is not None:
        outlines = [
            [change.moved(np.reshape(ring, (-1, 2)), size).ravel().tolist() for ring in outline]
            for outline in target.outlines
        ]
        target = target._replace(outlines=as_column(outlines))
    whole = target.boxes.astype(float)
    return target.clipped(size, area(whole.clip(0, size * 2)) >= MIN_VISIBLE * area(whole))


def as_augmentation(augment: bool | Augmentation | None) -> Augmentation | None:
    if not isinstance(augment, bool | Augmentation | None):
        raise UsageError(
            f"augment is a {type(augment).__name__}; use True or an Augmentation. "
            "A pipeline of your own goes in data.torch(transform=...)"
        )
    return Augmentation() if augment is True else augment or None
