"""Which held-out panes a train pane is worth matching with, by position and by descriptor."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from skytile.core.arrays import Bools, Floats, Ints
from skytile.overlap.features import Features
from skytile.overlap.footprints import Outlines

CANDIDATES = 6  # of each kind
# A footprint may be this many times too small before a leak goes unseen.
_DISTRUST = 3
_DIMENSIONS = 24  # descriptors are searched along this many principal axes
_DESCRIPTORS_FOR_AXES = 20_000
_QUERIES = 600  # the most features of a train pane that vote
_NEIGHBOURS = 4  # that each of them votes for
_TURNS, _SCALES = 12, 13  # bins of the votes; those of scale are half an octave wide


class ByPosition:
    def __init__(self, atlas: Outlines, held_out: Ints) -> None:
        self._atlas, self._held_out = atlas, held_out

    def possible(self, row: int) -> Bools:
        """All but those that are known to lie far away."""
        return ~(self._separations(row) > _DISTRUST)

    def nearest(self, row: int) -> Ints:
        separations = self._separations(row)
        touching = np.flatnonzero(separations < 1)
        return touching[np.argsort(separations[touching], kind="stable")[:CANDIDATES]]

    def _separations(self, row: int) -> Floats:
        """1 where the circles around two footprints just touch, and NaN without a position."""
        centre, radius, others = self._atlas.centre, self._atlas.radius, self._held_out
        return np.asarray(abs(centre[others] - centre[row]) / (radius[others] + radius[row]))


class ByDescriptor:
    def __init__(self, held_out: Sequence[Features]) -> None:
        self._count = len(held_out)
        self._pane = np.repeat(np.arange(self._count), [len(each.points) for each in held_out])
        self._frames = np.concatenate([each.frames for each in held_out])
        descriptors = np.concatenate([each.descriptors for each in held_out])
        some = descriptors[:: 1 + len(descriptors) // _DESCRIPTORS_FOR_AXES].astype(np.float32)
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
        # The logarithm of a complex ratio holds the scaling and the angle.
        change = np.log(self._frames[found[:, :-1]] / features.frames[chosen, None])
        turn = np.floor(change.imag * _TURNS / 2 / np.pi).astype(np.int64) % _TURNS
        scale = (
            np.rint(change.real / np.log(2) * 2 + _SCALES // 2)
            .clip(0, _SCALES - 1)
            .astype(np.int64)
        )
        votes = np.zeros((self._count, _TURNS, _SCALES))
        np.add.at(votes, (self._pane[found[:, :-1]], turn, scale), weights)
        # Votes that fall on either side of a bin's edge count together.
        votes += np.roll(votes, 1, 1)
        votes += np.roll(votes, 1, 2)
        scores = votes.max((1, 2)) * possible
        return np.argsort(-scores, kind="stable")[: min(CANDIDATES, np.count_nonzero(scores))]
