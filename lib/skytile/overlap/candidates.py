"""Pairs that are worth verifying. Each function gives (n, 2) rows, the likeliest first."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Ints
from skytile.overlap.description import SIGNATURE
from skytile.overlap.footprints import Outlines
from skytile.overlap.graph import pair_keys

_NEAREST = 10
_TABLES, _NEIGHBOURS = 12, (1, 2)
_MOST_BITS_APART = 9  # of 64
_TURN_BINS = 8


def in_order(order: Ints) -> Ints:
    return np.column_stack([order[:-1], order[1:]])


def by_position(outlines: Outlines, rows: Ints, wanted: Bools) -> Ints:
    """Of `rows`, each wanted one with the nearest whose ground it may show."""
    rows = rows[outlines.placed[rows]]
    if len(rows) < 2:
        return in_order(rows)
    from scipy.spatial import KDTree

    centres = outlines.centre[rows].view(np.float64).reshape(-1, 2)
    distances, near = KDTree(centres).query(centres[wanted[rows]], min(_NEAREST, len(rows)))
    pairs = np.stack(np.broadcast_arrays(rows[wanted[rows], None], rows[near]), 2).reshape(-1, 2)
    apart = distances.ravel() / outlines.radius[pairs].sum(1)
    return np.asarray(pairs[np.argsort(apart, kind="stable")[: np.count_nonzero(apart < 1)]])


def by_appearance(
    signatures: Sequence[bytes], rows: Ints, wanted: Bools
) -> tuple[Ints, Ints, Bools]:
    """Pairs of `rows` with a wanted member, both ways round; their votes; and which are still.

    A vote is two keypoints with like hashes, and only the votes for one turn count together.
    Keypoints that have not moved count apart, so that a logo does not crowd out the ground.
    """
    kept = [signatures[row] for row in rows.tolist()]
    keypoints = np.frombuffer(b"".join(kept), SIGNATURE)
    counts = np.array([len(each) // SIGNATURE.itemsize for each in kept], np.int64)
    owner = np.repeat(np.arange(len(rows)), counts)
    ours, theirs = _like_hashes(keypoints["bits"].copy(), owner, wanted[rows][owner])
    x, y, turn = (keypoints[name][ours] - keypoints[name][theirs] for name in ("x", "y", "turn"))
    is_still = (x + 1 <= 2) & (y + 1 <= 2)  # bytes wrap around
    bins = np.where(is_still, _TURN_BINS, (turn + 128 // _TURN_BINS) // (256 // _TURN_BINS))
    keys, votes = np.unique((owner[ours] << 28 | owner[theirs]) << 4 | bins, return_counts=True)
    first, second = keys >> 32, keys >> 4 & (1 << 28) - 1
    order = np.argsort(-votes, kind="stable")
    pairs = rows[np.column_stack([first, second, second, first])[order]].reshape(-1, 2)
    return pairs, votes[order].repeat(2), (keys[order] & 15 == _TURN_BINS).repeat(2)


def _like_hashes(bits: NDArray[np.uint64], owner: Ints, wanted: Bools) -> tuple[Ints, Ints]:
    """Sorted from some bit or other onward, like hashes are neighbours."""
    index = np.arange(len(bits), dtype=np.uint64)
    low = np.uint64((1 << len(bits).bit_length()) - 1)
    found = []
    for table in range(_TABLES):
        start = table * 64 // _TABLES
        turned = bits << start | bits >> (64 - start) % 64
        order = (np.sort(turned & ~low | index) & low).astype(np.int64)
        ordered = bits[order]
        for step in _NEIGHBOURS:
            apart = np.bitwise_count(ordered[:-step] ^ ordered[step:])
            at = np.flatnonzero(apart <= _MOST_BITS_APART)
            a, b = order[at], order[at + step]
            useful = (owner[a] != owner[b]) & (wanted[a] | wanted[b])
            found.append(pair_keys(a[useful], b[useful]))
    keys = np.sort(np.concatenate(found))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys >> 32, keys & 0xFFFFFFFF
