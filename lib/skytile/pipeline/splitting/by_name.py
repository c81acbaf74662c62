"""`--split-by image`, `flight` or a pattern: the user names what stays together."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from skytile.core.errors import UsageError
from skytile.core.groups import by_key
from skytile.core.recipe import SPLITS, Recipe
from skytile.core.source import Source
from skytile.core.splits.shares import deal_groups, shares_of
from skytile.pipeline.splitting.known import (
    claiming,
    is_loose,
    loads_of,
    ranks_of,
    sources_by_split,
    values_of,
)


def split_by_name(
    sources: Sequence[Source], settled: pa.Table, recipe: Recipe
) -> tuple[list[Source], list[str]]:
    rows = [(source.path, source.flight, source.split) for source in sources]
    is_pattern = recipe.split_by not in ("image", "flight")
    if is_pattern:  # only a pattern's unit can reach into other flights
        binding = np.flatnonzero(claiming(settled))
        rows += values_of(settled, binding, "source", "flight", "drawn_split")
    units = _units(rows, recipe.split_by)
    strays = [each.path for each, unit in zip(sources, units, strict=False) if unit is None]
    if not any(units) and is_pattern:
        raise UsageError(
            f"--split-by {recipe.split_by} finds its first group in no path, such as {strays[0]}; "
            "it is searched for in each path relative to SOURCE"
        )
    names = [row[0] if unit is None else unit for row, unit in zip(rows, units, strict=True)]

    # The user's folders may have spread a unit over several splits, and then its commonest wins.
    votes = Counter(
        (name, row[2]) for name, row in zip(names, rows, strict=True) if row[2] in SPLITS
    )
    split_of = dict(sorted(votes, key=lambda vote: (votes[vote], vote)))

    def following() -> list[Source]:
        return [
            replace(source, split=split_of[name])
            if is_loose(source) and name in split_of
            else source
            for source, name in zip(sources, names, strict=False)
        ]

    sources = following()
    if loose := [row for row, source in enumerate(sources) if is_loose(source)]:
        keys = [names[row] for row in loose]
        loads, _ = loads_of([sources[row] for row in loose], recipe)
        held = sources_by_split(sources, settled, recipe)
        dealt = deal_groups(by_key(keys), loads, ranks_of(keys, recipe), held, shares_of(recipe))
        split_of |= {key: SPLITS[split] for key, split in zip(keys, dealt.tolist(), strict=True)}
    remarks = [
        f"--split-by does not match some paths ({len(strays):,}), such as {path}; "
        "each is a unit of its own."
        for path in strays[:1]
    ]
    return following(), remarks


def _units(rows: Sequence[tuple[str, str, str | None]], split_by: str) -> list[str | None]:
    if split_by in ("image", "flight"):
        return [row[1] if split_by == "flight" else row[0] for row in rows]
    search = re.compile(split_by).search
    return [match[1] if (match := search(path)) else None for path, _, _ in rows]
