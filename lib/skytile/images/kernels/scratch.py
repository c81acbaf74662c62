"""Working memory that each thread keeps between frames, since fresh pages are slow to touch."""

import threading
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item", bound=np.generic)

_kept = threading.local()


def scratch(name: str, count: int, kind: type[Item]) -> NDArray[Item]:
    """An array that holds anything, and is good until this thread asks for `name` again."""
    arrays: dict[str, NDArray[Item]] = vars(_kept)
    if name not in arrays or len(arrays[name]) < count:
        arrays[name] = np.empty(count + count // 4, kind)
    return arrays[name][:count]
