from typing import Any

import click

from skytile.commands.options import (
    dest_option,
    json_option,
    moved_source_option,
    snapshot_option,
    source_option,
)
from skytile.commands.output import progress, show, size_text


@click.command("report")
@click.argument("dest")
@click.option(
    "--out", metavar="FILE.html", default="report.html", show_default=True, help="The page."
)
@snapshot_option
@moved_source_option
@source_option
@dest_option
@json_option
def command(
    dest: str,
    out: str,
    snapshot: int | None,
    source: str | None,
    source_option: dict[str, Any],
    dest_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Write one self-contained page about the dataset."""
    from dataclasses import asdict

    from skytile import api
    from skytile.report import write_report

    data = api.open(dest, snapshot, dest_option)
    report = write_report(data, out, dest_option, source, source_option, progress)
    headline = f"Wrote {report.out} ({size_text(report.bytes)}), about snapshot {report.snapshot}."
    show(asdict(report), [headline, *report.remarks, *filter(None, [report.advice])], as_json)
