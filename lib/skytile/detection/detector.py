"""A trained network, applied to full images."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from threading import Lock

import numpy as np
import torch

from skytile.core.arrays import Floats, Ints
from skytile.core.blob import Blob
from skytile.core.errors import UsageError
from skytile.core.grid import Grid
from skytile.core.header import Header, scaled_size
from skytile.core.objects import as_xyxy
from skytile.core.recipe import Recipe, recipe_from
from skytile.core.windows import grid
from skytile.detection.detections import Detections
from skytile.detection.devices import choose_device, memory_reported
from skytile.detection.run_folder import RunFolder
from skytile.detection.seams import merge_windows, suppressed
from skytile.detection.settings import MIN_SCORE, Mode
from skytile.images import as_rgb8
from skytile.images.formats import open_picture
from skytile.images.resampling import patches

MAX_WHOLE_PIXELS = 64_000_000
# Threads that read and decode, while the network works on one image at a time.
IMAGES_AT_ONCE = 3
_BATCH_PIXELS = {"cuda": 8_000_000, "cpu": 1_000_000}


class Detector:
    def __init__(
        self, run: RunFolder, mode: Mode, device: str = "auto", min_score: float = MIN_SCORE
    ) -> None:
        record = run.record()
        self.classes = record.classes
        self._mode = mode
        self._min_score = min_score
        self._recipe = slicing_recipe(recipe_from(record.recipe))
        self._device = choose_device(device)
        self._network = run.best_network(record).on(self._device)
        self._turn = Lock()

    def detect(self, blob: Blob, header: Header, wanted: Grid | None = None) -> Detections:
        """In the upright image's pixels. Slicing leaves out windows where `wanted` is all 0."""
        scales = self._recipe.scales
        if self._mode == "whole":
            # The one nearest to full size
            scales = (min(scales, key=lambda scale: abs(math.log(scale))),)
        found = [self._at_scale(blob, header, scale, wanted) for scale in scales]
        return suppressed(Detections.joined(found))

    def _at_scale(
        self, blob: Blob, header: Header, scale: float, wanted: Grid | None
    ) -> Detections:
        size = scaled_size(header.size, scale)
        windows = self._windows(header, size, wanted)
        if not len(windows):
            return Detections.of()
        found = merge_windows(
            list(self._in_each(blob, scale, windows, size)), as_xyxy(windows), size
        )
        back: Floats = np.tile(np.divide(header.size, size), 2)
        return replace(found, xyxy=found.xyxy * back)

    def _windows(self, header: Header, size: tuple[int, int], wanted: Grid | None) -> Ints:
        if self._mode == "whole":
            if size[0] * size[1] > MAX_WHOLE_PIXELS:
                raise UsageError(
                    f"an image is {header.width}x{header.height}, and the limit for --mode whole "
                    f"is {MAX_WHOLE_PIXELS // 10**6} megapixels; use --mode sliced"
                )
            return np.array([[0, 0, *size]])
        windows = grid(size, self._recipe)
        if wanted is not None:
            windows = windows[~wanted.within(0, windows, size)]
        if header.blank is not None:
            windows = windows[~header.blank.within(1, windows, size)]
        return windows

    def _in_each(
        self, blob: Blob, scale: float, windows: Ints, size: tuple[int, int]
    ) -> Iterator[Detections]:
        # The tiler's own reading and resampling, so that the network sees what it was trained on.
        pieces = patches(open_picture(blob, scale), windows, size)
        images = (torch.tensor(as_rgb8(piece.pixels)).permute(2, 0, 1) for piece in pieces)
        count = max(1, _BATCH_PIXELS[self._device.type] // int(windows[0, 2:].prod()))
        while batch := list(islice(images, count)):
            with self._turn, memory_reported("use --mode sliced, or --device cpu"):
                batch = [image.to(self._device) for image in batch]
                found = self._network.detect(batch, self._min_score)
            yield from found


def slicing_recipe(trained: Recipe) -> Recipe:
    """Training may leave out edges and overlap, but detection needs both."""
    usual = Recipe(tile=trained.tile, scales=trained.scales)
    overlaps_more = np.less_equal(trained.stride_px, usual.stride_px).all()
    return replace(usual, overlap=trained.overlap) if overlaps_more else usual
