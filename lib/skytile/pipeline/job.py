"""What a run of `tile` is asked to do, gathered from flags, the environment and a file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from skytile.core.errors import StorageError, UsageError
from skytile.core.settings import (
    STORAGE_OPTIONS,
    SWITCH,
    Kind,
    Setting,
    items,
    number,
    one_of,
    optional,
    parse_fields,
    setting,
    settings_in,
    storage_help,
    variable_of,
)
from skytile.recipe import PRESETS, Recipe, recipe_from
from skytile.storage import file_at, normalize_url, open_store

_LOCATION = Kind(normalize_url, "LOCATION", "a path or a URL")
# None means that the user named none, and () that they asked for none.
STEPS = Kind(
    lambda value: None if value is None else tuple(filter(None, items(value))),
    "FILE.py:NAME",
    "FILE.py:NAME",
    repeatable=True,
)


@dataclass(frozen=True, slots=True)
class Job:
    """Unlike the recipe, these settings are not remembered from one run to the next."""

    source: str
    dest: str
    asked: Mapping[str, Any]  # the settings of the recipe that the user named
    source_option: Mapping[str, Any] = setting(STORAGE_OPTIONS, (), storage_help("SOURCE"))
    dest_option: Mapping[str, Any] = setting(STORAGE_OPTIONS, (), storage_help("DEST"))
    engine: str = setting(
        one_of("auto", "local", "ray"), "auto", "Ray in a Ray job, else this process."
    )
    workers: int | None = setting(
        Kind(optional(number(1, 1_000_000, whole=True)), "N", "1 or more"),
        None,
        "Cores to use; all by default.",
    )
    step: Sequence[Any] | None = setting(
        STEPS, None, "A function that drops tiles or adds columns."
    )
    dry_run: bool = setting(SWITCH, False, "Print the plan, and write nothing.")
    strict: bool = setting(
        SWITCH, False, "Fail if any source is set aside, any label goes unused, or the splits leak."
    )
    allow_shrink: bool = setting(
        SWITCH, False, "Let this run remove more than half of the sources or objects."
    )
    resplit: bool = setting(SWITCH, False, "Draw every source's split anew.")

    def __post_init__(self) -> None:
        parse_fields(self)

    def recipe(self, remembered: Mapping[str, Any]) -> Recipe:
        recipe = recipe_from({**remembered, **self.asked})
        # As a later run will find it again: absolute, and without credentials.
        return replace(recipe, labels=recipe.labels and open_store(recipe.labels).url)


# Every flag of `tile`. The last two only say where other settings come from.
SETTINGS = {
    **settings_in(Recipe),
    **settings_in(Job),
    "preset": Setting(one_of(*PRESETS), None, "A named recipe."),
    "config": Setting(replace(_LOCATION, metavar="FILE"), None, "YAML with these same names."),
}
_NAMES = ("source", "dest", *SETTINGS)


def job_from(given: Mapping[str, Any], fallback_config: str | None = None) -> Job:
    """First found wins: what is given, the environment, the config file, the preset."""
    settings: dict[str, Any] = {name: value for name in _NAMES if (value := variable_of(name))}
    settings |= _known({name: value for name, value in given.items() if value is not None}, "")
    if "config" in settings:
        settings = _read_config(settings["config"]) | settings
    if "source" not in settings and fallback_config:
        settings = _read_config(fallback_config) | settings
    if "preset" in settings:
        settings = PRESETS[SETTINGS["preset"].kind.read("preset", settings["preset"])] | settings
    for name in ("source", "dest"):
        if not settings.get(name):
            raise UsageError(f"{name.upper()} is missing; try `skytile tile demo: out/demo`")

    asked = {
        name: each.kind.read(name, settings[name])
        for name, each in settings_in(Recipe).items()
        if name in settings
    }
    source, dest = (_LOCATION.read(name, settings[name]) for name in ("source", "dest"))
    return Job(
        source,
        dest,
        asked,
        **{name: settings[name] for name in settings_in(Job) if name in settings},
    )


def _known(settings: Mapping[Any, Any], place: str) -> dict[str, Any]:
    renamed = {str(name).replace("-", "_"): value for name, value in settings.items()}
    if "steps" in renamed:  # as Python spells a flag that is repeated
        renamed["step"] = renamed.pop("steps")
    for name in renamed.keys() - _NAMES:
        hints = [f"; did you mean {near!r}?" for near in get_close_matches(name, _NAMES, 1)]
        raise UsageError(f"{place}there is no setting {name!r}{''.join(hints)}")
    return renamed


def _read_config(location: str | os.PathLike[str]) -> dict[str, Any]:
    import yaml

    url = os.fspath(location)
    try:
        folder, name = file_at(url)
        text = folder.read(name)
        # All as text, like flags: YAML would make the class `no` false, and `010` eight.
        settings = yaml.load(text, yaml.BaseLoader) or {}
    except (StorageError, yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"cannot use the config file {url}: {error}") from error
    if not isinstance(settings, dict):
        raise UsageError(f"{url} should hold lines such as `tile: 640`")
    unset = ("", "null", "~")
    return {
        name: value for name, value in _known(settings, f"{url}: ").items() if value not in unset
    }
