from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from skytile.commands.options import dest_option, json_option
from skytile.commands.output import counted, flight_lines, show

if TYPE_CHECKING:
    from skytile.dataset.diff import Diff

_SOURCES_SHOWN = 10


@click.command("diff")
@click.argument("dest")
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@dest_option
@json_option
def command(dest: str, first: str, second: str, dest_option: dict[str, Any], as_json: bool) -> None:
    """Show what differs from snapshot A to snapshot B, each a number or a tag."""
    from skytile.dataset.diff import diff
    from skytile.dataset.snapshot import require_snapshot
    from skytile.storage import open_store

    store = open_store(dest, dest_option)
    found = diff(store, require_snapshot(store, first), require_snapshot(store, second))
    show(asdict(found), list(_lines(found)) or ["Nothing differs."], as_json)


def _lines(found: "Diff") -> Iterator[str]:
    yield from flight_lines(found.flights)
    changed = [f"{path} ({', '.join(what)})" for path, what in found.changes.items()]
    for verb, sources in (("Added", found.added), ("Changed", changed), ("Removed", found.removed)):
        if sources:
            yield f"{verb} {counted(len(sources), 'source')}:"
            yield from (f"  {each}" for each in sources[:_SOURCES_SHOWN])
            if len(sources) > _SOURCES_SHOWN:
                yield f"  and {len(sources) - _SOURCES_SHOWN:,} more, which --json lists"
    if found.tiles[0] != found.tiles[1]:
        yield "Tiles: {:,} -> {:,}".format(*found.tiles)
    for name, (before, after) in found.objects.items():
        yield f"Objects of {name}: {before:,} -> {after:,}"
    for name, (before, after) in found.settings.items():
        yield f"Setting {name}: {before} -> {after}"
