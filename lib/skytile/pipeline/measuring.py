"""Brings the overlap graph that DEST keeps up to date: describe, match, and write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.source import Source
from skytile.dataset import overlap
from skytile.dataset.manifests import GRAPH
from skytile.dataset.overlap import Span
from skytile.overlap.graph import Graph
from skytile.pipeline.describe import Described, Shelf, describe
from skytile.pipeline.engine import Engine
from skytile.pipeline.match import match
from skytile.storage import Store


@dataclass(frozen=True, slots=True, eq=False)
class Measured:
    """What the graph knows of each source of a table."""

    ids: pa.Array
    described: dict[int, Described]  # by row
    captured_at: Floats
    graph: Graph
    bereft: Ints  # rows that had a pair with a source which is now forgotten

    @classmethod
    def of(cls, stored: pa.Table, ids: pa.Array) -> Self:
        rows = overlap.positions_in(stored["id"], ids)
        kept = stored.drop_columns("pairs").filter(rows >= 0)
        columns = (
            kept[name].to_pylist() for name in ("features", "signatures", "description", "plain")
        )
        described = {
            row: Described(Span(path, *signatures), Span(path, *description), plain)
            for row, path, signatures, description, plain in zip(
                rows[rows >= 0].tolist(), *columns, strict=True
            )
        }
        captured_at = np.full(len(ids), np.nan)
        captured_at[list(described)] = kept["captured_at"].to_numpy()
        return cls(ids, described, captured_at, *overlap.graph_of(stored, ids))

    @property
    def unseen(self) -> Bools:
        return ~np.isin(np.arange(len(self.ids)), list(self.described))

    @property
    def plain(self) -> Bools:
        rows = [row for row, each in self.described.items() if each.plain]
        return np.isin(np.arange(len(self.ids)), rows)

    def extended(
        self,
        new: Mapping[int, Source],
        paths: Sequence[str],
        footprints: Floats,
        store: Store,
        shelf: Shelf,
        engine: Engine,
        *,
        afresh: bool,
    ) -> "Measured":
        """With the `new` sources. `afresh` seeks every pair again, as a first run would."""
        found = describe(list(new.values()), store, shelf, engine)
        described = dict(sorted((self.described | dict(zip(new, found, strict=True))).items()))
        captured_at = self.captured_at.copy()
        captured_at[list(new)] = [
            each.header.captured_at if each.header else None for each in new.values()
        ]
        rows, position = _numbered(described, len(paths))
        # What a forgotten source linked must be found again without it.
        is_new = np.isin(rows, [*new, *self.bereft]) | afresh
        known = Graph.joined([] if afresh else [self.graph.renumbered(position)])
        columns = [paths[row] for row in rows], captured_at[rows], footprints[rows]
        graph = match(*columns, list(described.values()), is_new, known, shelf, engine)
        return Measured(
            self.ids, described, captured_at, graph.renumbered(rows).ordered(), rows[:0]
        )

    def manifests(self) -> list[pa.Table]:
        rows, position = _numbered(self.described, len(self.ids))
        described = self.described.values()
        columns = {
            "id": self.ids.take(rows),
            "captured_at": self.captured_at[rows],
            "plain": [each.plain for each in described],
            "features": [each.description.path for each in described],
            "signatures": [each.signatures[1:] for each in described],
            "description": [each.description[1:] for each in described],
        }
        arrays = {
            name: pa.array(values, GRAPH.field(name).type) for name, values in columns.items()
        }
        return list(overlap.manifests_of(arrays, self.graph.renumbered(position)))


def _numbered(described: Mapping[int, Described], count: int) -> tuple[Ints, Ints]:
    """The described rows, and each row's position among them, or -1."""
    rows, position = np.array(list(described), np.int64), np.full(count, -1)
    position[rows] = np.arange(len(rows))
    return rows, position
