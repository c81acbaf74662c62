"""What the summary says about the splits."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skytile.core.arrays import Bools, Floats
from skytile.core.recipe import SPLITS, Recipe
from skytile.core.source import MIXED, Source
from skytile.core.splits.shares import empty_splits, is_close, shares_of
from skytile.core.text import first_few
from skytile.pipeline.splitting.known import in_use, is_claiming, is_set, one_of, sources_by_split

_TOO_FEW_UNITS = "--split-by gives too few units. Add flights, or use `--split-by auto --resplit`."
_WHY_EMPTY = {
    "image": "there are too few new sources. Later flights will fill what is empty.",
    "auto": (
        "sources that show the same ground, or are near copies, stay together, and there is too "
        "little separate ground to do better without withholding more than half of the tiles. "
        "Fly more ground, or use `--split-by image --resplit` and expect scores that flatter."
    ),
}
_WHY_UNEVEN = "the groups of sources are too few or too large to come nearer to --split."
_MAY_SHARE_GROUND = (
    "Sources with no GPS position may show the same ground as another split; "
    "`skytile audit DEST` measures how much."
)


class _Standing(NamedTuple):
    """Counts of sources, over all flights."""

    totals: Floats  # in use, by split
    drawn: int  # in use, and not placed by the user
    placeless: int  # of those
    withheld_in_part: int
    withheld_whole: int


def on_dataset(
    sources: Sequence[Source], settled: pa.Table, recipe: Recipe, *, just_drawn: bool
) -> list[str]:
    """Only a draw knows why the shares are what they are. Otherwise they are just stated."""
    standing, shares = _standing(sources, settled, recipe), shares_of(recipe)
    totals, remarks = standing.totals, _on_withheld(standing)
    if standing.drawn and not is_close(totals, shares):
        if not just_drawn:
            remarks.append(f"The shares are now {_listed(totals)}.")
        elif empty_splits(totals, shares):
            remarks.append(_on_empty_splits(standing, recipe))
        elif recipe.split_by != "image" and not any(source.given_split for source in sources):
            remarks.append(f"The shares are {_listed(totals)}: {_WHY_UNEVEN}")
    if recipe.split_by == "auto" and standing.placeless and np.count_nonzero(totals) > 1:
        remarks.append(_MAY_SHARE_GROUND)
    return remarks


def _standing(sources: Sequence[Source], settled: pa.Table, recipe: Recipe) -> _Standing:
    ours = [each for each in sources if each.labels and is_claiming(each) and not each.given_split]
    theirs = one_of(settled["split"], [*SPLITS, MIXED]) & in_use(settled)
    theirs &= ~is_set(settled["given_split"])

    def count(of_ours: Iterable[bool], of_theirs: Bools) -> int:
        return sum(of_ours) + int(of_theirs.sum())

    return _Standing(
        totals=_totals(sources, settled, recipe),
        drawn=len(ours) + int(theirs.sum()),
        placeless=count((not s.footprint for s in ours), theirs & ~is_set(settled["footprint"])),
        withheld_in_part=count((bool(s.zones) for s in ours), theirs & is_set(settled["zones"])),
        withheld_whole=count(
            (s.status == "buffer" for s in sources), one_of(settled["status"], ["buffer"])
        ),
    )


def _totals(sources: Sequence[Source], settled: pa.Table, recipe: Recipe) -> Floats:
    """Sources by split. A mosaic of this run that is cut up counts by its area in each."""
    totals = sources_by_split([each for each in sources if each.split != MIXED], settled, recipe)
    for source in sources:
        if source.split == MIXED and source.zones and is_claiming(source):
            cells = np.bincount(source.zones.array.ravel(), minlength=4)[1:]
            totals += cells / cells.sum()
    return totals


def _listed(totals: Floats) -> str:
    shares = zip(SPLITS, totals / totals.sum(), strict=True)
    return ", ".join(f"{name} {share:.0%}" for name, share in shares if share)


def _on_empty_splits(standing: _Standing, recipe: Recipe) -> str:
    totals = standing.totals
    filled, count = np.count_nonzero(totals), round(totals.sum()) + standing.withheld_whole
    if filled == 1:
        result = f"Everything is in {SPLITS[totals.argmax()]}"
    else:
        result = f"There is no {SPLITS[((totals == 0) & (shares_of(recipe) > 0)).argmax()]} split"
    if count > filled:
        return f"{result}: {_WHY_EMPTY.get(recipe.split_by, _TOO_FEW_UNITS)}"
    cause = "one source cannot be split" if filled == 1 else "there are fewer sources than splits"
    return f"{result}: {cause}. Add more labelled images."


def _on_withheld(standing: _Standing) -> list[str]:
    counts = {"some": standing.withheld_in_part, "all": standing.withheld_whole}
    amounts = " and ".join(
        f"{how_many} tiles of {count:,} source{'s' * (count > 1)}"
        for how_many, count in counts.items()
        if count
    )
    sentence = f"So that no ground shows in two splits, {amounts} are left out."
    return [sentence] if amounts else []


def on_whole_flights(flights: Sequence[str]) -> list[str]:
    names = first_few(flights)
    sentence = (
        f"Kept whole: {names}. The files give no height above ground, and neighbouring frames "
        "did not show it; `--footprint METRES --resplit` says how much ground a frame's long "
        "side covers."
    )
    return [sentence] if flights else []
