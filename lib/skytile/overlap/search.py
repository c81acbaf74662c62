"""Finding the graph, with a bounded number of verified pairs for each new picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Self

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import by_key, least_of_each
from skytile.overlap.candidates import by_appearance, by_position, in_order
from skytile.overlap.footprints import Outlines
from skytile.overlap.graph import Graph, chained, pair_keys
from skytile.overlap.keyframes import contracted, keyframes_of
from skytile.overlap.sequences import natural_order
from skytile.overlap.verification import DOUBTFUL

Verifier = Callable[[Ints], Graph]  # from (n, 2) rows to those of them that overlap

_ROUNDS = 8
_EACH = 2  # pairs of each kind, for one picture in one round
_SURE_VOTES = 6
_EXACT_ENOUGH = 0.03  # a pair that a chain places this well needs no match of its own
_LEAST_SHARED = 0.12  # of a picture, for a match to be likely
_SPARE_PAIRS = 600  # tried on no evidence, which for a few videos is every pair


@dataclass(frozen=True, slots=True, eq=False)
class Pictures:
    """Columns, with a row for each picture."""

    paths: Sequence[str]
    captured_at: Floats  # seconds; NaN if unknown
    footprints: Floats
    signatures: Sequence[bytes]
    is_new: Bools  # pairs of two others have been sought already


def find_pairs(pictures: Pictures, known: Graph, verify: Verifier) -> Graph:
    """The pairs that new pictures add to the known ones."""
    search = _Search.of(pictures, known, verify)
    found = search.try_pairs(search.neighbours_in_order(np.ones(len(pictures.paths), bool)))
    indexed = np.inf
    for _ in range(_ROUNDS):
        keyframes = keyframes_of(search.graph, len(pictures.paths))
        is_key = keyframes.first == keyframes.second
        graph = contracted(search.graph, keyframes)
        is_new = np.bincount(keyframes.second, pictures.is_new, len(is_key)) > 0
        # Near copies crowd one another's candidates, so the index is built again without them.
        if afresh := is_new.sum() < 0.9 * indexed:
            indexed, rows = is_new.sum(), np.flatnonzero(is_new)
        else:
            rows = np.unique(keyframes.second[[found.first, found.second]])
        near = chained(graph, rows)
        groups, others = graph[graph.error.sum(1) < DOUBTFUL].components(len(is_key)), []
        expected = [
            search.untried(_loosely_placed(near)),
            search.across_breaks(graph, groups, is_key),
        ]
        if afresh:
            expected += search.nearby(near, is_key, is_new)
            others += search.look_alike(near, is_key, is_new)
        others += search.bridges(groups, is_key, is_new, afresh)
        if not len(found := search.try_pairs(np.vstack(expected), *others)):
            break
    return search.graph[np.arange(len(known), len(search.graph))]


def _loosely_placed(near: Graph) -> Ints:
    """Neighbours of neighbours, where a match is likely and would tell most."""
    near = near[near.error.sum(1) > _EXACT_ENOUGH]
    shared = near.share_shown()
    order = np.argsort(-shared * near.error.sum(1), kind="stable")
    order = order[shared[order] >= _LEAST_SHARED]
    return np.column_stack([near.first[order], near.second[order]])


@dataclass(slots=True, eq=False)
class _Search:
    pictures: Pictures
    verify: Verifier
    orders: list[Ints]
    folders: Ints
    graph: Graph
    tried: Ints
    alike: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))  # by appearance

    @classmethod
    def of(cls, pictures: Pictures, known: Graph, verify: Verifier) -> Self:
        by_name, _ = natural_order(pictures.paths)
        timed = by_name[~np.isnan(pictures.captured_at[by_name])]
        by_time = timed[np.argsort(pictures.captured_at[timed], kind="stable")]
        folders = by_key(path.rpartition("/")[0] for path in pictures.paths)
        return cls(pictures, verify, [by_name, by_time], folders, known, known.keys)

    def neighbours_in_order(self, chosen: Bools) -> Ints:
        pairs = np.vstack([in_order(order[chosen[order]]) for order in self.orders])
        same_folder = self.folders[pairs[:, 0]] == self.folders[pairs[:, 1]]
        return np.asarray(pairs[self.pictures.is_new[pairs].any(1) & same_folder])

    def across_breaks(self, graph: Graph, groups: Ints, is_key: Bools) -> Ints:
        """Where one frame does not match the next, it may match what lies around that."""
        pairs = self.neighbours_in_order(is_key)
        pairs = pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]
        ours, theirs = np.vstack([pairs, pairs[:, ::-1]]).T
        around = chained(graph, np.unique(theirs))
        around = around[np.argsort(-around.share_shown(), kind="stable")].ordered()
        at, pair = around.leaving(theirs)
        return self.untried(np.column_stack([ours[at], around.second[pair]]))

    def nearby(self, near: Graph, is_key: Bools, is_new: Bools) -> list[Ints]:
        close = by_position(Outlines.of(self.pictures.footprints), np.flatnonzero(is_key), is_new)
        return [self.untried(close, near.keys), self.neighbours_in_order(is_key)]

    def look_alike(self, near: Graph, is_key: Bools, is_new: Bools) -> list[Ints]:
        """Keyframes of which the graph does not yet say how they lie."""
        pairs, votes, still = by_appearance(
            self.pictures.signatures, np.flatnonzero(is_key), is_new
        )
        ours = is_new[pairs[:, 0]]
        self.alike, sure = pairs[ours & ~still], ours & (votes >= _SURE_VOTES)
        return [self.untried(pairs[sure & kind], near.keys) for kind in (still, ~still)]

    def bridges(self, groups: Ints, is_key: Bools, is_new: Bools, afresh: bool) -> list[Ints]:
        """Candidates between components, which would otherwise pass for separate ground."""
        grown = afresh | (np.bincount(groups[is_key], minlength=len(groups))[groups] > 1)
        alike = self.alike[grown[self.alike].any(1)]
        pairs = [self.untried(alike[groups[alike[:, 0]] != groups[alike[:, 1]]])]
        if afresh and is_new.sum() * is_key.sum() <= 2 * _SPARE_PAIRS:
            every = np.array(list(product(np.flatnonzero(is_new), np.flatnonzero(is_key))))
            pairs.append(every[groups[every[:, 0]] != groups[every[:, 1]]])
        return pairs

    def untried(self, pairs: Ints, placed: Ints | None = None) -> Ints:
        """The first few for each picture."""
        known = self.tried if placed is None else np.append(self.tried, placed)
        pairs = pairs[~np.isin(pair_keys(*pairs.T), known) & (pairs[:, 0] != pairs[:, 1])]
        return np.asarray(pairs[least_of_each(pairs[:, 0], np.zeros(len(pairs)), _EACH)])

    def try_pairs(self, expected: Ints, *others: Ints) -> Graph:
        """A doubtful match counts only where order, position or a chain leads one to expect it."""
        keys = np.setdiff1d(pair_keys(*np.vstack([expected, *others]).T), self.tried)
        found = self.verify(np.column_stack([keys >> 32, keys & 0xFFFFFFFF]))
        found = found[(found.error.sum(1) < DOUBTFUL) | np.isin(found.keys, pair_keys(*expected.T))]
        self.graph, self.tried = Graph.joined([self.graph, found]), np.append(self.tried, keys)
        return found
