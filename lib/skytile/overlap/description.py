"""All that matching needs of one picture, compact enough to keep for every source."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skytile.core.arrays import Bools
from skytile.core.blob import Blob
from skytile.images import read_small
from skytile.overlap.features import Features, find_features
from skytile.overlap.filters import Grey, blurred, grey_of, resized
from skytile.sources.header import Header, scaled_size

VERSION = 3  # of the stored form, and of all that goes into it
_PIXELS = 400 * 300
_LEAST_PX = 320  # of the long side
_FEATURES = 1000
COARSE = 320  # features, which are indexed, and are enough to match most pairs
DETAIL_SIZE = (64, 48)
HIDDEN = -128  # in the detail, where the picture is not shown
_LEAST_KEYPOINTS, _LEAST_DETAIL = 30, 3  # the latter in eighths of a grey level

KEYPOINT = np.dtype([("point", "<c8"), ("frame", "<c8"), ("descriptor", "i1", 32)])
# What the index of appearances keeps of a keypoint. Its place, from the centre, is in 250ths of
# the long side, its turn in 256ths of a circle, and its level in half octaves.
SIGNATURE = np.dtype([("bits", "<u8"), ("x", "i1"), ("y", "i1"), ("turn", "u1"), ("level", "i1")])


def _basis() -> Grey:
    """The 32 cosine terms of a descriptor that vary most, and that match as well as all 128."""
    cells = np.cos(np.pi / 4 * np.outer(range(4), np.arange(4) + 0.5))
    waves = np.exp(2j * np.pi / 8 * np.outer(range(4), range(8)))
    turns = np.stack([waves.real, waves.imag], 1).reshape(8, 8)[[0, 2, 3, 4, 5]]
    terms = {
        (0, 0): "1234",
        (0, 1): "01234",
        (0, 2): "13",
        (0, 3): "1",
        (1, 0): "01234",
        (1, 1): "1234",
        (1, 2): "12",
        (2, 0): "23",
        (2, 1): "12",
        (2, 2): "2",
        (2, 3): "1",
        (3, 0): "2",
        (3, 1): "2",
        (3, 2): "2",
    }
    rows = np.array(
        [
            np.kron(np.kron(cells[down], cells[across]), turns[int(turn)])
            for (down, across), chosen in terms.items()
            for turn in chosen
        ]
    )
    return np.asarray(rows.T / np.linalg.norm(rows, axis=1) / 2, np.float32)


_BASIS = _basis()
# What all descriptors share is taken off, so that each bit of a hash is set in half of them.
_TYPICAL = np.zeros(32, np.float32)
_TYPICAL[[0, 2, 9, 10, 18]] = 40, 32, -32, -11, -14
# Two Hadamard matrices, the second with its inputs shuffled and signed
_HADAMARD = 1 - 2 * (np.bitwise_count(np.arange(32) & np.arange(32)[:, None]) & 1).astype("f4")
_SIGNS = 1 - 2 * (np.arange(32, dtype=np.float32) ** 3 % 7 > 3)[:, None]
_HYPERPLANES = np.hstack([_HADAMARD, _HADAMARD[np.arange(32) * 11 % 32] * _SIGNS], dtype="f4")


@dataclass(frozen=True, slots=True, eq=False)
class Description:
    size: tuple[int, int]  # of the small picture, in whose pixels the keypoints lie
    detail: NDArray[np.int8]  # a band-pass thumbnail, against which a homography is checked
    keypoints: NDArray[np.void]  # coarse ones first

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        width, height = np.frombuffer(data, "<u4", 2).tolist()
        detail = np.frombuffer(data, np.int8, math.prod(DETAIL_SIZE), 8)
        keypoints = np.frombuffer(data, KEYPOINT, offset=8 + detail.size)
        return cls((width, height), detail.reshape(DETAIL_SIZE[::-1]), keypoints)

    def to_bytes(self) -> bytes:
        parts = np.array(self.size, "<u4"), self.detail, self.keypoints
        return b"".join(part.tobytes() for part in parts)

    @property
    def is_plain(self) -> bool:
        """It might match nothing, even if another picture showed the same ground."""
        return len(self.keypoints) < _LEAST_KEYPOINTS or abs(self.detail).mean() < _LEAST_DETAIL

    def features(self, count: int | None = None) -> Features:
        return Features(*(self.keypoints[name][:count] for name in KEYPOINT.names or ()))

    def signatures(self) -> bytes:
        """A 64-bit hash of each coarse descriptor, in which like descriptors share most bits."""
        coarse = self.features(COARSE)
        signatures = np.empty(len(coarse.points), SIGNATURE)
        signatures["bits"] = np.packbits(coarse.descriptors @ _HYPERPLANES > 0, 1).view("<u8")[:, 0]
        places = np.round((coarse.points - complex(*self.size) / 2) * 250 / max(self.size))
        signatures["x"], signatures["y"] = places.real, places.imag
        signatures["level"] = np.rint(2 * np.log2(abs(coarse.frames) * 400 / max(self.size)))
        signatures["turn"] = np.rint(np.angle(coarse.frames) * 128 / np.pi) % 256
        return signatures.tobytes()


def describe_file(blob: Blob, header: Header) -> Description:
    scale = min(1, math.sqrt(_PIXELS / math.prod(header.size)))
    size = scaled_size(header.size, scale)
    grey = grey_of(Image.fromarray(read_small(blob, header, _LEAST_PX, max(size))))
    return describe(resized(grey, size) if grey.shape[1] > size[0] else grey)


def describe(grey: Grey, shown: Bools | None = None) -> Description:
    """Of a picture that is small already, and of which only a part may be `shown`."""
    features = find_features(grey, _FEATURES, shown)
    keypoints = np.empty(len(features.points), KEYPOINT)
    keypoints["point"], keypoints["frame"] = features.points, features.frames
    keypoints["descriptor"] = np.rint(features.descriptors @ _BASIS - _TYPICAL).clip(-127, 127)
    thumbnail = blurred(resized(grey, DETAIL_SIZE), 1)
    detail = np.rint(8 * (thumbnail - blurred(thumbnail, 6))).clip(-127, 127).astype(np.int8)
    if shown is not None:
        detail[resized(shown.astype(np.float32), DETAIL_SIZE) < 0.99] = HIDDEN
    return Description((grey.shape[1], grey.shape[0]), detail, keypoints)
