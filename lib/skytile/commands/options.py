"""Options that several jobs share."""

from collections.abc import Callable
from typing import Any

import click

from skytile.core.settings import parse_setting, storage_options

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _parsed(context: click.Context, option: click.Parameter, value: Any) -> Any:
    return parse_setting(str(option.name), value, (storage_options, "NAME=VALUE"))


def storage_option(place: str) -> Decorator:
    return click.option(
        f"--{place.lower()}-option",
        metavar="NAME=VALUE",
        multiple=True,
        envvar=f"SKYTILE_{place}_OPTION",
        callback=_parsed,
        help=f"An fsspec option for {place}, such as profile=raw or endpoint_url=URL. Repeatable.",
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
snapshot_option = click.option(
    "--snapshot", type=click.IntRange(1), help="Which snapshot to read.  [default: the newest]"
)
source_option = storage_option("SOURCE")
dest_option = storage_option("DEST")
moved_source_option = click.option(
    "--source", metavar="LOCATION", help="Where the full images are, if SOURCE has moved."
)
