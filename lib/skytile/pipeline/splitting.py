"""The step that gives each labelled source its split."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from skytile.core.hashing import rank
from skytile.core.recipe import SPLITS, Recipe
from skytile.core.source import Source
from skytile.core.splits.shares import deal
from skytile.pipeline.engine import Engine
from skytile.storage import Store


def split_sources(
    fresh: Sequence[Source], settled: pa.Table, recipe: Recipe, store: Store, engine: Engine
) -> tuple[list[Source], list[str]]:
    def unit_of(path: str, flight: str) -> str:
        if recipe.split_by in ("auto", "image"):
            return path
        if recipe.split_by == "flight":
            return flight
        match = re.search(recipe.split_by, path)
        return (match and match[1]) or path

    sources = [replace(each, split=each.given_split or each.split) for each in fresh]
    rows = settled.select(["source", "flight", "drawn_split"]).to_pydict().values()
    known, held = {}, np.zeros((3, 1))
    for path, flight, split in [
        *zip(*rows, strict=True),
        *((s.path, s.flight, s.split) for s in sources),
    ]:
        if split in SPLITS:
            known[unit_of(path, flight)] = split
            held[SPLITS.index(split)] += 1
    loose: dict[str, int] = {}
    for source in sources:
        if source.labels and not source.split:
            unit = unit_of(source.path, source.flight)
            if unit not in known:
                loose[unit] = loose.get(unit, 0) + 1
    if names := sorted(loose, key=lambda name: rank(recipe.seed, name)):
        shares = np.array([recipe.split.get(split, 0.0) for split in SPLITS])
        dealt = deal(np.array([[loose[name]] for name in names], float), held, shares)
        known |= {name: SPLITS[split] for name, split in zip(names, dealt, strict=True)}
    return [
        replace(each, split=known[unit_of(each.path, each.flight)])
        if each.labels and not each.split
        else each
        for each in sources
    ], []
