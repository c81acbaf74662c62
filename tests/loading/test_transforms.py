"""Whatever moves the pixels, each box, mask, corner and point must stay on its object's colour."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

pytest.importorskip("torch")

import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from skytile import UsageError
from skytile.loading.augmentation import Augmentation
from skytile.loading.samples import SampleMaker
from skytile.loading.transforms import pipeline_of
from support.painted import COLOURS, IGNORED_COLOUR, covered, painted_tile, showing

SLACK_PX = 2


def sample(seed, transform=None, augmentation=None, **options):
    defaults = {"masks": True, "oriented": True, "points": None, "dtype": torch.float32}
    maker = SampleMaker(
        store=None,
        first_label=0,
        augmentation=augmentation,
        transform=None if transform is None else pipeline_of(transform),
        bands="rgb",
        **defaults | options,
    )
    return maker.finished(maker.encoded(painted_tile(seed), None, np.random.default_rng(seed)))


def near(mask):
    return ndimage.binary_dilation(mask, np.ones((3, 3)), SLACK_PX)


def core(mask):
    return ndimage.binary_erosion(mask, np.ones((3, 3)), SLACK_PX)


def assert_on_their_colours(image, target, *, may_drop=False):
    rgb, size = image.permute(1, 2, 0).numpy() * 255, tuple(image.shape[:0:-1])
    assert target["boxes"].canvas_size == target["ignored"].canvas_size == size[::-1]
    columns = [target[name].numpy() for name in ("labels", "boxes", "masks", "corners", "points")]
    for label, box, mask, corners, point in zip(*columns, strict=True):
        colour = showing(rgb, COLOURS[label])
        assert not (core(colour) & ~near(covered(shapely.box(*box), size))).any()
        assert mask.any()
        assert not (core(mask) & ~colour).any()
        assert not (core(colour) & ~near(mask)).any()
        assert ((corners >= 0) & (corners <= size)).all()
        quad = covered(shapely.MultiPoint(corners).convex_hull, size)
        # Where an edge cuts an oriented box, its corners are moved onto that edge.
        if not may_drop or np.isclose(colour.sum(), quad.sum(), rtol=0.1):
            assert not (core(quad) & ~near(colour)).any()
        assert not core(colour).any() or (quad & colour).any()
        assert np.isnan(point).all() == (label >= 2)
        if label < 2:
            assert near(colour)[min(int(point[1]), size[1] - 1), min(int(point[0]), size[0] - 1)]
    ignored = near(covered(shapely.union_all(shapely.box(*target["ignored"].numpy().T)), size))
    if not may_drop:
        assert target["labels"].tolist() == list(range(5))
        assert showing(rgb, IGNORED_COLOUR).any()
    if may_drop != "silently":
        unlisted = [COLOURS[i] for i in range(5) if i not in target["labels"]]
        for colour in (IGNORED_COLOUR, *unlisted):
            assert not (core(showing(rgb, colour)) & ~ignored).any()


def albumentations():
    return pytest.importorskip("albumentations")


# How to build each, and whether it may cut objects off
PIPELINES = {
    "none": (lambda: None, False),
    "v2 flips": (lambda: v2.Compose([v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]), False),
    "v2 resize": (lambda: v2.Resize((150, 120)), False),
    "v2 zoom out": (lambda: v2.RandomZoomOut(side_range=(1, 2), p=1), False),
    "v2 rotation": (lambda: v2.RandomRotation(180, expand=True), False),
    "v2 perspective": (lambda: v2.RandomPerspective(0.4, p=1), False),
    "v2 elastic": (lambda: v2.ElasticTransform(30), False),
    "v2 affine": (lambda: v2.RandomAffine(40, (0.2, 0.2), (0.8, 1.3), 10), True),
    "v2 resized crop": (lambda: v2.RandomResizedCrop(96, (0.3, 1)), True),
    "v2 crop, pad, turn": (
        lambda: v2.Compose([v2.RandomCrop(70), v2.Pad(30), v2.RandomRotation(30)]),
        True,
    ),
    "v2 modules": (lambda: torch.nn.Sequential(v2.RandomCrop(70), v2.SanitizeKeyPoints()), True),
    "v2 sanitized": (
        lambda: v2.Compose([v2.RandomCrop(70), v2.SanitizeBoundingBoxes(20)]),
        True,
    ),
    "v2 IoU crop": (
        lambda: v2.RandomApply([v2.RandomIoUCrop(), v2.SanitizeBoundingBoxes()], 0.9),
        "silently",
    ),
    "A flips": (
        lambda: (A := albumentations()).ReplayCompose([A.HorizontalFlip(), A.D4()]),
        False,
    ),
    "A resize": (lambda: albumentations().Resize(150, 120), False),
    "A rotation": (lambda: albumentations().Affine(rotate=(-90, 90), fit_output=True, p=1), False),
    "A affine": (
        lambda: albumentations().Affine((0.8, 1.3), (-0.2, 0.2), rotate=(-40, 40), p=1),
        True,
    ),
    "A crop, pad, blur": (
        lambda: (A := albumentations()).Compose(
            [A.RandomCrop(70, 70), A.PadIfNeeded(120, 120), A.Blur((3, 3)), A.ToTensorV2()]
        ),
        True,
    ),
    "A filtered": (
        lambda: (A := albumentations()).Compose(
            [A.OneOf([A.RandomResizedCrop((96, 96), (0.3, 1)), A.CenterCrop(60, 60)], p=1)],
            A.BboxParams("yolo", label_fields=["names"], min_visibility=0.5),
        ),
        "silently",
    ),
}


@pytest.mark.parametrize(("build", "may_drop"), PIPELINES.values(), ids=PIPELINES)
def test_labels_stay_on_their_colours(build, may_drop):
    transform = build()

    @settings(max_examples=12, deadline=None, derandomize=True)
    @given(st.integers(0, 2**32))
    def check(seed):
        assert_on_their_colours(*sample(seed, transform), may_drop=may_drop)

    check()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([None, v2.RandomRotation(20, expand=True)]))
def test_labels_stay_on_their_colours_under_the_built_in_augmentation(seed, transform):
    assert_on_their_colours(*sample(seed, transform, Augmentation(scale=2)), may_drop=True)


def test_the_judge_notices_labels_that_were_left_behind():
    image, target = sample(0)
    shifted = sample(0, v2.Compose([v2.Pad([0, 0, 22, 22]), v2.Resize((96, 144))]))[1]
    for name in ("boxes", "masks", "corners", "points", "ignored"):
        with pytest.raises(AssertionError):
            assert_on_their_colours(image, target | {name: shifted[name]})


def test_a_flip_by_the_user_moves_the_labels_too():
    image, target = v2.RandomHorizontalFlip(1)(*sample(0))
    assert not torch.equal(image, sample(0)[0])
    assert_on_their_colours(image, target)


@pytest.mark.parametrize("library", ["v2", "A"])
def test_a_flip_is_exact_and_the_same_seed_draws_the_same(library):
    flip = v2.RandomHorizontalFlip() if library == "v2" else albumentations().HorizontalFlip()
    state, outcomes = torch.get_rng_state(), set()
    for seed in range(8):
        (plain, before), (image, after) = sample(seed), sample(seed, flip)
        assert torch.equal(image, sample(seed, flip)[0])
        outcomes.add(is_flipped := not torch.equal(image, plain))
        x = before["corners"][..., 0]
        assert torch.allclose(after["corners"][..., 0], 144 - x if is_flipped else x, atol=1e-3)
    assert outcomes == {True, False}
    assert torch.equal(state, torch.get_rng_state())


def test_steps_of_albumentations_draw_independently():
    A = albumentations()
    flips = A.Compose([A.HorizontalFlip(), A.VerticalFlip()])
    moved = (sample(seed, flips)[1]["boxes"] - sample(seed)[1]["boxes"] for seed in range(20))
    assert len({tuple((each[0, :2].abs() > 0.01).tolist()) for each in moved}) == 4


def test_what_a_pipeline_normalizes_is_not_scaled_again():
    A = albumentations()
    for normalize in (A.Normalize((0.5,) * 3, (0.5,) * 3), v2.Normalize([0.5] * 3, [0.5] * 3)):
        assert torch.allclose(sample(0, normalize)[0], sample(0)[0] * 2 - 1, atol=1e-5)


def test_formats_and_functions_come_last():
    def describe(image, target):
        return type(image), target["boxes"].format, target["labels"].tolist()

    steps = [v2.ConvertBoundingBoxFormat("CXCYWH"), v2.Resize(50), describe]
    expected = tv_tensors.Image, tv_tensors.BoundingBoxFormat.CXCYWH, list(range(5))
    assert sample(0, v2.Compose(steps)) == expected


def test_pipelines_that_cannot_work_are_named():
    with pytest.raises(UsageError, match="RandomHorizontalFlip would leave the boxes behind"):
        sample(0, v2.Compose([v1.RandomHorizontalFlip()]))
    with pytest.raises(UsageError, match="transform is a list"):
        sample(0, [v2.Resize(9)])
    mirror = albumentations().PadIfNeeded(300, 300, border_mode=4)
    with pytest.raises(UsageError, match="PadIfNeeded shows an object more than once"):
        sample(0, mirror)
    assert len(sample(0, mirror, masks=False, oriented=False, points=False)[1]["labels"]) > 5
