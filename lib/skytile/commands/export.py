from dataclasses import asdict
from typing import Any

import click

from skytile.commands.detecting import model_options, run_option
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
from skytile.commands.output import counted, show, table
from skytile.core.progress import bar
from skytile.recipe import SPLIT_SPELLINGS, UNLABELLED


@click.command("export")
@click.argument("dest")
@click.argument("out")
@click.option(
    "--format",
    "folder_format",
    type=click.Choice(["yolo", "coco", "cvat", "label-studio"], case_sensitive=False),
    required=True,
    help="yolo for Ultralytics and YOLOv5, coco for pycocotools, or an annotation tool's own.",
)
@click.option(
    "--shapes",
    type=click.Choice(["boxes", "polygons", "oriented"], case_sensitive=False),
    help="How to write objects.  [default: as most of them were labelled]",
)
@click.option(
    "--split",
    "splits",
    type=click.Choice([*SPLIT_SPELLINGS, UNLABELLED]),
    multiple=True,
    help="Only its tiles. Repeatable.  [default: the labelled ones]",
)
@flight_option
@class_option
@click.option("--prelabel", metavar="MODEL", help="Offer its detections in unlabelled tiles.")
@click.option(
    "--most", type=click.IntRange(1), metavar="N", help="Only the N tiles that would teach most."
)
@model_options("mode", "gsd", "source_gsd")
@snapshot_option
@moved_source_option
@source_option
@run_option
@dest_option
@json_option
def command(
    dest: str,
    out: str,
    folder_format: str,
    shapes: str | None,
    splits: tuple[str, ...],
    flights: tuple[str, ...],
    classes: tuple[str, ...],
    snapshot: int | str | None,
    dest_option: dict[str, Any],
    as_json: bool,
    **choosing: Any,
) -> None:
    """Copy the tiles to a folder that trainers or annotation tools read."""
    data = open_dataset(dest, snapshot, dest_option)
    from skytile.export import Choice, export
    from skytile.storage import open_store

    choice = Choice(conditions(splits=splits, flights=flights, classes=classes), **choosing)
    done = export(data, open_store(out, dest_option), folder_format, shapes, bar, choice)
    lines = [
        f"Exported snapshot {done.snapshot} to {done.out}: {done.format}, {done.shapes}.",
        f"Wrote {counted(done.files_written, 'file')} and removed {done.files_removed:,}.",
        *([] if done.prelabels is None else [f"Pre-labels, to be checked: {done.prelabels:,}."]),
        "",
        *table([["", *done.splits], ["tiles", *done.splits.values()]]),
    ]
    show(asdict(done), [*lines, "", *done.remarks] if done.remarks else lines, as_json)
