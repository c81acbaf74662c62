"""The step that plans whole flights: their tiles, and the shards that those take."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.hashing import digest
from skytile.dataset.sample import Dropped
from skytile.dataset.source_rows import LABEL_COLUMNS, sources_of
from skytile.engines import Cores, Stage
from skytile.pipeline.context import Run
from skytile.pipeline.plan.flight import Plan, plan_flight
from skytile.pipeline.plan.part_rows import PART, part_columns
from skytile.pipeline.plan.parts import Part, in_shard_order, pack
from skytile.pipeline.table import TABLE, runs_of, spans_between
from skytile.recipe import Recipe
from skytile.sources.source import Source

PLANNED_FROM = (
    *("source", "flight", "size", "stamp", "version", "header", "drawn_split", "zones"),
    *("status", "reason", "lost_by_reason", "parts", "damage", "dropped", *LABEL_COLUMNS),
)
_RESULTS = (
    "status",
    "reason",
    "tally",
    "lost_by_reason",
    "notes",
    "objects",
    "lost",
    "parts",
    "dropped",
)
# For each source: its new columns, and those of its parts that no shard holds yet.
_PLANNED = pa.schema([*map(TABLE.field, _RESULTS), ("unwritten", pa.list_(PART))])


@dataclass(frozen=True, slots=True)
class Planner:
    recipe: Recipe
    classes: Sequence[str]
    steps: Sequence[str]  # the hashes of the user's
    spoilt: Collection[str] = ()  # shards that hold tiles of sources which have left
    rebuilt: Collection[str] | None = None  # shards to write again as they were, and no others

    def __call__(self, batch: pa.Table, cores: Cores) -> pa.Table:
        sources = list(sources_of(batch))
        damage = {
            s.path: text
            for s, text in zip(sources, batch["damage"].to_pylist(), strict=True)
            if text
        }
        dropped: dict[str, list[Dropped]] = {}
        for each in pc.list_flatten(batch["dropped"]).to_pylist():
            dropped.setdefault(each["part"], []).append(Dropped(**each))
        tables = []
        for _, flight in groupby(sources, lambda source: source.flight):
            plans = self._plans(list(flight), damage, dropped)
            tables.append(self._rows(plans, dropped))
            cores.finished(len(plans))
        return pa.concat_tables(tables).combine_chunks()

    def _plans(
        self,
        sources: list[Source],
        damage: Mapping[str, str],
        dropped: Mapping[str, Sequence[Dropped]],
    ) -> list[Plan]:
        """A damaged source that needs tiles is set aside, and the background is shared anew."""
        while True:
            plans = plan_flight(sources, self.classes, self.recipe, self.steps, dropped)
            failed = {each.source.path for each in plans if each.parts} & damage.keys()
            if not failed:
                return plans
            sources = [
                replace(s, status="set_aside", reason=damage[s.path]) if s.path in failed else s
                for s in sources
            ]

    def _shards(self, plans: Sequence[Plan]) -> tuple[dict[str, str], dict[str, list[Part]]]:
        """Each part's shard, and the parts of each shard that is to be written.

        A shard is kept if all that it holds is still wanted. The other parts fill new ones.
        """
        wanted = {part.id: part for each in plans for part in each.parts}
        homes = {part: shard for each in plans for part, shard in each.source.parts.items()}
        if self.rebuilt is not None:
            shards: dict[str, list[Part]] = {}
            for part in in_shard_order(list(wanted.values()), self.recipe.seed):
                if homes.get(part.id) in self.rebuilt:
                    shards.setdefault(homes[part.id], []).append(part)
            return homes, shards
        spoilt = {
            shard for part, shard in homes.items() if part not in wanted or shard in self.spoilt
        }
        homes = {part: shard for part, shard in homes.items() if shard not in spoilt}
        groups = pack([part for part in wanted.values() if part.id not in homes], self.recipe)
        # Named by what goes into it, so that a retry or a resumed run finds its own work.
        shards = {digest(*(part.id for part in parts)): parts for parts in groups}
        return homes | {part.id: name for name, parts in shards.items() for part in parts}, shards

    def _rows(self, plans: Sequence[Plan], dropped: Mapping[str, Sequence[Dropped]]) -> pa.Table:
        homes, shards = self._shards(plans)
        places = {part.id: place for parts in shards.values() for place, part in enumerate(parts)}
        unwritten = [[part for part in each.parts if part.id in places] for each in plans]
        parts = [part for each in unwritten for part in each]
        new = part_columns(parts, [homes[p.id] for p in parts], [places[p.id] for p in parts])
        tallies = [
            [
                (split, *pair)
                for split, counts in each.counts.tally.items()
                for pair in counts.items()
            ]
            for each in plans
        ]
        lost = [sum(each.counts.lost.values()) for each in plans]
        columns = {
            "status": [each.status for each in plans],
            "reason": [each.reason for each in plans],
            "tally": tallies,
            "lost_by_reason": [each.counts.lost for each in plans],
            "notes": [each.counts.notes for each in plans],
            "objects": [
                sum(row[2] for row in rows) + n for rows, n in zip(tallies, lost, strict=True)
            ],
            "lost": lost,
            "parts": [{p.id: homes[p.id] for p in each.parts if p.id in homes} for each in plans],
            "dropped": [
                sorted(tile for p in each.parts for tile in dropped.get(p.id, ())) for each in plans
            ],
            "unwritten": pa.ListArray.from_arrays(
                np.cumsum([0, *map(len, unwritten)], dtype=np.int32), new
            ),
        }
        return pa.table(columns, _PLANNED)


def planner_for(run: Run, classes: Sequence[str], departed: pa.Table) -> Planner:
    spoilt = {shard for parts in departed["parts"].to_pylist() for _, shard in parts}
    return Planner(run.recipe, classes, [step.hash for step in run.step_ids], spoilt)


def plan(run: Run, sources: pa.Table, planner: Planner) -> pa.Table:
    """For some whole flights, a row for each source."""
    sources = sources.select(PLANNED_FROM)
    starts = whole_flights(sources, run.engine.batch_size(len(sources)))
    batches = (sources[start:stop] for start, stop in starts)
    stage = Stage("plan", "Planning", planner, is_python=True)
    return run.engine.map_in_order(stage, batches, len(sources))


def whole_flights(sources: pa.Table, rows: int) -> Iterator[tuple[int, int]]:
    """Starts and stops that divide the table between flights, about every so many rows."""
    return spans_between(runs_of(sources["flight"]), rows)
