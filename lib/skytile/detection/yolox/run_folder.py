"""RUN: the record of a training run, its best weights, and a checkpoint to go on from.

Tensors are kept as safetensors and the rest as JSON, so that loading a run executes nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import safetensors.torch
import torch
from msgspec import Struct
from safetensors import SafetensorError
from torch import Tensor

from skytile.core.errors import SkytileError
from skytile.detection.yolox.network import Network
from skytile.detection.yolox.settings import MODELS, Settings
from skytile.storage import Store

RECORD = "run.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
CURVES = "curves.png"


class Point(Struct, frozen=True):
    """One validation, and the training since the one before."""

    step: int
    loss: float
    rate: float
    ap50: float | None  # None without val objects
    ap: float | None
    tiles: int
    seconds: float  # of training, waiting included
    waited: float  # seconds, for tiles


class RunRecord(Struct, frozen=True, kw_only=True):
    dataset: str
    snapshot: int
    selection: dict[str, list[str]] = {}  # the arguments of `select`, if it is not all tiles
    shards: str  # a digest of their checksums, by which a moved dataset is known again
    classes: tuple[str, ...]
    recipe: dict[str, Any]
    settings: Settings
    history: tuple[Point, ...] = ()

    @property
    def step(self) -> int:
        return self.history[-1].step if self.history else 0

    @property
    def best(self) -> Point | None:
        """Of equals the last, so that a run with nothing to validate on keeps its last weights."""
        return max(reversed(self.history), key=lambda point: point.ap50 or 0, default=None)

    @property
    def out_of_patience(self) -> bool:
        best_step = self.best.step if self.best else 0
        since = sum(point.step > best_step for point in self.history)
        return 0 < self.settings.schedule.patience <= since

    @property
    def tiles_per_second(self) -> float:
        return sum(point.tiles for point in self.history) / self._seconds

    @property
    def waiting_share(self) -> float:
        return sum(point.waited for point in self.history) / self._seconds

    @property
    def _seconds(self) -> float:
        return sum(point.seconds for point in self.history)


@dataclass(frozen=True)
class Checkpoint:
    record: RunRecord
    network: Mapping[str, Tensor]
    optimizer: Mapping[int, Mapping[str, Tensor]]  # the state of each parameter


@dataclass(frozen=True)
class RunFolder:
    store: Store

    def record(self) -> RunRecord:
        data = self.store.read_if_present(RECORD)
        if data is None:
            raise SkytileError(
                f"{self.store.url} holds no run; `skytile train DEST --out RUN` makes one"
            )
        return self._decoded(data, RECORD)

    def network(self, record: RunRecord, weights: bytes) -> Network:
        network = Network(record.settings.model, len(record.classes))
        try:
            network.load_state_dict(self._tensors(weights, WEIGHTS))
        except RuntimeError as error:
            raise self._damaged(WEIGHTS, f"it is not the network of {RECORD}") from error
        return network.eval()

    def checkpoint(self) -> Checkpoint | None:
        data = self.store.read_if_present(CHECKPOINT)
        if data is None:
            return None
        tensors = self._tensors(data, CHECKPOINT)
        record = self._decoded(tensors.pop("record", torch.empty(0)).numpy().tobytes(), CHECKPOINT)
        optimizer: dict[int, dict[str, Tensor]] = {}
        for key in [key for key in tensors if key.startswith("optimizer.")]:
            _, number, name = key.split(".")
            optimizer.setdefault(int(number), {})[name] = tensors.pop(key)
        return Checkpoint(record, tensors, optimizer)

    def save(self, checkpoint: Checkpoint) -> None:
        """The checkpoint holds its own copy of the record, so the two never disagree."""
        record = checkpoint.record
        if record.best is None or record.best.step == record.step:
            self._write(WEIGHTS, checkpoint.network)
        text = msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"
        self.store.write(RECORD, text)
        optimizer = {
            f"optimizer.{number}.{name}": value
            for number, state in checkpoint.optimizer.items()
            for name, value in state.items()
        }
        copy = torch.frombuffer(bytearray(text), dtype=torch.uint8)
        self._write(CHECKPOINT, {**checkpoint.network, **optimizer, "record": copy})

    def _write(self, path: str, tensors: Mapping[str, Tensor]) -> None:
        plain = {name: tensor.contiguous() for name, tensor in tensors.items()}
        self.store.write(path, safetensors.torch.save(plain))

    def _tensors(self, data: bytes, path: str) -> dict[str, Tensor]:
        try:
            return safetensors.torch.load(data)
        except SafetensorError as error:
            raise self._damaged(path, error) from error

    def _decoded(self, data: bytes, path: str) -> RunRecord:
        try:
            record = msgspec.json.decode(data, type=RunRecord)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._damaged(path, error) from error
        if record.settings.model not in MODELS:
            raise self._damaged(path, f"there is no model {record.settings.model!r}")
        return record

    def _damaged(self, path: str, cause: object) -> SkytileError:
        return SkytileError(
            f"{self.store.url_of(path)} is damaged, or is not skytile's ({cause}); "
            "restore it from a copy, or train again"
        )
