"""Groups of rows. A group's number is its lowest row."""

from collections.abc import Hashable, Iterable

import numpy as np

from skytile.core.arrays import Floats, Ints


def connect(groups: Ints, first: Ints, second: Ints) -> Ints:
    """The groups after each row of `first` has joined its row of `second`."""
    # SciPy's connected_components does this, but importing it would slow every small run.
    while (apart := groups[first] != groups[second]).any():
        first, second = first[apart], second[apart]
        ends = groups[first], groups[second]
        groups = groups.copy()
        np.minimum.at(groups, np.maximum(*ends), np.minimum(*ends))
        while ((shorter := groups[groups]) != groups).any():
            groups = shorter
    return groups


def by_key(keys: Iterable[Hashable | None]) -> Ints:
    """Rows with equal keys share a group. A row whose key is None stands alone."""
    lowest: dict[Hashable, int] = {}
    rows = [row if key is None else lowest.setdefault(key, row) for row, key in enumerate(keys)]
    return np.array(rows, np.int64)


def members(groups: Ints, rows: Ints) -> list[Ints]:
    """These rows, group by group."""
    rows = rows[np.argsort(groups[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1) if len(rows) else []


def least_of_each(groups: Ints, costs: Floats, count: int = 1) -> Ints:
    """The rows with the `count` least costs in each group, by group. Earlier rows win ties."""
    order = np.lexsort((costs, groups))
    ordered = groups[order]
    kept = np.ones(len(order), bool)
    kept[count:] = ordered[count:] != ordered[:-count]
    return order[kept]
