"""What the summary says about the splits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.core.text import percent
from skytile.overlap.footprints import GUESS, KIND, RASTER
from skytile.overlap.graph import Graph
from skytile.recipe import SPLITS, Recipe
from skytile.sources.source import ALL_WITHHELD
from skytile.splits.by_ground import Result, split_by_ground
from skytile.splits.shares import (
    NO_SPLIT,
    TOLERANCE,
    empty_splits,
    is_close,
    share_misplaced,
    shares_of,
    starved_splits,
)
from skytile.splits.table import Table

_TOO_FEW_UNITS = "--split-by gives too few units. Add flights, or use `--split-by auto --resplit`."
_WHY_EMPTY = {
    "image": "there are too few new sources. Later flights will fill what is empty.",
    "auto": (
        "the sources overlap so much that holding out more ground would withhold too many of "
        "the windows. Fly more ground, or use a smaller --tile with --resplit."
    ),
}
_NO_HEIGHT = (
    " If frames that state no height do not overlap, `--footprint METRES` tells their size."
)
_WHY_UNEVEN = "the groups of sources are too few or too large to come nearer to --split."


def on_named_units(before: Table, after: Table, strays: Sequence[str], recipe: Recipe) -> list[str]:
    remarks = [
        f"--split-by does not match some paths ({len(strays):,}), such as {path}; "
        "each is a unit of its own."
        for path in strays[:1]
    ]
    return [*remarks, *_on_shares(before, after, recipe)]


def on_ground(before: Table, result: Result, graph: Graph, recipe: Recipe) -> list[str]:
    remarks = [on_given_leak(result.leaked)] if any(result.leaked.values()) else []
    if count := len(result.yielded):
        remarks.append(
            f"Sources that already had a split were found to show another's ground ({count:,}), "
            "and those windows are now withheld."
        )
    advice = _on_resplit(before, result, graph, recipe)
    return remarks + ([advice] if advice else list(_on_shares(before, result.table, recipe)))


def on_given_leak(leaked: dict[str, float]) -> str:
    shares = " and ".join(f"{percent(share)} of {name}" for name, share in leaked.items() if share)
    return (
        f"The splits that SOURCE gives leak: train shows {shares}, so scores will flatter. "
        "--ignore-given-splits draws splits that do not."
    )


def _on_resplit(before: Table, result: Result, graph: Graph, recipe: Recipe) -> str | None:
    """What a new draw would give, where history has left the splits much worse than that."""
    table, shares = result.table, shares_of(recipe)
    drawn, now = table.in_use & ~table.given, table.totals()
    has_history = (~before.loose & ~table.given).any()
    if not (drawn.any() and has_history and (len(result.yielded) or starved_splits(now, shares))):
        return None
    splits = np.where(drawn, NO_SPLIT, table.splits)
    gone = dict.fromkeys(np.flatnonzero(~table.in_use).tolist(), ALL_WITHHELD)
    fresh = split_by_ground(replace(table, splits=splits, zones=gone), graph, recipe).table.totals()
    gain = share_misplaced(now, shares) - share_misplaced(fresh, shares)
    if gain < TOLERANCE / 2 and fresh.sum() < (1 + TOLERANCE) * now.sum():
        return None
    used = (percent(min(each.sum() / table.in_use.sum(), 1)) for each in (now, fresh))
    return (
        f"The shares are {_listed(now)}, with {next(used)} of the pixels in use. --resplit would "
        f"give about {_listed(fresh)}, with {next(used)} in use; it moves sources between splits."
    )


def _on_shares(before: Table, after: Table, recipe: Recipe) -> Iterator[str]:
    """Only a draw knows why the shares are what they are. Otherwise they are just stated."""
    totals, shares = after.totals(), shares_of(recipe)
    if is_close(totals, shares) or not (after.in_use & ~after.given).any() or not totals.any():
        return
    if not before.loose.any():
        yield f"The shares are now {_listed(totals)}."
    elif empty_splits(totals, shares):
        yield _on_empty_splits(after, recipe)
    elif recipe.split_by != "image" and not after.given.any():
        yield f"The shares are {_listed(totals)}: {_WHY_UNEVEN}"


def _listed(totals: Floats) -> str:
    shares = zip(SPLITS, totals / max(totals.sum(), 1e-9), strict=True)
    return ", ".join(f"{name} {share:.0%}" for name, share in shares if share)


def _on_empty_splits(table: Table, recipe: Recipe) -> str:
    totals = table.totals()
    if (filled := np.count_nonzero(totals)) == 1:
        result = f"Everything is in {SPLITS[totals.argmax()]}"
    else:
        result = f"There is no {SPLITS[((totals == 0) & (shares_of(recipe) > 0)).argmax()]} split"
    if table.in_use.sum() > filled:
        is_guess = recipe.split_by == "auto" and GUESS in table.footprints[:, KIND]
        return f"{result}: {_WHY_EMPTY.get(recipe.split_by, _TOO_FEW_UNITS)}{_NO_HEIGHT * is_guess}"
    cause = "one source cannot be split" if filled == 1 else "there are fewer sources than splits"
    return f"{result}: {cause}. Add more labelled images."


def on_idle_flags(table: Table, given: Ints, recipe: Recipe, *, resplit: bool) -> list[str]:
    """`given` is what SOURCE says of each row, whether or not that is heeded."""
    if not table.in_use.any():
        return []
    default, remarks = Recipe(), []
    if recipe.ignore_given_splits and not (given[table.in_use] != NO_SPLIT).any():
        remarks.append("--ignore-given-splits has no effect, as SOURCE gives no splits.")
    if table.given[table.in_use].all():
        flags = {
            "--split": recipe.split != default.split,
            "--split-by": recipe.split_by != default.split_by,
            "--resplit": resplit,
        }
        remarks += [
            f"{flag} has no effect on the splits, as SOURCE gives every source its own. "
            "Add --ignore-given-splits to draw them anew."
            for flag, is_set in flags.items()
            if is_set
        ]
    if recipe.footprint and not (table.footprints[:, KIND] > RASTER).any():
        remarks.append("--footprint has no effect, as no frame has a GPS position.")
    elif recipe.footprint and recipe.split_by != "auto":
        remarks.append("--footprint has no effect on the splits, unless --split-by is auto.")
    return remarks
