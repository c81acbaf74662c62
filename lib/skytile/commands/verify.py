import sys
from typing import Any

import click

from skytile.commands.options import (
    dest_option,
    engine_options,
    json_option,
    moved_source_option,
    parsed_flag,
    snapshot_option,
    source_option,
)
from skytile.commands.output import counted, show
from skytile.core.progress import bar
from skytile.pipeline.job import SETTINGS, Job


@click.command("verify")
@click.argument("dest")
@click.option("--repair", is_flag=True, help="Rebuild damaged files from SOURCE.")
@snapshot_option
@moved_source_option
@parsed_flag("step", SETTINGS["step"])
@engine_options
@source_option
@dest_option
@json_option
def command(
    dest: str,
    repair: bool,
    snapshot: int | str | None,
    source: str | None,
    step: tuple[str, ...] | None,
    engine: str,
    workers: int | None,
    source_option: dict[str, Any],
    dest_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Check shards against manifests and checksums."""
    from skytile.dataset.snapshot import require_snapshot
    from skytile.dataset.verify import find_damage
    from skytile.engines import choose_engine
    from skytile.storage import open_store

    store = open_store(dest, dest_option)
    checked = require_snapshot(store, snapshot)
    chosen = choose_engine(engine, workers, bar)
    damage = find_damage(store, checked, chosen)
    repaired = []
    if damage and repair:
        from skytile.pipeline.repair import repair_dataset

        job = Job(source or checked.source, dest, {}, source_option, step=step)
        checked, remaining = repair_dataset(job, store, checked, damage, chosen)
        repaired, damage = sorted(damage.keys() - remaining.keys()), remaining

    lines = [f"Repaired {path}" for path in repaired]
    lines += [f"Damaged {path}: {fault}" for path, fault in damage.items()]
    if not damage:
        size = f"{counted(checked.counts.tiles, 'tile')} in {counted(len(checked.shards), 'shard')}"
        lines.append(f"Snapshot {checked.number} is whole: {size}.")
    elif not repair:
        lines.append("--repair rebuilds damaged files from SOURCE.")
    result = {"snapshot": checked.number, "ok": not damage, "damaged": damage, "repaired": repaired}
    show(result, lines, as_json)
    sys.exit(1 if damage else 0)
