"""Tiles a second from the same shards and cores: skytile's loader, and webdataset with Pillow.

    python tests/benchmarks/loader.py [SOURCE]

With a GPU it also measures decoding there, and how much of training is spent waiting for tiles.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import torch
import webdataset
from torch.utils.data import DataLoader
from torchvision.ops import box_convert
from torchvision.transforms.functional import pil_to_tensor, to_tensor

import skytile
from skytile.commands.output import table
from skytile.core.threads import usable_cores
from skytile.detection.yolox.run_folder import RunFolder
from skytile.detection.yolox.settings import Hardware
from skytile.detection.yolox.training import train
from skytile.storage import open_store

BATCH = 16
GPU_BATCH = 50


def as_sample(convert, sample):
    objects = sample["json"]["objects"]
    boxes = box_convert(torch.tensor(objects["bbox"]).reshape(-1, 4), "xywh", "xyxy")
    labels = torch.tensor(objects["category"], dtype=torch.int64)
    return convert(sample["jpg"]), {"boxes": boxes, "labels": labels, "key": sample["__key__"]}


def as_lists(samples):
    """The collation of torchvision's detection tutorial."""
    return tuple(zip(*samples, strict=True))


def stacked(samples):
    images, targets = as_lists(samples)
    return torch.utils.data.default_collate(images), targets


def with_webdataset(data, workers, dtype, collate):
    convert = pil_to_tensor if dtype == torch.uint8 else to_tensor
    tiles = webdataset.WebDataset(data.shards("train"), shardshuffle=100).shuffle(500)
    tiles = tiles.decode("pil").map(partial(as_sample, convert))
    return DataLoader(tiles, BATCH, num_workers=workers, collate_fn=collate)


def with_data_loader(data, workers, dtype):
    tiles = data.torch("train", dtype=dtype, batch_size=BATCH)
    return DataLoader(tiles, BATCH, num_workers=workers, collate_fn=tiles.collate)


def with_batches(data, workers, dtype):
    return data.torch("train", dtype=dtype, batch_size=BATCH).batches(workers=workers)


def tiles_per_second(batches):
    began = perf_counter()
    count = sum(len(images) for images, _ in batches)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return count / (perf_counter() - began)


def compare_loaders(data, workers, repeats):
    loaders = {
        "webdataset, lists": partial(with_webdataset, collate=as_lists),
        "webdataset, stacked": partial(with_webdataset, collate=stacked),
        "skytile, DataLoader": with_data_loader,
        "skytile, batches()": with_batches,
    }
    columns = []
    for dtype in (torch.float32, torch.uint8):
        rounds = [
            [tiles_per_second(make(data, workers, dtype)) for make in loaders.values()]
            for _ in range(repeats)
        ]
        speeds = list(map(max, zip(*rounds, strict=True)))
        columns.append([f"{speed:,.0f} ({speed / max(speeds[:2]):.2f}x)" for speed in speeds])
    heading = f"tiles/s, {workers} workers", "float32", "uint8"
    print("\n".join(table([heading, *zip(loaders, *columns, strict=True)])), flush=True)


def measure_gpu(data, folder, steps):
    rows = [("decoded on", "loaders", "loading, tiles/s", "training YOLOX-s, tiles/s", "waiting")]
    for on_gpu, loaders in [(False, 8), (False, 2), (True, 2)]:
        tiles = data.torch("train", augment=True, batch_size=GPU_BATCH, dtype=torch.uint8)
        batches = tiles.batches(
            workers=loaders, device="cuda", decode_on_device=on_gpu, steps=steps
        )
        next(batches)
        loading = tiles_per_second(batches)

        run = RunFolder(open_store(folder / f"run-{on_gpu}-{loaders}"))
        settings = {"weights": "none", "steps": 2 * steps, "validate_every": steps}
        hardware = Hardware("cuda", loaders=loaders, gpu_decode=on_gpu)
        warm = train(data.store, run, settings | {"batch": GPU_BATCH}, hardware=hardware).history[1]
        training = round(warm.tiles / warm.seconds), f"{warm.waited / warm.seconds:.1%}"
        rows.append(("GPU" if on_gpu else "CPU", loaders, round(loading), *training))
    print(torch.cuda.get_device_name(), *table(rows), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="demo:")
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--repeats", type=int, default=3, help="the best of them counts")
    parser.add_argument("--overlap", type=float, default=0.8, help="more gives a longer pass")
    parser.add_argument("--gpu-steps", type=int, default=100)
    asked = parser.parse_args()

    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        # Many shards, because webdataset shares work between workers by whole shards.
        recipe = {"overlap": asked.overlap, "background": "all", "shard_size": "4MB"}
        skytile.tile(asked.source, f"{scratch}/tiles", split="train=1", **recipe)
        data = skytile.open(f"{scratch}/tiles")
        size = data.snapshot.counts.bytes / len(data) / 1000
        print(f"{len(data):,} tiles of 640 px and {size:.0f} kB, in {len(data.shards())} shards")
        compare_loaders(data, asked.workers, asked.repeats)
        if torch.cuda.is_available():
            measure_gpu(data, Path(scratch), asked.gpu_steps)


if __name__ == "__main__":
    main()
