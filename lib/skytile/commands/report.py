from dataclasses import asdict
from typing import Any

import click

from skytile.commands.opening import open_dataset
from skytile.commands.options import (
    class_option,
    conditions,
    dest_option,
    flight_option,
    json_option,
    moved_source_option,
    snapshot_option,
    source_option,
)
from skytile.commands.output import show, size_text
from skytile.core.progress import bar

# The page holds every picture, at up to 100 kB each.
_MOST_TILES = 2000


@click.command("report")
@click.argument("dest")
@click.option(
    "--out", metavar="FILE.html", default="report.html", show_default=True, help="The page."
)
@click.option(
    "--tiles",
    type=click.IntRange(1, _MOST_TILES),
    metavar="N",
    help="Show this many tiles, in pages, to review their labels.  [default: 12 examples]",
)
@flight_option
@class_option
@snapshot_option
@moved_source_option
@source_option
@dest_option
@json_option
def command(
    dest: str,
    out: str,
    tiles: int | None,
    flights: tuple[str, ...],
    classes: tuple[str, ...],
    snapshot: int | None,
    source: str | None,
    source_option: dict[str, Any],
    dest_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Write one self-contained page about the dataset."""
    data = open_dataset(dest, snapshot, dest_option)
    from skytile.report import write_report

    if chosen := conditions(flights=flights, classes=classes):
        data = data.select(**chosen)
    report = write_report(data, out, dest_option, source, source_option, bar, tiles)
    headline = f"Wrote {report.out} ({size_text(report.bytes)}), about snapshot {report.snapshot}."
    advice = [report.advice] if report.advice else []
    show(asdict(report), [headline, *report.remarks, *advice], as_json)
