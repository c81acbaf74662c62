import io
import json
import pickle
import shutil
import subprocess
import sys
import warnings
from collections import Counter

import numpy as np
import pytest
import tifffile
from PIL import Image

pytest.importorskip("torch")

import torch
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.transforms import v2

import skytile
from skytile.geometry.objects import as_xyxy
from skytile.loading.batches import PackedBatch
from support.flights import ROOT, SMALL, flight, picture, put, yolo
from support.painted import COLOURS, painted_flight, showing

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:The image dec"),
]
DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def keys_of(data, split):
    return sorted(row["key"] for row in data.tiles.to_pylist() if row["split"] == split)


def keys_in(batches):
    return [target["key"] for _, targets in batches for target in targets]


def loader(tiles, size=4, workers=2, **options):
    return DataLoader(tiles, size, num_workers=workers, collate_fn=tiles.collate, **options)


def assert_same(batches, others, tolerance=0):
    for (images, targets), (other_images, other_targets) in zip(batches, others, strict=True):
        for target, other in zip(targets, other_targets, strict=True):
            assert target["key"] == other["key"]
            assert target["boxes"].tolist() == other["boxes"].tolist()
        for image, other in zip(images, other_images, strict=True):
            assert (image.cpu() - other.cpu()).abs().mean() <= tolerance


@pytest.mark.parametrize("shard_format", ["webdataset", "parquet"])
def test_forked_workers_give_every_tile_with_its_pixels_and_labels(flights, place, shard_format):
    skytile.tile(flights, place, **SMALL, split="train=1", format=shard_format)
    data = skytile.open(place)
    expected = {tile.key: tile for tile in data}  # so the parent has used its connection
    for images, targets in loader(data.torch("train"), timeout=60):
        for image, target in zip(images, targets, strict=True):
            tile = expected.pop(target["key"])
            assert torch.equal(image, torch.tensor(tile.image).permute(2, 0, 1) / 255)
            assert torch.equal(target["boxes"], torch.tensor(as_xyxy(tile.boxes)).float())
            assert torch.equal(target["labels"], torch.tensor(tile.categories))
            assert target["ignored"].shape == tile.ignored.shape
    assert not expected


def test_more_workers_than_shards_see_each_tile_once_over_all_ranks(data):
    assert len(data.shards("val")) < 6
    ranks = [data.torch("val", rank=rank, world_size=2) for rank in range(2)]
    seen = [key for tiles in ranks for key in keys_in(loader(tiles, workers=3))]
    assert sorted(seen) == keys_of(data, "val")


def test_a_rank_with_no_tiles_to_evaluate_yields_nothing(data):
    tiles = data.torch("val", rank=0, world_size=1000)
    assert list(tiles) == list(tiles.batches(workers=2)) == []


def test_persistent_workers_follow_the_epoch_and_resume_within_it(data):
    tiles = data.torch("train", augment=True, batch_size=4)
    batches = loader(tiles, persistent_workers=True)
    first = list(batches)
    assert len(first) == len(batches) == tiles.steps_per_epoch
    tiles.set_epoch(1)
    second = list(batches)
    assert keys_in(second) != keys_in(first)
    tiles.set_epoch(1, step=3)
    assert_same(batches, second[3:])
    tiles.set_epoch(0, step=5)
    assert_same(tiles.batches(workers=2, steps=len(first)), first[5:] + second[:5])


def epoch_of(tiles, epoch, workers):
    tiles.set_epoch(epoch)
    return list(tiles.batches(workers=workers))


@pytest.mark.parametrize("persistent", [False, True])
def test_each_pass_is_the_next_epoch(data, persistent):
    tiles = pickle.loads(pickle.dumps(data.torch("train", augment=True, batch_size=4)))
    batches = loader(tiles, persistent_workers=persistent)
    first = list(batches)
    next(iter(batches))  # A pass that is given up counts too.
    third, fourth = list(batches), list(loader(tiles, workers=0))
    tiles.set_epoch(7, step=2)
    resumed, after = list(batches), list(batches)
    assert keys_in(first) != keys_in(third)
    assert_same(first, epoch_of(tiles, 0, 2))
    assert_same(third, epoch_of(tiles, 2, 2))
    assert_same(fourth, epoch_of(tiles, 3, 0))
    assert_same(resumed, epoch_of(tiles, 7, 2)[2:])
    assert_same(after, tiles.batches(workers=2))


RANKS = """
import json, sys, skytile, torch
from torch import distributed

def work(rank):
    distributed.init_process_group("gloo", f"file://{sys.argv[2]}/group", rank=rank, world_size=2)
    loader = torch.utils.data.DataLoader(tiles, 4, num_workers=1, collate_fn=tiles.collate)
    passes = [[each["key"] for _, targets in loader for each in targets] for _ in range(2)]
    with open(f"{sys.argv[2]}/{rank}.json", "w") as file:
        json.dump(passes, file)

tiles = skytile.open(sys.argv[1]).torch("train", batch_size=4)
torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
"""


def test_ranks_that_start_after_the_dataset_was_made_share_each_epoch(data, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "lib"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    subprocess.run([sys.executable, "-c", RANKS, data.store.url, tmp_path], check=True, timeout=200)
    for rank in range(2):
        alone = data.torch("train", batch_size=4, rank=rank, world_size=2)
        expected = [keys_in(epoch_of(alone, epoch, 0)) for epoch in range(2)]
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == expected


def test_forked_workers_look_tiles_up_in_a_bucket(data, s3):
    bucket = s3.new_bucket()
    s3.files.put(data.store.url, f"{bucket}/copy", recursive=True)
    remote = skytile.open(f"{bucket}/copy")
    assert remote[0] == data[0]  # so the parent has used its connection
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    tiles = DataLoader(remote, None, sampler=range(4), collate_fn=lambda tile: tile, **options)
    assert list(tiles) == [data[i] for i in range(4)]


def test_a_selection_is_shared_between_workers(data):
    some = data.select(classes="car")
    seen = keys_in(loader(some.torch("train")))
    assert sorted(seen) == keys_of(some, "train") != keys_of(data, "train")


def test_balance_repeats_the_tiles_of_a_rare_class(tmp_path):
    files = flight("a", 18, size=(64, 64))
    for i in range(18):
        files[f"a/{i:03d}.txt"] = yolo([[int(i < 2), 8, 8, 30, 30]], (64, 64))
    skytile.tile(put(tmp_path / "in", files), tmp_path / "out", **SMALL, split="train=1")
    data = skytile.open(tmp_path / "out")
    ranks = [data.torch("train", balance="classes", rank=rank, world_size=2) for rank in range(2)]
    assert [len(tiles) for tiles in ranks] == [11, 11]  # 16 + 2 x sqrt(16 / 2), rounded
    seen = Counter((t["key"], int(t["labels"])) for tiles in ranks for _, t in tiles)
    assert sorted((label, n) for (_, label), n in seen.items()) == [(0, 1)] * 16 + [(1, 3)] * 2


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("painted")
    skytile.tile(painted_flight(folder / "in", 2), folder / "out", tile=80, split="train=1")
    return skytile.open(folder / "out")


@pytest.mark.parametrize("transform", [None, v2.RandomVerticalFlip()])
def test_masks_and_corners_arrive_as_tv_tensors_by_either_way(painted, transform):
    tiles = painted.torch("train", masks=True, oriented=True, transform=transform, batch_size=4)
    for images, targets in [*loader(tiles, workers=1), *tiles.batches(workers=1)]:
        for image, target in zip(images, targets, strict=True):
            assert (type(image), image.dtype) == (tv_tensors.Image, torch.float32)
            assert type(target["masks"]) is tv_tensors.Mask
            assert target["boxes"].canvas_size == target["corners"].canvas_size == (80, 80)
            assert target["corners"].shape == (len(target["labels"]), 4, 2)
            for label, mask in zip(target["labels"], target["masks"], strict=True):
                colour = showing(image.permute(1, 2, 0) * 255, COLOURS[label])
                assert np.array_equal(mask, colour)


def test_outlines_are_not_dropped_without_a_word(painted, data):
    with pytest.warns(UserWarning, match="have outlines.*masks=True") as caught:
        list(painted.torch("train"))
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        list(painted.torch("train", masks=False))
        list(data.torch("val"))


@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_all_bands_keep_their_depth(tmp_path, kind):
    pixels = np.random.default_rng(0).integers(0, 60000, (40, 56, 5)).astype(kind)
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/a.tif", pixels, photometric="minisblack", planarconfig="contig")
    skytile.tile(tmp_path / "in", tmp_path / "out")
    data, expected = skytile.open(tmp_path / "out"), torch.tensor(pixels).permute(2, 0, 1)
    for options, wanted in [
        ({}, expected),
        ({"dtype": torch.float64}, expected.double()),
        ({"transform": v2.RandomHorizontalFlip(1)}, expected.flip(2)),
    ]:
        tiles = data.torch("unlabelled", bands="all", **options)
        for [image], _ in [*loader(tiles, workers=1), *tiles.batches(decode_on_device=True)]:
            assert image.dtype == wanted.dtype
            assert image.tolist() == wanted.tolist()
    [(zoomed, _)] = data.torch("unlabelled", bands="all", augment=True, seed=1)
    assert zoomed.dtype == expected.dtype
    assert zoomed.double().mean() == pytest.approx(pixels.mean(), rel=0.03)


def test_spawned_workers_give_what_forked_ones_do(data):
    tiles = data.torch("val", augment=True)
    assert_same(loader(tiles, workers=1, multiprocessing_context="spawn"), loader(tiles, workers=0))


def test_a_later_snapshot_changes_nothing(tmp_path):
    source = put(tmp_path / "in", flight("a", 2))
    skytile.tile(source, tmp_path / "out", **SMALL, split="train=1")
    data = skytile.open(tmp_path / "out")
    tiles = data.torch("train")
    assert skytile.tile(put(source, flight("b", 2)), tmp_path / "out").changed
    assert sorted(target["key"] for _, target in tiles) == keys_of(data, "train")


@pytest.mark.parametrize("device", DEVICES)
def test_decoding_on_the_device_gives_the_same_batches(data, device):
    tiles = data.torch("train", augment=True, batch_size=5)
    there = list(tiles.batches(device=device, decode_on_device=True))
    assert {image.device.type for images, _ in there for image in images} == {device}
    tiles.set_epoch(0)
    assert_same(there, tiles.batches(), tolerance=0.01)


def saved(mode, kind, **options):
    file = io.BytesIO()
    Image.open(io.BytesIO(picture(0, (96, 64)))).convert(mode).save(file, kind, **options)
    return file.getvalue()


KINDS = {
    "colour": ("a.jpg", saved("RGB", "JPEG"), True),
    "grey": ("a.jpg", saved("L", "JPEG"), True),
    "CMYK": ("a.jpg", saved("CMYK", "JPEG"), True),
    "a JPEG that holds RGB": ("a.jpg", saved("RGB", "JPEG", keep_rgb=True), False),
    "RGBA": ("a.png", saved("RGBA", "PNG"), False),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "file", "on_device"), KINDS.values(), ids=KINDS)
def test_every_kind_of_tile_comes_as_rgb(tmp_path, name, file, on_device, device):
    skytile.tile(put(tmp_path / "in", {name: file}), tmp_path / "out")
    tiles = skytile.open(tmp_path / "out").torch("unlabelled", dtype=torch.uint8)
    expected = np.asarray(Image.open(io.BytesIO(file)).convert("RGB"), float)
    for there in (False, True):
        [([image], _)] = tiles.batches(device=device, decode_on_device=there)
        assert np.abs(image.permute(1, 2, 0).cpu().numpy() - expected).mean() < 3
    batch = PackedBatch.of(list(tiles._samples(range(1))), tiles._maker, keep_jpeg=True)
    assert bool(batch.changes) == on_device


def test_a_torchvision_detector_learns_from_a_batch_as_it_is(data):
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn as detector

    tiles = data.torch("train", augment=True, first_label=1)
    assert {int(label) for _, target in tiles for label in target["labels"]} == {1, 2}
    model = detector(weights_backbone=None, num_classes=3, min_size=128, max_size=128)
    losses = model(*next(iter(loader(tiles, workers=0))))
    assert all(loss.isfinite() for loss in losses.values())


@pytest.mark.parametrize("damage", ["missing", "scrambled"])
def test_damage_in_a_worker_arrives_as_one_line(data, tmp_path, damage):
    copy = skytile.open(shutil.copytree(data.store.url, tmp_path / "copy"))
    row = next(row for row in copy.tiles.to_pylist() if row["split"] == "val")
    with open(tmp_path / "copy" / row["shard"], "r+b") as file:
        file.seek(row["offset"])
        file.write(bytes(row["size"]))
    if damage == "missing":
        copy.store.delete([row["shard"]])
    with pytest.raises(skytile.SkytileError, match=f"^[^\n]*{row['shard']} is damaged[^\n]*$"):
        list(copy.torch("val").batches(workers=1))


def test_mistakes_are_named(data):
    with pytest.raises(skytile.UsageError, match="has no test tiles; it has train, val"):
        data.torch("test")
    with pytest.raises(skytile.UsageError, match="dtype"):
        data.torch("val", dtype=torch.int32)
    for wrong in ({"balance": "flights"}, {"balance": "classes"}, {"bands": 4}, {"augment": len}):
        with pytest.raises(skytile.UsageError, match=next(iter(wrong))):
            data.torch("val", **wrong)
    with pytest.raises(skytile.UsageError, match="step 0 to"):
        data.torch("train").set_epoch(0, step=10**6)
