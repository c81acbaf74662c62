"""How long steps tell whoever is watching how far they are."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

_LOG_EVERY_S = 10

Advance = Callable[[int], object]
# Takes a title, a total and the name of the unit.
Progress = Callable[[str, int, str], AbstractContextManager[Advance]]


@contextmanager
def silent(title: str, total: int, unit: str) -> Iterator[Advance]:
    yield lambda count: None


class _LogLines:
    """Turns each redrawing of a bar into a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


@contextmanager
def bar(title: str, total: int, unit: str) -> Iterator[Advance]:
    """A bar on a terminal, and a line now and then in a job's log."""
    from tqdm import tqdm

    # tqdm's usual rate turns over when it is below one, into "2.65s/ steps".
    figures = "{n_fmt}/{total_fmt}{unit}, {rate_noinv_fmt}, {remaining} left"
    style: dict[str, Any] = {
        "leave": False,
        "dynamic_ncols": True,
        "bar_format": "{l_bar}{bar}| " + figures,
    }
    if not sys.stderr.isatty():
        style = {
            "file": _LogLines(),
            "mininterval": _LOG_EVERY_S,
            "maxinterval": 6 * _LOG_EVERY_S,
            "bar_format": "{desc}: " + figures,
            "delay": 0.001,
        }
    with tqdm(desc=title, total=total, unit=f" {unit}", smoothing=0.1, **style) as shown:
        yield shown.update
