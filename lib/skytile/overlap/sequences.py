"""The order in which pictures were taken, as far as their names tell."""

import re
from collections.abc import Sequence
from itertools import pairwise, starmap

import numpy as np

from skytile.core.arrays import Bools, Ints
from skytile.core.groups import by_key

_NUMBER = re.compile(r"(\d{1,18})")
# IMG_0001_jpg.rf.<hash>.jpg, with another hash for each augmented copy
_ROBOFLOW_COPY = re.compile(r"(.+?)\.rf\.\w+\.\w+$")
_MOST_STEP = 3  # of a counter, in names that differ in a time of day too


def natural_order(paths: Sequence[str]) -> tuple[Ints, Bools]:
    """The rows, with frame_30 before frame_100, and which go on counting from the one before."""
    names = (original or path for original, path in zip(_originals(paths), paths, strict=True))
    stems = [name.rpartition(".")[0] or name for name in names]
    order = sorted(range(len(stems)), key=lambda row: _NUMBER.sub(_padded, stems[row]))
    parts = (_NUMBER.split(stems[row]) for row in order)
    follows = list(starmap(_follows, pairwise(parts)))
    return np.array(order, np.int64), np.array([False, *follows][: len(order)], bool)


def _padded(number: re.Match[str]) -> str:
    """The NUL puts a number before any text in its place."""
    return f"\0{number[0]:0>18}"


def _follows(before: list[str], after: list[str]) -> bool:
    if len(before) < 2 or before[::2] != after[::2]:
        return False
    return before[:-2] == after[:-2] or 0 < int(after[-2]) - int(before[-2]) <= _MOST_STEP


def _originals(paths: Sequence[str]) -> list[str | None]:
    matches = (_ROBOFLOW_COPY.match(path) if ".rf." in path else None for path in paths)
    return [match[1] + ".jpg" if match else None for match in matches]


def augmented_copies(paths: Sequence[str]) -> Ints:
    """A group for each row. A copy may be mirrored, and then only its name gives it away."""
    return by_key(_originals(paths))
