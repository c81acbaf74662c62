from typing import TYPE_CHECKING, Any

import click

from skytile.commands.options import dest_option, json_option
from skytile.commands.output import counted, flight_lines, show

if TYPE_CHECKING:
    from skytile.dataset.snapshot import Snapshot


@click.command("log")
@click.argument("dest")
@click.option("--last", type=click.IntRange(1), help="How many to list.  [default: all]")
@dest_option
@json_option
def command(dest: str, last: int | None, dest_option: dict[str, Any], as_json: bool) -> None:
    """List the snapshots, newest first, with what each changed."""
    from dataclasses import asdict

    from skytile.core.threads import map_ahead
    from skytile.dataset.snapshot import load_snapshot, require_snapshot, snapshot_numbers, tags
    from skytile.storage import open_store

    store = open_store(dest, dest_option)
    require_snapshot(store)
    named = tags(store)
    numbers = snapshot_numbers(store)[::-1][:last]
    entries, paragraphs = [], []
    for each in map_ahead(lambda n: load_snapshot(store, n), numbers, store.requests_at_once):
        names = sorted(name for name, number in named.items() if number == each.number)
        run = ("number", "created_at", "seconds", "version", "job", "changed_settings")
        entries.append(
            {name: getattr(each, name) for name in run}
            | {name: getattr(each.counts, name) for name in ("sources", "tiles", "objects")}
            | {"tags": names, **asdict(each.flights)}
        )
        paragraphs.append(_paragraph(each, names))
    show({"snapshots": entries}, ["\n\n".join(paragraphs)], as_json)


def _paragraph(snapshot: "Snapshot", tags: list[str]) -> str:
    counts = snapshot.counts
    title = f"Snapshot {snapshot.number}{''.join(f' [{name}]' for name in tags)}"
    sizes = {"tile": counts.tiles, "source": counts.sources, "object": counts.objects}
    lines = [f"{title}: {', '.join(counted(count, noun) for noun, count in sizes.items())}."]
    if snapshot.created_at:
        job = f", as Ray job {snapshot.job}" if snapshot.job else ""
        lines.append(
            f"Made at {snapshot.created_at} in {snapshot.seconds:g} s by skytile "
            f"{snapshot.version}{job}."
        )
    lines += flight_lines(snapshot.flights)
    if snapshot.changed_settings:
        lines.append(f"New settings: {', '.join(snapshot.changed_settings)}.")
    return "\n  ".join(lines)
