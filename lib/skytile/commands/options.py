"""Options that several jobs share."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from skytile.core.settings import (
    STORAGE_OPTIONS,
    SWITCH,
    Setting,
    flag_of,
    storage_help,
    variable_of,
)
from skytile.pipeline.job import SETTINGS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def flag(name: str, setting: Setting, *names: str, **options: Any) -> Decorator:
    """Its value is as typed, and None or () if the flag is not given."""
    kind, spelling = setting.kind, flag_of(name)
    if kind is SWITCH:
        text = f"{setting.help}{'  [on]' if setting.default else ''}"
        return click.option(f"{spelling}/--no-{spelling[2:]}", default=None, help=text, **options)
    default = "" if setting.default in (None, ()) else f"  [{setting.default}]"
    text = f"{setting.help}{' Repeatable.' if kind.repeatable else ''}{default}"
    return click.option(
        spelling, *names, metavar=kind.metavar, multiple=kind.repeatable, help=text, **options
    )


def parsed_flag(name: str, setting: Setting) -> Decorator:
    """Its value is parsed, and falls back on the environment as that of `tile` does."""

    def parsed(context: click.Context, option: click.Parameter, value: Any) -> Any:
        return setting.kind.read(name, value or variable_of(name) or setting.default)

    return flag(name, setting, callback=parsed)


def storage_option(place: str) -> Decorator:
    return parsed_flag(f"{place.lower()}_option", Setting(STORAGE_OPTIONS, (), storage_help(place)))


def engine_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for name in ("workers", "engine"):
        function = parsed_flag(name, SETTINGS[name])(function)
    return function


def _snapshot(text: str) -> int | str:
    return click.IntRange(1)(text) if text.lstrip("-").isdecimal() else text


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
snapshot_option = click.option(
    "--snapshot", type=_snapshot, metavar="N|TAG", help="Which snapshot.  [default: the newest]"
)
source_option = storage_option("SOURCE")
dest_option = storage_option("DEST")
moved_source_option = click.option(
    "--source", metavar="LOCATION", help="Where the full images are, if SOURCE has moved."
)
flight_option = click.option(
    "--flight", "flights", metavar="NAME", multiple=True, help="Only its tiles. Repeatable."
)
class_option = click.option(
    "--class", "classes", metavar="NAME", multiple=True, help="Only tiles with one. Repeatable."
)


def conditions(**flags: Sequence[str]) -> dict[str, Any]:
    """The arguments of `Dataset.select`, from those of its flags that were given."""
    return {name: sorted(set(values)) for name, values in flags.items() if values}
