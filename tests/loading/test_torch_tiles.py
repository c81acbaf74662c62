import io
import shutil

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("torch")

import torch
from torch.utils.data import DataLoader

import skytile
from skytile.core.objects import as_xyxy
from skytile.loading.parcels import Parcel
from support.flights import SMALL, flight, picture, put

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:The image dec"
)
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
    assert bool(Parcel.of(list(tiles._draw(range(1))), keep_jpeg=True).changes) == on_device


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
    with pytest.raises(skytile.UsageError, match="step 0 to"):
        data.torch("train").set_epoch(0, step=10**6)
