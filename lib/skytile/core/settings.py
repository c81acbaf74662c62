"""Reading a recipe from what users type, in flags, the environment, YAML or Python."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, get_args

from skytile.core.errors import UsageError
from skytile.core.label_formats import LABEL_FORMATS
from skytile.core.recipe import SPLIT_SPELLINGS, SPLITS, Codec, Edge, Recipe

Parser = Callable[[Any], Any]

# JPEG's own limit is 65,535, but a padded tile of that size would take 13 GB.
MAX_TILE_PX = 16_384
_SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def number(low: float, high: float = math.inf, *, whole: bool = False) -> Parser:
    def parse(value: Any) -> float:
        parsed = float(value)
        if isinstance(value, bool) or not (low <= parsed <= high and math.isfinite(parsed)):
            raise ValueError
        if whole and not parsed.is_integer():
            raise ValueError
        return int(parsed) if whole else parsed

    return parse


def one_of(*choices: str) -> tuple[Parser, str]:
    return lambda value: choices[choices.index(str(value).lower())], " or ".join(choices)


def _switch(value: Any) -> bool:
    return ["0", "1", "false", "true", "no", "yes", "off", "on"].index(str(value).lower()) % 2 == 1


SWITCH = (_switch, "true or false")


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple | set) else [value]


def pairs(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    halves = (str(item).split("=", 1) for item in _items(value) if item)
    return {name.strip(): text.strip() for name, text in halves}


def storage_options(value: Any) -> dict[str, Any]:
    """fsspec takes `anon=false` for true, unless it is given a real boolean."""
    booleans = {"true": True, "false": False}
    options = {name: booleans.get(str(item).lower(), item) for name, item in pairs(value).items()}
    if not all(isinstance(item, Mapping) for name, item in options.items() if "kwargs" in name):
        raise ValueError
    return options


def _by_split(value: Any) -> dict[str, float]:
    return {SPLIT_SPELLINGS[key.lower()]: number(0, 1)(item) for key, item in pairs(value).items()}


def _tile(value: Any) -> tuple[int, int]:
    sides = re.split("[xX\u00d7]", value) if isinstance(value, str) else _items(value)
    width, height = map(number(1, MAX_TILE_PX, whole=True), sides * 2 if len(sides) == 1 else sides)
    return width, height


def _min_visible(value: Any) -> dict[str, float]:
    if isinstance(value, Mapping) or "=" in str(value):
        return dict(Recipe().min_visible) | _by_split(value)
    return dict.fromkeys(SPLITS, float(number(0, 1)(value)))


def _shares(value: Any) -> dict[str, float]:
    shares = _by_split(value)
    if abs(sum(shares.values()) - 1) > 0.011:  # 0.33 three times is meant well
        raise ValueError
    return {split: shares[split] for split in SPLITS if shares.get(split)}


def _split_by(value: Any) -> str:
    if value not in ("auto", "image", "flight") and not re.compile(value).groups:
        raise ValueError
    return str(value)


def _scales(value: Any) -> tuple[float, ...]:
    first, *others = sorted(set(map(number(0.01, 4), _items(value))), reverse=True)
    return (first, *others)


def _renames(value: Any) -> dict[str, str]:
    renames = {old: str(new) for old, new in sorted(pairs(value).items())}
    if not all([*renames, *renames.values()]):
        raise ValueError
    return renames


def _bytes(value: Any) -> int:
    digits, unit = re.findall(r"^([\d.]+)\s*([kmg]i?|)b?$", str(value).strip().lower())[0]
    return int(number(1, 50e9)(float(digits) * _SIZE_UNITS[unit]))


def _optional(parse: Parser) -> Parser:
    """An empty value clears a setting that the dataset's recipe would otherwise keep."""
    return lambda value: None if value in (None, "") else parse(value)


# Each setting's parser, and what to say when it fails.
RECIPE_SETTINGS: dict[str, tuple[Parser, str]] = {
    "tile": (_tile, f"a side in pixels, from 1 to {MAX_TILE_PX}, or WxH"),
    "overlap": (number(0), "a share of the side below 1, or pixels"),
    "edge": one_of(*get_args(Edge)),
    "min_visible": (_min_visible, "a share from 0 to 1, or one a split: train=0.5,val=1"),
    "background": (
        lambda value: value if value == "all" else number(0, 1e6)(value),
        "0 or more, or all",
    ),
    "background_grid": one_of("overlapping", "abutting"),
    "held_out_windows": one_of("all", "labelled"),
    "rescue": SWITCH,
    "scales": (_scales, "factors from 0.01 to 4, such as 1,0.5"),
    "split": (_shares, "shares of train, val and test that add up to 1: train=0.8,val=0.2"),
    "split_by": (_split_by, "auto, image, flight, or a regular expression with a (group)"),
    "footprint": (_optional(number(0.01)), "metres of ground along a frame's long side"),
    "seed": (lambda value: int(str(value)), "a whole number"),
    "rename": (_renames, "OLD=NEW"),
    "drop_class": (lambda value: tuple(sorted(set(map(str, _items(value))) - {""})), "a name"),
    "labels": (_optional(os.fspath), "a path or a URL"),
    "label_format": (_optional(one_of(*LABEL_FORMATS)[0]), ", ".join(LABEL_FORMATS)),
    "missing_labels": one_of("unlabelled", "empty"),
    "format": (
        one_of("webdataset", "parquet")[0],
        "webdataset or parquet; `skytile export` makes yolo and coco folders from either",
    ),
    "codec": one_of(*get_args(Codec)),
    "quality": (number(1, 100, whole=True), "1 to 100"),
    "shard_size": (_bytes, "a size up to 50GB, such as 256MB"),
    "skip_unlabelled": SWITCH,
    "ready_marker": (_optional(str), "a file name"),
}


def parse_setting(name: str, value: Any, rule: tuple[Parser, str]) -> Any:
    parse, expected = rule
    try:
        if isinstance(value, str | tuple):
            # Refuses bytes on the command line that are not UTF-8.
            "".join(map(str, value)).encode()
        return parse(value)
    except UsageError:
        raise
    except (ValueError, TypeError, LookupError, re.error):
        shown = "malformed" if parse is storage_options else repr(value)  # it may hold a secret
        raise UsageError(f"--{name.replace('_', '-')} is {shown}; use {expected}") from None


def recipe_from(settings: Mapping[str, Any]) -> Recipe:
    parsed = {
        name: parse_setting(name, settings[name], rule)
        for name, rule in RECIPE_SETTINGS.items()
        if name in settings
    }
    return Recipe(**parsed)


def settings_of(recipe: Recipe) -> dict[str, Any]:
    """The recipe as a snapshot records it, which is also a valid `--config` file."""
    settings = {field.name: getattr(recipe, field.name) for field in fields(recipe)}
    width, height = recipe.tile
    return settings | {
        "tile": width if width == height else f"{width}x{height}",
        "scales": list(recipe.scales),
        "drop_class": list(recipe.drop_class),
    }
