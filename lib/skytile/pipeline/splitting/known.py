"""What a draw starts from, as arrays: who has a split already, and what the others hold."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.hashing import rank
from skytile.core.header import Header
from skytile.core.objects import Labels
from skytile.core.recipe import SPLITS, Recipe
from skytile.core.source import MIXED, Source
from skytile.core.splits.ground import SEVERAL
from skytile.core.splits.shares import NO_SPLIT, shares_of

_NUMBERS = {None: NO_SPLIT, MIXED: SEVERAL} | {name: at for at, name in enumerate(SPLITS)}
_CLASSES_BALANCED = 32  # the commonest


def is_loose(source: Source) -> bool:
    """It needs a split."""
    return source.split is None and source.labels is not None


def is_returning(source: Source) -> bool:
    """It has a drawn split, but was put back or replaced, so no draw has seen these pixels."""
    unseen = source.header is not None and not (source.footprint or source.fingerprint)
    return unseen and is_claiming(source) and source.given_split is None


def is_claiming(source: Source) -> bool:
    """Its split binds new sources that show the same ground."""
    return source.split is not None and source.status != "buffer"


def headers_of(sources: Iterable[Source]) -> list[Header]:
    return [source.header or Header("", 1, 1) for source in sources]


def split_numbers(names: Iterable[str | None]) -> Ints:
    return np.array([_NUMBERS[name] for name in names], np.int64)


def ranks_of(names: Iterable[str], recipe: Recipe) -> Floats:
    return np.array([rank(recipe.seed, name) / 2**64 for name in names])


def one_of(column: Any, values: Sequence[str]) -> Bools:
    found = pc.is_in(column, pa.array(values, pa.string()))
    return np.asarray(found.to_numpy(zero_copy_only=False), bool)


def is_set(column: Any) -> Bools:
    return np.asarray(pc.is_valid(column).to_numpy(zero_copy_only=False), bool)


def values_of(settled: pa.Table, rows: Ints, *columns: str) -> list[Any]:
    """A tuple for each row."""
    return list(zip(*settled.select(columns).take(rows).to_pydict().values(), strict=True))


def in_use(settled: pa.Table) -> Bools:
    return one_of(settled["status"], ["tiled", "skipped"])


def claiming(settled: pa.Table) -> Bools:
    """Whose split binds new sources. One that is set aside may be repaired, and so does."""
    drawn = one_of(settled["drawn_split"], [*SPLITS, MIXED])
    return drawn & ~one_of(settled["status"], ["buffer", "duplicate"])


def sources_by_split(sources: Sequence[Source], settled: pa.Table, recipe: Recipe) -> Floats:
    """Of those in use. A mosaic that is cut up counts as if it had met the shares."""
    counts = Counter(each.split for each in sources if each.labels and each.status != "buffer")
    for count in pc.value_counts(settled["split"].filter(in_use(settled))).to_pylist():
        counts[count["values"]] += count["counts"]
    whole = np.array([counts[split] for split in SPLITS], np.float64)
    return whole + counts[MIXED] * shares_of(recipe)


def loads_of(sources: Sequence[Source], recipe: Recipe) -> tuple[Floats, list[Ints]]:
    """A load each, and the column in which each object is counted, or 0 for none."""
    labels: list[Labels] = [source.labels for source in sources if source.labels]
    if not labels:
        return np.empty((0, 1)), []
    ids: dict[str, int] = dict.fromkeys(recipe.drop_class, 0) | {"": 0}
    starts, table = {}, [0]
    for names in dict.fromkeys(each.names for each in labels):
        starts[names] = len(table)
        table += [*(ids.setdefault(recipe.rename.get(name, name), len(ids)) for name in names), 0]
    counts = np.array([len(each.objects) for each in labels])
    category = np.concatenate([each.objects.category for each in labels])
    classes = np.take(table, category + np.repeat([starts[each.names] for each in labels], counts))
    classes[np.concatenate([each.objects.ignored for each in labels])] = 0
    commonest = 1 + np.argsort(-np.bincount(classes)[1:], kind="stable")[:_CLASSES_BALANCED]
    column_of = np.zeros(len(ids), np.int64)
    column_of[commonest] = 1 + np.arange(len(commonest))
    columns, width = column_of[classes], 1 + len(commonest)
    slots = np.repeat(np.arange(len(labels)), counts) * width + columns
    loads = np.bincount(slots, minlength=len(labels) * width).reshape(-1, width).astype(np.float64)
    loads[:, 0] = 1
    return loads, np.split(columns, counts.cumsum()[:-1])
