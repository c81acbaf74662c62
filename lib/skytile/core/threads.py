"""Overlapping work on threads, with a bound on what is held."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 256
_WAITING_THREADS = 32
_NOTICEABLE_WAIT_S = 0.02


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


def map_when_waiting(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """For work in Python itself. Threads halve its speed on a quick disk, by fighting over the
    interpreter's lock, so they start only once storage proves to be what it waits for."""
    rest = iter(items)
    began, began_computing = time.perf_counter(), time.thread_time()
    for item in rest:
        yield function(item)
        computing = time.thread_time() - began_computing
        if time.perf_counter() - began > 3 * computing + _NOTICEABLE_WAIT_S:
            yield from map_ahead(function, rest, _WAITING_THREADS)
