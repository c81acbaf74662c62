"""Results go to stdout and progress to stderr."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from skytile.core.progress import Advance

_LOG_EVERY_S = 10


def printable(text: str) -> str:
    """File and class names must not steer the terminal."""
    unsafe = "[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(unsafe, lambda match: ascii(match[0])[1:-1], text)


def show(result: Mapping[str, Any], lines: Sequence[str], as_json: bool) -> None:
    click.echo(json.dumps(result) if as_json else printable("\n".join(lines)))


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """The first column is set left and the others right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in cells
    ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


class _LogLines:
    """Turns each redrawing of a bar into a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            click.echo(text.strip(), err=True)


@contextmanager
def progress(title: str, total: int, unit: str) -> Iterator[Advance]:
    """A bar on a terminal, and a line now and then in a job's log."""
    from tqdm import tqdm

    style: dict[str, Any] = {"leave": False, "dynamic_ncols": True}
    if not sys.stderr.isatty():
        style = {
            "file": _LogLines(),
            "mininterval": _LOG_EVERY_S,
            "maxinterval": 6 * _LOG_EVERY_S,
            "bar_format": "{desc}: {n_fmt}/{total_fmt}{unit}, {rate_fmt}, {remaining} left",
            "delay": 0.001,
        }
    with tqdm(desc=title, total=total, unit=f" {unit}", smoothing=0.1, **style) as bar:
        yield bar.update
