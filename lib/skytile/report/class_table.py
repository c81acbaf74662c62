"""The table of classes: objects by split, and their usual size."""

from dataclasses import dataclass

import numpy as np

from skytile.dataset.snapshot import Snapshot
from skytile.recipe import SPLITS
from skytile.report.census import Census

_MOST_CLASSES = 200


@dataclass(frozen=True, slots=True)
class ClassRow:
    id: int
    name: str
    objects: dict[str, int]  # in tiles, by split
    median_px: list[float] | None
    median_m: float | None  # of the longer side, where the resolution is known


def class_rows(snapshot: Snapshot, census: Census) -> list[ClassRow]:
    """The commonest first."""
    splits = {name: each for name, each in snapshot.counts.splits.items() if name in SPLITS}
    totals = np.bincount(census.categories, minlength=len(snapshot.classes))
    rows = []
    for position in np.argsort(-totals, kind="stable")[:_MOST_CLASSES].tolist():
        ours = census.categories == position
        name, sizes = snapshot.classes[position], census.sizes[ours]
        objects = {split: each.classes.get(name, 0) for split, each in splits.items()}
        median = np.median(sizes, axis=0).tolist() if len(sizes) else None
        lengths = sizes.max(1) * census.gsd[ours]
        lengths = lengths[~np.isnan(lengths)]
        median_m = float(np.median(lengths)) if len(lengths) else None
        rows.append(ClassRow(position, name, objects, median, median_m))
    return rows
