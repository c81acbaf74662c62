"""What the summary says about a draw."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from skytile.core.recipe import SPLITS, Recipe
from skytile.core.source import MIXED, Source
from skytile.core.splits.shares import is_close, shares_of
from skytile.core.text import first_few
from skytile.pipeline.splitting.known import sources_by_split

_TOO_FEW_UNITS = (
    "--split-by gives too few units",
    "Add flights, or use `--split-by auto --resplit`.",
)
_CAUSES = {
    "image": ("there are too few new sources", "Later flights will fill what is empty."),
    "auto": (
        "sources that show the same ground, or are near copies, stay together, and there is too "
        "little separate ground to do better without withholding more than half of the tiles",
        "Fly more ground, or use `--split-by image --resplit` and expect scores that flatter.",
    ),
}


def on_shares(sources: Sequence[Source], settled: pa.Table, recipe: Recipe) -> list[str]:
    shares = shares_of(recipe)
    plain = [source for source in sources if source.split != MIXED]
    totals = sources_by_split(plain, settled, recipe)
    for zones in (source.zones for source in sources if source.split == MIXED and source.zones):
        cells = np.bincount(zones.array.ravel(), minlength=4)[1:]
        totals += cells / cells.sum()
    if is_close(totals, shares):
        return []
    empty = [name for name, at in zip(SPLITS, (totals == 0) & (shares > 0), strict=True) if at]
    if np.count_nonzero(totals) == 1 and empty:
        result = f"Everything is in {SPLITS[totals.argmax()]}"
    elif empty:
        result = f"There is no {empty[0]} split"
    elif recipe.split_by == "image" or any(source.given_split for source in sources):
        return []
    else:
        got = zip(SPLITS, totals / totals.sum(), strict=True)
        listed = ", ".join(f"{name} {share:.0%}" for name, share in got if share)
        return [f"The shares are {listed}, because sources that belong together stay together."]
    cause, advice = _CAUSES.get(recipe.split_by, _TOO_FEW_UNITS)
    return [f"{result}: {cause}. {advice}"]


def on_withheld(drawn: Sequence[Source]) -> list[str]:
    whole = sum(source.status == "buffer" for source in drawn)
    in_part = sum(source.zones is not None for source in drawn)
    counts = [
        f"{count:,} {how}" for count, how in ((whole, "whole"), (in_part, "in part")) if count
    ]
    sentence = f"To keep the splits apart, sources are withheld: {' and '.join(counts)}."
    return [sentence] if counts else []


def on_whole_flights(flights: Sequence[str]) -> list[str]:
    names = first_few(flights)
    sentence = (
        f"Kept whole: {names}. The files give no height above ground, and neighbouring frames "
        "did not show it; `--footprint METRES --resplit` says how much ground a frame's long "
        "side covers."
    )
    return [sentence] if flights else []
