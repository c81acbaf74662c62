"""A RUN of `skytile train`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from skytile.core.arrays import Bytes
from skytile.core.hashing import digest
from skytile.detection.detections import Detections
from skytile.detection.devices import DETECTING_ADVICE, memory_reported, placed
from skytile.detection.models.protocol import Loaded, Model, Placement, Run, by_size, class_names
from skytile.detection.yolox.run_folder import WEIGHTS, RunFolder, RunRecord
from skytile.recipe import recipe_from
from skytile.storage import Store


def open_run(store: Store, classes: Sequence[str] | None) -> Model:
    run = RunFolder(store)
    record, weights = run.record(), store.read(WEIGHTS)
    names = class_names(record.classes, classes)
    return Model(
        partial(_load, run, record, weights, names),
        digest(weights),
        names,
        recipe_from(record.recipe),
        Run(store, record.dataset, record.shards),
    )


def _load(
    run: RunFolder, record: RunRecord, weights: bytes, names: tuple[str, ...], place: Placement
) -> Loaded:
    device = placed(place.device, place.cores)
    network = run.network(record, weights).on(device)

    def detect(images: Sequence[Bytes]) -> list[Detections]:
        with memory_reported(DETECTING_ADVICE):
            batch = [torch.from_numpy(image).to(device).permute(2, 0, 1) for image in images]
            return [replace(each, names=names) for each in network.detect(batch, place.min_score)]

    return Loaded(by_size(detect), device.type == "cuda")
