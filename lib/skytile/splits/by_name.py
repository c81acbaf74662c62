"""`--split-by image`, `flight` or a pattern: the user names what stays together."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from skytile.core.errors import UsageError
from skytile.core.groups import by_key
from skytile.recipe import Recipe
from skytile.splits.shares import EVERY_SPLIT, NO_SPLIT, deal_groups, shares_of
from skytile.splits.table import Table, loads_of, ranks_of


def split_by_name(table: Table, recipe: Recipe) -> tuple[Table, list[str]]:
    """The table with every split filled in, and the loose paths that a pattern does not match."""
    if not table.loose.any():
        return table, []
    units = _units(table, recipe.split_by)
    strays = [
        table.paths[row] for row in np.flatnonzero(table.loose).tolist() if units[row] is None
    ]
    if all(unit is None for unit in units):
        raise UsageError(
            f"--split-by {recipe.split_by} finds its first group in no path, such as {strays[0]}; "
            "it is searched for in each path relative to SOURCE"
        )
    names = [path if unit is None else unit for path, unit in zip(table.paths, units, strict=True)]

    # The user's folders may have spread a unit over several splits, and then its commonest wins.
    known = zip(names, table.splits.tolist(), strict=True)
    votes = Counter(each for each in known if each[1] in EVERY_SPLIT)
    split_of = dict(sorted(votes, key=lambda vote: (votes[vote], vote)))
    splits, rows = table.splits.copy(), np.flatnonzero(table.loose)
    splits[rows] = [split_of.get(names[row], NO_SPLIT) for row in rows.tolist()]

    rows, held = np.flatnonzero(splits == NO_SPLIT), replace(table, splits=splits).totals()
    keys = [names[row] for row in rows.tolist()]
    loads = loads_of(np.ones(len(table)), table.object_rows, table.object_classes)[rows]
    splits[rows] = deal_groups(by_key(keys), loads, ranks_of(keys, recipe), held, shares_of(recipe))
    return replace(table, splits=splits), strays


def _units(table: Table, split_by: str) -> list[str | None]:
    if split_by == "image":
        return list(table.paths)
    if split_by == "flight":
        return [table.flight_names[flight] for flight in table.flights.tolist()]
    search = re.compile(split_by).search
    return [match[1] if (match := search(path)) else None for path in table.paths]
