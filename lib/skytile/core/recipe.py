"""The settings that make a snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from skytile.core.errors import UsageError

SPLITS = ("train", "val", "test")
UNLABELLED = "unlabelled"
SPLIT_SPELLINGS = {**{name: name for name in SPLITS}, "valid": "val", "validation": "val"}

Edge = Literal["spread", "snap", "drop", "pad"]
Codec = Literal["auto", "jpeg", "png", "tiff"]


@dataclass(frozen=True, slots=True)
class Recipe:
    tile: tuple[int, int] = (640, 640)
    overlap: float = 0.2
    edge: Edge = "spread"
    min_visible: Mapping[str, float] = field(default_factory=lambda: dict.fromkeys(SPLITS, 0.5))
    background: float | Literal["all"] = 0.3
    background_grid: Literal["overlapping", "abutting"] = "overlapping"
    held_out_windows: Literal["all", "labelled"] = "all"
    rescue: bool = True
    scales: tuple[float, ...] = (1.0,)
    split: Mapping[str, float] = field(
        default_factory=lambda: {"train": 0.8, "val": 0.1, "test": 0.1}
    )
    split_by: str = "auto"
    footprint: float | None = None
    seed: int = 0
    rename: Mapping[str, str] = field(default_factory=dict)
    drop_class: tuple[str, ...] = ()
    labels: str | None = None
    label_format: str | None = None
    missing_labels: Literal["unlabelled", "empty"] = "unlabelled"
    format: Literal["webdataset", "parquet"] = "webdataset"
    codec: Codec = "auto"
    quality: int = 95
    shard_size: int = 256_000_000
    skip_unlabelled: bool = False
    ready_marker: str | None = None

    def __post_init__(self) -> None:
        if min(self.stride_px) < 1:
            raise UsageError(
                f"--overlap is {self.overlap:g}, which leaves no step between tiles of "
                f"{min(self.tile)} px; use a share below 1, or fewer pixels than that"
            )

    @property
    def stride_px(self) -> tuple[int, int]:
        """The longest step between neighbours that still gives the overlap."""
        width, height = (
            int(side - (self.overlap * side if self.overlap < 1 else self.overlap) + 1e-9)
            for side in self.tile
        )
        return width, height


PRESETS: dict[str, dict[str, Any]] = {
    "patch": {
        "tile": 640,
        "overlap": 0,
        "edge": "spread",
        "min_visible": 1,
        "background": "all",
        "held_out_windows": "all",
        "rescue": False,
        "split": "train=0.85,val=0.15",
    },
    "yolox": {
        "tile": 512,
        "overlap": 256,
        "edge": "drop",
        "min_visible": "train=0.5,val=1,test=1",
        "background": 0.3,
        "background_grid": "abutting",
        "held_out_windows": "labelled",
        "rescue": False,
    },
}
