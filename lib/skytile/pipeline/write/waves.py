"""The step that plans the reworked flights, and has the shards made that DEST does not hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from operator import itemgetter, ne
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Bools
from skytile.dataset.layout import shard_path
from skytile.dataset.new_files import check_claim
from skytile.dataset.snapshot import Shard
from skytile.engines import Stage
from skytile.pipeline.context import Run
from skytile.pipeline.plan.part_rows import OF_THE_SOURCE
from skytile.pipeline.plan.planner import PLANNED_FROM, Planner, plan, whole_flights
from skytile.pipeline.table import flights_of, is_among, mask_of, rows_of, runs_of, with_columns
from skytile.pipeline.write.cutting import AHEAD_BYTES, CUT, ShardCutter

# Flights are planned and cut in waves, so that the plans held do not grow with the dataset.
# A wave keeps each core busy for minutes, as some idle at the end of each.
WAVE_SOURCES_A_CORE = 5000
# Small shards share a task, up to this size. Each part counts as the second figure more.
_TASK_BYTES, _PART_BYTES = 64 << 20, 100_000


@dataclass(slots=True)
class Made:
    shards: list[Shard] = field(default_factory=list)
    written: int = 0  # the others were found whole in DEST


def write(run: Run, sources: pa.Table, planner: Planner) -> tuple[pa.Table, Made]:
    """A flight in which cutting finds damage, or a user's step drops tiles, is planned again, to
    share its background anew and count its objects. That ends, as each round learns something."""
    made, pending = Made(), mask_of(sources["reworked"])
    while pending.any():
        rows = rows_of(sources, pending, (*PLANNED_FROM, "checksum"))
        waves = whole_flights(rows, WAVE_SOURCES_A_CORE * run.engine.cores)
        results = pa.concat_tables(
            _wave(run, rows[start:stop], planner, made) for start, stop in waves
        )
        sources = with_columns(sources, results.drop_columns("again"), pending)
        pending = is_among(sources["flight"], flights_of(rows, mask_of(results["again"])))
        # Those shards are replaced by now, and a new one may have the same name.
        planner = replace(planner, spoilt=())
    return sources, made


def _wave(run: Run, sources: pa.Table, planner: Planner, made: Made) -> pa.Table:
    planned = plan(run, sources, planner)
    parts = unwritten_parts(sources, planned)
    results = planned.drop_columns("unwritten")
    for name in ("checksum", "damage"):
        results = results.append_column(sources.schema.field(name), sources[name])
    # Otherwise the few columns that are kept would hold on to the engine's whole blocks.
    results = results.append_column("again", [np.zeros(len(results), bool)]).take(
        np.arange(len(results))
    )
    if not len(parts):
        return results
    names = parts["shard"].unique()
    reserved = pa.array(run.files.reserve(names.to_pylist()), pa.string())
    parts = with_columns(parts, {"shard": _renamed(parts["shard"], names, reserved)})
    homes = results["parts"].combine_chunks()
    homes = pa.MapArray.from_arrays(
        homes.offsets, homes.keys, _renamed(homes.items, names, reserved)
    )
    results = with_columns(results, {"parts": homes})
    if run.job.dry_run:
        made.shards += _estimated(parts, run.recipe.format)
        return results
    return _with_cuts(results, cut(run, parts, made))


def unwritten_parts(sources: pa.Table, planned: pa.Table) -> pa.Table:
    """A row for each, with its source's columns and its `row` among them."""
    lists = planned["unwritten"].combine_chunks()
    rows = pc.list_parent_indices(lists)
    parts = pa.Table.from_struct_array(lists.flatten()).append_column("row", rows)
    for name in OF_THE_SOURCE:
        parts = parts.append_column(name, sources[name].take(rows))
    return parts


def _renamed(values: pa.Array, names: pa.Array, new_names: pa.Array) -> pa.Array:
    return pc.coalesce(new_names.take(pc.index_in(values, names)), values)


def _estimated(parts: pa.Table, shard_format: str) -> Iterator[Shard]:
    parts = parts.append_column("numbers", pc.list_value_length(parts["windows"]))
    totals = parts.group_by(["shard", "split"], use_threads=False).aggregate(
        [("numbers", "sum"), ("estimated_bytes", "sum")]
    )
    for row in totals.to_pylist():
        path = shard_path(row["shard"], row["split"], shard_format)
        yield Shard(
            path, row["split"], row["numbers_sum"] // 4, row["estimated_bytes_sum"], "", 0, ()
        )


def cut(run: Run, parts: pa.Table, made: Made, *, is_repair: bool = False) -> pa.Table:
    """Has these parts' shards written. Returns a row for each part."""
    claim = None if is_repair else run.files.claim_path
    present = {} if is_repair else run.dest.list("shards")
    run.engine.on_every_node(partial(check_claim, run.dest, claim))
    cutter = ShardCutter(run.source, run.dest, run.recipe, run.user_steps, claim)
    memory = (
        AHEAD_BYTES
        + pc.max(parts["working_bytes"]).as_py()
        + bool(run.user_steps) * run.recipe.shard_size
    )
    stage = Stage("write", "Cutting", cutter, memory_bytes=memory, is_threaded=True)
    batches = _tasks(parts, {path: entry.size for path, entry in present.items()}, run)
    cuts = pa.concat_tables([CUT.empty_table(), *run.engine.map(stage, batches, len(parts))])
    for row in cuts.select(["shard", "manifest_checksum", "is_new"]).drop_null().to_pylist():
        made.shards.append(msgspec.json.decode(row["shard"], type=Shard))
        made.written += row["is_new"]
        run.files.checksums[made.shards[-1].manifest] = row["manifest_checksum"]
    return cuts.sort_by([("row", "ascending"), ("id", "ascending")])


def _tasks(parts: pa.Table, present: dict[str, int], run: Run) -> Iterator[pa.Table]:
    """Whole shards, the largest first, so that no core is left with a long task at the end."""
    order = pc.sort_indices(parts, [("shard", "ascending"), ("place", "ascending")]).to_numpy()
    edges = runs_of(parts["shard"].take(order))
    weights = np.add.reduceat(parts["estimated_bytes"].to_numpy()[order] + _PART_BYTES, edges[:-1])
    target = min(_TASK_BYTES, weights.sum() / (8 * run.engine.cores))
    shards = np.argsort(-weights, kind="stable")
    tasks = (np.cumsum(weights[shards]) - weights[shards]) // target
    for start, stop in pairwise(runs_of(pa.chunked_array([tasks])).tolist()):
        batch = parts.take(
            np.concatenate([order[edges[i] : edges[i + 1]] for i in shards[start:stop]])
        )
        paths = (
            shard_path(name, split, run.recipe.format)
            for name, split in zip(
                batch["shard"].to_pylist(), batch["split"].to_pylist(), strict=True
            )
        )
        yield batch.append_column("present_bytes", pa.array(map(present.get, paths), pa.int64()))


def _with_cuts(results: pa.Table, cuts: pa.Table) -> pa.Table:
    read = cuts.select(["row", "checksum"]).drop_null()
    rows, first = np.unique(read["row"].to_numpy(), return_index=True)
    results = with_columns(results, {"checksum": read["checksum"].take(first)}, rows)

    eventful: Bools = mask_of(cuts["failure"].is_valid()) | mask_of(cuts["dropped"].is_valid())
    by_row: dict[int, list[dict[str, Any]]] = {}
    for each in cuts.filter(eventful).to_pylist():
        by_row.setdefault(each["row"], []).append(each)
    if not by_row:
        return results
    rows = np.array(list(by_row))
    known = results.select(["parts", "dropped", "damage"]).take(rows)
    before = known.to_pylist()
    after = list(map(_after_cutting, before, by_row.values()))
    results = with_columns(results, pa.Table.from_pylist(after, known.schema), rows)
    return with_columns(results, {"again": list(map(ne, before, after))}, rows)


def _after_cutting(source: dict[str, Any], cuts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    absent = {each["id"] for each in cuts if each["is_absent"]}
    recut = {each["id"] for each in cuts}
    dropped = [tile for tile in source["dropped"] if tile["part"] not in recut]
    dropped += (tile for each in cuts for tile in each["dropped"] or ())
    return {
        "parts": [pair for pair in source["parts"] if pair[0] not in absent],
        "dropped": sorted(dropped, key=itemgetter("part", "window")),
        "damage": next(filter(None, (each["failure"] for each in cuts)), source["damage"]),
    }
