"""What `import skytile` offers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from skytile.core.extras import train_extra
from skytile.core.progress import bar, silent
from skytile.dataset.reader import Reader
from skytile.dataset.snapshot import require_snapshot
from skytile.storage import Location, open_store

if TYPE_CHECKING:
    from ray.data import Dataset as RayDataset

    from skytile.detection.prediction import Predicted
    from skytile.loading.torch_tiles import TorchTiles
    from skytile.pipeline.outcome import Outcome


class Dataset(Reader):
    def torch(self, split: str, **options: Any) -> "TorchTiles":
        with train_extra():
            from skytile.loading.torch_tiles import TorchTiles

        return TorchTiles(self, split, **options)

    def ray(self, split: str, **options: Any) -> "RayDataset":
        with train_extra():
            from skytile.loading.ray_tiles import ray_tiles

        return ray_tiles(self, split, **options)


def open(
    dest: Location,
    snapshot: int | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The newest snapshot of a dataset, or an older one by its number or tag."""
    store = open_store(dest, storage_options)
    return Dataset(store, require_snapshot(store, snapshot))


def tile(source: Location, dest: Location, *, progress: bool = False, **settings: Any) -> "Outcome":
    """Bring `dest` up to date with `source`. Keywords are the flags of `skytile tile`."""
    from skytile.pipeline.job import job_from
    from skytile.pipeline.run import run

    return run(job_from({"source": source, "dest": dest, **settings}), bar if progress else silent)


def predict(
    model: object, images: Location, out: Location, *, progress: bool = False, **settings: Any
) -> "Predicted":
    """Detect objects in `images`, and write them to `out`, whose suffix chooses the format.

    `model` is any MODEL of `skytile predict`, or a function or a class itself. Given a list of RGB
    arrays, that returns (xyxy, scores, class names) for each. Keywords are the job's flags.
    """
    from skytile.detection import prediction

    request, options = prediction.request_from(images, out, settings)
    return prediction.predict(model, request, options, bar if progress else silent)
