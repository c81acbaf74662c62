"""`--split-by auto`: draw from headers, look closer where that leaves doubt, and draw again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from skytile.core.recipe import Recipe
from skytile.core.source import Source
from skytile.core.splits.assignment import Assignment
from skytile.pipeline.engine import Engine
from skytile.pipeline.splitting.draw import Draw
from skytile.pipeline.splitting.known import is_claiming, is_loose, is_returning
from skytile.pipeline.splitting.looking import with_fingerprints
from skytile.pipeline.splitting.measuring import with_measured_footprints
from skytile.pipeline.splitting.remarks import on_whole_flights
from skytile.pipeline.splitting.sequences import ties_of_sequences
from skytile.storage import Store

_ROUNDS = 4


def split_by_ground(
    sources: Sequence[Source], settled: pa.Table, recipe: Recipe, store: Store, engine: Engine
) -> tuple[list[Source], list[str]]:
    sources = list(sources)
    rows = [row for row, each in enumerate(sources) if is_loose(each) or is_claiming(each)]
    entering = [sources[row] for row in rows]
    returning = np.flatnonzero(list(map(is_returning, entering)))
    draw = Draw.of(*with_fingerprints(entering, settled, store, engine), returning, recipe)
    draw, result = _refined(draw, sources, store, engine)
    ties = ties_of_sequences(draw, result, store, engine)
    if not np.array_equal(ties, draw.ties):
        draw, result = _refined(replace(draw, ties=ties), sources, store, engine)
    for row, source in zip(rows, draw.sources_after(result), strict=True):
        sources[row] = source
    return sources, on_whole_flights(sorted(draw.unmeasurable))


def _refined(
    draw: Draw, everyone: Sequence[Source], store: Store, engine: Engine
) -> tuple[Draw, Assignment]:
    """Measure the footprints and cut up the mosaics that a result hangs on, until it stands."""
    result = draw.assign()
    for _ in range(_ROUNDS):
        before = draw
        draw = with_measured_footprints(draw, result, everyone, store, engine)
        draw = draw.with_mosaics_cut(result)
        same_footprints = np.array_equal(draw.footprints, before.footprints, equal_nan=True)
        if same_footprints and len(draw.blocks) == len(before.blocks):
            break
        result = draw.assign()
    return draw, result
