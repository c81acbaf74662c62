"""The order in which pictures were taken, as far as their names tell."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from skytile.core.arrays import Bools, Ints
from skytile.core.groups import by_key

_NUMBER = re.compile(r"(\d{1,18})")
# IMG_0001_jpg.rf.<hash>.jpg, with another hash for each augmented copy
_ROBOFLOW_COPY = re.compile(r"(.+?)\.rf\.\w+\.\w+$")
_MOST_STEP = 3  # of a counter, in names that differ in a time of day too


def natural_order(paths: Sequence[str]) -> tuple[Ints, Bools]:
    """The rows, with frame_30 before frame_100, and which go on counting from the one before."""
    names = (originals or path for originals, path in zip(_originals(paths), paths, strict=True))
    parts = [_NUMBER.split(name.rpartition(".")[0] or name) for name in names]
    keys = [[part.zfill(18) if at % 2 else part for at, part in enumerate(each)] for each in parts]
    order = sorted(range(len(paths)), key=keys.__getitem__)
    follows = [_follows(parts[a], parts[b]) for a, b in pairwise(order)]
    return np.array(order, np.int64), np.array([False, *follows][: len(order)], bool)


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
