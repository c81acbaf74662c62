"""Pipelines of Albumentations. Their `bbox_params` are optional, and only the filters count."""

import copy
import random
import warnings
from collections.abc import Iterator
from typing import Any

import albumentations
import numpy as np
import torch
from albumentations.pytorch import ToTensorV2
from numpy.typing import NDArray

from skytile.core.errors import UsageError
from skytile.loading.targets import Target
from skytile.loading.tensors import as_image, as_tensors
from skytile.loading.transforms.pipeline import Untransformed, after_step, without_empty_masks

_FILTERS = ("min_area", "min_visibility", "min_width", "min_height", "max_accept_ratio")
# Albumentations counts keypoints from the centre of the first pixel, and boxes from its corner.
_CENTRE = 0.5


class AlbumentationsPipeline:
    def __init__(self, transform: Any) -> None:
        transform = copy.deepcopy(transform)  # Composing it again changes it.
        if not isinstance(transform, albumentations.Compose):
            transform = albumentations.Compose([transform])
        transform.set_deterministic(False)  # A ReplayCompose's steps would look for its log.
        asked = getattr(transform.processors.get("bboxes"), "params", None)
        filters = {name: getattr(asked, name) for name in _FILTERS if hasattr(asked, name)}
        self._chance = transform.p
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Got processor for")  # but only pixels change
            self._steps = [
                albumentations.Compose(
                    [step],
                    albumentations.BboxParams("pascal_voc", clip=True, **filters),
                    albumentations.KeypointParams("xy", remove_invisible=False),
                )
                for step in _steps_of(transform)
            ]

    def __call__(self, given: Untransformed) -> Any:
        image, target, key, seed, convert = given
        pixels = np.ascontiguousarray(image.permute(1, 2, 0).numpy())
        # Not `set_random_seed`, which makes every step draw the same numbers.
        generators = np.random.default_rng(seed), random.Random(seed)
        for step in self._steps if generators[1].random() < self._chance else ():
            step.set_random_state(*generators)
            pixels, target = _apply(step, pixels, target)
        size = pixels.shape[1], pixels.shape[0]
        image = torch.from_numpy(np.ascontiguousarray(pixels)).permute(2, 0, 1)
        return as_image(convert(image)), as_tensors(without_empty_masks(target, size), size, key)


def _steps_of(compose: Any) -> Iterator[Any]:
    for step in compose.transforms:
        if isinstance(step, albumentations.Compose | albumentations.Sequential) and step.p == 1:
            yield from _steps_of(step)
        elif not isinstance(step, ToTensorV2):  # The loader makes the tensors.
            yield step


def _numbered(rows: NDArray[Any]) -> NDArray[np.float32]:
    """Albumentations carries further columns along."""
    return np.column_stack([rows, np.arange(len(rows))]).astype(np.float32)


def _apply(step: Any, pixels: NDArray[Any], target: Target) -> tuple[NDArray[Any], Target]:
    count, shape = len(target.boxes), target.vertices.shape
    keypoints = _numbered(target.vertices.reshape(-1, 2) - _CENTRE)
    keypoints = keypoints[~np.isnan(keypoints[:, 0])]
    given = {"image": pixels, "bboxes": _numbered(target.all_boxes)}
    if len(keypoints):
        given["keypoints"] = keypoints
    if target.masks is not None and count:
        given["masks"] = target.masks
    found = step(**given)

    pixels, boxes = np.atleast_3d(found["image"]), np.reshape(found["bboxes"], (-1, 5))
    boxes = boxes[boxes[:, 4].argsort(kind="stable")]
    rows, moved = boxes[:, 4].astype(np.int64), np.reshape(found.get("keypoints", ()), (-1, 3))
    objects = rows[rows < count]
    is_copied = len(np.unique(objects)) < len(objects) or len(moved) > len(keypoints)
    if is_copied and ("masks" in given or "keypoints" in given):
        raise UsageError(
            f"{type(step[0]).__name__} shows an object more than once, which masks, corners and "
            "points cannot follow; if it reflects the border, use cv2.BORDER_CONSTANT"
        )
    vertices = np.full((shape[0] * shape[1], 2), np.nan)
    vertices[keypoints[:, 2].astype(np.int64)] = -1  # Any that the step dropped is off the image.
    vertices[moved[:, 2].astype(np.int64)] = moved[:, :2] + _CENTRE
    masks = None
    if target.masks is not None:
        masks = np.asarray(found.get("masks", np.zeros((0, *pixels.shape[:2]), np.uint8)))
    size = pixels.shape[1], pixels.shape[0]
    return pixels, after_step(target, rows, boxes[:, :4], vertices.reshape(shape), masks, size)
