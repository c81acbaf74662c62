"""The settings that make a snapshot. Flags, the environment and config files all come from here."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from skytile.core.errors import UsageError
from skytile.core.label_settings import (
    LABEL_FORMATS,
    POINT_SIZE_PX,
    as_typed,
    column_roles,
    point_sizes,
)
from skytile.core.settings import (
    BYTES,
    GSD,
    INTERVAL,
    SWITCH,
    Kind,
    Parser,
    items,
    number,
    one_of,
    optional,
    pairs,
    parse_fields,
    setting,
    settings_in,
)

SPLITS = ("train", "val", "test")
UNLABELLED = "unlabelled"
SPLIT_SPELLINGS = {**{name: name for name in SPLITS}, "valid": "val", "validation": "val"}
# JPEG's own limit is 65,535, but a padded tile of that size would take 13 GB.
MAX_TILE_PX = 16_384
_MIN_VISIBLE = 0.5

Edge = Literal["spread", "snap", "drop", "pad"]
Codec = Literal["auto", "jpeg", "png", "tiff"]


def _tile(value: Any) -> tuple[int, int]:
    sides = re.split("[xX\u00d7]", value) if isinstance(value, str) else items(value)
    width, height = map(number(1, MAX_TILE_PX, whole=True), sides * 2 if len(sides) == 1 else sides)
    return width, height


def _by_split(value: Any) -> dict[str, float]:
    return {SPLIT_SPELLINGS[key.lower()]: number(0, 1)(item) for key, item in pairs(value).items()}


def _min_visible(value: Any) -> dict[str, float]:
    if isinstance(value, Mapping) or "=" in str(value):
        return dict.fromkeys(SPLITS, _MIN_VISIBLE) | _by_split(value)
    return dict.fromkeys(SPLITS, float(number(0, 1)(value)))


def _background(value: Any) -> Any:
    return value if value == "all" else number(0, 1e6)(value)


def _scales(value: Any) -> tuple[float, ...]:
    first, *others = sorted(set(map(number(0.01, 4), items(value))), reverse=True)
    return (first, *others)


def _shares(value: Any) -> dict[str, float]:
    shares = _by_split(value)
    if abs(sum(shares.values()) - 1) > 0.011:  # 0.33 three times is meant well
        raise ValueError
    return {split: shares[split] for split in SPLITS if shares.get(split)}


def _split_by(value: Any) -> str:
    if value not in ("auto", "image", "flight") and not re.compile(value).groups:
        raise ValueError
    return str(value)


def _renames(value: Any) -> dict[str, str]:
    renames = {old: str(new) for old, new in sorted(pairs(value).items())}
    if not all([*renames, *renames.values()]):
        raise ValueError
    return renames


def _names(value: Any) -> tuple[str, ...]:
    return tuple(sorted(set(map(str, items(value))) - {""}))


def _as_typed(check: Parser) -> Parser:
    """Kept as text, which a snapshot records as it is."""

    def parse(value: Any) -> str:
        check(text := as_typed(value))
        return text

    return parse


@dataclass(frozen=True, slots=True)
class Recipe:
    """Each field takes what its flag does, and holds the parsed value."""

    tile: tuple[int, int] = setting(
        Kind(_tile, "PX|WxH", f"a side in pixels, from 1 to {MAX_TILE_PX}, or WxH"),
        640,
        "Size of a tile.",
    )
    overlap: float = setting(
        Kind(number(0), "SHARE|PX", "a share of the side below 1, or pixels"),
        0.2,
        "Least overlap of neighbours.",
    )
    edge: Edge = setting(one_of(*get_args(Edge)), "spread", "How windows meet the edge.")
    min_visible: Mapping[str, float] = setting(
        Kind(_min_visible, "SHARE", "a share from 0 to 1, or one a split: train=0.5,val=1"),
        _MIN_VISIBLE,
        "Of an object, for a tile to list it.",
    )
    background: float | Literal["all"] = setting(
        Kind(_background, "RATIO|all", "0 or more, or all"),
        0.3,
        "Empty tiles per labelled one in train.",
    )
    background_grid: Literal["overlapping", "abutting"] = setting(
        one_of("overlapping", "abutting"), "overlapping", "Where those come from."
    )
    held_out_windows: Literal["all", "labelled"] = setting(
        one_of("all", "labelled"), "all", "Which windows val and test keep."
    )
    rescue: bool = setting(SWITCH, True, "Add a window for a train object that is whole in none.")
    scales: tuple[float, ...] = setting(
        Kind(_scales, "1,0.5", "factors from 0.01 to 4, such as 1,0.5"),
        1,
        "Tile the sources at these sizes.",
    )
    gsd: float | None = setting(GSD, None, "Resize each source to this ground resolution.")
    source_gsd: float | None = setting(GSD, None, "The resolution of sources that state none.")
    video_every: float | None = setting(
        INTERVAL, None, "Also take unlabelled frames of videos, this far apart."
    )
    split: Mapping[str, float] = setting(
        Kind(
            _shares,
            "NAME=SHARE,...",
            "shares of train, val and test that add up to 1: train=0.8,val=0.2",
        ),
        "train=0.8,val=0.1,test=0.1",
        "The share of each split.",
    )
    split_by: str = setting(
        Kind(
            _split_by,
            "auto|image|flight|REGEX",
            "auto, image, flight, or a regular expression with a (group)",
        ),
        "auto",
        "What stays together.",
    )
    ignore_given_splits: bool = setting(SWITCH, False, "Draw splits although SOURCE has its own.")
    footprint: float | None = setting(
        Kind(optional(number(0.01)), "METRES", "metres of ground along a frame's long side"),
        None,
        "Ground along a frame's long side.",
    )
    seed: int = setting(
        Kind(lambda value: int(str(value)), "N", "a whole number"), 0, "For splits and background."
    )
    rename: Mapping[str, str] = setting(
        Kind(_renames, "OLD=NEW", "OLD=NEW", repeatable=True), (), "Rename or merge classes."
    )
    drop_class: tuple[str, ...] = setting(
        Kind(_names, "NAME", "a name", repeatable=True), (), "Leave a class out."
    )
    labels: str | None = setting(
        Kind(optional(os.fspath), "LOCATION", "a path or a URL"),
        None,
        "A label file, or a folder of them, outside SOURCE.",
    )
    label_format: str | None = setting(
        Kind(optional(one_of(*LABEL_FORMATS).parse), "NAME", ", ".join(LABEL_FORMATS)),
        None,
        "For labels that can be read two ways.",
    )
    columns: str | None = setting(
        Kind(
            optional(_as_typed(column_roles)),
            "ROLE,...|ROLE=HEADING,...",
            "each role once, as in image,xmin,ymin,xmax,ymax,class or image=FILE,x=col,y=row. The "
            "others are left, top, x_center, y_center, width, height, frame, and _ to pass over",
        ),
        None,
        "What the columns of a table or a text file are.",
    )
    point_size: str = setting(
        Kind(
            _as_typed(point_sizes),
            "PX|METRES",
            "pixels or ground, as in 32, 0.8m or cow=2m,sheep=1m",
        ),
        POINT_SIZE_PX,
        "Side of the box around a point.",
    )
    missing_labels: Literal["unlabelled", "empty"] = setting(
        one_of("unlabelled", "empty"),
        "unlabelled",
        "What an image with no label file is, beside images that have one.",
    )
    format: Literal["webdataset", "parquet"] = setting(
        one_of(
            "webdataset",
            "parquet",
            advice="; `skytile export` makes yolo and coco folders from either",
        ),
        "webdataset",
        "Of the shards.",
    )
    codec: Codec = setting(one_of(*get_args(Codec)), "auto", "Of the tiles.")
    quality: int = setting(
        Kind(number(1, 100, whole=True), "1-100", "1 to 100"),
        95,
        "For JPEG tiles that must be encoded afresh.",
    )
    shard_size: int = setting(BYTES, "256MB", "Target size.")
    skip_unlabelled: bool = setting(
        SWITCH, False, "Write no tiles of sources that have no labels yet."
    )
    ready_marker: str | None = setting(
        Kind(optional(str), "NAME", "a file name"),
        None,
        "Leave a flight alone until it holds this file.",
    )

    def __post_init__(self) -> None:
        parse_fields(self)
        if min(self.stride_px) < 1:
            raise UsageError(
                f"--overlap is {self.overlap:g}, which leaves no step between tiles of "
                f"{min(self.tile)} px; use a share below 1, or fewer pixels than that"
            )

    @property
    def holds_out(self) -> bool:
        return any(self.split.get(split) for split in SPLITS[1:])

    @property
    def stride_px(self) -> tuple[int, int]:
        """The longest step between neighbours that still gives the overlap."""
        width, height = (
            int(side - (self.overlap * side if self.overlap < 1 else self.overlap) + 1e-9)
            for side in self.tile
        )
        return width, height


def recipe_from(settings: Mapping[str, Any]) -> Recipe:
    return Recipe(**{name: settings[name] for name in settings_in(Recipe) if name in settings})


def settings_of(recipe: Recipe) -> dict[str, Any]:
    """The recipe as a snapshot records it, which is also a valid `--config` file."""
    values = ((name, getattr(recipe, name)) for name in settings_in(Recipe))
    settings = {name: list(value) if isinstance(value, tuple) else value for name, value in values}
    width, height = recipe.tile
    return settings | {"tile": width if width == height else f"{width}x{height}"}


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
