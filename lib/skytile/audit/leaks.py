"""The audit: held-out panes stay in memory, and train panes pass by them once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from skytile.audit.candidates import ByDescriptor, ByPosition
from skytile.audit.panes import Pane, Sight, look_at, panes_of
from skytile.core.arrays import Bools
from skytile.core.hashing import rank
from skytile.core.progress import Progress, silent
from skytile.core.threads import map_ahead, usable_cores
from skytile.dataset.reader import Reader
from skytile.overlap.footprints import Outlines
from skytile.overlap.homography import LEAST_MATCHES, align, single_threaded_blas

T = TypeVar("T")
R = TypeVar("R")

_HELD_OUT = ("val", "test")
_PAIRS_LISTED = 20


@dataclass(frozen=True, slots=True)
class Pair:
    split: str
    source: str
    train_source: str
    share: float  # of what the split has of `source`; for a mosaic, of its worst part


@dataclass(frozen=True, slots=True)
class Audit:
    snapshot: int
    leaked: dict[str, float]  # share of each held-out split's pixels that train shows too
    sources: dict[str, int]  # with tiles in each held-out split
    examined: dict[str, int]  # of those
    featureless: dict[str, int]  # of the examined: too plain to be matched with anything
    pairs: list[Pair]  # the worst first


def audit(data: Reader, sample: int = 200, progress: Progress = silent) -> Audit:
    """Up to `sample` panes of each held-out split are compared with all of train."""
    every = list(panes_of(data))
    held_out = [pane for split in _HELD_OUT for pane in _sample(every, split, sample)]
    train = [pane for pane in every if pane.split == "train"]
    sights = list(
        _each(lambda pane: look_at(data, pane), held_out, "Reading val and test", progress)
    )
    seen = [np.zeros(len(sight.probes), bool) for sight in sights]
    pairs: list[Pair] = []
    for pane, at, shared in _overlaps(data, held_out, sights, train, progress):
        seen[at] |= shared
        share = round(float(shared.mean()), 4)
        pair = Pair(held_out[at].split, held_out[at].source, pane.source, share)
        pairs = _worst([*pairs, pair])

    leaked = dict.fromkeys(_HELD_OUT, 0.0)
    for split in _HELD_OUT:
        if ours := [at for at, pane in enumerate(held_out) if pane.split == split]:
            shares = [seen[at].sum() / max(len(seen[at]), 1) for at in ours]
            pixels = [sights[at].pixels for at in ours]
            leaked[split] = round(float(np.average(shares, weights=pixels)), 4)
    plain = [
        pane
        for pane, sight in zip(held_out, sights, strict=True)
        if len(sight.features.points) < 2 * LEAST_MATCHES
    ]
    return Audit(
        snapshot=data.snapshot.number,
        leaked=leaked,
        sources=_sources_by_split(every),
        examined=_sources_by_split(held_out),
        featureless=_sources_by_split(plain),
        pairs=pairs,
    )


def _worst(pairs: Sequence[Pair]) -> list[Pair]:
    """Two sources are listed once, though each may have a pane for every scale and part."""
    by_sources: dict[tuple[str, str, str], Pair] = {}
    for pair in sorted(pairs, key=lambda pair: -pair.share):
        by_sources.setdefault((pair.split, pair.source, pair.train_source), pair)
    return list(by_sources.values())[:_PAIRS_LISTED]


def _sample(panes: Sequence[Pane], split: str, count: int) -> list[Pane]:
    ours = [pane for pane in panes if pane.split == split]
    # The split was drawn by a rank of the name as well, so this one needs another.
    return sorted(ours, key=lambda pane: rank(0, f"{pane.source}#{pane.tiles[0]}"))[:count]


def _sources_by_split(panes: Sequence[Pane]) -> dict[str, int]:
    return {
        split: len({pane.source for pane in panes if pane.split == split}) for split in _HELD_OUT
    }


def _overlaps(
    data: Reader,
    held_out: Sequence[Pane],
    sights: Sequence[Sight],
    train: Sequence[Pane],
    progress: Progress,
) -> Iterator[tuple[Pane, int, Bools]]:
    """A train pane, a held-out one's position, and which of its probes the train pane shows."""
    if not held_out:
        return
    atlas = Outlines.of(np.array([pane.footprint for pane in (*train, *held_out)]))
    by_position = ByPosition(atlas, len(train) + np.arange(len(held_out)))
    by_descriptor = ByDescriptor([sight.features for sight in sights])

    def compare(row: int) -> list[tuple[Pane, int, Bools]]:
        ours = look_at(data, train[row])
        likeliest = by_descriptor.likeliest(ours.features, by_position.possible(row))
        found = []
        for at in np.union1d(likeliest, by_position.nearest(row)).tolist():
            if alignment := align(sights[at].features, ours.features):
                found.append((train[row], at, ours.shows(alignment.forward(sights[at].probes))))
        return [each for each in found if each[2].any()]

    rows = [row for row in range(len(train)) if by_position.possible(row).any()]
    for found in _each(compare, rows, "Comparing with train", progress):
        yield from found


def _each(
    function: Callable[[T], R], items: Sequence[T], title: str, progress: Progress
) -> Iterator[R]:
    with single_threaded_blas(), progress(title, len(items), "sources") as advance:
        for result in map_ahead(function, items, usable_cores()):
            advance(1)
            yield result
