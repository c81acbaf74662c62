"""Overlapping work on threads, with a bound on what is held."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 256


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], ahead: int | Callable[[], int]
) -> Iterator[R]:
    """Results in order, with up to `ahead` items under way or waiting to be taken."""
    limit = ahead if callable(ahead) else lambda: ahead
    pool = ThreadPoolExecutor(_MOST_THREADS)  # which starts one only when none is idle
    started: deque[Future[R]] = deque()
    try:
        for item in items:
            if not started and limit() <= 1:
                yield function(item)
                continue
            started.append(pool.submit(function, item))
            while started and len(started) >= limit():
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
