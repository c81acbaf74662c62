"""The audit: held-out panes stay in memory, and train panes pass by them in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from skytile.audit.advice import advise
from skytile.audit.pairs import leaking_pairs, sightings, within_reach
from skytile.audit.panes import Pane, panes_of
from skytile.audit.views import View, views_of
from skytile.core.arrays import Bools
from skytile.core.hashing import rank
from skytile.core.progress import silent
from skytile.dataset.reader import Reader
from skytile.engines import Engine, choose_engine
from skytile.overlap.homography import single_threaded_blas

_HELD_OUT = ("val", "test")
_HARMLESS = 0.02
_PAIRS_LISTED = 20
_BATCH = 2000  # train panes, which take 40 kB each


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
    leaking: list[str]  # every examined source of which train shows more than a harmless share
    advice: str | None


def audit(data: Reader, sample: int = 200, engine: Engine | None = None) -> Audit:
    """Up to `sample` panes of each held-out split are compared with all of train."""
    engine = engine or choose_engine("local", None, silent)
    every = list(panes_of(data))
    held_out = [pane for split in _HELD_OUT for pane in _sample(every, split, sample)]
    train = [pane for pane in every if pane.split == "train"]
    train = within_reach(train, held_out) if held_out else []
    pairs: list[Pair] = []
    with single_threaded_blas():
        views = views_of(data, held_out, engine)
        seen = [np.zeros(view.shown.sum(), bool) for view in views]
        for at, pane, shared in _overlaps(data, held_out, views, train, engine):
            seen[at] |= shared
            share = round(float(shared.mean()), 4)
            pair = Pair(held_out[at].split, held_out[at].source, pane.source, share)
            pairs = _worst([*pairs, pair])

    leaked = dict.fromkeys(_HELD_OUT, 0.0)
    for split in _HELD_OUT:
        if ours := [at for at, pane in enumerate(held_out) if pane.split == split]:
            pixels = [held_out[at].window[2:].prod() / views[at].shown.size for at in ours]
            shown, total = np.dot(pixels, [(seen[at].sum(), len(seen[at])) for at in ours])
            leaked[split] = round(float(shown / (total or 1)), 4)
    plain = [pane for pane, view in zip(held_out, views, strict=True) if view.is_plain]
    leaking = [held_out[at] for at, each in enumerate(seen) if each.sum() > _HARMLESS * len(each)]
    return Audit(
        snapshot=data.snapshot.number,
        leaked=leaked,
        sources=_sources_by_split(every),
        examined=_sources_by_split(held_out),
        featureless=_sources_by_split(plain),
        pairs=pairs,
        leaking=sorted({pane.source for pane in leaking}),
        advice=advise(data, leaking) if max(leaked.values()) > _HARMLESS else None,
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
    views: Sequence[View],
    train: Sequence[Pane],
    engine: Engine,
) -> Iterator[tuple[int, Pane, Bools]]:
    """A held-out pane's position, a train pane, and which of the first's probes it shows."""
    for batch in (train[start : start + _BATCH] for start in range(0, len(train), _BATCH)):
        panes, every = [*held_out, *batch], [*views, *views_of(data, batch, engine)]
        for at, others, shown in sightings(leaking_pairs(panes, every), every):
            for other, shared in zip(others.tolist(), shown, strict=True):
                if shared.any():
                    yield at, panes[other], shared
