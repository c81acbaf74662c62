from typing import Any

import click

from skytile.commands.options import dest_option, json_option, snapshot_option
from skytile.commands.output import show


@click.command("tag")
@click.argument("dest")
@click.argument("name")
@snapshot_option
@click.option("--move", is_flag=True, help="Take the name from the snapshot that has it.")
@click.option("--delete", is_flag=True, help="Remove the tag.")
@dest_option
@json_option
def command(
    dest: str,
    name: str,
    snapshot: int | str | None,
    move: bool,
    delete: bool,
    dest_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Name a snapshot. Prune keeps it, and the name serves wherever its number does."""
    from skytile.dataset.tags import add_tag, remove_tag
    from skytile.storage import open_store

    store = open_store(dest, dest_option)
    number = remove_tag(store, name) if delete else add_tag(store, name, snapshot, move=move)
    line = f"Snapshot {number} is {'no longer ' if delete else ''}tagged {name}."
    show({"tag": name, "snapshot": number, "deleted": delete}, [line], as_json)
