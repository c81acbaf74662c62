"""Which held-out panes a train pane is worth matching with, by position and by descriptor."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from skytile.core.arrays import Bools, Ints
from skytile.core.splits.atlas import Atlas
from skytile.matching.features import Features

CANDIDATES = 6  # of each kind
# A footprint may be this many times too small before a leak goes unseen.
_DISTRUST = 3
_DIMENSIONS = 24
_QUERIES = 600
_NEIGHBOURS = 4
_TURNS, _SCALES = 12, 13


class ByPosition:
    def __init__(self, atlas: Atlas, held_out: Ints) -> None:
        self._atlas, self._held_out = atlas, held_out

    def _distances(self, row: int) -> tuple[Bools, Ints]:
        atlas, others = self._atlas, self._held_out
        reach = abs(atlas.centre[others] - atlas.centre[row]) / (
            atlas.radius[others] + atlas.radius[row]
        )
        return ~(reach > _DISTRUST), np.argsort(reach, kind="stable")[: np.count_nonzero(reach < 1)]

    def possible(self, row: int) -> Bools:
        """All but those that are known to lie far away."""
        return self._distances(row)[0]

    def nearest(self, row: int) -> Ints:
        return self._distances(row)[1][:CANDIDATES]


class ByDescriptor:
    def __init__(self, held_out: Sequence[Features]) -> None:
        self._count = len(held_out)
        self._pane = np.repeat(np.arange(self._count), [len(each.points) for each in held_out])
        self._frames = np.concatenate([each.frames for each in held_out])
        descriptors = np.concatenate([each.descriptors for each in held_out])
        some = descriptors[:: 1 + len(descriptors) // 20_000].astype(np.float32)
        some -= some.sum(0) / max(len(some), 1)
        self._axes = np.linalg.eigh(some.T @ some)[1][:, -_DIMENSIONS:]
        self._tree = KDTree(np.vstack([each.descriptors @ self._axes for each in held_out]))

    def likeliest(self, features: Features, possible: Bools) -> Ints:
        """Those with the most similar features that agree on one turn and one scale."""
        if len(self._pane) <= _NEIGHBOURS or not len(features.points):
            return np.empty(0, np.int64)
        chosen = slice(None, None, 1 + len(features.points) // _QUERIES)
        distances, found = self._tree.query(
            features.descriptors[chosen] @ self._axes, _NEIGHBOURS + 1, eps=2
        )
        # A feature that is about as like the next one too says little.
        weights = 1 - (distances[:, :-1] + 1) / (distances[:, -1:] + 1)
        change = np.log(self._frames[found[:, :-1]] / features.frames[chosen, None])
        turn = np.floor(change.imag * _TURNS / 2 / np.pi).astype(np.int64) % _TURNS
        scale = (
            np.rint(change.real / np.log(2) * 2 + _SCALES // 2)
            .clip(0, _SCALES - 1)
            .astype(np.int64)
        )
        votes = np.zeros((self._count, _TURNS, _SCALES))
        np.add.at(votes, (self._pane[found[:, :-1]], turn, scale), weights)
        votes += np.roll(votes, 1, 1)
        votes += np.roll(votes, 1, 2)
        scores = votes.max((1, 2)) * possible
        return np.argsort(-scores, kind="stable")[: min(CANDIDATES, np.count_nonzero(scores))]
