"""Images and targets in the types that torchvision's transforms know."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors

from skytile.loading.targets import Size, Target


def as_boxes(xyxy: Any, size: Size, **options: Any) -> Any:
    return tv_tensors.BoundingBoxes(xyxy, format="XYXY", canvas_size=size[::-1], **options)


def as_tensors(target: Target, size: Size, key: str) -> dict[str, Any]:
    tensors = {
        "boxes": as_boxes(target.boxes, size),
        "labels": torch.from_numpy(target.labels),
        "ignored": as_boxes(target.ignored, size),
        "key": key,
    }
    if target.masks is not None:
        tensors["masks"] = tv_tensors.Mask(np.ascontiguousarray(target.masks))
    for name, xy in (("corners", target.corners), ("points", target.points)):
        if xy is not None:
            tensors[name] = tv_tensors.KeyPoints(xy.astype(np.float32), canvas_size=size[::-1])
    return tensors


def as_image(pixels: Tensor) -> Tensor:
    # A subclass of these types cannot leave a worker. Transforms take a plain tensor too.
    if pixels.dtype in (torch.uint16, torch.uint32, torch.uint64):
        return pixels
    image: Tensor = pixels.as_subclass(tv_tensors.Image)
    return image
