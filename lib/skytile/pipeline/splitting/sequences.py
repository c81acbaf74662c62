"""Ties sequences of near copies, such as videos, that have no position but show the same ground.

Rows count through the sources, and then on through the settled table.
"""

from collections.abc import Sequence
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Bytes, Ints
from skytile.core.groups import by_key, connect, members
from skytile.core.splits.assignment import Assignment
from skytile.core.threads import map_ahead, usable_cores
from skytile.overlap.features import Features
from skytile.overlap.homography import single_threaded_blas
from skytile.overlap.near_copies import near_copies
from skytile.overlap.sequences import distinct_views, share_ground
from skytile.pipeline.engine import Engine
from skytile.pipeline.splitting import known, looking
from skytile.pipeline.splitting.draw import Draw
from skytile.pipeline.splitting.ties import fingerprints
from skytile.storage import Store

# These bound the work of a run. Each pair of frames takes about 5 ms of one core.
_MOST_SEQUENCES, _MOST_FRAMES, _MOST_FRAMES_EACH = 32, 64, 8
_MOST_KNOWN_SOURCES = 20_000


class _Sequence(NamedTuple):
    rows: Ints
    bits: Bytes  # of their fingerprints
    splits: set[int]


def ties_of_sequences(draw: Draw, result: Assignment, store: Store, engine: Engine) -> Ints:
    """The draw's ties, and more if `result` has parted sequences that share ground."""
    new, old = _sequences(draw, result)
    sequences = [*new, *old][:_MOST_SEQUENCES]
    pairs = [(a, b) for a, b in combinations(range(len(sequences)), 2) if a < len(new)]
    parted = [(a, b) for a, b in pairs if len(sequences[a].splits | sequences[b].splits) > 1]
    if not parted:
        return draw.ties
    with single_threaded_blas():
        views = _views(draw, sequences, store, engine)
        if matches := _sharing_ground(views, parted):
            # The next draw may part any of the others.
            matches += _sharing_ground(views, sorted({*pairs} - {*parted}))
    ties = draw.ties
    for a, b in matches:
        rows = np.append(sequences[a].rows, sequences[b].rows)
        ties = connect(ties, rows[:-1], rows[1:])
    return ties


def _sequences(draw: Draw, result: Assignment) -> tuple[list[_Sequence], list[_Sequence]]:
    """Those of newcomers alone, and those that have a split already; the longest first."""
    count, newcomers = len(draw.sources), draw.newcomers
    if sum(draw.sources[row].fingerprint is not None for row in newcomers.tolist()) < 2:
        return [], []
    rows, bits = fingerprints(draw.sources, draw.settled)
    in_use = np.append(~result.withheld[:count], known.in_use(draw.settled))[rows]
    rows, bits = rows[in_use], bits[in_use]

    def longest(groups: Ints, chosen: Ints) -> list[_Sequence]:
        """`chosen` are positions in `rows`, with a group each."""
        in_company = np.flatnonzero(np.bincount(groups)[groups] > 1)
        found = sorted(members(groups, in_company), key=len, reverse=True)[:_MOST_SEQUENCES]
        places = (chosen[each] for each in found)
        return [_Sequence(rows[at], bits[at], _splits(draw, result, rows[at])) for at in places]

    ties = draw.ties[rows]
    is_old = np.isin(ties, ties[~np.isin(rows, newcomers)])
    new = longest(ties[~is_old], np.flatnonzero(~is_old))
    if not new or not 0 < np.count_nonzero(is_old) <= _MOST_KNOWN_SOURCES:
        return new, []
    # Which frames belong together is not stored, so it is found again from their fingerprints.
    cameras = _cameras(draw, rows[is_old])
    follows = np.append(False, cameras[1:] == cameras[:-1])
    groups = near_copies(bits[is_old], np.ones(len(follows), bool), follows)
    return new, longest(groups, np.flatnonzero(is_old))


def _splits(draw: Draw, result: Assignment, rows: Ints) -> set[int]:
    ours, theirs = _own_and_settled(draw, rows)
    names = draw.settled["drawn_split"].take(theirs).unique().to_pylist()
    return {*result.splits[ours].tolist(), *known.split_numbers(names).tolist()}


def _cameras(draw: Draw, rows: Ints) -> Ints:
    """Groups of the rows with one flight and one size."""
    ours, theirs = _own_and_settled(draw, rows)
    keys = [(draw.sources[row].flight, *draw.headers[row].size) for row in ours.tolist()]
    return by_key([*keys, *known.values_of(draw.settled, theirs, "flight", "width", "height")])


def _own_and_settled(draw: Draw, rows: Ints) -> tuple[Ints, Ints]:
    count = len(draw.sources)
    return rows[rows < count], rows[rows >= count] - count


def _views(
    draw: Draw, sequences: Sequence[_Sequence], store: Store, engine: Engine
) -> list[list[Features]]:
    """A few frames of each."""
    most = min(_MOST_FRAMES_EACH, _MOST_FRAMES // len(sequences))
    frames = [each.rows[distinct_views(each.bits, most)] for each in sequences]
    files: list[looking.Listed] = []
    for ours, theirs in map(partial(_own_and_settled, draw), frames):
        sources = (draw.sources[row] for row in ours.tolist())
        files += ((each.path, each.size, each.stamp) for each in sources)
        files += known.values_of(draw.settled, theirs, "source", "size", "stamp")
    found = iter(engine.each(partial(looking.features_of, store), files, "Comparing videos", 2))
    return [[view for view in islice(found, len(rows)) if view] for rows in frames]


def _sharing_ground(
    views: Sequence[Sequence[Features]], pairs: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    found = map_ahead(lambda at: share_ground(views[at[0]], views[at[1]]), pairs, usable_cores())
    return [pair for pair, is_shared in zip(pairs, found, strict=True) if is_shared]
