"""Grouping boxes that different pictures have of one object."""

import numpy as np

from skytile.core.arrays import Floats, Ints


def linked(picture: Ints, first: Ints, second: Ints, cost: Floats) -> Ints:
    """An object for each box, from 0. The cheapest links go first, and none may give an object
    two boxes of one picture."""
    objects, sightings = list(range(len(picture))), dict[int, dict[int, int]]()
    owners = picture.tolist()
    order = np.argsort(cost, kind="stable")
    for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
        kept, gone = sorted((objects[a], objects[b]))
        ours, theirs = (sightings.get(each) or {owners[each]: each} for each in (kept, gone))
        if ours.keys().isdisjoint(theirs):
            for row in theirs.values():
                objects[row] = kept
            ours.update(theirs)
            sightings[kept] = ours
            sightings.pop(gone, None)
    return np.asarray(np.unique(objects, return_inverse=True)[1])
