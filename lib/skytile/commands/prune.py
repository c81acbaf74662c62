from dataclasses import asdict
from typing import Any

import click

from skytile.commands.options import dest_option, json_option
from skytile.commands.output import counted, show, size_text


@click.command("prune")
@click.argument("dest")
@click.option(
    "--keep", type=click.IntRange(1), required=True, help="How many to keep, beside tagged ones."
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@dest_option
@json_option
def command(
    dest: str, keep: int, dry_run: bool, dest_option: dict[str, Any], as_json: bool
) -> None:
    """Delete older snapshots, and files that no kept one uses."""
    from skytile.dataset.prune import prune
    from skytile.storage import open_store

    pruned = prune(open_store(dest, dest_option), keep, dry_run=dry_run)
    line = (
        f"{'Would delete' if dry_run else 'Deleted'} {counted(len(pruned.snapshots), 'snapshot')} "
        f"and {counted(len(pruned.files), 'file')}, {size_text(pruned.bytes)}. "
        f"Kept: {', '.join(map(str, pruned.kept))}."
    )
    show(asdict(pruned) | {"dry_run": dry_run}, [*(pruned.files if dry_run else ()), line], as_json)
