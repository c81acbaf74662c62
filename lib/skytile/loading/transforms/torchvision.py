"""Pipelines of `torchvision.transforms.v2`, and plain functions of (image, target)."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import convert_bounding_box_format, get_size

from skytile.core.errors import UsageError
from skytile.loading.targets import Size, Target
from skytile.loading.tensors import as_boxes, as_image, as_tensors
from skytile.loading.transforms.pipeline import Untransformed, after_step, without_empty_masks

# They change how labels are written and not where they are, so they wait until the end.
_FORMATTING = (v2.ConvertBoundingBoxFormat, v2.ToPureTensor)
_V1 = "torchvision.transforms.transforms"


class TorchvisionPipeline:
    def __init__(self, transform: Callable[..., Any]) -> None:
        steps = list(_flattened(transform))
        if old := [type(step).__name__ for step in steps if type(step).__module__ == _V1]:
            raise UsageError(
                f"torchvision.transforms.{old[0]} would leave the boxes behind; "
                "take it from torchvision.transforms.v2"
            )
        known = list(takewhile(lambda step: isinstance(step, v2.Transform), steps))
        self._steps = [step for step in known if not isinstance(step, _FORMATTING)]
        # From a function of the user's on, steps are given the target as the loader yields it.
        self._last = [step for step in known if isinstance(step, _FORMATTING)] + steps[len(known) :]

    def __call__(self, given: Untransformed) -> Any:
        image, target, key, seed, convert = given
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            image = as_image(convert(image))
            for step in self._steps:
                image, target = _apply(step, image, target)
            size = _size_of(image)
            sample = image, as_tensors(without_empty_masks(target, size), size, key)
            for step in self._last:
                sample = step(*sample)
            return sample


def _flattened(transform: Any) -> Iterator[Any]:
    if type(transform) in (v2.Compose, torch.nn.Sequential):
        for step in getattr(transform, "transforms", transform):
            yield from _flattened(step)
    elif not isinstance(transform, v2.SanitizeKeyPoints):  # That is done after every step anyway.
        yield transform


def _size_of(image: Any) -> Size:
    height, width = get_size(image)
    return width, height


def _apply(step: Any, image: Any, target: Target) -> tuple[Any, Target]:
    """Ignored regions travel with the objects' boxes, as torchvision takes one set of rows."""
    size, boxes, count = _size_of(image), target.all_boxes, len(target.boxes)
    given = {"boxes": as_boxes(boxes, size), "labels": torch.arange(len(boxes))}
    if isinstance(step, v2.SanitizeBoundingBoxes):
        rows = _rows(step(image, given)[1])
        return image, target.clipped(size, np.isin(np.arange(count), rows.numpy()))

    # Vertices travel as boxes of no size. KeyPoints would be a pixel off after a flip.
    vertices = np.pad(target.vertices, [(0, len(target.ignored)), (0, 0), (0, 0)])
    given["vertices"] = [
        as_boxes(np.tile(np.nan_to_num(xy), 2).astype(np.float32), size, clamping_mode=None)
        for xy in vertices.swapaxes(0, 1)
    ]
    if target.masks is not None and count:
        given["masks"] = tv_tensors.Mask(target.masks)
    image, found = step(image, given)

    size, rows = _size_of(image), _rows(found).numpy()
    for column, moved in enumerate(found["vertices"]):
        xy = _xyxy(moved)[:, :2]
        vertices[rows, column] = np.where(np.isnan(vertices[rows, column]), np.nan, xy)
    masks = None
    if target.masks is not None:
        masks = found["masks"].numpy() if count else np.zeros((0, *size[::-1]), np.uint8)
        if len(masks) != count:  # A nested SanitizeBoundingBoxes has taken some away.
            kept, masks = masks, np.zeros((count, *masks.shape[1:]), masks.dtype)
            masks[rows] = kept
    return image, after_step(target, rows, _xyxy(found["boxes"]), vertices[:count], masks, size)


def _rows(found: dict[str, Any]) -> Any:
    if len(found["labels"]) != len(found["boxes"]):
        raise UsageError("the transform dropped boxes but not their labels; omit `labels_getter`")
    return found["labels"]


def _xyxy(boxes: Any) -> Any:
    return convert_bounding_box_format(boxes, new_format="XYXY").numpy()
