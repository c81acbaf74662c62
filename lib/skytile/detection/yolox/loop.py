"""The training loop, the same for a process on its own and for each rank of a group."""

import math
from collections.abc import Iterator
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import distributed, nn

from skytile.core.errors import SkytileError
from skytile.core.progress import Advance, Progress, silent
from skytile.core.threads import usable_cores
from skytile.dataset.reader import Reader
from skytile.detection.devices import choose_device, memory_reported
from skytile.detection.scoring import Image, Score, score
from skytile.detection.settings import MIN_SCORE
from skytile.detection.yolox.curves import curves_png
from skytile.detection.yolox.loss import detection_loss
from skytile.detection.yolox.network import Network
from skytile.detection.yolox.optimizer import make_optimizer, rate_at
from skytile.detection.yolox.run_folder import CURVES, Checkpoint, Point, RunFolder
from skytile.detection.yolox.settings import Hardware, Settings
from skytile.geometry.objects import Objects
from skytile.loading.augmentation import Augmentation
from skytile.loading.packing import Batch
from skytile.loading.torch_tiles import TorchTiles, place_in_group

MOST_LOADERS = 8


def fit(
    reader: Reader, run: RunFolder, settings: Settings, hardware: Hardware, progress: Progress
) -> None:
    """Go on from RUN's checkpoint until the steps or the patience run out."""
    checkpoint = run.checkpoint()
    if checkpoint is None:
        raise SkytileError(
            f"a worker does not see the same {run.store.url} as the driver; use shared storage, "
            "such as s3://... or a folder mounted on every node"
        )
    record = replace(checkpoint.record, settings=settings)
    trainer = _Trainer(reader, settings, hardware, checkpoint)
    if record.out_of_patience or record.step >= trainer.total:
        return
    leads = place_in_group()[0] == 0
    shown = (progress if leads else silent)("Training", trainer.total - record.step, "steps")
    with shown as advance, memory_reported("use a smaller --batch"):
        for point in trainer.points(record.step, advance):
            record = replace(record, history=(*record.history, point))
            if leads:
                state = trainer.optimizer.state_dict()["state"]
                run.save(Checkpoint(record, trainer.network.state_dict(), state))
                run.store.write(CURVES, curves_png(record))
            if record.out_of_patience:
                break


class _Trainer:
    def __init__(
        self, reader: Reader, settings: Settings, hardware: Hardware, checkpoint: Checkpoint
    ) -> None:
        self._reader, self._settings, self._hardware = reader, settings, hardware
        self._ranks = place_in_group()[1]
        self._device = choose_device(hardware.device)
        self.network = Network(settings.model, len(reader.classes))
        self.network.load_state_dict(checkpoint.network)
        self._synchronised: nn.Module = self.network.on(self._device)
        if self._ranks > 1:
            self._synchronised = nn.parallel.DistributedDataParallel(self.network)
        self.optimizer = make_optimizer(self.network, settings)
        self.optimizer.load_state_dict(
            self.optimizer.state_dict() | {"state": checkpoint.optimizer}
        )
        self._scaler = torch.GradScaler("cuda", 2**10, enabled=self._device.type == "cuda")

        augmentation = Augmentation(brightness=settings.brightness, contrast=settings.contrast)
        self._tiles = self._split("train", augment=augmentation, seed=settings.seed)
        self.total = self._tiles.steps_per_epoch * settings.schedule.epochs
        if settings.steps is not None:
            self.total = settings.steps

    def points(self, first: int, advance: Advance) -> Iterator[Point]:
        self._tiles.set_epoch(*divmod(first, self._tiles.steps_per_epoch))
        losses, waited = [], 0.0
        began = asked = perf_counter()
        for step, batch in enumerate(self._batches(self._tiles, self.total - first), first + 1):
            waited += perf_counter() - asked
            rate = rate_at(step - 1, self._settings, self._tiles.steps_per_epoch, self.total)
            losses.append(self._learn(batch, rate))
            advance(1)
            if step % self._settings.validate_every == 0 or step == self.total:
                seconds, scored = perf_counter() - began, self._validate()
                loss = float(np.mean(_from_every_rank(losses)))
                tiles = len(losses) * len(batch[0]) * self._ranks
                yield Point(step, loss, rate, scored.ap50, scored.ap, tiles, seconds, waited)
                losses, waited, began = [], 0.0, perf_counter()
            asked = perf_counter()

    def _learn(self, batch: Batch, rate: float) -> float:
        images, targets = batch
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.zero_grad()
        loss = detection_loss(self._synchronised(images), targets)
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self._scaler.step(self.optimizer)
        self._scaler.update()
        if not math.isfinite(value := loss.item()):
            raise SkytileError("training diverged; name a new --out, with a lower --rate")
        return value

    def _validate(self) -> Score:
        if not self._reader.shard_entries("val"):
            return Score(0, None, None)
        # Each rank has its own batch statistics, and it is the first rank's that are saved.
        if self._ranks > 1:
            for buffer in self.network.buffers():
                distributed.broadcast(buffer, 0)
        self.network.eval()
        images = [
            Image(_truth(target), found)
            for pixels, targets in self._batches(self._split("val"))
            for target, found in zip(targets, self.network.detect(pixels, MIN_SCORE), strict=True)
        ]
        self.network.train()
        return score(_from_every_rank(images), self._reader.classes, area_bins=1)

    def _split(self, split: str, **options: Any) -> TorchTiles:
        size = -(-self._settings.batch // self._ranks)
        return TorchTiles(
            self._reader, split, batch_size=size, dtype=torch.uint8, masks=False, **options
        )

    def _batches(self, tiles: TorchTiles, steps: int | None = None) -> Iterator[Batch]:
        loaders = self._hardware.loaders
        if loaders is None:
            # On a CPU the network needs every core, and decoding is a few percent of its work.
            share = usable_cores() // max(1, min(self._ranks, torch.cuda.device_count()))
            loaders = min(share - 1, MOST_LOADERS) if self._device.type == "cuda" else 0
        return tiles.batches(
            workers=max(loaders, 0),
            device=self._device,
            decode_on_device=self._hardware.gpu_decode,
            steps=steps,
        )


def _truth(target: dict[str, Any]) -> Objects:
    boxes, labels, ignored = (target[name].cpu().numpy() for name in ("boxes", "labels", "ignored"))
    category = np.concatenate([labels, np.full(len(ignored), -1)])
    return Objects.of(np.concatenate([boxes, ignored]), category, ignored=category < 0)


def _from_every_rank(items: list[Any]) -> list[Any]:
    gathered = [items] * place_in_group()[1]
    if len(gathered) > 1:
        distributed.all_gather_object(gathered, items)
    return list(chain.from_iterable(gathered))
