"""Does tiling pay? One network and one budget, trained on tiles and on frames resized to a tile.

    python tests/benchmarks/tiling_gain.py CARS

CARS is the Aerial Cars Dataset: frames of four videos, with YOLO labels. Three of the videos show
one junction, so the fourth is the test split. The defaults want a GPU; on two CPU cores,
`--model nano --batch 4 --steps 1000` takes about an hour.
"""

import argparse
import json
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from statistics import mean, stdev

import torch

import skytile
from skytile.commands.output import table
from skytile.core.progress import bar
from skytile.core.threads import usable_cores
from skytile.detection.evaluation import detect_on, held_out
from skytile.detection.models import open_model
from skytile.detection.scoring import Image, score
from skytile.detection.settings import Options
from skytile.detection.suppression import suppressed
from skytile.detection.yolox.run_folder import RunFolder
from skytile.detection.yolox.settings import Hardware
from skytile.detection.yolox.training import train
from skytile.storage import open_store

VIDEOS = {"DJI-00760": "train", "DJI_0005": "train", "DJI_0013": "val", "DJI_0762": "test"}
FRAME_WIDTH = 1920
ARMS = {
    "resized": ("resized", "whole"),
    "tiled + whole": ("tiled", "whole"),
    "tiled + sliced": ("tiled", "sliced"),
}


def make_datasets(cars, folder, tile):
    for video, split in VIDEOS.items():
        (folder / "frames" / split).mkdir(parents=True, exist_ok=True)
        for file in [cars / "classes.txt", *cars.glob(f"{video}-*")]:
            shutil.copyfile(file, folder / "frames" / split / file.name)
    skytile.tile(folder / "frames", folder / "tiled", tile=tile)
    # At this scale a frame is one tile, and the detector resizes frames in the same way.
    skytile.tile(folder / "frames", folder / "resized", tile=tile, scales=[tile / FRAME_WIDTH])


def as_one_class(image):
    truth, found = (replace(each, category=each.category * 0) for each in image)
    return Image(truth, suppressed(found))


def trained_and_scored(folder, dataset, settings, loaders):
    """For each mode, the scores by class and those of finding a vehicle of any class."""
    torch.set_num_threads(1)
    data = skytile.open(folder / dataset)
    run = RunFolder(open_store(folder / f"{dataset}-{settings['seed']}"))
    record = train(data.store, run, settings, hardware=Hardware(loaders=loaders), progress=bar)
    curve = " ".join(f"{point.ap50:.2f}" for point in record.history)
    print(f"{dataset}, seed {settings['seed']}: val AP50 {curve}", flush=True)
    scores = {}
    for mode in [mode for name, mode in ARMS.values() if name == dataset]:
        parts = held_out(data, "test")
        model, options = open_model(run.store.url), Options(mode=mode)
        images = detect_on(model, options, parts, data.source_store(), data.classes)
        scores[mode] = score(images, data.classes), score([*map(as_one_class, images)], ["vehicle"])
    return scores


def figures(by_class, any_class):
    rows = {"AP50, mean of classes": by_class.ap50, "AP50:95, mean of classes": by_class.ap}
    for name, each in by_class.by_class.items():
        if each.count:
            rows[f"AP50, {name} ({each.count})"] = each.ap50
    rows |= {"AP50, any vehicle": any_class.ap50, "AP50:95, any vehicle": any_class.ap}
    for each in any_class.by_area:
        rows[f"AP50, area {each.min_area:.0f} to {each.max_area:.0f} ({each.count})"] = each.ap50
    return rows


def spread(values):
    return f"{100 * mean(values):.1f}" + (f" ± {100 * stdev(values):.1f}" if values[1:] else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cars", type=Path)
    parser.add_argument("--model", default="s")
    parser.add_argument("--weights", default="none")
    for name, default in {"tile": 640, "steps": 2000, "batch": 16, "seeds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--json", type=Path, help="for each seed's figures")
    parser.add_argument("--keep", type=Path, help="a folder for the runs, which then can resume")
    asked = parser.parse_args()

    settings = {name: getattr(asked, name) for name in ("model", "weights", "steps", "batch")}
    settings |= {"validate_every": -(-asked.steps // 8), "brightness": 0.3, "contrast": 0.3}
    seeds = range(asked.seeds)
    runs = [(dataset, seed) for seed in seeds for dataset in ("tiled", "resized")]
    loaders = usable_cores() // len(runs)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(min(len(runs), usable_cores()), get_context("spawn")) as pool,
    ):
        folder = asked.keep or Path(scratch)
        make_datasets(asked.cars, folder, asked.tile)
        started = {
            (name, seed): pool.submit(
                trained_and_scored, folder, name, settings | {"seed": seed}, loaders
            )
            for name, seed in runs
        }
        results = {
            arm: [figures(*started[name, seed].result()[mode]) for seed in seeds]
            for arm, (name, mode) in ARMS.items()
        }

    if asked.json:
        asked.json.write_text(json.dumps(results, indent=1))
    rows = [
        (row, *(spread([each[row] for each in results[arm]]) for arm in ARMS))
        for row in results["resized"][0]
    ]
    print(f"Tile {asked.tile}, {settings}; mean ± standard deviation of {asked.seeds} seeds")
    print("\n".join(table([("points", *ARMS), *rows])))


if __name__ == "__main__":
    main()
