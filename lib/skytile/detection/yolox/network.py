"""YOLOX's own layers, giving raw outputs for a loss and a decoder that work on whole batches."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_convert
from yolox.config import YoloxConfig

from skytile.detection.detections import Detections
from skytile.detection.settings import NMS_IOU

STRIDES = (8, 16, 32)
_GREY = 114  # what YOLOX is trained to see as padding


class Outputs(NamedTuple):
    """For each anchor: a cell of one of the grids, row by row, the finest grid first."""

    xyxy: Tensor  # (images, anchors, 4)
    objectness: Tensor  # (images, anchors) logits
    classes: Tensor  # (images, anchors, classes) logits
    centres: Tensor  # (anchors, 2)
    size: tuple[int, int]  # of the padded images


class Network(nn.Module):
    """Its weights have the names that they have upstream."""

    def __init__(self, model: str, classes: int) -> None:
        super().__init__()
        config = YoloxConfig.get_named_config(f"yolox_{model}")
        config.num_classes = classes
        upstream = config.get_model()
        self.backbone, self.head = upstream.backbone, upstream.head

    def forward(self, images: Sequence[Tensor]) -> Outputs:
        """Takes RGB bytes of (3, height, width), in any sizes."""
        batch = network_input(images)
        # Boxes are decoded outside: half precision cannot tell pixels apart across a frame.
        with torch.autocast("cuda", torch.float16, enabled=batch.is_cuda):
            maps = [self._predict(level, part) for level, part in enumerate(self.backbone(batch))]
        raw = torch.cat([part.permute(0, 2, 3, 1).flatten(1, 2) for part in maps], 1).float()
        cells = torch.cat(
            [_cells(part, stride) for part, stride in zip(maps, STRIDES, strict=True)]
        )
        corners, strides = cells[:, :2], cells[:, 2:]
        sides = raw[..., 2:4].clamp(max=10).exp() * strides
        cxcywh = torch.cat([corners + raw[..., :2] * strides, sides], -1)
        xyxy = box_convert(cxcywh, "cxcywh", "xyxy")
        size = batch.shape[3], batch.shape[2]
        return Outputs(xyxy, raw[..., 4], raw[..., 5:], corners + strides / 2, size)

    def _predict(self, level: int, features: Tensor) -> Tensor:
        head = self.head
        stem = head.stems[level](features)
        shapes, kinds = head.reg_convs[level](stem), head.cls_convs[level](stem)
        parts = head.reg_preds[level](shapes), head.obj_preds[level](shapes)
        return torch.cat([*parts, head.cls_preds[level](kinds)], 1)

    def on(self, device: torch.device) -> "Network":
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    @torch.inference_mode()
    def detect(self, images: Sequence[Tensor], min_score: float) -> list[Detections]:
        outputs = self(images)
        best, categories = outputs.classes.max(-1)
        scores = best.sigmoid() * outputs.objectness.sigmoid()
        found = []
        for image, xyxy, score, category in zip(
            images, outputs.xyxy, scores, categories, strict=True
        ):
            height, width = image.shape[1:]
            xyxy = xyxy.clamp(min=0).minimum(xyxy.new_tensor([width, height, width, height]))
            rows = ((score >= min_score) & (xyxy[:, 2:] > xyxy[:, :2]).all(1)).nonzero()[:, 0]
            rows = rows[batched_nms(xyxy[rows], score[rows], category[rows], NMS_IOU)]
            found.append(Detections.of(xyxy[rows].cpu(), score[rows].cpu(), category[rows].cpu()))
        return found


def network_input(images: Sequence[Tensor]) -> Tensor:
    """BGR from 0 to 255, padded at the right and the bottom to whole cells, and never resized."""
    # Batch normalisation needs more than one cell in the coarsest grid.
    least = 2 * STRIDES[-1]
    height, width = (max(least, *(image.shape[axis] for image in images)) for axis in (1, 2))
    shape = len(images), height + -height % STRIDES[-1], width + -width % STRIDES[-1], 3
    batch = images[0].new_full(shape, _GREY)
    for slot, image in zip(batch, images, strict=True):
        slot[: image.shape[1], : image.shape[2]] = image.permute(1, 2, 0)
    return batch.flip(3).permute(0, 3, 1, 2).float()


def _cells(level: Tensor, stride: int) -> Tensor:
    """(cells, 3) left, top and side."""
    rows, columns = (torch.arange(count, device=level.device) for count in level.shape[2:])
    top, left = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([left, top, torch.ones_like(top)], -1).flatten(0, 1).float() * stride
