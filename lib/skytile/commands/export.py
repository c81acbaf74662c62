from dataclasses import asdict
from typing import Any

import click

from skytile.commands.opening import open_dataset
from skytile.commands.options import dest_option, json_option, snapshot_option
from skytile.commands.output import counted, show, table
from skytile.core.progress import bar


@click.command("export")
@click.argument("dest")
@click.argument("out")
@click.option(
    "--format",
    "folder_format",
    type=click.Choice(["yolo", "coco"], case_sensitive=False),
    required=True,
    help="yolo for Ultralytics and YOLOv5; coco for whatever reads through pycocotools.",
)
@click.option(
    "--shapes",
    type=click.Choice(["boxes", "polygons", "oriented"], case_sensitive=False),
    help="How to write objects.  [default: as most of them were labelled]",
)
@snapshot_option
@dest_option
@json_option
def command(
    dest: str,
    out: str,
    folder_format: str,
    shapes: str | None,
    snapshot: int | None,
    dest_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Copy the tiles to a folder that other trainers read."""
    data = open_dataset(dest, snapshot, dest_option)
    from skytile.export import export
    from skytile.storage import open_store

    done = export(data, open_store(out, dest_option), folder_format, shapes, bar)
    lines = [
        f"Exported snapshot {done.snapshot} to {done.out}: {done.format}, {done.shapes}.",
        f"Wrote {counted(done.files_written, 'file')} and removed {done.files_removed:,}.",
        "",
        *table([["", *done.splits], ["tiles", *done.splits.values()]]),
    ]
    show(asdict(done), [*lines, "", *done.remarks] if done.remarks else lines, as_json)
