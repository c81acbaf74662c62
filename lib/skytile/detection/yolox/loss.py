"""YOLOX's loss and SimOTA assignment, for all of a batch's objects at once.

Upstream loops over images and objects, waiting for the GPU at each, and has no ignore regions.
An object may only take anchors from the 3 x 3 cells around its centre in each grid, so a table of
objects by 27 candidates holds all that assignment needs, however dense the tiles are.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, one_hot
from torch.nn.utils.rnn import pad_sequence

from skytile.detection.yolox.network import STRIDES, Outputs

_BOX_WEIGHT = 5
_IOU_COST = 3
_MOST_ANCHORS = 10  # for one object


def detection_loss(outputs: Outputs, targets: Sequence[Mapping[str, Tensor]]) -> Tensor:
    boxes, labels = (
        torch.cat([target[name] for target in targets]) for name in ("boxes", "labels")
    )
    counts = torch.tensor([len(target["boxes"]) for target in targets])
    image = torch.repeat_interleave(counts).to(boxes.device, non_blocking=True)
    anchor, real = _candidates(boxes, outputs.size)
    place = image[:, None] * outputs.objectness.shape[1] + anchor  # among the batch's anchors

    objectness = outputs.objectness.flatten()
    classes = outputs.classes.flatten(0, 1)[place]
    wanted = one_hot(labels, classes.shape[-1])[:, None].float().expand_as(classes)
    iou = _iou(outputs.xyxy.flatten(0, 1)[place], boxes[:, None]) * real
    with torch.no_grad():
        likelihood = (classes.sigmoid() * objectness[place, None].sigmoid()).sqrt().nan_to_num()
        cost = binary_cross_entropy(likelihood, wanted, reduction="none").sum(-1)
        cost = (cost - _IOU_COST * (iou + 1e-8).log()).where(real, torch.inf)
        chosen = _assigned(cost, iou, place, len(objectness)) & real
        positive = torch.zeros_like(objectness).index_add(
            0, place.flatten(), chosen.flatten().float()
        )
        counted = positive.bool() | ~_in_ignored(outputs.centres, targets).flatten()

    box_loss = _BOX_WEIGHT * (1 - iou**2)
    quality = wanted * iou.detach()[..., None]
    class_loss = binary_cross_entropy_with_logits(classes, quality, reduction="none").sum(-1)
    object_loss = binary_cross_entropy_with_logits(objectness, positive, counted, reduction="sum")
    return (((box_loss + class_loss) * chosen).sum() + object_loss) / chosen.sum().clamp(min=1)


def _candidates(boxes: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """(objects, 27) anchors, and which of them lie in the image."""
    centres = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
    steps = torch.arange(-1, 2, device=boxes.device)
    around = torch.cartesian_prod(steps, steps)
    anchors, real, first = [], [], 0
    for stride in STRIDES:
        columns, rows = size[0] // stride, size[1] // stride
        column, row = ((centres // stride).long() + around).unbind(-1)
        real.append((column >= 0) & (column < columns) & (row >= 0) & (row < rows))
        anchors.append((first + row * columns + column) * real[-1])
        first += columns * rows
    return torch.cat(anchors, 1), torch.cat(real, 1)


def _assigned(cost: Tensor, iou: Tensor, place: Tensor, anchors: int) -> Tensor:
    """Each object takes its cheapest candidates, and more of them the better they fit already."""
    count = iou.topk(_MOST_ANCHORS).values.sum(1, keepdim=True).int().clamp(min=1)
    taken = cost.argsort(1).argsort(1) < count
    # An anchor that several take goes to the cheapest. Ranks, unlike costs, never tie.
    rank = cost.where(taken, torch.inf).flatten().argsort().argsort()
    best = rank.new_full((anchors,), len(rank)).scatter_reduce(0, place.flatten(), rank, "amin")
    return taken & (rank.view_as(place) == best[place])


def _iou(a: Tensor, b: Tensor) -> Tensor:
    def area(sides: Tensor) -> Tensor:
        return sides[..., 0] * sides[..., 1]

    shared = area((a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0))
    return shared / (area(a[..., 2:] - a[..., :2]) + area(b[..., 2:] - b[..., :2]) - shared + 1e-16)


def _in_ignored(centres: Tensor, targets: Sequence[Mapping[str, Tensor]]) -> Tensor:
    """(images, anchors) Those that look at a crowd or a cut-off piece are not background."""
    regions = pad_sequence([target["ignored"] for target in targets], batch_first=True)[:, :, None]
    inside = centres.new_zeros((len(targets), len(centres)), dtype=torch.bool)
    for part in regions.split(32, dim=1):  # type: ignore[no-untyped-call]
        inside |= ((centres > part[..., :2]) & (centres < part[..., 2:])).all(-1).any(1)
    return inside
