"""The step that finds which of the described sources overlap."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.dataset.overlap import Span
from skytile.overlap.description import Description
from skytile.overlap.footprints import Outlines
from skytile.overlap.graph import Graph
from skytile.overlap.homography import single_threaded_blas
from skytile.overlap.poses import within_reach
from skytile.overlap.search import Pictures, find_pairs
from skytile.overlap.verification import verify_pairs
from skytile.pipeline.cores import Cores
from skytile.pipeline.describe import Described, Shelf
from skytile.pipeline.engine import Engine

_PAIRS_ON_DRIVER = 500  # fewer are verified sooner than a cluster could start on them

_Task = tuple[Shelf, dict[int, Span], Ints]


def match(
    paths: Sequence[str],
    captured_at: Floats,
    footprints: Floats,
    described: Sequence[Described],
    is_new: Bools,
    known: Graph,
    shelf: Shelf,
    engine: Engine,
) -> Graph:
    """The known pairs, and those of the new sources. Of a far-off site, nothing is read."""
    if not is_new.any():
        return known
    rows = np.flatnonzero(within_reach(Outlines.of(footprints), is_new))
    position = np.full(len(paths), -1)
    position[rows] = np.arange(len(rows))
    pictures = Pictures(
        [paths[row] for row in rows.tolist()],
        captured_at[rows],
        footprints[rows],
        shelf.read([described[row].signatures for row in rows.tolist()]),
        is_new[rows],
    )
    verify = partial(_verify, [described[row].description for row in rows.tolist()], shelf, engine)
    with single_threaded_blas():
        found = find_pairs(pictures, known.renumbered(position), verify)
    return Graph.joined([known, found.renumbered(rows)])


def _verify(spans: Sequence[Span], shelf: Shelf, engine: Engine, pairs: Ints) -> Graph:
    tasks, size = [], engine.batch_size(len(pairs))
    for start in range(0, len(pairs), size):
        needed = {row: spans[row] for row in np.unique(pairs[start : start + size]).tolist()}
        tasks.append((shelf.only(list(needed.values())), needed, pairs[start : start + size]))
    if len(pairs) < _PAIRS_ON_DRIVER and not engine.is_one_process:
        return Graph.joined([_verify_batch(task, Cores(1)) for task in tasks])
    weights = [len(task[2]) for task in tasks]
    found = dict(engine.run(_verify_batch, tasks, weights, "Matching", "pairs"))
    return Graph.joined([found[position] for position in range(len(tasks))])


def _verify_batch(task: _Task, cores: Cores) -> Graph:
    shelf, spans, pairs = task
    records = zip(spans, shelf.read(list(spans.values())), strict=True)
    descriptions = {row: Description.from_bytes(record) for row, record in records if record}
    with cores.computing():
        found = verify_pairs(descriptions, pairs[np.isin(pairs, list(descriptions)).all(1)])
    for _ in pairs:
        cores.finished_one()
    return found
