"""How long steps tell whoever is watching how far they are."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], object]
# Takes a title, a total and the name of the unit.
Progress = Callable[[str, int, str], AbstractContextManager[Advance]]


@contextmanager
def silent(title: str, total: int, unit: str) -> Iterator[Advance]:
    yield lambda count: None
