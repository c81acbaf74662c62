"""What `import skytile` offers."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from skytile.core.extras import train_extra
from skytile.core.progress import bar, silent
from skytile.core.settings import Setting
from skytile.dataset.reader import Reader
from skytile.dataset.snapshot import require_snapshot
from skytile.pipeline.job import SETTINGS, job_from
from skytile.storage import Location, open_store

if TYPE_CHECKING:
    from ray.data import Dataset as RayDataset
    from torch import dtype as TorchDtype

    from skytile.detection.prediction import Predicted
    from skytile.loading.augmentation import Augmentation
    from skytile.loading.torch_tiles import TorchTiles
    from skytile.pipeline.outcome import Outcome

F = TypeVar("F", bound=Callable[..., Any])


class Dataset(Reader):
    """One snapshot of a dataset, or a selection from it. `skytile.open` gives one.

    `data[i]` and `data[key]` read a tile, and iterating reads them all. `tiles` and `sources` are
    Arrow tables, and `classes` has the names in the order of their ids.
    """

    def torch(
        self,
        split: str,
        *,
        augment: "bool | Augmentation" = False,
        transform: Callable[..., Any] | None = None,
        masks: bool | None = None,
        oriented: bool | None = None,
        points: bool | None = None,
        bands: Literal["rgb", "all"] = "rgb",
        balance: Literal["classes"] | None = None,
        batch_size: int = 1,
        training: bool | None = None,
        seed: int = 0,
        first_label: int = 0,
        dtype: "TorchDtype | None" = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> "TorchTiles":
        """An IterableDataset of `(image, target)`, as torchvision's tv_tensors.

        `image` is (3, height, width), from 0 to 1. `target` has `boxes` (x0, y0, x1, y1 in tile
        pixels), `labels`, `ignored` and `key`. Give a DataLoader `collate_fn=tiles.collate`.

        Args:
            split: train, val, test or unlabelled.
            augment: True for flips and a slight zoom, or an `Augmentation`.
            transform: A torchvision v2 or Albumentations pipeline, which every label follows; or
                a function of (image, target), whose result is yielded.
            masks: Add `masks`, (n, height, width) bytes. A plain box is filled.
            oriented: Add `corners`, (n, 4, 2). An outline gives its smallest enclosing rectangle.
            points: Add `points`, (n, 2), NaN for other objects. By default, where a source has any.
            bands: "all" gives every band in its stored type, unscaled.
            balance: "classes" repeats the tiles of rare classes.
            batch_size: The loader's batch size, by which steps are counted and shared out.
            training: Shuffle, and give all ranks the same number of full batches. The default for
                train; otherwise each tile comes once, in the stored order.
            seed: For order, augmentation and transforms. Give all ranks the same one.
            first_label: The label of class 0. Use 1 where 0 is background, as in Faster R-CNN.
            dtype: Of images: float32 for RGB by default, and torch.uint8 gives 0 to 255.
            rank: This process's rank; by default from torch.distributed.
            world_size: The number of ranks, likewise.
        """
        with train_extra():
            from skytile.loading.torch_tiles import TorchTiles

        return TorchTiles(
            self,
            split,
            augment=augment,
            transform=transform,
            masks=masks,
            oriented=oriented,
            points=points,
            bands=bands,
            balance=balance,
            batch_size=batch_size,
            training=training,
            seed=seed,
            first_label=first_label,
            dtype=dtype,
            rank=rank,
            world_size=world_size,
        )

    def ray(
        self,
        split: str | None = None,
        *,
        decode: bool = True,
        augment: "bool | Augmentation" = False,
        first_label: int = 0,
        shuffle: bool | None = None,
        seed: int = 0,
    ) -> "RayDataset":
        """A Ray dataset with a row for each tile. It needs no torch.

        A row has `image`, `boxes` (x0, y0, x1, y1), `labels` and `ignored`, every column of
        `tiles`, and the other fields of the tile's record.

        Args:
            split: train, val, test or unlabelled; by default all of them.
            decode: `image` is (height, width, 3) RGB bytes. With False it is the stored file.
            augment: True for flips and a slight zoom, or an `Augmentation`.
            first_label: The label of class 0.
            shuffle: Take blocks of tiles in a new order in each pass, and augment afresh.
                The default for train.
            seed: For order and augmentation.
        """
        from skytile.loading.ray_tiles import ray_tiles

        return ray_tiles(
            self,
            split,
            decode=decode,
            augment=augment,
            first_label=first_label,
            shuffle=shuffle,
            seed=seed,
        )


def open(
    dest: Location,
    snapshot: int | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Open a dataset for reading. Later runs never change what it shows.

    Args:
        dest: A path or an fsspec URL.
        snapshot: A number or a tag; by default the newest.
        storage_options: They go to fsspec.
    """
    store = open_store(dest, storage_options)
    return Dataset(store, require_snapshot(store, snapshot))


def write(
    tiles: "RayDataset",
    dest: Location,
    *,
    like: Dataset,
    format: Literal["webdataset", "parquet"] | None = None,
    shard_size: int | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Publish a Ray dataset of tiles as the next snapshot of `dest`, and open that.

    Args:
        tiles: Rows as `Dataset.ray` gives them. Stored bytes are copied, and arrays are encoded.
            Columns that were added are kept.
        dest: A new place, or one that only `write` has written to.
        like: The dataset that the tiles came from, for its classes, sources and recipe.
        format: Of the shards; by default that of `like`.
        shard_size: As in "256MB", likewise.
        storage_options: For `dest`. They go to fsspec.
    """
    from skytile.loading.ray_writer import write_tiles

    store = open_store(dest, storage_options)
    given = {"format": format, "shard_size": shard_size}
    settings = {name: value for name, value in given.items() if value is not None}
    return Dataset(store, require_snapshot(store, write_tiles(tiles, store, like, settings)))


def _with_keywords(settings: Mapping[str, Setting]) -> Callable[[F], F]:
    """Spells `**settings` out for `help` and for completion, from their one declaration."""

    def describe(function: F) -> F:
        signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        *named, _ = signature.parameters.values()
        named += (inspect.Parameter(name, kind, default=None) for name in settings)
        vars(function)["__signature__"] = signature.replace(parameters=named)
        function.__doc__ = inspect.cleandoc(function.__doc__ or "") + "".join(
            f"\n    {name}: {each.help}" + f" [{each.default}]" * (each.default not in (None, ()))
            for name, each in settings.items()
        )
        return function

    return describe


@_with_keywords({("steps" if name == "step" else name): each for name, each in SETTINGS.items()})
def tile(source: Location, dest: Location, *, progress: bool = False, **settings: Any) -> "Outcome":
    """Bring `dest` up to date with `source`. Keywords are the flags of `skytile tile`.

    A setting that is left out is as the dataset remembers it, or else as in brackets.

    Args:
        source: The flights: a path or an fsspec URL.
        dest: The dataset, likewise.
        progress: Show a progress bar.
    """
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
