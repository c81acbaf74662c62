"""From images to batches of windows."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import NamedTuple, Self

import numpy as np

from skytile.core.arrays import Bytes, Ints
from skytile.core.blob import Blob, MemoryBlob
from skytile.core.errors import BadFileError, ChangedFileError, UsageError
from skytile.core.threads import map_ahead
from skytile.detection.settings import Mode, Options
from skytile.geometry.grid import Grid
from skytile.geometry.windows import grid
from skytile.images import as_rgb8, probe
from skytile.images.formats import open_picture
from skytile.images.resampling import patches
from skytile.recipe import Recipe
from skytile.sources.gsd import resize_factor
from skytile.sources.header import Header, scaled_size

MAX_WHOLE_PIXELS = 64_000_000
_IMAGES_AHEAD = 2  # fetched and decoded while the model works
_BATCH_PIXELS, _GPU_BATCH_PIXELS = 1_000_000, 8_000_000


class Input(NamedTuple):
    """An image to detect in. It can be sent to a worker."""

    path: str
    blob: Blob | Callable[[], Blob]  # or what opens it, if that takes a request
    wanted: Grid | None = None  # windows are left out where this is all 0


class Window(NamedTuple):
    path: str
    number: int  # among its image's windows
    scale: float
    x: int  # in the image at that scale
    y: int
    width: int
    height: int


class Sliced(NamedTuple):
    """Follows an image's last window."""

    path: str
    windows: int
    header: Header | None = None
    description: bytes = b""  # for matching it with other images
    error: str | None = None


@dataclass(slots=True)
class Batch:
    windows: list[Window] = field(default_factory=list)
    pixels: list[Bytes] = field(default_factory=list)
    ended: list[Sliced] = field(default_factory=list)


_Piece = tuple[Window, Bytes] | Sliced


@dataclass(frozen=True, slots=True)
class Slicer:
    mode: Mode
    recipe: Recipe
    gsd: float | None = None
    source_gsd: float | None = None
    describe: Callable[[Blob, Header], bytes] | None = None

    @classmethod
    def of(cls, trained: Recipe, options: Options) -> Self:
        """Training may leave out edges and overlap, but detection needs both."""
        recipe = Recipe(tile=options.tile or trained.tile, scales=trained.scales)
        if options.overlap is not None:
            recipe = replace(recipe, overlap=options.overlap)
        elif not options.tile and np.less_equal(trained.stride_px, recipe.stride_px).all():
            recipe = replace(recipe, overlap=trained.overlap)
        return cls(
            options.mode, recipe, options.gsd or getattr(trained, "gsd", None), options.source_gsd
        )

    @property
    def version(self) -> str:
        """All that decides what slicing gives."""
        sizes = self.recipe.scales, self.gsd, self.source_gsd, bool(self.describe)
        return str((self.mode, self.recipe.tile, self.recipe.overlap, *sizes))

    def batch_size(self, on_gpu: bool) -> int:
        pixels = _GPU_BATCH_PIXELS if on_gpu else _BATCH_PIXELS
        return 1 if self.mode == "whole" else max(1, pixels // math.prod(self.recipe.tile))

    def batches(self, inputs: Iterable[Input], size: int) -> Iterator[Batch]:
        """All but the last are full, whatever images their windows come from."""
        batch = Batch()
        for piece in chain.from_iterable(map_ahead(self._started, inputs, _IMAGES_AHEAD)):
            if isinstance(piece, Sliced):
                batch.ended.append(piece)
                continue
            # A full batch waits for this, so that it can say that its image has ended.
            if len(batch.windows) == size:
                yield batch
                batch = Batch()
            batch.windows.append(piece[0])
            batch.pixels.append(piece[1])
        if batch.ended:
            yield batch

    def _started(self, image: Input) -> Iterator[_Piece]:
        """The first piece is the slow one, as it fetches and decodes the file."""
        pieces = self._pieces(image)
        return chain(list(islice(pieces, 1)), pieces)

    def _pieces(self, image: Input) -> Iterator[_Piece]:
        count = 0
        try:
            blob = image.blob() if callable(image.blob) else image.blob
            header = probe(blob)
            blob = blob if header.windowed else MemoryBlob(blob.read())
            description = self.describe(blob, header) if self.describe else b""
            for scale in self._scales(header):
                size = scaled_size(header.size, scale)
                if not len(windows := self._windows(header, size, image.wanted)):
                    continue
                # The tiler's own reading and resampling, so a model sees what it was trained on.
                pieces = patches(open_picture(blob, scale), windows, size)
                for xywh, piece in zip(windows.tolist(), pieces, strict=True):
                    # Windows overlap, and a model may write to what it is given.
                    pixels = np.require(
                        as_rgb8(piece.pixels), requirements=["OWNDATA", "WRITEABLE"]
                    )
                    yield Window(image.path, count, scale, *xywh), pixels
                    count += 1
        except (BadFileError, ChangedFileError) as error:  # which may still be uploading
            yield Sliced(image.path, count, error=str(error))
        else:
            yield Sliced(image.path, count, header, description)

    def _scales(self, header: Header) -> list[float]:
        scales = self.recipe.scales
        if self.mode == "whole":
            scales = (min(scales, key=lambda scale: abs(math.log(scale))),)
        return [scale * resize_factor(header, self.gsd, self.source_gsd) for scale in scales]

    def _windows(self, header: Header, size: tuple[int, int], wanted: Grid | None) -> Ints:
        if self.mode == "whole":
            if size[0] * size[1] > MAX_WHOLE_PIXELS:
                raise UsageError(
                    f"an image is {header.width}x{header.height}, and the limit for --mode whole "
                    f"is {MAX_WHOLE_PIXELS // 10**6} megapixels; use --mode sliced"
                )
            return np.array([[0, 0, *size]])
        windows = grid(size, self.recipe)
        if wanted is not None:
            windows = windows[~wanted.within(0, windows, size)]
        if header.blank is not None:
            windows = windows[~header.blank.within(1, windows, size)]
        return windows
