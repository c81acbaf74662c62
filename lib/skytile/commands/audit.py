from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from skytile.commands.opening import open_dataset
from skytile.commands.options import dest_option, json_option, snapshot_option
from skytile.commands.output import show, table
from skytile.core.progress import bar

if TYPE_CHECKING:
    from skytile.audit import Audit

_PAIRS_SHOWN = 10
_HARMLESS = 0.02


@click.command("audit")
@click.argument("dest")
@click.option(
    "--sample",
    type=click.IntRange(1),
    default=200,
    show_default=True,
    help="The most sources of val, and of test, to compare with all of train.",
)
@snapshot_option
@dest_option
@json_option
def command(
    dest: str, sample: int, snapshot: int | None, dest_option: dict[str, Any], as_json: bool
) -> None:
    """Measure, from pixels, how much of val and test also shows in train."""
    data = open_dataset(dest, snapshot, dest_option)
    from skytile.audit import audit

    result = audit(data, sample, bar)
    show(asdict(result), list(_lines(result)), as_json)


def _lines(result: "Audit") -> Iterator[str]:
    splits = [split for split, count in result.sources.items() if count]
    if not splits:
        yield "The dataset has no val or test tiles, so nothing can leak."
        return
    rows = [
        (split, result.sources[split], result.examined[split], f"{result.leaked[split]:.1%}")
        for split in splits
    ]
    yield from table([("", "sources", "examined", "also in train"), *rows])
    if plain := sum(result.featureless.values()):
        yield f"Some sources ({plain:,}) are too plain to be matched, and count as not leaked."
    if result.pairs:
        yield "\nWorst pairs:"
    for pair in result.pairs[:_PAIRS_SHOWN]:
        yield f"{pair.share:5.0%} of {pair.source} ({pair.split}) is in {pair.train_source}"
    if max(result.leaked.values()) > _HARMLESS:
        yield (
            "\nScores on these splits will flatter. `skytile tile` draws them anew with --resplit; "
            "--split-by auto needs geotags to keep ground apart, and --split-by flight does not."
        )
