from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from skytile.commands.opening import open_dataset
from skytile.commands.options import dest_option, engine_options, json_option, snapshot_option
from skytile.commands.output import show, table
from skytile.core.errors import SkytileError
from skytile.core.progress import bar

if TYPE_CHECKING:
    from skytile.audit import Audit

_PAIRS_SHOWN = 10


def _share(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < 1:
        raise click.BadParameter(f"{value:g} is not a share from 0 to below 1; for 2%, use 0.02")
    return value


@click.command("audit")
@click.argument("dest")
@click.option(
    "--sample",
    type=click.IntRange(1),
    default=200,
    show_default=True,
    help="The most sources of val, and of test, to compare with all of train.",
)
@click.option(
    "--fail-above",
    metavar="SHARE",
    type=float,
    callback=_share,
    help="Exit with 1 if more than this share of val, or of test, leaks.",
)
@snapshot_option
@engine_options
@dest_option
@json_option
def command(
    dest: str,
    sample: int,
    fail_above: float | None,
    snapshot: int | str | None,
    engine: str,
    workers: int | None,
    dest_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Measure, from pixels, how much of val and test also shows in train."""
    data = open_dataset(dest, snapshot, dest_option)
    from skytile.audit import audit
    from skytile.engines import choose_engine

    result = audit(data, sample, choose_engine(engine, workers, bar))
    show(asdict(result), list(_lines(result)), as_json)
    split = max(result.leaked, key=result.leaked.__getitem__)
    if fail_above is not None and result.leaked[split] > fail_above:
        raise SkytileError(
            f"{result.leaked[split]:.2%} of {split} is also in train, "
            f"and --fail-above allows {100 * fail_above:g}%"
        )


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
    if result.advice:
        yield f"\nScores on these splits will flatter. {result.advice}"
