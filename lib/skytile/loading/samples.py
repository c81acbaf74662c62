"""From a stored tile to an image and its target, as tensors."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from skytile.core.errors import UsageError
from skytile.dataset.sample import Tile
from skytile.dataset.shapes import outlines_of
from skytile.dataset.snapshot import Shard
from skytile.loading.augmentation import Augmentation, Change
from skytile.loading.fetching import decoded
from skytile.loading.masks import rasterize
from skytile.loading.packing import SharedImages
from skytile.loading.targets import Size, Target, as_column
from skytile.loading.tensors import as_image, as_tensors
from skytile.loading.transforms import Pipeline, Untransformed
from skytile.storage import Store


class EncodedSample(NamedTuple):
    """A tile whose target is augmented already, and whose pixels are not yet decoded."""

    tile: Tile
    shard: Shard
    change: Change
    target: Target
    seed: int  # for the user's transform

    @property
    def size(self) -> Size:
        return self.tile.record.width, self.tile.record.height


@dataclass(frozen=True, slots=True, kw_only=True)
class SampleMaker:
    store: Store
    first_label: int
    augmentation: Augmentation | None
    transform: Pipeline | None
    masks: bool | None
    oriented: bool | None
    points: bool | None
    bands: Literal["rgb", "all"]
    dtype: torch.dtype | None  # None keeps the stored type

    def __post_init__(self) -> None:
        if self.bands not in ("rgb", "all"):
            raise UsageError(f"bands is {self.bands!r}; use 'rgb' or 'all'")
        bytes_fit = self.dtype == torch.uint8 and self.bands == "rgb"
        if not (self.dtype is None or bytes_fit or getattr(self.dtype, "is_floating_point", False)):
            other = "torch.uint8" if self.bands == "rgb" else "None"
            raise UsageError(f"dtype is {self.dtype}; use {other} or a floating-point type")

    def unasked_shapes(self, tile: Tile) -> str | None:
        """A warning, if the tile has shapes and the user has not said what to do with any."""
        objects = tile.record.objects
        if self.masks is None and self.oriented is None:
            for kind, option, shapes in (
                ("oriented boxes", "oriented", objects.corners),
                ("outlines", "masks", objects.segmentation),
            ):
                if shapes and any(shapes):
                    return (
                        f"these tiles have {kind}, and the targets hold only boxes; "
                        f"pass {option}=True to get them, or {option}=False to silence this"
                    )
        return None

    def encoded(self, tile: Tile, shard: Shard, rng: np.random.Generator) -> EncodedSample:
        record, change, target = tile.record, Change(), Target.of(tile, self.first_label)
        if self.masks:
            target = target._replace(outlines=as_column(list(outlines_of(record, "polygons"))))
        if self.oriented:
            corners = np.reshape(list(outlines_of(record, "oriented")), (-1, 4, 2))
            target = target._replace(corners=corners.astype(float))
        if self.points or (self.points is None and record.objects.point is not None):
            target = target._replace(points=tile.points)
        if self.augmentation:
            change, target = self.augmentation.draw(target, (record.width, record.height), rng)
        seed = int(rng.integers(1 << 62)) if self.transform else 0
        return EncodedSample(tile, shard, change, target, seed)

    def finished(self, sample: EncodedSample, shared: SharedImages | None = None) -> Any:
        """(image, target), or whatever a function of the user's makes of those."""
        image = self.image(sample)
        if self.transform:
            target, key = _rasterized(sample), sample.tile.key
            return self.transform(Untransformed(image, target, key, sample.seed, self.converted))
        image = self._scaled(shared.copy_of(image)) if shared else self.converted(image)
        return as_image(image), self.target(sample)

    def image(self, sample: EncodedSample) -> Tensor:
        """(bands, height, width), augmented, and in the stored type."""
        pixels = decoded(sample.tile, self.store, sample.shard, rgb=self.bands == "rgb")
        image = torch.from_numpy(np.require(pixels, requirements="W")).permute(2, 0, 1)
        return sample.change.applied(image)

    def target(self, sample: EncodedSample) -> dict[str, Any]:
        return as_tensors(_rasterized(sample), sample.size, sample.tile.key)

    def converted(self, image: Tensor) -> Tensor:
        """To `dtype`. Only bytes of RGB are scaled, and not what a transform has normalized."""
        if self.dtype is None or (image.is_floating_point() and self.dtype == torch.uint8):
            return image
        converted = image.to(self.dtype)
        return self._scaled(converted) if image.dtype == torch.uint8 else converted

    def _scaled(self, levels: Tensor) -> Tensor:
        return levels.div_(255) if self.bands == "rgb" and levels.is_floating_point() else levels


def _rasterized(sample: EncodedSample) -> Target:
    target = sample.target
    if target.outlines is None:
        return target
    return target._replace(outlines=None, masks=rasterize(list(target.outlines), sample.size))
