"""The step that finds which of the described sources overlap."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from functools import partial

import numpy as np
import pyarrow as pa

from skytile.core.arrays import Ints
from skytile.core.progress import silent
from skytile.dataset.overlap import Span
from skytile.engines import Cores, LocalEngine, Stage
from skytile.overlap.description import Description
from skytile.overlap.footprints import Outlines
from skytile.overlap.graph import Graph
from skytile.overlap.homography import single_threaded_blas
from skytile.overlap.poses import within_reach
from skytile.overlap.search import Pictures, find_pairs
from skytile.overlap.verification import verify_pairs
from skytile.pipeline.context import Run
from skytile.pipeline.describe import OverlapState, read_descriptions, spans_in
from skytile.pipeline.split.candidates import Candidates
from skytile.pipeline.table import rows_of
from skytile.storage import Store

_PAIRS_ON_DRIVER = 500  # fewer are verified sooner than a cluster could start on them
_ENDS = ("first", "second")
_READ_AT_ONCE = 4096  # sources


def match(run: Run, candidates: Candidates, overlaps: OverlapState | None) -> OverlapState | None:
    """With the pairs of the new sources. Of a far-off site, nothing is read."""
    if overlaps is None:
        return None
    table, rows = candidates.table, overlaps.rows
    # `--resplit` seeks every pair again, as a first run would.
    known = Graph.joined([] if run.job.resplit else [overlaps.graph])
    is_new = overlaps.unmatched[rows] | run.job.resplit
    if not is_new.any():
        return replace(overlaps, graph=known.ordered())
    near = within_reach(Outlines.of(table.footprints[rows]), is_new)
    rows, position = rows[near], np.full(len(table), -1)
    position[rows] = np.arange(len(rows))
    described = rows_of(overlaps.described, near)
    pictures = Pictures(
        [table.paths[row] for row in rows.tolist()],
        described["captured_at"].to_numpy(),
        table.footprints[rows],
        [
            record
            for batch in described.to_batches(_READ_AT_ONCE)
            for record in read_descriptions(
                run.dest, overlaps.unwritten, spans_in(batch, "signatures")
            )
        ],
        is_new[near],
    )
    verify = partial(
        _verify, run, described.select(["features", "description"]), overlaps.unwritten
    )
    with single_threaded_blas():
        found = find_pairs(pictures, known.renumbered(position), verify)
    return replace(overlaps, graph=Graph.joined([known, found.renumbered(rows)]).ordered())


def _verify(run: Run, described: pa.Table, unwritten: Mapping[Span, bytes], pairs: Ints) -> Graph:
    if not len(pairs):
        return Graph.joined([])
    engine = run.engine
    if len(pairs) < _PAIRS_ON_DRIVER and not isinstance(engine, LocalEngine):
        engine = LocalEngine(1, silent)
    stage = Stage("match", "Matching", partial(_verify_batch, run.dest, unwritten), "pairs")
    found = engine.map_in_order(
        stage, _batches(pairs, described, engine.batch_size(len(pairs))), len(pairs)
    )
    found, blank = found.drop_null().combine_chunks(), Graph.joined([])
    columns = {each.name: getattr(blank, each.name) for each in fields(Graph)}
    return Graph(
        **{
            name: np.asarray(found[name].combine_chunks().flatten(), like.dtype).reshape(
                -1, *like.shape[1:]
            )
            for name, like in columns.items()
        }
    )


def _batches(pairs: Ints, described: pa.Table, size: int) -> Iterator[pa.Table]:
    places = described.to_struct_array().combine_chunks()
    for start in range(0, len(pairs), size):
        ends = dict(zip(_ENDS, pairs[start : start + size].T, strict=True))
        yield pa.table(ends | {f"{end}_place": places.take(rows) for end, rows in ends.items()})


def _verify_batch(
    dest: Store, unwritten: Mapping[Span, bytes], batch: pa.Table, cores: Cores
) -> pa.Table:
    """A row of the graph for each pair that overlaps, and a row of nulls for each that does not."""
    spans = {
        row: Span(at["features"], *at["description"])
        for end in _ENDS
        for row, at in zip(batch[end].to_pylist(), batch[f"{end}_place"].to_pylist(), strict=True)
    }
    records = zip(spans, read_descriptions(dest, unwritten, list(spans.values())), strict=True)
    descriptions = {row: Description.from_bytes(record) for row, record in records if record}
    pairs = np.column_stack([batch[end] for end in _ENDS])
    with cores.computing():
        found = verify_pairs(descriptions, pairs[np.isin(pairs, list(descriptions)).all(1)])
    cores.finished(len(batch))
    columns = {}
    for each in fields(Graph):
        values = getattr(found, each.name)
        kind = pa.list_(pa.from_numpy_dtype(getattr(Graph.joined([]), each.name).dtype))
        rows = [row.ravel() for row in values[:, None]]
        columns[each.name] = pa.array(rows + [None] * (len(batch) - len(rows)), kind)
    return pa.table(columns)
