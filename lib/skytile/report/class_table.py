"""The table of classes: objects by split, and their usual size."""

from dataclasses import dataclass

import numpy as np

from skytile.core.recipe import SPLITS
from skytile.dataset.snapshot import Snapshot
from skytile.report.census import Census

_MOST_CLASSES = 200


@dataclass(frozen=True, slots=True)
class ClassRow:
    id: int
    name: str
    objects: dict[str, int]  # in tiles, by split
    median_px: list[float] | None


def class_rows(snapshot: Snapshot, census: Census) -> list[ClassRow]:
    """The commonest first."""
    splits = {name: each for name, each in snapshot.counts.splits.items() if name in SPLITS}
    totals = np.bincount(census.categories, minlength=len(snapshot.classes))
    rows = []
    for position in np.argsort(-totals, kind="stable")[:_MOST_CLASSES].tolist():
        name, sizes = snapshot.classes[position], census.sizes[census.categories == position]
        objects = {split: each.classes.get(name, 0) for split, each in splits.items()}
        median = np.median(sizes, axis=0).tolist() if len(sizes) else None
        rows.append(ClassRow(position, name, objects, median))
    return rows
