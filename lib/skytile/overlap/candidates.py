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
_TURN_BINS, _SHIFT_BIN = 6, 100  # the latter in 250ths of a side
_STILL = 0xFFF
_PICTURES_AT_ONCE = 128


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

    A vote is two keypoints with like hashes, and only votes for about one pose count together.
    Keypoints that have not moved count apart, so that a logo does not crowd out the ground.
    """
    kept = [signatures[row] for row in rows.tolist()]
    keypoints = np.frombuffer(b"".join(kept), SIGNATURE)
    counts = np.array([len(each) // SIGNATURE.itemsize for each in kept], np.int64)
    owner = np.repeat(np.arange(len(rows)), counts)
    matches = _like_hashes(keypoints["bits"].copy(), owner, wanted[rows][owner])
    # Some pictures at a time, as a match takes many times its own memory while it is binned.
    firsts = (np.cumsum(counts) - counts)[_PICTURES_AT_ONCE::_PICTURES_AT_ONCE]
    batches = np.split(matches, matches.searchsorted(firsts << 32))
    keys, votes = np.hstack([_votes(keypoints, owner, batch) for batch in batches])
    first, second = keys >> 37, keys >> 12 & (1 << 25) - 1
    order = np.argsort(-votes, kind="stable")
    pairs = rows[np.column_stack([first, second, second, first])[order]].reshape(-1, 2)
    return pairs, votes[order].repeat(2), (keys[order] & _STILL == _STILL).repeat(2)


def _votes(keypoints: NDArray[np.void], owner: Ints, matches: Ints) -> Ints:
    """(2, n) keys of two pictures and a pose, and the votes of each that has several."""
    ours, theirs = matches >> 32, matches & 0xFFFFFFFF
    bins = _pose_bins(keypoints[ours], keypoints[theirs])
    keys, votes = np.unique((owner[ours] << 25 | owner[theirs]) << 12 | bins, return_counts=True)
    return np.stack([keys[votes > 1], votes[votes > 1]])


def _pose_bins(ours: NDArray[np.void], theirs: NDArray[np.void]) -> Ints:
    """By the turn between two keypoints, and where that puts the first picture's centre."""
    here, there = (each["x"] + np.complex64(1j) * each["y"] for each in (ours, theirs))
    turn = (theirs["turn"] - ours["turn"]) / np.float32(256)  # bytes wrap around
    scale = np.exp2((theirs["level"] - ours["level"]) / np.float32(2))
    centre = np.round((there - here * scale * np.exp(2j * np.pi * turn)) / _SHIFT_BIN)
    x, y = (each.astype(np.int64) & 15 for each in (centre.real, centre.imag))
    bins = np.rint(turn * _TURN_BINS).astype(np.int64) % _TURN_BINS << 8 | x << 4 | y
    return np.where(abs(there - here) < 2, _STILL, bins)


def _like_hashes(bits: NDArray[np.uint64], owner: Ints, wanted: Bools) -> Ints:
    """Pair keys, ascending. Sorted from some bit or other onward, like hashes are neighbours."""
    index = np.arange(len(bits), dtype=np.uint64)
    low = np.uint64((1 << len(bits).bit_length()) - 1)
    keys = np.empty(0, np.int64)
    for table in range(_TABLES):
        start = table * 64 // _TABLES
        turned = bits << start | bits >> (64 - start) % 64
        order = (np.sort(turned & ~low | index) & low).astype(np.int64)
        ordered, found = bits[order], [keys]
        for step in _NEIGHBOURS:
            apart = np.bitwise_count(ordered[:-step] ^ ordered[step:])
            at = np.flatnonzero(apart <= _MOST_BITS_APART)
            a, b = order[at], order[at + step]
            useful = (owner[a] != owner[b]) & (wanted[a] | wanted[b])
            found.append(pair_keys(a[useful], b[useful]))
        keys = np.sort(np.concatenate(found))
        keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys
