import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from skytile.core.errors import UsageError
from skytile.loading.augmentation import Augmentation, Change, changed_target
from skytile.loading.targets import Target

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def target_of(boxes, ignored=()):
    boxes, ignored = (np.array(each, np.float32).reshape(-1, 4) for each in (boxes, ignored))
    return Target(boxes, np.arange(len(boxes)), ignored)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(30))
def test_boxes_follow_their_pixels(seed, device):
    """Two objects and an ignored region, each painted in a channel of its own."""
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(90, 200, 2).tolist())
    corners = rng.integers(0, np.subtract(size, 40), (3, 2))
    boxes = np.hstack([corners, corners + rng.integers(25, 40, (3, 2))])
    image = torch.full((3, size[1], size[0]), 40, dtype=torch.uint8)
    for channel, (left, top, right, bottom) in enumerate(boxes):
        image[channel, top:bottom, left:right] = 180

    augmentation = Augmentation(scale=1.2, brightness=0.2, contrast=0.2)
    change, target = augmentation.draw(target_of(boxes[:2], boxes[2:]), size, rng)
    changed = change.applied(image.to(device)).cpu()
    assert (changed.shape, changed.dtype) == (image.shape, torch.uint8)
    without_torch = change.applied_to_array(image.permute(1, 2, 0).numpy())
    assert np.abs(without_torch - changed.permute(1, 2, 0).float().numpy()).max() <= 2
    assert changed.min() > 0, "no fill pixels"
    channels, expected = [*target.labels, 2], [*target.boxes, target.ignored[0]]
    for plane, box in zip(changed[channels].float(), expected, strict=True):
        rows, columns = np.nonzero((plane > (plane.min() + plane.max()) / 2).numpy())
        painted = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert painted == pytest.approx(box, abs=0.6)


CASES = {
    "inside": ([30, 30, 50, 50], [[25, 25, 50, 50]], []),
    "a quarter left stays, clipped": ([4, 30, 12, 50], [[0, 25, 2.5, 50]], []),
    "less is ignored": ([3, 30, 12, 50], [], [[0, 25, 2.5, 50]]),
    "wholly gone": ([0, 30, 9, 50], [], []),
}


@pytest.mark.parametrize(("box", "boxes", "ignored"), CASES.values(), ids=CASES)
def test_what_a_zoom_leaves_of_a_box(box, boxes, ignored):
    target = changed_target(target_of([box]), Change(margin_px=(10, 10)), (100, 100))
    assert (target.boxes.tolist(), target.ignored.tolist()) == (boxes, ignored)
    assert len(target.labels) == len(boxes)


def test_a_tile_that_would_lose_every_box_is_used_unchanged():
    target, rng = target_of([[0, 0, 2, 2]]), np.random.default_rng(0)
    drawn = [Augmentation().draw(target, (640, 640), rng) for _ in range(50)]
    assert all(len(changed.boxes) == 1 for _, changed in drawn)
    assert sum(change == Change() and changed is target for change, changed in drawn) > 40


def test_the_defaults_flip_both_ways_and_zoom_by_up_to_a_tenth():
    rng = np.random.default_rng(0)
    changes = [Augmentation().draw(target_of([]), (640, 640), rng)[0] for _ in range(200)]
    scales = [640 / (640 - 2 * change.margin_px[0]) for change in changes]
    assert min(scales) == 1
    assert 1.09 < max(scales) <= 1.1
    assert len({change.flip for change in changes}) == 4
    assert {(change.brightness, change.contrast) for change in changes} == {(1, 1)}


def test_brightness_scales_values_and_contrast_their_distance_from_the_mean():
    image = torch.tensor([100, 200], dtype=torch.uint8).expand(3, 1, 2)
    assert Change(brightness=1.5).applied(image)[0, 0].tolist() == [150, 255]
    assert Change(contrast=0.5).applied(image)[0, 0].tolist() == [125, 175]


@pytest.mark.parametrize("wrong", [{"scale": 0.9}, {"brightness": 20}, {"vertical_flip": -1}])
def test_wrong_options_are_named(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        Augmentation(**wrong)
