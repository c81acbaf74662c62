"""What a run of `tile` is asked to do, gathered from flags, the environment and a file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

from skytile.core.errors import StorageError, UsageError
from skytile.core.recipe import PRESETS, Recipe
from skytile.core.settings import (
    RECIPE_SETTINGS,
    SWITCH,
    Parser,
    number,
    one_of,
    parse_setting,
    recipe_from,
    storage_options,
)
from skytile.storage import file_at, open_store, spelt_out

_LOCATION = (spelt_out, "a path or a URL")
_OPTIONS = (storage_options, "NAME=VALUE")
# Unlike the recipe, these are not remembered from one run to the next.
_RUN_SETTINGS: dict[str, tuple[Parser, str]] = {
    "source": _LOCATION,
    "dest": _LOCATION,
    "source_option": _OPTIONS,
    "dest_option": _OPTIONS,
    "engine": one_of("auto", "local", "ray"),
    "workers": (number(1, 1_000_000, whole=True), "1 or more"),
    "dry_run": SWITCH,
    "strict": SWITCH,
    "allow_shrink": SWITCH,
    "resplit": SWITCH,
}
_NAMES = (*RECIPE_SETTINGS, *_RUN_SETTINGS, "preset", "config")


@dataclass(frozen=True, slots=True)
class Job:
    source: str
    dest: str
    asked: Mapping[str, Any]  # the settings of the recipe that the user named
    source_option: Mapping[str, Any] = field(default_factory=dict, repr=False)
    dest_option: Mapping[str, Any] = field(default_factory=dict, repr=False)
    engine: str = "auto"
    workers: int | None = None
    dry_run: bool = False
    strict: bool = False
    allow_shrink: bool = False
    resplit: bool = False

    def recipe(self, remembered: Mapping[str, Any]) -> Recipe:
        recipe = recipe_from({**remembered, **self.asked})
        # As a later run will find it again: absolute, and without credentials.
        return replace(recipe, labels=recipe.labels and open_store(recipe.labels).url)


def uses_ray(engine: str) -> bool:
    """Ray sets RAY_ADDRESS for the jobs that it runs."""
    return engine == "ray" or (engine == "auto" and bool(os.environ.get("RAY_ADDRESS")))


def job_from(given: Mapping[str, Any], fallback_config: str | None = None) -> Job:
    """First found wins: what is given, the environment, the config file, the preset."""
    variables = {name: os.environ.get(f"SKYTILE_{name.upper()}") for name in _NAMES}
    settings = {name: value for name, value in variables.items() if value}
    settings |= _known({name: value for name, value in given.items() if value is not None}, "")
    if "config" in settings:
        settings = _read_config(settings["config"]) | settings
    if "source" not in settings and fallback_config:
        settings = _read_config(fallback_config) | settings
    if "preset" in settings:
        settings = PRESETS[parse_setting("preset", settings["preset"], one_of(*PRESETS))] | settings
    for name in ("source", "dest"):
        if not settings.get(name):
            raise UsageError(f"{name.upper()} is missing; try `skytile tile demo: out/demo`")

    def parsed(rules: Mapping[str, tuple[Parser, str]]) -> dict[str, Any]:
        named = rules.keys() & settings.keys()
        return {name: parse_setting(name, settings[name], rules[name]) for name in sorted(named)}

    return Job(asked=parsed(RECIPE_SETTINGS), **parsed(_RUN_SETTINGS))


def _known(settings: Mapping[Any, Any], place: str) -> dict[str, Any]:
    renamed = {str(name).replace("-", "_"): value for name, value in settings.items()}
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
