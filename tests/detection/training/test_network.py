"""The batched forward pass and loss, against YOLOX's own."""

import pytest

pytest.importorskip("yolox")

import torch
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_convert
from yolox.models import YoloxModule

from skytile.detection.yolox.loss import detection_loss
from skytile.detection.yolox.network import Network, network_input
from skytile.detection.yolox.settings import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Network("nano", 3)


def noise(count, height=160, width=256):
    return list(torch.randint(256, (count, 3, height, width), dtype=torch.uint8))


def target(boxes=(), labels=(), ignored=()):
    boxes, ignored = (torch.as_tensor(each).float().reshape(-1, 4) for each in (boxes, ignored))
    return {"boxes": boxes, "labels": torch.as_tensor(labels).long(), "ignored": ignored}


def test_input_is_bgr_and_padded_but_never_resized():
    red = torch.tensor([255, 0, 0], dtype=torch.uint8)[:, None, None]
    batch = network_input([red.expand(3, 70, 40), red.expand(3, 10, 100)])
    assert batch.shape == (2, 3, 96, 128)
    assert batch[0, :, 69, 39].tolist() == [0, 0, 255]
    assert batch[0, :, 70, 39].tolist() == batch[0, :, 69, 40].tolist() == [114] * 3


@pytest.mark.parametrize("model", MODELS)
def test_each_size_is_the_published_one(model):
    millions = {"nano": 0.91, "tiny": 5.06, "s": 9.0, "m": 25.3, "l": 54.2}[model]
    with torch.device("meta"):
        count = sum(each.numel() for each in Network(model, 80).parameters())
    assert count / 1e6 == pytest.approx(millions, rel=0.01)


def test_boxes_and_scores_are_those_of_yolox(network):
    images = noise(2)
    for layer in network.modules():
        layer.momentum = 1  # so that one pass gives batch statistics, and the outputs vary
    network(images)
    theirs = YoloxModule(network.backbone, network.head).eval()(network_input(images))
    ours = network(images)
    assert torch.allclose(box_convert(ours.xyxy, "xyxy", "cxcywh"), theirs[..., :4], atol=1e-3)
    assert torch.allclose(ours.objectness.sigmoid(), theirs[..., 4])
    assert torch.allclose(ours.classes.sigmoid(), theirs[..., 5:])


def test_loss_and_gradient_are_those_of_yolox(network):
    images = noise(4)
    targets = [
        target([[20.5, 30, 51, 55], [200, 101, 209, 112]], [0, 2]),
        target(),
        target([[0, 0, 13, 9], [215, 121, 256, 160]], [1, 1]),
        target([[60, 21, 150, 130]], [2]),
    ]
    rows = [
        torch.column_stack([each["labels"], box_convert(each["boxes"], "xyxy", "cxcywh")])
        for each in targets
    ]
    upstream = YoloxModule(network.backbone, network.head)
    theirs = upstream(network_input(images), pad_sequence(rows, batch_first=True))["total_loss"]
    ours = detection_loss(network(images), targets)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-4)
    layers = [network.head.obj_preds[0].weight, network.head.reg_preds[0].weight]
    for a, b in zip(*(torch.autograd.grad(loss, layers) for loss in (ours, theirs)), strict=True):
        assert torch.allclose(a, b, rtol=1e-2, atol=1e-4)


def objectness_gradient(network, each):
    outputs = network(noise(1))
    [gradient] = torch.autograd.grad(detection_loss(outputs, [each]), outputs.objectness)
    return gradient[0], outputs.centres


def test_an_ignored_region_is_not_background_though_an_object_in_it_counts(network):
    gradient, centres = objectness_gradient(
        network, target([20, 20, 44, 44], [0], [0, 0, 128, 160])
    )
    inside = centres[:, 0] < 128
    assert (gradient[~inside] > 0).all()
    assert (gradient[inside] <= 0).all()
    assert 1 <= (gradient < 0).sum() <= 10


def test_objects_that_want_one_anchor_do_not_both_get_it(network):
    gradient, _ = objectness_gradient(network, target([[20, 20, 28, 28]] * 2, [0, 0]))
    assert (gradient < 0).sum() == 1
    assert gradient.min() > -1


def test_a_batch_without_objects_still_reaches_every_weight(network):
    """Otherwise, ranks would wait for each other's gradients."""
    detection_loss(network(noise(1, 20, 20)), [target()]).backward()
    assert all(
        each.grad is not None and each.grad.isfinite().all() for each in network.parameters()
    )


def test_thousands_of_objects_in_a_tile_all_count(network):
    corners = torch.cartesian_prod(torch.arange(0, 512, 8), torch.arange(0, 512, 8))
    each = target(torch.hstack([corners, corners + 8]), [0] * len(corners))
    outputs = network(noise(1, 512, 512))
    [gradient] = torch.autograd.grad(detection_loss(outputs, [each]), outputs.objectness)
    assert (gradient < 0).sum() > len(corners) / 2
