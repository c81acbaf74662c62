"""From a stored tile to an image and its target."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from skytile.core.errors import BadFileError
from skytile.dataset.sample import Tile
from skytile.dataset.shards import damaged
from skytile.dataset.snapshot import Shard
from skytile.images import decode_rgb
from skytile.loading.augmentation import Augmentation, Change
from skytile.loading.targets import Target
from skytile.storage import Store


class Drawn(NamedTuple):
    """A tile whose target is augmented already, and whose pixels are not yet decoded."""

    tile: Tile
    store: Store
    shard: Shard
    change: Change
    target: Target

    def image(self) -> Tensor:
        """(3, height, width) bytes."""
        try:
            pixels = np.require(decode_rgb(self.tile.data), requirements="W")
        except BadFileError as error:
            raise damaged(
                self.store, self.shard.path, f"{self.tile.key} does not decode"
            ) from error
        return self.change.applied(torch.from_numpy(pixels).permute(2, 0, 1))

    def target_tensors(self) -> dict[str, Any]:
        tensors = {name: torch.from_numpy(part) for name, part in self.target._asdict().items()}
        return tensors | {"key": self.tile.key}


def draw(
    tile: Tile,
    store: Store,
    shard: Shard,
    first_label: int,
    augmentation: Augmentation | None,
    rng: np.random.Generator,
) -> Drawn:
    target = Target.of(tile, first_label)
    if augmentation is None:
        return Drawn(tile, store, shard, Change(), target)
    return Drawn(
        tile, store, shard, *augmentation.draw(target, (tile.record.width, tile.record.height), rng)
    )
