"""What detecting is asked to do. It imports nothing heavy, for the command line's sake."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from skytile.core.settings import (
    GSD,
    Kind,
    items,
    number,
    one_of,
    optional,
    parse_fields,
    setting,
    settings_in,
)
from skytile.recipe import Recipe

Mode = Literal["whole", "sliced"]
# Both are what YOLOX itself is evaluated with.
NMS_IOU = 0.65
MIN_SCORE = 0.01
# Unless --min-score says otherwise, what is counted, drawn or offered as a label scores this.
CONFIDENT = 0.3
VIDEO_EVERY = "1s"
# Ray does not tell what its autoscaler can add, so a head says so with this resource.
GPUS_TO_COME = "can_add_gpus"


def _as_in_recipe(name: str) -> Kind:
    kind = settings_in(Recipe)[name].kind
    return replace(kind, parse=optional(kind.parse))


def _names(value: Any) -> tuple[str, ...]:
    return tuple(map(str, items(value)))


_COUNT = Kind(optional(number(1, 1_000_000, whole=True)), "N", "1 or more")


@dataclass(frozen=True, slots=True)
class Options:
    """Each field takes what its flag does. None leaves the choice to the model or the machine."""

    mode: Mode = setting(
        one_of("sliced", "whole"), "sliced", "Run on overlapping windows, or on the whole image."
    )
    tile: tuple[int, int] | None = setting(
        _as_in_recipe("tile"), None, "Size of a window.  [the model's own, else 640]"
    )
    overlap: float | None = setting(
        _as_in_recipe("overlap"), None, "Least overlap of windows.  [0.2, or a run's if more]"
    )
    gsd: float | None = setting(
        GSD, None, "Resize each image to this ground resolution.  [a run's own, else off]"
    )
    source_gsd: float | None = setting(GSD, None, "The resolution of images that state none.")
    classes: tuple[str, ...] | None = setting(
        Kind(optional(_names), "NAME,...", "names in the order of the model's classes"),
        None,
        "The model's class names, in order, if it states none or wrong ones.",
    )
    min_score: float | None = setting(
        Kind(optional(number(0.001, 1)), "SCORE", "a score from 0.001 to 1"),
        None,
        f"Leave out detections below this.  [{MIN_SCORE}; {CONFIDENT} to be counted or drawn]",
    )
    device: str = setting(
        one_of("auto", "cpu", "cuda"), "auto", "auto takes GPUs if there are any."
    )
    batch: int | None = setting(
        _COUNT, None, "Windows that the model gets at once.  [by area: 1 megapixel, or 8 on a GPU]"
    )
    engine: str = setting(
        one_of("auto", "local", "ray"),
        "auto",
        "auto is Ray in a Ray job, except for an export to a disk.",
    )
    workers: int | None = setting(_COUNT, None, "Cores to use, or on Ray GPUs for a model.  [all]")

    def __post_init__(self) -> None:
        parse_fields(self)

    @property
    def kept_score(self) -> float:
        return self.min_score or MIN_SCORE

    @property
    def confident_score(self) -> float:
        return self.min_score or CONFIDENT


def wants_gpus(device: str, resources: Mapping[str, float]) -> bool:
    has_gpus = not resources.keys().isdisjoint({"GPU", GPUS_TO_COME})
    return device == "cuda" or (device == "auto" and has_gpus)
