"""Whether two pictures show the same ground: a homography that the pixels themselves bear out."""

from collections.abc import Iterator, Mapping

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.overlap.description import COARSE, DETAIL_SIZE, HIDDEN, Description
from skytile.overlap.filters import sample
from skytile.overlap.graph import Graph, mapped
from skytile.overlap.homography import LEAST_MATCHES, Alignment, Matches, match_descriptors, ransac
from skytile.overlap.keyframes import MOST_SHIFT, shift_of

_LEAST_INLIERS = 6
_AMPLE_INLIERS = 25  # among coarse keypoints, which spares matching the fine ones
_LEAST_SPREAD = 0.05  # of the side; inliers that lie closer may be on one car, or one sheep
_STILL_PX = 1.5
_TRIES = 2  # a caption, or the aircraft's shadow, may outvote the ground
# The least agreement of detail. Unrelated pictures have 0, and forest from two sides about 0.3.
_AGREEMENT, _AGREEMENT_IF_WEAK, _AGREEMENT_IF_UPRIGHT = 0.05, 0.2, 0.4
# Two roads, or two hedges, can give a few inliers too. Such a match is given at least this error.
DOUBTFUL = 0.1
_SURE_INLIERS, _SURE_AGREEMENT, _SURE_ERROR = 20, 0.3, 0.035
_UPRIGHT_DEG, _JITTER_PX = 0.3, 0.7
_RELIEF_PX = 24  # a match that misses by less shows parallax, and is no mismatch

_X, _Y = np.meshgrid(*((np.arange(side) + 0.5) / side for side in DETAIL_SIZE))
_POINTS = np.stack([_X.ravel(), _Y.ravel(), np.ones(_X.size)])
_INTERIOR = (abs(_POINTS[:2] - 0.5) < 0.36).all(0)


def verify_pairs(descriptions: Mapping[int, Description], pairs: Ints) -> Graph:
    """Those of the (n, 2) pairs that overlap."""
    found = [
        Graph(np.array([first]), np.array([second]), match[0][None], np.full((1, 2), match[1] / 2))
        for first, second in pairs.tolist()
        if (match := verify(descriptions[first], descriptions[second]))
    ]
    graph = Graph.joined(found)
    return graph[graph.is_measured]


def verify(first: Description, second: Description) -> tuple[Floats, float] | None:
    """The homography in unit coordinates, and its error as a share of the long side."""
    for count, least in ((COARSE, _AMPLE_INLIERS), (None, _LEAST_INLIERS)):
        matches = match_descriptors(first.features(count), second.features(count))
        for alignment, fitted in _alignments(matches, least):
            matrix = alignment.matrix * [*first.size, 1] / np.array([*second.size, 1])[:, None]
            agreement = _agreement(first, second, matrix)
            is_spread = fitted[0, alignment.inliers].std() > _LEAST_SPREAD * max(first.size)
            if is_spread and agreement > _agreement_needed(alignment, fitted):
                error = _error(alignment, fitted, max(first.size))
                is_sure = agreement > _SURE_AGREEMENT and error < _SURE_ERROR
                is_sure |= alignment.matches >= _SURE_INLIERS
                return matrix, error if is_sure else max(error, DOUBTFUL)
    return None


def _alignments(matches: Matches, least: int) -> Iterator[tuple[Alignment, Matches]]:
    """Keypoints that have not moved are fitted apart, as a logo would bend the ground's fit."""
    still = abs(matches[1] - matches[0]) < _STILL_PX
    for some in sorted((matches[:, ~still], matches[:, still]), key=np.size, reverse=True):
        for _ in range(_TRIES):
            if not (alignment := ransac(some, least)):
                break
            yield alignment, some
            some = some[:, ~alignment.inliers]


def _agreement_needed(alignment: Alignment, matches: Matches) -> float:
    """What is drawn over pictures stays upright, so an upright match needs the rest to agree."""
    ours, theirs, _ = matches[:, alignment.inliers]
    half = (len(ours) + 1) // 2
    before, after = ours[:half] - ours[-half:], theirs[:half] - theirs[-half:]
    leeway = np.radians(_UPRIGHT_DEG) + _JITTER_PX / np.minimum(abs(before), abs(after)).clip(1)
    if np.mean(abs(np.angle(after * before.conj())) < leeway) > 1 / 3:
        return _AGREEMENT_IF_UPRIGHT
    return _AGREEMENT if alignment.matches >= LEAST_MATCHES else _AGREEMENT_IF_WEAK


def _agreement(first: Description, second: Description, matrix: Floats) -> float:
    """The correlation of the detail's signs, in which a bold logo counts only for its area."""
    [x], [y] = mapped(matrix[None], _POINTS)
    shared = (abs(x - 0.5) < 0.5) & (abs(y - 0.5) < 0.5)
    if shift_of(matrix[None])[0] < MOST_SHIFT:
        shared &= _INTERIOR  # a border agrees with itself
    cells = (y[shared] * DETAIL_SIZE[1]).astype(int), (x[shared] * DETAIL_SIZE[0]).astype(int)
    shared[shared] = (first.detail.ravel()[shared] != HIDDEN) & (second.detail[cells] != HIDDEN)
    there = x[shared] * DETAIL_SIZE[0] + 1j * y[shared] * DETAIL_SIZE[1] - (0.5 + 0.5j)
    ours = np.sign(first.detail.ravel()[shared])
    theirs = np.sign(np.rint(sample(second.detail.astype(np.float32), there)))
    textured = np.count_nonzero((ours != 0) | (theirs != 0))
    return float(ours @ theirs / max(textured, len(ours) / 2, 1))


def _error(alignment: Alignment, matches: Matches, side_px: int) -> float:
    """It grows with parallax, and where the inliers lie in a narrow band."""
    misses = np.sort(alignment.misses[alignment.misses < _RELIEF_PX])
    points = matches[0, alignment.inliers]
    points = points - points.mean()
    band_px = np.sqrt(max((abs(points) ** 2).mean() - abs((points**2).mean()), 2) / 2)
    leverage = side_px / band_px / np.sqrt(alignment.matches)
    return float(max(misses[int(0.85 * len(misses))], _JITTER_PX) * (1 + leverage) / side_px)
