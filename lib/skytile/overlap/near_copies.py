"""Finding near copies among fingerprints, without comparing all pairs."""

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Bytes, Ints
from skytile.core.groups import connect
from skytile.overlap.fingerprints import CELL_OF_BIT, SIDE

# Unrelated pictures differ in half of their bits, give or take 0.02.
_MOST_DIFFERENT = 0.3
_NEIGHBOURS = (1, 2)
_MOST_SHIFT = 12  # cells
# Of independent bits. Among so many shifts, unrelated fields and roads reach 10 by chance.
_LEAST_DEVIATIONS = 12
_BATCH = 1024


def near_copies(bits: Bytes, wanted: Bools, follows: Bools) -> Ints:
    """A group number for each row of `bits`. Only pairs with a `wanted` member are sought.

    A row that `follows` the one before it, as a video's next frame does, may also be shifted.
    """
    words = np.ascontiguousarray(bits).view(np.uint64)
    groups = np.arange(len(bits))
    # Sorted by a sample of their bits, near copies are neighbours for some sample or other.
    for keys in words.view(">u4").T:
        order = np.argsort(keys.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint64))
        pairs = np.hstack([[order[:-step], order[step:]] for step in _NEIGHBOURS])
        first, second = pairs[:, wanted[pairs].any(0) & (groups[pairs[0]] != groups[pairs[1]])]
        close = are_near(words[first], words[second])
        groups = connect(groups, first[close], second[close])
    later = np.flatnonzero(follows & (groups != np.roll(groups, 1)))
    for batch in np.split(later, range(_BATCH, len(later), _BATCH)):
        moved = batch[_shifted(bits[batch - 1], bits[batch])]
        groups = connect(groups, moved - 1, moved)
    return groups


def are_near(first: NDArray[np.unsignedinteger], second: NDArray[np.unsignedinteger]) -> Bools:
    """Row by row, for fingerprints in words of any width."""
    return np.asarray(np.bitwise_count(first ^ second).sum(1) < _MOST_DIFFERENT * SIDE * SIDE)


def _shifted(first: Bytes, second: Bytes) -> Bools:
    size = (SIDE + 16, SIDE + 16)
    signs = np.unpackbits(np.stack([first, second]), axis=2)[..., np.argsort(CELL_OF_BIT)]
    spectra = np.fft.rfft2((signs * np.float32(2) - 1).reshape(2, -1, SIDE, SIDE), size)
    shifts = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 1)
    agreement = np.fft.irfft2(spectra[0] * spectra[1].conj(), size)[:, shifts][:, :, shifts]
    shared = np.outer(SIDE - abs(shifts), SIDE - abs(shifts))
    return np.asarray((agreement.round() > _LEAST_DEVIATIONS * np.sqrt(shared)).any((1, 2)))
