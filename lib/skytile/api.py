"""What `import skytile` offers."""

from collections.abc import Mapping
from typing import Any

from skytile.dataset.reader import Reader
from skytile.dataset.snapshot import require_snapshot
from skytile.storage import Location, open_store


class Dataset(Reader):
    def torch(self, split: str, **options: Any) -> Any:
        from skytile.loading.torch_tiles import TorchTiles

        return TorchTiles(self, split, **options)

    def ray(self, split: str, **options: Any) -> Any:
        from skytile.loading.ray_tiles import ray_tiles

        return ray_tiles(self, split, **options)


def open(
    dest: Location, snapshot: int | None = None, storage_options: Mapping[str, Any] | None = None
) -> Dataset:
    """The newest snapshot of a dataset, or an older one by its number."""
    store = open_store(dest, storage_options)
    return Dataset(store, require_snapshot(store, snapshot))
