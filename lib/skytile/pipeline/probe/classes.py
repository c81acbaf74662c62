"""The dataset's class list, and the table's objects under its ids."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skytile.core.arrays import Floats, Ints
from skytile.dataset.source_rows import decode_names
from skytile.pipeline.context import Run
from skytile.pipeline.table import flights_of, mask_of
from skytile.sources.classes import ClassMap, class_names, extend_classes

BOXES_FROM = ("label_names", "label_id", "label_ignored", "label_category", "label_xyxy")


class Boxes(NamedTuple):
    """The objects of many sources, without ignored regions and dropped classes."""

    row: Ints
    category: Ints
    xyxy: Floats


def class_lists(sources: pa.Table) -> list[tuple[str, ...]]:
    """Of the reworked flights, in the order of their sources' paths."""
    lists = sources["label_names"].take(pc.sort_indices(sources["source"])).drop_null()
    return list(map(decode_names, lists.unique().to_pylist()))


def classes_of(run: Run, sources: pa.Table) -> tuple[str, ...]:
    known = run.base.classes if run.base else ()
    names = class_names(class_lists(sources), run.recipe)
    if vacated := {name for name in known if name.isdecimal()}.difference(names):
        kept = flights_of(sources, ~mask_of(sources["reworked"]))
        others = run.history.class_lists(outside=run.history.flights - kept)
        vacated.difference_update(class_names(others, run.recipe))
    return extend_classes(known, names, vacated)


def boxes_of(sources: pa.Table, class_map: ClassMap) -> Boxes:
    def flat(name: str) -> NDArray[Any]:
        return np.asarray(pc.list_flatten(sources[name]).to_numpy())

    lengths = pc.list_value_length(sources["label_id"]).fill_null(0).to_numpy()
    row = np.repeat(np.arange(len(sources)), lengths)
    lists = sources["label_names"].combine_chunks()
    tables = [class_map.ids_of(decode_names(text)) for text in lists.dictionary.to_pylist()]
    starts = np.cumsum([0, *map(len, tables)])[lists.indices.fill_null(0).to_numpy()]
    real = ~flat("label_ignored").astype(bool)
    places = starts[row[real]] + flat("label_category")[real].astype(np.int64)
    category = np.concatenate([np.empty(0, np.int64), *tables])[places]
    kept = np.flatnonzero(real)[category >= 0]
    xyxy = np.asarray(flat("label_xyxy"), np.float64).reshape(-1, 4)
    return Boxes(row[kept], category[category >= 0], xyxy if len(kept) == len(row) else xyxy[kept])
